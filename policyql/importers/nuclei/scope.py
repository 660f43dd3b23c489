"""What a name means at one point of a template.

The first of these that has the name wins: the response being judged (unless an extractor has that name),
a payload, an extractor, a variable, an input made earlier, the target (`BaseURL`), `randstr`, another
block's response (`login_body`), and a numbered response of this block (`body_2`).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeVar

from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.repeats import TranslationCache, split_number
from policyql.importers.nuclei.responses import ResponseParts
from policyql.importers.nuclei.target import target_value
from policyql.importers.nuclei.variables import DeclaredVariables
from policyql.importers.refusal import (
    RedirectedError,
    RefusalError,
    RequestKey,
    never_fires,
    unsupported_expression,
)
from policyql.importers.rules.draft import DraftGroup, RuleDraft
from policyql.importers.rules.naming import legal_name
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible
from policyql.importers.values.kinds import InputTerm, Term
from policyql.importers.values.terms import FALSE, STRING, TRUE
from policyql.importers.yaml.document import Scalar, YamlMapping
from policyql.source import Span

# An extractor that cannot be translated is refused only if something uses its value.
Extracted = dict[str, Fallible | RefusalError]
_Result = TypeVar("_Result")
_LONGEST_ID = 200


class Template:
    """The names that last for the whole template."""

    def __init__(
        self,
        document: YamlMapping,
        blocks: list[RequestBlock],
        draft: RuleDraft,
        read_word_list: Callable[[str], bytes] | None,
        fixed: Collection[str],
        render: Callable[[Scalar, TemplateScope], Fallible],
    ) -> None:
        self.blocks = blocks
        self.draft = draft
        self.read_word_list = read_word_list
        # Fills in a text's `{{…}}`. A placeholder holds an expression, whose strings may hold placeholders in
        # turn, so `dsl` calls `placeholders` back through this.
        self.render = render
        # Whether nuclei keeps what one block has seen for the others, as `http_1_body` and the like.
        self.shares_values = len(blocks) > 1 or bool(document.text("flow").strip())
        self.stops_at_first_match = document.flag("stop-at-first-match")
        self.variables = DeclaredVariables(document, draft, fixed)
        # The placeholders that nothing defines.
        self.inputs: dict[str, Fallible] = {}
        self.markers: dict[str, Fallible] = {}
        self.formulas: dict[Scalar, FormulaNode] = {}
        # By the prefix of its names, the latest response of each block that has run.
        self.responses: dict[str, ResponseParts] = {}
        # The slips that keep some part of the template from ever being sent or matching.
        self.dead_ends: dict[Span, RefusalError] = {}
        # What to tell of an extracted value, if anything uses it.
        self.caveats: dict[Term, list[Callable[[], None]]] = {}
        self.extracted: Extracted = {}
        # For an internal extractor that can find several values, the list of them in the latest response.
        self.lists: dict[str, Term] = {}
        # The extractors whose values a loop walks.
        self.walked_names: set[str] = set()
        # The requests that are sent without following redirects, by block and index.
        self.unfollowed: Collection[RequestKey] = ()
        # Whether the rows of a sequence may become one `steps … for`, and that group.
        self.may_group = True
        self.group: DraftGroup | None = None
        # Whether a gate that reports may be sent again for its finding, and whether one is.
        self.may_repeat_gate = True
        self.repeats_gate = False
        self.visible_names: set[str] = set()
        self.has_callbacks = "interactsh-url" in draft.report.source[document.span]
        self.sent_callback = False
        # Whether one of the requests so far can already yield a finding.
        self.can_fire = False

    def random_marker(self, name: str, span: Span) -> Fallible:
        """`{{randstr}}` is replaced throughout the file by one value of 27 characters."""
        if name not in self.markers:
            draw = self.draft.random("random_string", span, terms.number(27, span))
            self.markers[name] = Fallible(terms.let(name, draw, span))
        return self.markers[name]

    def dead_end(self, span: Span, message: str, help: str) -> None:
        """It becomes the refusal if nothing else can report, and otherwise a warning."""
        self.dead_ends.setdefault(span, never_fires(span, message, help))

    def remember(self, block: RequestBlock, response: ResponseParts) -> None:
        if self.shares_values:
            self.responses[block.id] = response

    def new_input(self, name: str, span: Span) -> Fallible:
        """An input for a placeholder that nothing defines, with a warning."""
        help = "supply a value when scanning, or give the input a default; without one the rule sends nothing"
        value = Fallible(InputTerm(name, (), STRING, span))
        if self.can_fire:
            # nuclei does without the later requests if it has no value, so the rule must not insist on one.
            help = "supply a value when scanning; while it is empty, only the earlier requests can match"
            optional = InputTerm(name, (terms.text(b"", span),), STRING, span)
            value = Fallible(optional, terms.is_filled(optional))
        if name in self.visible_names:
            help = "add `internal: true` to its extractor; only then can a later request use the value"
        message = f"nothing defines {quoted(name)}, so it becomes `input {legal_name(name)}`"
        self.draft.report.warning("undefined-placeholder", span, message, help)
        self.inputs[name] = value
        return value


class TemplateScope(NamedTuple):
    """Has a `response` inside matchers and extractors, and none while a request is written."""

    template: Template
    payloads: dict[str, Term]
    extracted: Extracted
    # With `skip-variables-check`, a placeholder that has no value is sent as it stands.
    lenient: bool = False
    response: ResponseParts | None = None
    # The responses of this block so far, and how many there will be.
    history: tuple[ResponseParts, ...] = ()
    request_count: int = 1
    # Whether nuclei gives the responses numbers, as in `body_2`.
    numbered: bool = True
    # The id of the block, and the index of the request in it.
    request: RequestKey = ("", 0)
    repeats: TranslationCache | None = None

    @property
    def draft(self) -> RuleDraft:
        return self.template.draft

    def translate(
        self, test: object, names: Callable[[], Iterable[str]], translation: Callable[[], _Result]
    ) -> _Result:
        """Translates a test that reads those names, unless an earlier response gave the same result."""
        if self.repeats is None or self.response is None:
            return translation()
        return self.repeats.translate(test, len(self.history), names, translation)

    def resolve(self, name: str, span: Span) -> Fallible | None:
        """The value of a name that the template or nuclei defines."""
        extracted = self.extracted.get(name)
        if self.response and extracted is None and (value := self.response.read(name, span)):
            return value
        if name in self.payloads:
            return Fallible(self.payloads[name])
        value = self._extracted(name, extracted) if extracted else self.template.variables.value(name, self)
        if value:
            return value
        if name in self.template.inputs:
            return self.template.inputs[name]
        if value := target_value(name, span, self.draft):
            return value
        if name.lower() == "randstr" or name.startswith("randstr_"):
            return self.template.random_marker(name, span)
        return self._of_a_block(name, span) or self._numbered(name, span)

    def _extracted(self, name: str, extracted: Fallible | RefusalError) -> Fallible | None:
        """A variable gives way to an extracted value of the same name, once there is one."""
        template = self.template
        if isinstance(extracted, RefusalError):
            if extracted.code != "template-never-fires":
                raise extracted
            template.dead_end(extracted.span, extracted.message, extracted.help)
            return template.variables.value(name, self) or FAILED_TEXT
        if extracted.ok is FALSE:
            return template.variables.value(name, self) or (extracted if self.response else None)
        for tell in template.caveats.pop(extracted.term, ()):
            tell()
        if extracted.ok is TRUE or not (declared := template.variables.value(name, self)):
            return extracted
        latest = terms.or_else(extracted.term, declared.term, extracted.term.span)
        return Fallible(latest, terms.any_of([extracted.ok, declared.ok]))

    def lookup(self, name: str, span: Span) -> Fallible:
        """Any other name is a header in a matcher, and the operator's to supply in a request."""
        if value := self.resolve(name, span):
            return value
        if self.response:
            return self.response.read_other(name, span, self.draft)
        return self.template.new_input(name, span)

    def _numbered(self, name: str, span: Span) -> Fallible | None:
        """`body_2` is the body of the block's second response."""
        if not self.response or not (numbered := split_number(name)):
            return None
        base, position = numbered
        if not self.numbered and position == 0:
            # Requests that are sent side by side all have this number.
            return self._remembered(self.response, base, span)
        if not self.numbered and position <= self.request_count:
            message = f"{quoted(name)} is never defined: nuclei numbers no responses in a block with payloads"
            help = "use `variables` for single values, or give each request a block of its own under a `flow`"
            self.template.dead_end(span, message, help)
            return FAILED_TEXT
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

    def _of_a_block(self, name: str, span: Span) -> Fallible | None:
        """`http_1_body`, or `login_body` for a block with `id: login`. The block may be this one."""
        responses = self.template.responses
        # An id may hold `_` itself, so each prefix is tried, the longest first.
        end = min(len(name), _LONGEST_ID)
        while (end := name.rfind("_", 0, end)) > 0:
            if response := responses.get(name[:end]):
                if re.search(r"(?:^|_)[0-9]+$", part := name[end + 1 :]):
                    return self._numbered_in_a_block(name, span)
                return self._remembered(response, part, span)
        return None

    def is_of_another_block(self, name: str) -> bool:
        others = (id for id, response in self.template.responses.items() if response is not self.response)
        return name not in self.extracted and any(name.startswith(f"{id}_") for id in others)

    def _numbered_in_a_block(self, name: str, span: Span) -> Fallible | None:
        """`body_2` is no part of a block with `id: body`, but `login_body_2` may be one of `login`."""
        if name.rpartition("_")[0] in self.template.responses:
            return None
        raise unsupported_expression(span, f"a rule has no name for {quoted(name)}")

    def _remembered(self, response: ResponseParts, name: str, span: Span) -> Fallible:
        """A variable of a response that is named by its number or by its block."""
        if name in response.payload_names:
            raise unsupported_expression(span, "a rule cannot tell which payload an earlier request had last")
        if response.redirected and response is not self.response:
            message = (
                "of an earlier request that was redirected, nuclei remembers the redirect and not the page"
            )
            raise RedirectedError(span, message, response.droppable_redirects)
        return response.read(name, span) or response.read_other(name, span, self.draft)
