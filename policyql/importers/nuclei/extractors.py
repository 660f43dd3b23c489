"""A block's extractors, run on one response."""

import json
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.functions.json_field import parse_path
from policyql.importers.nuclei import dsl
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.matchers import read_part
from policyql.importers.nuclei.placeholders import with_random_markers
from policyql.importers.nuclei.scope import Extracted, TemplateScope
from policyql.importers.nuclei.values import text_of
from policyql.importers.patterns import matches_at_most_once
from policyql.importers.refusal import (
    RefusalError,
    never_fires,
    unsupported_expression,
    unsupported_redirects,
)
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, guarded
from policyql.importers.values.searching import extraction
from policyql.importers.values.terms import FALSE, TRUE, CaptureTerm, Term, all_of, any_of
from policyql.importers.yaml.document import Scalar, YamlMapping, to_bytes

_TYPES = ("regex", "kval", "json", "dsl", "xpath")
_KEYS = frozenset(("type", "name", "part", "group", "attribute", "internal", "case-insensitive", *_TYPES))


class ExtractorResults(NamedTuple):
    # The names that this response's matchers see, and those that later requests see.
    for_matchers: Extracted
    for_requests: Extracted
    evidence: list[Term]
    # Whether any visible extractor, and any internal one, found something.
    shown: Term
    hidden: Term


def run_extractors(
    block: RequestBlock, scope: TemplateScope, counts: Term, decisive: bool
) -> ExtractorResults:
    """Values are passed on only if `counts` holds. `decisive` says that the verdict rests on them."""
    assert scope.response
    response = scope.response
    step = response.step
    before, for_matchers = scope.extracted, dict(scope.extracted)
    # What each internal extractor finds in this response.
    passed_on: dict[str, list[Fallible] | RefusalError] = {}
    scope = scope._replace(extracted=for_matchers)
    evidence: list[Term] = []
    caveats: dict[str, list[Callable[[], None]]] = {}
    found_visible: list[Term] = []
    found_internal: list[Term] = []
    for extractor in block.extractors:
        extractor.allow_only(_KEYS)
        extractor.require("type")
        name, internal = extractor.text("name"), extractor.flag("internal")
        kind = extractor.choice("type", _TYPES)
        items = extractor.scalars(kind)
        for key in (key for key in _TYPES if key != kind and key in extractor):
            scope.draft.note(extractor.span_of(key), f"`{key}` is left out: a `{kind}` extractor ignores it")
        outcome: Fallible | RefusalError
        try:
            values = [_extract(kind, item, extractor, scope) for item in items]
        except RefusalError as refusal:
            if decisive:
                raise
            if not internal:
                _note_lost_evidence(block, refusal, scope.draft)
            outcome = refusal
            if internal and name:
                passed_on[name] = refusal
        else:
            hints = [name or _suggest_name(kind, item) for item in items]
            values = [_captured(hint, value, step) for hint, value in zip(hints, values, strict=True)]
            (found_internal if internal else found_visible).extend(value.ok for value in values)
            if internal and name and isinstance(same_name := passed_on.setdefault(name, []), list):
                same_name += values
            if not internal:
                evidence += [value.term for value in values if value.ok is not FALSE]
            if kind == "regex" and not internal:
                message = "only the first match of a pattern is reported"
                scope.draft.note(extractor.span_of("regex"), message, "the finding may show less")
            outcome = _latest(name, values, for_matchers.get(name), step)
            if name:
                tell = partial(_tell_caveats, extractor, values, before.get(name), scope.draft)
                caveats.setdefault(name, []).append(tell)
        if name:
            for_matchers[name] = outcome
            if not internal:
                scope.template.visible_names.add(name)
    shown = any_of(found_visible)
    # nuclei passes on nothing from a response in which a visible extractor found something.
    handed_on = all_of([counts, terms.negation(shown)])
    for_requests = before | {
        name: _passed_on(name, values, before.get(name), handed_on, scope)
        for name, values in passed_on.items()
    }
    _attach(caveats, (for_matchers, for_requests), scope)
    return ExtractorResults(for_matchers, for_requests, evidence, shown, any_of(found_internal))


def _note_lost_evidence(block: RequestBlock, refusal: RefusalError, draft: RuleDraft) -> None:
    message = f"this evidence is left out: {refusal.message}"
    if any(block.internal_names):
        draft.note_risk(refusal.span, message, "if it is found, because nuclei then passes on no other value")
    else:
        draft.note(refusal.span, message)


def _tell_caveats(
    extractor: YamlMapping, values: list[Fallible], earlier: Fallible | RefusalError | None, draft: RuleDraft
) -> None:
    """How the rule's value can differ from nuclei's. It matters only once something uses the value."""
    kind, name, span = (
        extractor.choice("type", _TYPES),
        quoted(extractor.text("name")),
        extractor.span_of("name"),
    )
    items = extractor.scalars(kind)
    if len(items) > 1 or (kind == "regex" and not all(matches_at_most_once(to_bytes(i.text)) for i in items)):
        message = f"{name} is the first text that is found, where nuclei takes any one, or the list of all"
        draft.note_risk(span, message, "if a response has several different ones")
    if not isinstance(earlier, Fallible) or earlier.ok is FALSE:
        return
    fresh = [value for value in values if value.ok is not FALSE and value.term != earlier.term]
    if all(value.ok == terms.is_filled(value.term) for value in fresh):
        return
    if kind == "json":
        message = f"nuclei empties {name} when a later response is JSON without that field"
        help = (
            "the template then misses the target; an imported rule keeps the value, so its verdict can "
            "differ. Add `part: body_1`, with the number of the response that holds it"
        )
        draft.report.warning("value-emptied-later", span, message, help)
    else:
        message = f"{name} keeps its value where a later response gives the empty text, and nuclei takes that"
        draft.note_risk(span, message, "on such a response")


def _attach(
    caveats: dict[str, list[Callable[[], None]]], views: Iterable[Extracted], scope: TemplateScope
) -> None:
    for view in views:
        for name, told in caveats.items():
            if told and isinstance(value := view.get(name), Fallible) and value.ok is not FALSE:
                scope.template.caveats.setdefault(value.term, told)


def _passed_on(
    name: str,
    values: list[Fallible] | RefusalError,
    earlier: Fallible | RefusalError | None,
    handed_on: Term,
    scope: TemplateScope,
) -> Fallible | RefusalError:
    response = scope.response
    assert response
    if isinstance(values, RefusalError):
        return values
    for value in values if response.redirected else []:
        # Extractors also run on each redirect on the way, whose headers a step does not see.
        if terms.mentions(value.term, "headers", "header", "header_values"):
            return unsupported_redirects(value.term.span, "this value may come from a redirect on the way")
    kept = [Fallible(value.term, all_of([value.ok, handed_on])) for value in values]
    outcome = _latest(name, kept, earlier, response.step)
    if handed_on is FALSE and isinstance(outcome, Fallible) and outcome.ok is FALSE and values:
        message = "nuclei never passes this value on, because a visible extractor always finds something"
        help = "move the visible extractor to a block of its own"
        return never_fires(values[0].term.span, message, help)
    return outcome


def _suggest_name(kind: str, item: Scalar) -> str:
    if kind == "regex":
        return "release" if r"\d" in item.text or "0-9" in item.text else "evidence"
    return item.text if kind != "dsl" or item.text.isidentifier() else "evidence"


def _captured(name: str, value: Fallible, step: int) -> Fallible:
    term = value.term
    if value.ok is FALSE or isinstance(term, CaptureTerm):
        return value
    captured = terms.capture(name, term, term.last_step or step, term.span)
    return Fallible(captured, terms.is_filled(captured) if value.ok == terms.is_filled(term) else value.ok)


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
    sources = [term.args[0] if term.last_step == step else term for term in options]
    first = terms.capture(name, reduce(lambda a, b: terms.or_else(a, b, span), sources), step, span)
    if all(value.ok == terms.is_filled(value.term) for value in options.values()):
        return Fallible(first, terms.is_filled(first))
    return Fallible(first, any_of(value.ok for value in options.values()))


def _extract(kind: str, item: Scalar, extractor: YamlMapping, scope: TemplateScope) -> Fallible:
    """`ok` says whether something was found, which may be the empty text."""
    assert scope.response
    span = item.span
    if kind == "xpath":
        raise unsupported_expression(span, "a rule has no form for XPath")
    if kind == "kval":
        key = item.text.lower()
        value = text_of(scope.resolve(key, span) or scope.response.read_other(key, span, None))
        lowered = terms.call("lower", span, value.term)
        return Fallible(lowered, value.ok) if extractor.flag("case-insensitive") else value
    if kind == "dsl":
        value = dsl.evaluate(item, scope)
        if value.ok is FALSE:
            return FAILED_TEXT
        value = text_of(value)
        return Fallible(
            value.term,
            guarded(value.ok, TRUE if terms.is_never_empty(value.term) else terms.is_filled(value.term)),
        )
    part = text_of(read_part(extractor, scope))
    if part.ok is FALSE:
        return FAILED_TEXT
    if kind == "json":
        return _json(item, part)
    return extraction(part, with_random_markers(item, scope), extractor.integer("group"), span)


def _json(item: Scalar, part: Fallible) -> Fallible:
    path = to_bytes(item.text.strip())
    if (segments := parse_path(path)) is None or b"{{randstr" in path:
        raise unsupported_expression(item.span, f"{quoted(path)} is a jq program, not the path of one field")
    if not part.term.is_call("body"):
        raise unsupported_expression(item.span, "a rule reads JSON only from a whole response body")

    def field(written: bytes) -> Term:
        return terms.response("json", part.term.last_step, item.span, written)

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
