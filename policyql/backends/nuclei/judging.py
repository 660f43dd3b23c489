"""The half of a block that judges the answer: captures, matchers and evidence."""

from collections.abc import Mapping
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei import dsl, literals, shapes, verdicts
from policyql.backends.nuclei.calls import PROTOCOL
from policyql.backends.nuclei.http import follows_redirects
from policyql.backends.nuclei.leaves import Leaf, Usage
from policyql.backends.nuclei.matchers import lower_condition
from policyql.backends.nuclei.regexes import first_match
from policyql.backends.nuclei.scope import Binding, Scope, from_text, to_text, variable_name
from policyql.backends.target import Document
from policyql.ir import build
from policyql.ir.walk import clause_expressions, constant_text, variables_in

# Grows by a letter each time that the block's operators run. nuclei starts with the last response.
_HOP = "HOP"
_FIRST_RUN = f'{PROTOCOL} == ""'


class Captured(NamedTuple):
    # The variable that the extractor fills.
    variable: str
    type: ir.Type
    shape: shapes.Shape


class Judgement(NamedTuple):
    operators: Document
    captures: dict[str, Captured]
    # Variables that the flow must empty before each attempt.
    cleared: list[str]


def is_passed_on(name: str, shape: shapes.Shape, leaf: Leaf, usage: Usage) -> bool:
    """Whether later steps need a copy that the flow makes once the step has matched."""
    return (
        usage.captured[name] > 1
        or (name in usage.reported and (leaf.may_be_passed or leaf.run.negated))
        or (name in usage.sent and not shape.is_inert)
    )


def judge(leaf: Leaf, usage: Usage, outer: Scope, evidence: Mapping[str, str]) -> Judgement:
    """`evidence` has the code for the text of each capture that earlier steps may have set."""
    run, extractors = leaf.run, outer.extractors
    own: dict[str, Binding] = {}
    scope = outer._replace(bindings=outer.bindings.new_child(own))
    condition = verdicts.unless_reset(verdicts.verdict(run), run, outer.is_filled)
    awaits = verdicts.awaits_callback(*clause_expressions(run.step))
    counts_hops = follows_redirects(run.step.request) and (
        awaits or verdicts.may_hold_on_redirect(condition, outer.is_filled)
    )
    is_last_response = f'{_HOP} == "x"'
    if awaits:
        # nuclei stops listening after any callback on which an internal extractor gives a value.
        extractors.guard = _FIRST_RUN
    if counts_hops:
        extractors.compute(_HOP, f'{_HOP} + "x"')
        extractors.cleared.append(_HOP)
        if awaits:
            extractors.guard += f" && {is_last_response}"
    captures = _capture(leaf, usage, scope, own, condition)

    def named(code: str) -> ir.Expression:
        own[code] = Binding(code, shapes.ANYTHING)
        return ir.Variable(code, "let", ir.Type.BOOL, run.span)

    def remembered(term: ir.Expression) -> ir.Expression:
        """A callback is judged with the first response of a chain, so the last one's results are kept."""
        if isinstance(term, ir.Logic) and verdicts.awaits_callback(term):
            return term.replace(operands=tuple(map(remembered, term.operands)))
        if verdicts.awaits_callback(term) or isinstance(term, ir.Constant):
            return term
        return named(extractors.store(dsl.lower(term, scope), ir.Type.BOOL))

    if awaits:
        condition = remembered(condition) if counts_hops else condition
        in_band = verdicts.assuming(condition, {"called_back": False})
        if not verdicts.is_false(in_band):
            # What fired on the response must not fire again on a callback.
            once = build.logic("or", [named(f"({_FIRST_RUN})"), build.negation(in_band, run.span)], run.span)
            condition = build.logic("and", [condition, once], run.span)
    elif counts_hops:
        condition = build.logic("and", [named(f"({is_last_response})"), condition], run.span)

    operators = lower_condition(condition, scope, internal=not leaf.decides)
    shown = _evidence(leaf, usage, captures, evidence) if leaf.decides else []
    if shown and (counts_hops or (awaits and extractors.documents)):
        # Evidence from a failed run would keep nuclei from passing the internal values to the next run.
        holds = dsl.operand(condition, scope)
        holds = holds if awaits else scope.share(holds, ir.Type.BOOL)
        shown = [literals.choice(holds, code, '""') for code in shown]
    if documents := extractors.documents + [{"type": "dsl", "dsl": [code]} for code in shown]:
        operators["extractors"] = documents
    return Judgement(operators, captures, extractors.cleared)


def _capture(
    leaf: Leaf, usage: Usage, scope: Scope, own: dict[str, Binding], condition: ir.Expression
) -> dict[str, Captured]:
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
        required = kind is ir.Type.STRING and not capture.optional
        match capture.value:
            case ir.Call("extract", (ir.Call("body" | "headers" as part), pattern)) if not extractors.guard:
                options = {"part": "header"} if part == "headers" else {}
                extractors.add(
                    "regex", variable, first_match(constant_text(pattern) or b""), **options, group=1
                )
            case value:
                extractors.compute(variable, to_text(dsl.lower(value, scope), kind))
                # If empty it stays undefined and fails a matcher that reads it, as a required one should.
                harmless = (required and not leaf.run.negated) or (
                    not required and capture.name not in usage.read
                )
                if shape.may_be_empty and (step.loop or not harmless):
                    extractors.cleared.append(variable)
        own[capture.name] = Binding(from_text(variable, kind), shape)
        captures[capture.name] = Captured(
            variable, kind, shape._replace(may_be_empty=shape.may_be_empty and not required)
        )
    return captures


def _evidence(
    leaf: Leaf, usage: Usage, captures: dict[str, Captured], earlier: Mapping[str, str]
) -> list[str]:
    """Labelled, because nuclei drops repeated values. Reading an unset variable drops only that entry."""
    shown = []
    for name in usage.reported:
        own = None if leaf.run.negated else captures.get(name)
        if code := own.variable if own else earlier.get(name):
            labelled = f"{literals.string(name.encode() + b'=')} + {code}"
            is_certain = own and not own.shape.may_be_empty
            shown.append(labelled if is_certain else literals.choice(f'{code} != ""', labelled, '""'))
    return shown
