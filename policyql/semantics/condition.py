"""Checks the condition, and with it the steps, in the order in which they run.

That order is what proves a capture set: a step sees the captures of the steps that must have matched
for it to be reached.
"""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from policyql import effort, ir
from policyql.diagnostics import Edit, either, quoted
from policyql.ir.rule import runs_of
from policyql.semantics.scope import Binding, Scope
from policyql.semantics.steps import check_step
from policyql.syntax import nodes

Captures = Mapping[str, Binding]


class CheckedCondition(NamedTuple):
    condition: ir.Condition | None
    # The captures that are set whenever this part is true, and all that it defines.
    certain: Captures
    defined: Captures


def check_condition(
    written: nodes.Expression | None, steps: Sequence[nodes.Step], scope: Scope
) -> CheckedCondition:
    walk = _Walk(steps, scope)
    names = tuple(step.name for step in walk.steps.values())
    checked = walk.visit(
        written or nodes.Logic("and", names, names[0].span.to(names[-1].span)), negated=False
    )
    defined = dict(checked.defined)
    for name, step in walk.steps.items():
        if name not in walk.visited:
            if not walk.misspelt:
                help = f"add it, as in `… and {name}`, or remove the step"
                scope.report.error(
                    "unused-step", step.name.span, f"the condition never runs step {quoted(name)}", help
                )
            # Where it would run is unknown, so it gets the benefit of the doubt.
            effort.spend(2 * (len(defined) + len(scope.visible)))
            shown = scope.visible
            scope.visible = {**defined, **shown}
            defined |= check_step(step, scope)[1]
            scope.visible = shown
    return checked._replace(defined=defined)


class _Walk:
    def __init__(self, steps: Sequence[nodes.Step], scope: Scope) -> None:
        self.scope = scope
        self.report = scope.report
        self.steps: dict[str, nodes.Step] = {}
        self.visited: set[str] = set()
        self.misspelt = False
        for step in steps:
            scope.check_spelling(step.name)
            if self.steps.setdefault(step.name.text, step) is not step:
                scope.report_duplicate(step.name, self.steps[step.name.text].name)
                check_step(step, scope)

    def visit(self, written: nodes.Expression, negated: bool) -> CheckedCondition:
        match written:
            case nodes.Name():
                return self._leaf(written, negated)
            case nodes.Not():
                return self.visit(written.operand, not negated)
            case nodes.Logic():
                return self._branch(written, negated)
            case nodes.Call(name, ()) if name.text in self.steps:
                fix = Edit(written.span, name.text)
                self.report.error(
                    "bad-condition", written.span, "a step is not called", f"write `{name.text}`", fix
                )
                return self._leaf(name, negated)
        self.misspelt = True
        message = "a condition holds only step names, `and`, `or` and `not`"
        self.report.error(
            "bad-condition", written.span, message, "test a response with `match`, inside its step"
        )
        return CheckedCondition(None, {}, {})

    def _leaf(self, name: nodes.Name, negated: bool) -> CheckedCondition:
        if name.text not in self.steps:
            self.misspelt = True
            meant = self.scope.closest(name.text, self.steps)
            help = f"did you mean `{meant}`?" if meant else f"name {either(islice(self.steps, 10))}"
            fix = Edit(name.span, meant, safe=False) if meant else None
            self.report.error("unknown-step", name.span, f"there is no step {quoted(name.text)}", help, fix)
            return CheckedCondition(None, {}, {})
        if name.text in self.visited:
            help = "name each step once: `(a and b) or (a and c)` is `a and (b or c)`"
            self.report.error("step-used-twice", name.span, f"step {quoted(name.text)} is named twice", help)
            return CheckedCondition(None, {}, {})
        self.visited.add(name.text)
        step, captures = check_step(self.steps[name.text], self.scope)
        return CheckedCondition(
            step and ir.Run(step, negated, name.span), {} if negated else captures, captures
        )

    def _branch(self, logic: nodes.Logic, negated: bool) -> CheckedCondition:
        operator: Literal["and", "or"] = "and" if (logic.operator == "and") != negated else "or"
        parts: list[CheckedCondition] = []
        defined: dict[str, Binding] = {}
        certain: dict[str, Binding] = {}
        for operand in logic.operands:
            part = self.visit(operand, negated)
            parts.append(part)
            for name, binding in part.defined.items():
                if defined.setdefault(name, binding) is not binding:
                    self._check_shared(defined[name], binding, operator)
            if operator == "and":
                certain |= part.certain
                self.scope.visible.update(part.certain)
        for name in certain:
            del self.scope.visible[name]
        if operator == "or":
            certain = {n: b for n, b in parts[0].certain.items() if all(n in part.certain for part in parts)}
        return CheckedCondition(_join(operator, [part.condition for part in parts], logic), certain, defined)

    def _check_shared(self, first: Binding, second: Binding, operator: str) -> None:
        """Alternatives may capture one name, so that what follows them can use it."""
        if operator == "and":
            self.scope.report_duplicate(second.name, first.name)
        elif first.value and second.value and first.value.type is not second.value.type:
            name = quoted(first.name.text)
            message = f"{name} is `{second.value.type}` here, but `{first.value.type}` in another step"
            self.report.error("type-mismatch", second.name.span, message, "give them one type, or two names")
        first.has_control |= second.has_control


def _join(
    operator: Literal["and", "or"], parts: list[ir.Condition | None], logic: nodes.Logic
) -> ir.Condition | None:
    operands: list[ir.Condition] = []
    for part in parts:
        if part is None:
            return None
        operands += part.operands if isinstance(part, ir.Branch) and part.operator == operator else [part]
    return operands[0] if len(operands) == 1 else ir.Branch(operator, tuple(operands), logic.span)


def exported_captures(condition: ir.Condition) -> set[str]:
    """The captures that can outlive their step."""
    return {capture.name for run in runs_of(condition) if not run.negated for capture in run.step.captures}
