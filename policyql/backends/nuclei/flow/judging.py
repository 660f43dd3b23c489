"""The half of a block that judges the answer: captures, matchers and evidence."""

from collections.abc import Mapping
from typing import NamedTuple

from policyql import ir
from policyql.analysis import verdicts
from policyql.analysis.shapes import shape_once_matched
from policyql.analysis.usage import Leaf, Usage
from policyql.backends.nuclei.expressions import dsl, quoting
from policyql.backends.nuclei.expressions.calls import PROTOCOL
from policyql.backends.nuclei.expressions.matchers import lower_condition
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    body_part,
    from_text,
    to_text,
    variable_name,
)
from policyql.backends.nuclei.flow import callbacks
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir import build
from policyql.ir.walk import text_of, variables_in
from policyql.regex.extraction import first_match
from policyql.source import NOWHERE

# Grows by a letter each time that the block's operators run. nuclei starts with the last response.
_HOP = "HOP"
_ON_LAST_RESPONSE = f'{_HOP} == "x"'
_BEFORE_CALLBACKS = f'{PROTOCOL} == ""'


class Captured(NamedTuple):
    # The variable that the extractor fills.
    variable: str
    type: ir.Type
    shape: shapes.Shape


class JudgedBlock(NamedTuple):
    operators: Document
    captures: dict[str, Captured]
    # Variables that the flow must empty before each attempt.
    cleared: list[str]


def is_passed_on(name: str, shape: shapes.Shape, leaf: Leaf, usage: Usage) -> bool:
    """Whether later steps need a copy that the flow makes once the step has matched."""
    return (
        usage.captured[name] > 1
        or (name in usage.reported and (leaf.may_be_bypassed or leaf.run.negated))
        or (name in usage.sent and not is_inert(shape))
    )


def judge(leaf: Leaf, usage: Usage, outer: DslScope, evidence: Mapping[str, str]) -> JudgedBlock:
    """Gives a step's matchers and extractors, and says where they leave its captures.

    nuclei runs them on the last response, again on each redirect that led to it, and again on each
    callback. A rule judges only the last response, so the other runs must change and report nothing.
    `evidence` has the code for the text of each capture that earlier steps may have set.
    """
    run, extractors = leaf.run, outer.extractors
    scope = outer._replace(bindings=outer.bindings.new_child())
    condition = _unless_reset(verdicts.verdict(run), run, scope)
    awaits = verdicts.awaits_callback(condition)
    counts_hops = follows_redirects(run.step.request) and (
        awaits or _may_hold_on_redirect(condition, scope.is_filled)
    )
    _prepare_for_reruns(scope, awaits=awaits, counts_hops=counts_hops)
    captures = _capture(leaf, usage, scope, condition)

    is_visible = leaf.decides
    if awaits:
        condition = _remembered(condition, scope) if counts_hops else condition
        condition, is_visible = _reported_once(condition, run, scope)
    elif counts_hops:
        condition = build.logic("and", [_opaque(f"({_ON_LAST_RESPONSE})", scope), condition], run.span)

    operators = lower_condition(condition, scope, internal=not is_visible)
    shown = _evidence(leaf, usage, captures, evidence) if leaf.decides else []
    if shown and (counts_hops or (awaits and extractors.documents)):
        # Evidence from a failed run would keep nuclei from passing the internal values to the next run.
        holds = dsl.operand(condition, scope)
        holds = holds if awaits else scope.share(holds, ir.Type.BOOL)
        shown = [quoting.choice(holds, code, '""') for code in shown]
    if documents := extractors.documents + [{"type": "dsl", "dsl": [code]} for code in shown]:
        operators["extractors"] = documents
    return JudgedBlock(operators, captures, extractors.cleared)


def _prepare_for_reruns(scope: DslScope, *, awaits: bool, counts_hops: bool) -> None:
    """Adds the extractors, and the guard on later ones, that tell the runs of a block's operators apart."""
    extractors = scope.extractors
    if awaits:
        # nuclei stops listening after any callback on which an internal extractor gives a value.
        extractors.guard = _BEFORE_CALLBACKS
    if counts_hops:
        extractors.compute(_HOP, f'{_HOP} + "x"')
        extractors.cleared.append(_HOP)
        if awaits:
            extractors.guard += f" && {_ON_LAST_RESPONSE}"
    if awaits and callbacks.CALLBACK in scope.bindings:
        callbacks.listen(scope)


def _reported_once(condition: ir.Expression, run: ir.Run, scope: DslScope) -> tuple[ir.Expression, bool]:
    """For a step that awaits a callback: the condition to emit, and whether its matchers are visible."""
    without_callback = verdicts.assuming(condition, {"called_back": False})
    if verdicts.is_false(without_callback):
        # A callback reports even internal matchers. Visible ones would report an early callback twice.
        return condition, False
    # What fired on the response must not fire again on a callback.
    once = [_opaque(f"({_BEFORE_CALLBACKS})", scope), build.negation(without_callback, run.span)]
    return build.logic("and", [condition, build.logic("or", once, run.span)], run.span), True


def _unless_reset(condition: ir.Expression, run: ir.Run, scope: DslScope) -> ir.Expression:
    """When a verbatim request's connection is reset, nuclei makes up an empty 400 of HTTP version 0.0."""
    span = run.span
    if scope.place is DslPlace.DIALOGUE:
        # nuclei takes a peer that hangs up in place of the last message for one that says nothing.
        last = ir.Received(0, True, span)
        return build.logic("and", [condition, ir.Compare("!=", last, build.text(b"", span), span)], span)
    is_verbatim = scope.place is DslPlace.BARE
    if not is_verbatim:
        return condition
    if verdicts.is_false(
        verdicts.assuming(condition, {"body": b"", "title": b"", "status": 400}, scope.is_filled)
    ):
        return condition
    made_up = build.search("startswith", build.call("headers", (), span), build.text(b"HTTP/0.0", span), span)
    return build.logic("and", [condition, build.negation(made_up, span)], span)


def _may_hold_on_redirect(condition: ir.Expression, is_filled: verdicts.IsFilled) -> bool:
    """nuclei also judges each redirect that it followed: with no body, but with the last one's extracts."""
    # A constant holds on the last response, where nuclei stops, or on none.
    return not isinstance(condition, ir.Constant) and not all(
        verdicts.is_false(
            verdicts.assuming(condition, {"body": b"", "title": b"", "status": status}, is_filled)
        )
        for status in REDIRECT_STATUSES
    )


def _opaque(code: str, scope: DslScope) -> ir.Expression:
    """Lets a test that exists only in the DSL take part in a typed condition."""
    scope.bindings[code] = DslBinding(code, shapes.ANYTHING)
    return ir.Variable(code, "let", ir.Type.BOOL, NOWHERE)


def _remembered(term: ir.Expression, scope: DslScope) -> ir.Expression:
    """A callback is judged with the first response of a chain, so the last one's results are kept."""
    if not verdicts.awaits_callback(term):
        return _opaque(scope.extractors.store(dsl.lower(term, scope), ir.Type.BOOL), scope)
    if isinstance(term, ir.Logic):
        return term.replace(operands=tuple(_remembered(operand, scope) for operand in term.operands))
    return term


def _capture(leaf: Leaf, usage: Usage, scope: DslScope, condition: ir.Expression) -> dict[str, Captured]:
    """Adds an extractor for each capture that something reads, and binds its name in `scope`."""
    step, extractors = leaf.run.step, scope.extractors
    tested = {variable.name for variable in variables_in(condition)}
    captures = {}
    for capture in step.captures:
        if not (capture.name in usage.read or capture.name in tested or capture.name in usage.reported):
            continue
        kind, shape = capture.value.type, scope.shape(capture.value)
        variable = variable_name(capture.name)
        if is_passed_on(capture.name, shape, leaf, usage):
            variable += "From" + variable_name(step.name)
        required = capture.must_be_filled
        match capture.value:
            case ir.Call("extract", (ir.Call("body" | "headers" as part), pattern)) if not extractors.guard:
                source = "header" if part == "headers" else body_part(scope.place)
                options = {"part": source} if source else {}
                extractors.add("regex", variable, first_match(text_of(pattern)), **options, group=1)
            case value:
                extractors.compute(variable, to_text(dsl.lower(value, scope), kind))
                # If empty it stays undefined and fails a matcher that reads it, as a required one should.
                harmless = (required and not leaf.run.negated) or (
                    not required and capture.name not in usage.read
                )
                if shape.may_be_empty and (step.loop or not harmless):
                    extractors.cleared.append(variable)
        scope.bindings[capture.name] = DslBinding(from_text(variable, kind), shape)
        captures[capture.name] = Captured(variable, kind, shape_once_matched(capture, shape))
    return captures


def _evidence(
    leaf: Leaf, usage: Usage, captures: dict[str, Captured], earlier: Mapping[str, str]
) -> list[str]:
    """Labelled, because nuclei drops repeated values. Reading an unset variable drops only that entry."""
    shown = []
    for name in usage.reported:
        own = None if leaf.run.negated else captures.get(name)
        if code := own.variable if own else earlier.get(name):
            labelled = f"{quoting.string(name.encode() + b'=')} + {code}"
            is_certain = own and not own.shape.may_be_empty
            shown.append(labelled if is_certain else quoting.choice(f'{code} != ""', labelled, '""'))
    return shown
