"""What a name means at one point of a template."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.importers import terms
from policyql.importers.document import Mapping, Scalar
from policyql.importers.draft import Draft
from policyql.importers.fallible import FAILED_TEXT, Fallible
from policyql.importers.naming import legal_name
from policyql.importers.nuclei.blocks import Block
from policyql.importers.nuclei.placeholders import render
from policyql.importers.nuclei.responses import Response, read_header, target_value
from policyql.importers.refusal import (
    RefusalError,
    malformed,
    never_fires,
    unsupported_expression,
    unsupported_redirects,
)
from policyql.importers.terms import FALSE, STRING, Term
from policyql.source import Span

# An extractor that cannot be translated is refused only if something uses its value.
Extracted = dict[str, Fallible | RefusalError]


class Template:
    """The names that last for the whole template."""

    def __init__(
        self,
        document: Mapping,
        blocks: list[Block],
        draft: Draft,
        read_word_list: Callable[[str], bytes] | None,
    ) -> None:
        self.blocks = blocks
        self.draft = draft
        self.read_word_list = read_word_list
        self.declared = {name: document.mapping(name) for name in ("constants", "variables")}
        self.inputs: dict[str, Fallible] = {}
        self.lets: dict[str, Fallible] = {}
        self.used: set[str] = set()
        # The variables being worked out, which cannot stand for themselves.
        self.pending: set[str] = set()
        # By block id, the last response of each block that has run.
        self.responses: dict[str, Response] = {}
        self.extracted: Extracted = {}
        self.visible_names: set[str] = set()
        self.has_callbacks = "interactsh-url" in draft.report.source[document.span]
        self.sent_callback = False
        # Whether one of the requests so far can already yield a finding.
        self.can_fire = False

    def random_marker(self, name: str, span: Span) -> Fallible:
        """`{{randstr}}` is replaced throughout the file by one value of 27 characters."""
        if name not in self.lets:
            draw = self.draft.random("random_string", span, terms.number(27, span))
            self.lets[name] = Fallible(terms.let(name, draw, span))
        return self.lets[name]

    def new_input(self, name: str, span: Span) -> Fallible:
        help = "supply a value when scanning, or give the input a default; without one the rule sends nothing"
        value = Fallible(Term("input", name, (), STRING, span))
        if self.can_fire:
            # nuclei does without the later requests if it has no value, so the rule must not insist on one.
            help = "supply a value when scanning; while it is empty, only the earlier requests can match"
            optional = Term("input", name, (terms.text(b"", span),), STRING, span)
            value = Fallible(optional, terms.is_filled(optional))
        if name in self.visible_names:
            help = "add `internal: true` to its extractor; only then can a later request use the value"
        message = f"nothing defines {quoted(name)}, so it becomes `input {legal_name(name)}`"
        self.draft.report.warning("undefined-placeholder", span, message, help)
        self.inputs[name] = value
        return value

    def note_unused_variables(self) -> None:
        for declared in self.declared.values():
            for name, key in declared.keys.items():
                if name not in self.used:
                    self.draft.note(key.span, f"the variable {quoted(name)} is left out: nothing uses it")


class Scope(NamedTuple):
    """Has a `response` inside matchers and extractors, and none while a request is written."""

    template: Template
    payloads: dict[str, Term]
    extracted: Extracted
    # With `skip-variables-check`, a placeholder that has no value is sent as it stands.
    lenient: bool = False
    response: Response | None = None
    # The responses of this block so far, and how many there will be.
    history: tuple[Response, ...] = ()
    request_count: int = 1
    numbered: bool = True

    @property
    def draft(self) -> Draft:
        return self.template.draft

    def resolve(self, name: str, span: Span) -> Fallible | None:
        """The value of a name that the template or nuclei defines."""
        extracted = self.extracted.get(name)
        if self.response and extracted is None and (value := self.response.read(name, span)):
            return value
        if name in self.payloads:
            return Fallible(self.payloads[name])
        if not (self.response and extracted) and (value := self._variable(name, span)):
            return value
        if isinstance(extracted, RefusalError):
            raise extracted
        if extracted and (self.response or extracted.ok is not FALSE):
            return extracted
        if name in self.template.inputs:
            return self.template.inputs[name]
        if term := target_value(name, span):
            return Fallible(term)
        if name.lower() == "randstr" or name.startswith("randstr_"):
            return self.template.random_marker(name, span)
        return self._numbered(name, span) or self._of_another_block(name, span)

    def lookup(self, name: str, span: Span) -> Fallible:
        """Any other name is a header in a matcher, and the operator's to supply in a request."""
        if value := self.resolve(name, span):
            return value
        if self.response:
            return read_header(self.response, name, span, self.draft)
        return self.template.new_input(name, span)

    def _variable(self, name: str, span: Span) -> Fallible | None:
        template = self.template
        section = next((key for key, declared in template.declared.items() if name in declared.keys), None)
        if section is None or name in template.pending:
            return None
        if name in template.lets:
            return template.lets[name]
        declared = template.declared[section]
        written = declared.values.get(name) or Scalar("", False, declared.span_of(name), "")
        if not isinstance(written, Scalar):
            raise malformed(
                written.span, f"the variable {quoted(name)} is a list or a map", "write it as text"
            )
        template.used.add(name)
        template.pending.add(name)
        try:
            value = render(written, self._replace(response=None))
        finally:
            template.pending.discard(name)
        if value.term.reads or value.ok.reads:
            # It depends on a response or a payload, so it is worked out wherever it is used.
            return value
        value = Fallible(named(name, value.term, declared.span_of(name)), value.ok)
        if not any(payload in written.text for payload in self.payloads):
            template.lets[name] = value
        return value

    def _numbered(self, name: str, span: Span) -> Fallible | None:
        """`body_2` is the body of the block's second response."""
        base, _, digits = name.rpartition("_")
        if not (self.response and base and digits.isascii() and digits.isdigit() and len(digits) < 6):
            return None
        position = int(digits)
        if not self.numbered and position <= self.request_count:
            message = f"{quoted(name)} is never defined: nuclei numbers no responses in a block with payloads"
            help = "use `variables` for single values, or give each request a block of its own under a `flow`"
            raise never_fires(span, message, help)
        if 0 < position <= len(self.history):
            return self._remembered(self.history[position - 1], base, span)
        if not 0 < position <= self.request_count:
            if not self.response.read(base, span):
                return None
            if self.draft.auditing:
                message = f"{quoted(name)} is never defined: the block has no request {position}"
                help = "responses are numbered from 1 within their own block"
                self.draft.report.warning("unknown-part", span, message, help)
        return FAILED_TEXT

    def _of_another_block(self, name: str, span: Span) -> Fallible | None:
        """`http_1_body`, or `login_body` for a block with `id: login`."""
        for block_id, earlier in self.template.responses.items():
            if name.startswith(block_id + "_"):
                return self._remembered(earlier, name[len(block_id) + 1 :], span)
        return None

    def _remembered(self, response: Response, name: str, span: Span) -> Fallible:
        if name in response.payload_names:
            raise unsupported_expression(span, "a rule cannot tell which payload an earlier request had last")
        if response.redirected and response is not self.response:
            message = (
                "of an earlier request that was redirected, nuclei remembers the redirect and not the page"
            )
            raise unsupported_redirects(span, message)
        return response.read(name, span) or read_header(response, name, span, self.draft)


def named(name: str, value: Term, span: Span) -> Term:
    """A `let` for a variable or a payload's only value. A number stays a number beneath its text."""
    if value.reads or value.op == "input":
        return value
    if value.is_call("string"):
        return terms.as_text(terms.let(name, value.args[0], span))
    return terms.let(name, value, span)
