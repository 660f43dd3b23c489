"""A block's extractors, run on one response.

    - {type: regex, name: token, internal: true, group: 1, regex: ["token=(.+)"]}

This gives `capture token = extract(body, "token=(.+)")`. nuclei runs it on every response of the block and
keeps the latest find, so in a second step the value is `or_else(extract(body, ...), token)`. A visible
extractor, one that is not `internal`, gives evidence to report, and only its own response's matchers see it.
"""

import json
import re
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.functions.json_field import parse_path, parse_segments
from policyql.importers.nuclei import dsl
from policyql.importers.nuclei.blocks import REQUEST_KEYS, RequestBlock
from policyql.importers.nuclei.matchers import read_part
from policyql.importers.nuclei.placeholders import with_random_markers
from policyql.importers.nuclei.responses import CALLBACK_PROTOCOL
from policyql.importers.nuclei.scope import Extracted, Template, TemplateScope
from policyql.importers.nuclei.values import text_of
from policyql.importers.nuclei.xpath import attribute_of
from policyql.importers.patterns import finds_one_text_at_most
from policyql.importers.refusal import (
    RedirectedError,
    RefusalError,
    never_fires,
    unsupported_expression,
)
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, every_value, guarded
from policyql.importers.values.kinds import CaptureTerm, Term
from policyql.importers.values.searching import extraction
from policyql.importers.values.terms import FALSE, STRING, TRUE, all_of, any_of
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes
from policyql.source import Span

_TYPES = ("regex", "kval", "json", "dsl", "xpath")
_KEYS = frozenset(("type", "name", "part", "group", "attribute", "internal", "case-insensitive", *_TYPES))

# nuclei shows all values of a header, joined by spaces. For any other, the first stands for them.
_OFTEN_REPEATED = ("set_cookie", "x_powered_by", "www_authenticate", "link", "via", "vary")
_JQ_ADDEND = r""""[^"\\\[{]*"|(?:\.[A-Za-z_]\w*)+"""
# It starts with a text, so it is no sum of numbers, and it has a field.
_JQ_SUM = rf'(?=".*\+\s*\.)(?:{_JQ_ADDEND})(?:\s*\+\s*(?:{_JQ_ADDEND}))+'


class Extract(NamedTuple):
    """What one pattern, path, key or expression of a visible extractor shows."""

    # Its extractor's name, which may be empty.
    name: str
    # A capture of all that it finds, which is a list if there can be several; and one of the first alone.
    every: Term
    first: Term
    # Whether nuclei counts it as having found something, which may be the empty text.
    found: Term


class ExtractorResults(NamedTuple):
    # The names that this response's matchers see, and those that later requests see.
    for_matchers: Extracted
    for_requests: Extracted
    extracts: list[Extract]
    # Whether any visible extractor, and any internal one, found something.
    found_visible: Term
    found_internal: Term


def protocol_as_text(span: Span) -> Term:
    """Stands for `interactsh_protocol` in evidence, until the verdict says which callback it is."""
    names = terms.text(b"dns", span), terms.text(b"http", span)
    return terms.call("if_else", span, terms.called_back(b"dns", span), *names)


def _showing_protocol(scope: TemplateScope, span: Span) -> TemplateScope:
    if not (scope.response and scope.response.awaits_callback):
        return scope
    protocol = Fallible(protocol_as_text(span), terms.called_back(None, span))
    return scope._replace(extracted={CALLBACK_PROTOCOL: protocol} | scope.extracted)


def run_extractors(
    block: RequestBlock, scope: TemplateScope, may_pass_on: Term, decisive: bool
) -> ExtractorResults:
    """Later requests get values only if `may_pass_on` holds. With `decisive`, the verdict rests on them."""
    run = _ExtractorRun(block, scope)
    for extractor in block.extractors:
        run.add(extractor, decisive)
    return run.results(may_pass_on)


class _ExtractorRun:
    def __init__(self, block: RequestBlock, scope: TemplateScope) -> None:
        assert scope.response
        self.block = block
        self.response = scope.response
        self.earlier = scope.extracted
        # Each extractor sees the values of those before it.
        self.current = dict(scope.extracted)
        self.scope = scope._replace(extracted=self.current)
        self.visible: list[Extract] = []
        self.visible_names: set[str] = set()
        # What each internal extractor finds, under its name.
        self.internal: list[tuple[str, list[Fallible]]] = []
        self.internal_by_name: dict[str, list[Fallible] | RefusalError] = {}
        self.caveats: dict[str, list[Callable[[], None]]] = {}

    def add(self, extractor: YamlMapping, decisive: bool) -> None:
        extractor.allow_only(_KEYS)
        extractor.require("type")
        draft, step = self.scope.draft, self.response.step
        name, is_internal = extractor.text("name"), extractor.flag("internal")
        kind = extractor.choice("type", _TYPES)
        items = extractor.scalars(kind)
        for key in _TYPES:
            if key != kind and key in extractor:
                draft.note(extractor.span_of(key), f"`{key}` is left out: a `{kind}` extractor ignores it")
        scope = self.scope
        if not (decisive or is_internal or (name and self.block.mentions(name, "matchers"))):
            scope = _showing_protocol(scope, extractor.span_of("type"))
            items = self._translatable(kind, items, extractor, scope)
        try:
            found = [(item, _extract(kind, item, extractor, scope)) for item in items]
        except RefusalError as refusal:
            if decisive:
                raise
            self._postpone(refusal, name, is_internal)
        else:
            values = [_captured(name or _suggest_name(kind, item), value, step) for item, value in found]
            if is_internal:
                self.internal.append((name, values))
                self._keep_list(name, kind, items, values)
            else:
                shown = [
                    (item, value) for item, value in zip(items, values, strict=True) if value.ok is not FALSE
                ]
                self.visible += [self._shown(name, kind, item, value) for item, value in shown]
            if name:
                self._define(name, values, extractor)
        if name and not is_internal:
            self._add_visible_name(name, extractor)

    def _translatable(
        self, kind: str, items: list[Scalar], extractor: YamlMapping, scope: TemplateScope
    ) -> list[Scalar]:
        """In evidence that no matcher reads, an item that cannot be translated does not cost the others."""
        if kind == "regex" or len(items) < 2:
            return items
        kept, refusals = [], []
        for item in items:
            try:
                _extract(kind, item, extractor, scope)
            except RefusalError as refusal:
                refusals.append(refusal)
            else:
                kept.append(item)
        if not kept:
            return items
        for each in refusals:
            _note_lost_evidence(self.block, each, self.scope.draft)
        return kept

    def _add_visible_name(self, name: str, extractor: YamlMapping) -> None:
        if name in self.visible_names:
            message = (
                f"{quoted(name)} shows the values of all its extractors, and on nuclei those of the last"
            )
            self.scope.draft.note_finding(extractor.span_of("name"), message, "if several find something")
        self.visible_names.add(name)
        self.scope.template.visible_names.add(name)

    def _keep_list(self, name: str, kind: str, items: list[Scalar], values: list[Fallible]) -> None:
        """For a loop over what an internal extractor finds."""
        template = self.scope.template
        if name not in template.walked_names or all(value.ok is FALSE for value in values):
            return
        first = values[0].term
        every = _every_item(kind, items[0], first.args[0], template.draft) if len(values) == 1 else None
        if every is None or self.block.internal_names.count(name) > 1:
            message = "a loop can walk only what one pattern, or one JSON path with `[]`, finds"
            raise unsupported_expression(items[0].span, message)
        template.lists[name] = terms.capture(f"every_{name}", every, first.last_step, first.span)

    def _shown(self, name: str, kind: str, item: Scalar, value: Fallible) -> Extract:
        first = value.term
        items = _every_item(kind, item, first.args[0], self.scope.draft)
        if items is None:
            return Extract(name, first, first, value.ok)
        suggested = terms.name_of(first)
        if name and self.block.tests(name):
            suggested = f"every_{suggested}"
        every = terms.capture(suggested, items, first.last_step, first.span)
        return Extract(name, every, first, terms.is_filled(every) if value.fails_only_if_empty else value.ok)

    def _define(self, name: str, values: list[Fallible], extractor: YamlMapping) -> None:
        if extractor.flag("internal") and isinstance(
            so_far := self.internal_by_name.setdefault(name, []), list
        ):
            so_far.extend(values)
        self.current[name] = _latest(name, values, self.current.get(name), self.response.step)
        tell = partial(_tell_caveats, extractor, values, self.earlier.get(name), self.scope.template)
        self.caveats.setdefault(name, []).append(tell)
        # The next extractor may use it already.
        if isinstance(value := self.current[name], Fallible) and value.ok is not FALSE:
            self.scope.template.caveats.setdefault(value.term, self.caveats[name])

    def _postpone(self, refusal: RefusalError, name: str, is_internal: bool) -> None:
        """An extractor that cannot be translated stops the import only once something uses its value."""
        if name:
            self.current[name] = refusal
        if not is_internal:
            _note_lost_evidence(self.block, refusal, self.scope.draft)
        elif name:
            self.internal_by_name[name] = refusal

    def results(self, may_pass_on: Term) -> ExtractorResults:
        found_visible = any_of(extract.found for extract in self.visible)
        # nuclei passes on nothing from a response in which a visible extractor found something.
        is_passed_on = all_of([may_pass_on, terms.negation(found_visible)])
        for_requests = self.earlier | {
            name: self._passed_on(name, is_passed_on) for name in self.internal_by_name
        }
        for extracted in (self.current, for_requests):
            for name, caveats in self.caveats.items():
                if isinstance(value := extracted.get(name), Fallible) and value.ok is not FALSE:
                    self.scope.template.caveats.setdefault(value.term, caveats)
        found_internal = any_of(map(self._is_found, self.internal))
        return ExtractorResults(self.current, for_requests, self.visible, found_visible, found_internal)

    def _is_found(self, extractor: tuple[str, list[Fallible]]) -> Term:
        """Asks for the one capture that holds the first find, so that no pattern is written twice."""
        name, values = extractor
        first = _latest(name, values, None, self.response.step) if name else None
        return first.ok if isinstance(first, Fallible) else any_of(value.ok for value in values)

    def _passed_on(self, name: str, is_passed_on: Term) -> Fallible | RefusalError:
        """The value that later requests get for an internal extractor's name."""
        values = self.internal_by_name[name]
        if isinstance(values, RefusalError):
            return values
        for value in values:
            # Extractors also run on each redirect on the way, whose headers a step does not see.
            if self.response.redirected and terms.mentions(value.term, "headers", "header", "header_values"):
                message = "this value may come from a redirect on the way"
                return RedirectedError(value.term.span, message, self.scope.request)
        kept = [Fallible(value.term, all_of([value.ok, is_passed_on])) for value in values]
        outcome = _latest(name, kept, self.earlier.get(name), self.response.step)
        never_has_value = isinstance(outcome, Fallible) and outcome.ok is FALSE
        if values and is_passed_on is FALSE and never_has_value:
            message = "nuclei never passes this value on, because a visible extractor always finds something"
            return never_fires(
                values[0].term.span, message, "move the visible extractor to a block of its own"
            )
        return outcome


def _note_lost_evidence(block: RequestBlock, refusal: RefusalError, draft: RuleDraft) -> None:
    message = f"this evidence is left out: {refusal.message}"
    draft.note_finding(refusal.span, message, "if it is found")
    if any(block.internal_names):
        message = "the rule passes this block's other values on, whether or not that evidence is there"
        draft.note_risk(refusal.span, message, "if it is found, because nuclei then passes on none")


def _every_item(kind: str, item: Scalar, first: Term, draft: RuleDraft) -> Term | None:
    """The list of all that an extractor's item finds; None if that is only the first."""
    if kind == "json" and first.is_call("json"):
        path = _jq_path(item)
        if parse_path(path) is not None:
            return None
        message = (
            "`[]` walks only an array, where jq also walks an object, and stops at a value of another kind"
        )
        draft.note_finding(item.span, message, "on such JSON")
        return terms.response("json_all", first.last_step, item.span, path)
    if kind == "json" and first.type is STRING and "[]" in item.text and b"[]" in _jq_path(item):
        draft.note_finding(item.span, "only the first item of this list is shown", "if there are several")
    if kind == "xpath":
        draft.note_finding(item.span, "only the first element that fits is shown", "if there are several")
    if kind != "regex":
        return None
    if not first.is_call("extract"):
        message = "only the first match is shown of a pattern that holds a random value"
        draft.note_finding(item.span, message, "if there are several")
        return None
    if finds_one_text_at_most(terms.text_value(first.args[1])):
        return None
    return terms.call("extract_all", first.span, *first.args)


def _tell_caveats(
    extractor: YamlMapping,
    values: list[Fallible],
    earlier: Fallible | RefusalError | None,
    template: Template,
) -> None:
    """How the rule's value can differ from nuclei's. It matters only once something uses the value."""
    name, span, draft = quoted(extractor.text("name")), extractor.span_of("name"), template.draft
    kind = extractor.choice("type", _TYPES)
    items = extractor.scalars(kind)
    may_match_again = kind == "regex" and not all(
        finds_one_text_at_most(to_bytes(item.text)) for item in items
    )
    walks_array = kind == "json" and any("[]" in item.text for item in items)
    if len(items) > 1 or may_match_again or walks_array:
        message = f"{name} is the first text that is found, where nuclei takes any one, or the list of all"
        note = draft.note_finding if _is_only_shown(extractor.text("name"), template) else draft.note_risk
        note(span, message, "if a response has several different ones")
    if not isinstance(earlier, Fallible) or earlier.ok is FALSE:
        return
    fresh = [value for value in values if value.ok is not FALSE and value.term != earlier.term]
    if all(value.fails_only_if_empty for value in fresh):
        return
    if kind == "json":
        message = f"nuclei empties {name} when a later response is JSON without that field"
        help = (
            "the template then misses the target, and so does an imported rule. "
            "Add `part: body_1`, with the number of the response that holds it"
        )
        draft.report.warning("value-emptied-later", span, message, help)
    else:
        message = f"{name} keeps its value where a later response gives the empty text, and nuclei takes that"
        draft.note_risk(span, message, "on such a response")


def _is_only_shown(name: str, template: Template) -> bool:
    """Whether the value can reach only evidence, and no verdict. Errs towards False."""
    for block in template.blocks:
        if block.mentions(name, *REQUEST_KEYS, "matchers", "payloads"):
            return False
        for extractor in block.extractors:
            texts = [item.text for key in ("dsl", "kval", "part") for item in extractor.scalars(key)]
            is_read_on = extractor.flag("internal") or "name" in extractor or not block.matchers
            if is_read_on and any(name in text for text in texts):
                return False
    return not template.variables.mention_any([name]) and name not in template.walked_names


def _suggest_name(kind: str, item: Scalar) -> str:
    if kind == "regex":
        return "release" if r"\d" in item.text or "0-9" in item.text else "evidence"
    return item.text if kind != "dsl" or item.text.isidentifier() else "evidence"


def _captured(name: str, value: Fallible, step: int) -> Fallible:
    term = value.term
    if value.ok is FALSE or isinstance(term, CaptureTerm):
        return value
    captured = terms.capture(name, term, term.last_step or step, term.span)
    may_be_empty = value.ok is not TRUE and value.fails_only_if_empty
    return Fallible(captured, terms.is_filled(captured) if may_be_empty else value.ok)


def _latest(
    name: str, values: list[Fallible], earlier: Fallible | RefusalError | None, step: int
) -> Fallible | RefusalError:
    """Extractors run on every response, and the latest one that finds something gives the value."""
    if isinstance(earlier, RefusalError):
        return earlier
    options = {value.term: value for value in (*values, earlier) if value and value.ok is not FALSE}
    if len(options) < 2:
        return next(iter(options.values()), FAILED_TEXT)
    span = next(iter(options)).span
    sources = [
        term.args[0] if isinstance(term, CaptureTerm) and term.last_step == step else term for term in options
    ]
    first_filled = partial(reduce, lambda a, b: terms.or_else(a, b, span))
    fresh = [value for value in options.values() if value is not earlier]
    if len(fresh) < len(options) and any(map(_may_be_empty_field, fresh)):
        is_found = any_of(value.ok for value in fresh)
        latest = terms.call("if_else", span, is_found, first_filled(sources[:-1]), sources[-1])
    else:
        latest = first_filled(sources)
    first = terms.capture(name, latest, step, span)
    if all(value.fails_only_if_empty for value in options.values()):
        return Fallible(first, terms.is_filled(first))
    return Fallible(first, any_of(value.ok for value in options.values()))


def _may_be_empty_field(value: Fallible) -> bool:
    """JSON that lacks a field gives the empty text, which replaces an earlier value."""
    is_field = isinstance(value.term, CaptureTerm) and value.term.args[0].is_call("json")
    return is_field and not value.fails_only_if_empty


def _extract(kind: str, item: Scalar, extractor: YamlMapping, scope: TemplateScope) -> Fallible:
    """`ok` says whether something was found, which may be the empty text."""
    assert scope.response
    span = item.span
    if kind == "kval":
        key = item.text.lower()
        value = text_of(scope.resolve(key, span) or scope.response.read_other(key, span, None))
        if scope.is_of_another_block(key):
            message = f"{quoted(key)} is taken from the other block, even if this response has such a header"
            scope.draft.note_risk(span, message, "if it has, because nuclei then takes the header")
        if key in _OFTEN_REPEATED and value.term.is_call("header") and not extractor.flag("internal"):
            separators = terms.text(b"\n", span), terms.text(b" ", span)
            value = Fallible(terms.call("replace", span, every_value(value.term), *separators), value.ok)
        lowered = terms.call("lower", span, value.term)
        return Fallible(lowered, value.ok) if extractor.flag("case-insensitive") else value
    if kind == "dsl":
        value = dsl.evaluate(item, scope)
        if value.ok is FALSE:
            return FAILED_TEXT
        value = text_of(value)
        is_filled = TRUE if terms.is_never_empty(value.term) else terms.is_filled(value.term)
        return Fallible(value.term, guarded(value.ok, is_filled))
    if kind == "json" and re.fullmatch(_JQ_SUM, item.text.strip()):
        return _joined_fields(item, text_of(read_part(extractor, scope)), scope.draft)
    reads_whole_answer = kind == "json" and extractor.text("part") in ("", "response")
    if reads_whole_answer and (field := scope.response.json_field(_jq_path(item), span)):
        return field
    part = text_of(read_part(extractor, scope))
    if part.ok is FALSE:
        return FAILED_TEXT
    if kind == "json":
        return _json(item, part)
    if kind == "xpath":
        return attribute_of(item, extractor.text("attribute"), part, scope.draft)
    return extraction(part, with_random_markers(item, scope), extractor.integer("group"), span)


def _jq_path(item: Scalar) -> bytes:
    """The path that a jq program stands for, if it only pipes paths: `.a[] | .b` is `.a[].b`."""
    # `.a?` differs from `.a` only in that an error ends it in silence.
    written = to_bytes(item.text.strip().removesuffix("?"))
    stages = [written] if parse_segments(written) is not None else [s.strip() for s in written.split(b"|")]
    if any(parse_segments(stage) is None for stage in stages) or b"{{randstr" in written:
        raise unsupported_expression(item.span, f"{quoted(written)} is a jq program, not the path of a field")
    return b"".join(stage for stage in stages if stage != b".") or b"."


def _joined_fields(item: Scalar, part: Fallible, draft: RuleDraft) -> Fallible:
    """A jq sum of texts and fields, such as `"Release " + .version`."""
    if part.ok is FALSE:
        return FAILED_TEXT
    pieces = [
        Fallible(terms.text(to_bytes(written[1:-1]), item.span))
        if written.startswith('"')
        else _json(Scalar(written, False, item.span, ""), part)
        for written in re.findall(_JQ_ADDEND, item.text)
    ]
    message = "each field is joined as text, where jq gives nothing for a number or another kind"
    draft.note_finding(item.span, message, "if a field is no string")
    joined = terms.concat([piece.term for piece in pieces], item.span)
    return Fallible(joined, all_of(piece.ok for piece in pieces))


def _json(item: Scalar, part: Fallible) -> Fallible:
    """The field that a `json` extractor names, guarded by the shape of each value on the way to it.

    Of an array that `[]` walks, it is that of the first item.
    """
    every_path = _jq_path(item)
    path = re.sub(rb'("(?:[^"\\]|\\.)*")|\[\]', lambda found: found[1] or b"[0]", every_path)
    segments = parse_path(path)
    assert segments is not None, "no `[]` is left"
    if not part.term.is_call("body"):
        raise unsupported_expression(item.span, "a rule reads JSON only from a whole response body")

    def field(written: bytes) -> Term:
        return terms.response("json", part.term.last_step, item.span, written)

    if path != every_path:
        return Fallible(field(path), terms.is_filled(field(path)))
    # jq yields null for a missing field, which nuclei counts as finding the empty text. But it fails on
    # looking inside a value of the wrong kind.
    guards, prefix = [terms.is_filled(field(b"."))], ""
    for segment in segments:
        opener = b"[" if isinstance(segment, int) else b"{"
        if prefix:
            parent, pattern = field(b"." + to_bytes(prefix.removeprefix("."))), rb"^(?:$|\%b)" % opener
        else:
            parent, pattern = part.term, rb"^\s*\%b" % opener
        guards.append(terms.search("matches", parent, terms.text(pattern, item.span), item.span))
        plain = isinstance(segment, str) and segment.isascii() and segment.isidentifier()
        prefix += f".{segment}" if plain else f"[{json.dumps(segment)}]"
    return Fallible(field(path), all_of(guards))
