"""Checks a block's condition, and with it the steps, in the order in which they run.

That order is what proves a capture set: a step sees the captures of the steps that must have matched for it
to be reached. In `login and (admin or export)`, both `admin` and `export` see what `login` captured, but
`export` sees nothing of `admin`. A `steps` group is a block of its own, which is checked when it is reached.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

from policyql import effort, ir
from policyql.diagnostics import Edit, either, quoted
from policyql.ir import build
from policyql.ir.rule import runs_of
from policyql.ir.walk import step_expressions
from policyql.semantics.blocks import Block
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.lets import check_let
from policyql.semantics.loops import check_loop
from policyql.semantics.scope import IN_REQUEST, Binding, Declaration, Scope
from policyql.semantics.steps import check_step, reported_variables, spend_on_repeating
from policyql.syntax import nodes
from policyql.syntax.vocabulary import STEPS_FIELDS

Captures: TypeAlias = Mapping[str, Binding]
WrittenStep: TypeAlias = nodes.Step | nodes.Steps


class CheckedCondition(NamedTuple):
    condition: ir.Condition | None
    # The captures that are set whenever this part is true, and all that it defines.
    certain: Captures
    defined: Captures


_FAILED = CheckedCondition(None, {}, {})


def declare_steps(items: Sequence[nodes.Item], scope: Scope) -> None:
    """Notes every name beforehand, to tell one that is out of reach from one that does not exist."""
    for kind, name, step in _names_in(items):
        # A name that is also a capture is explained as one.
        if kind == "capture" or name.text not in scope.declared:
            scope.declared[name.text] = Declaration(kind, step, name.span.file)
    scope.taken.update(item.name.text for item in items if isinstance(item, nodes.Step))


def _names_in(items: Sequence[nodes.Item], step: str = "") -> Iterator[tuple[str, nodes.Name, str]]:
    """The kind, name and step of all that is defined in steps."""
    for item in items:
        if isinstance(item, WrittenStep):
            yield from (("loop", name, item.name.text) for name in (item.loop.all_names if item.loop else ()))
            yield from _names_in(item.items, item.name.text)
        elif isinstance(item, nodes.Finding):
            yield from (("finding", name, step) for _, name, _ in _names_in(item.items, step))
        elif isinstance(item, nodes.Capture | nodes.Read) and step:
            yield "capture", item.name, step


def check_steps(
    block: Block, owner: nodes.Name, scope: Scope, prefix: str = "", negated: bool = False
) -> CheckedCondition:
    """Checks the steps of a rule or a group. Their names get the `prefix` in the typed rule."""
    walk = _Walk([item for item in block.items if isinstance(item, WrittenStep)], scope, prefix)
    names = tuple(step.name for step in walk.steps.values())
    if field := block.fields.get("condition"):
        checked = walk.visit(field.value, negated) if names else _FAILED
    else:
        checked = (
            walk.visit(nodes.Logic("and", names, names[0].span.to(names[-1].span)), negated)
            if names
            else _FAILED
        )
    if not names and not scope.is_abstract:
        help = 'add one, such as `http page { GET "/" match status == 200 }`'
        what = "step that is not a clean-up" if walk.cleanups else "step"
        message = f"{'group' if prefix else 'rule'} {quoted(owner.text)} has no {what}"
        scope.report.error("no-steps", owner.span, message, help)
    defined = walk.check_unvisited(checked.defined)
    walk.check_cleanups(defined)
    return checked._replace(defined=defined)


class _Walk:
    def __init__(self, steps: Sequence[WrittenStep], scope: Scope, prefix: str) -> None:
        self.scope = scope
        self.report = scope.report
        self.prefix = prefix
        self.steps: dict[str, WrittenStep] = {}
        self.cleanups: dict[str, nodes.Step] = {}
        self.visited: set[str] = set()
        self.misspelt = False
        for step in steps:
            scope.check_spelling(step.name)
            if first := self.steps.get(step.name.text) or self.cleanups.get(step.name.text):
                scope.report_duplicate(step.name, first.name)
                self._check(step, step.name, negated=False)
            elif isinstance(step, nodes.Step) and _is_cleanup(step):
                self.cleanups[step.name.text] = step
            else:
                self.steps[step.name.text] = step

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
            case nodes.Call(nodes.Name("each")):
                return self._each(written, negated)
        self.misspelt = True
        message = "a condition holds only step names, `and`, `or`, `not` and `each(…)`"
        self.report.error(
            "bad-condition", written.span, message, "test a response with `match`, inside its step"
        )
        return _FAILED

    def check_unvisited(self, defined: Captures) -> Captures:
        """Where such a step would run is unknown, so it may see every capture. Returns these with its own."""
        defined = dict(defined)
        for name, step in self.steps.items():
            if name in self.visited:
                continue
            if not self.misspelt:
                help = f"add it, as in `… and {name}`, or remove the step"
                self.report.error(
                    "unused-step", step.name.span, f"the condition never runs step {quoted(name)}", help
                )
            defined |= self._check_seeing(defined, step).defined
        return defined

    def check_cleanups(self, defined: Captures) -> None:
        for step in self.cleanups.values():
            judging = [
                item for item in step.items if isinstance(item, nodes.Match | nodes.Capture | nodes.Finding)
            ]
            if judging:
                message = "a clean-up step never changes the verdict, so it has no clauses or findings"
                self.report.error("bad-cleanup", judging[0].span, message, "remove this, or `cleanup: true`")
            elif step.loop or self.scope.is_repeated:
                help = "write one clean-up step for each request, outside any loop"
                self.report.error(
                    "bad-cleanup", step.name.span, "a clean-up step runs once, with no `for`", help
                )
            elif isinstance(run := self._check_seeing(defined, step).condition, ir.Run):
                self.scope.cleanups.append(run.step.replace(clauses=()))

    def _check_seeing(self, captures: Captures, step: WrittenStep) -> CheckedCondition:
        scope, shown = self.scope, self.scope.visible
        effort.spend(2 * (len(captures) + len(shown)))
        scope.visible = {**captures, **shown}
        checked = self._check(step, step.name, negated=False)
        scope.visible = shown
        return checked

    def _leaf(self, name: nodes.Name, negated: bool) -> CheckedCondition:
        if name.text in self.cleanups:
            message = f"step {quoted(name.text)} is a clean-up, and runs whatever the verdict"
            self.report.error("bad-cleanup", name.span, message, "leave it out of the condition")
            return _FAILED
        if name.text not in self.steps:
            self.misspelt = True
            meant = self.scope.closest(name.text, self.steps)
            help = f"did you mean `{meant}`?" if meant else f"name {either(islice(self.steps, 10))}"
            fix = Edit(name.span, meant, safe=False) if meant else None
            self.report.error("unknown-step", name.span, f"there is no step {quoted(name.text)}", help, fix)
            return _FAILED
        if name.text in self.visited:
            help = "name each step once: `(a and b) or (a and c)` is `a and (b or c)`"
            self.report.error("step-used-twice", name.span, f"step {quoted(name.text)} is named twice", help)
            return _FAILED
        self.visited.add(name.text)
        return self._check(self.steps[name.text], name, negated)

    def _check(self, written: WrittenStep, use: nodes.Name, negated: bool) -> CheckedCondition:
        name = self.prefix + written.name.text
        if isinstance(written, nodes.Steps):
            return _check_group(written, name, negated, self.scope)
        step, captures = check_step(written, self.scope.fresh(name) if self.prefix else name, self.scope)
        return CheckedCondition(
            step and ir.Run(step, negated, use.span), {} if negated else captures, captures
        )

    def _each(self, call: nodes.Call, negated: bool) -> CheckedCondition:
        """Its operands see what those of an `or` would."""
        if len(call.arguments) < 2:
            self.misspelt = True
            help = "write `each(first, second)`; to repeat one step for several values, use `for each`"
            self.report.error("bad-condition", call.span, "`each` takes two or more conditions", help)
            return _FAILED
        if negated:
            message = "`each` gives findings, so it cannot stand under `not`"
            self.report.error("bad-condition", call.span, message, "join these with `or`")
        checked = self._branch(nodes.Logic("or", call.arguments, call.span), negated=False, each=True)
        return checked._replace(condition=None) if negated else checked

    def _branch(self, logic: nodes.Logic, negated: bool, each: bool = False) -> CheckedCondition:
        # De Morgan's laws move a negation down to the steps.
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
        operands = [part.condition for part in parts if part.condition]
        joined = build.branch(operator, operands, logic.span, each) if len(operands) == len(parts) else None
        return CheckedCondition(joined, certain, defined)

    def _check_shared(self, first: Binding, second: Binding, operator: str) -> None:
        """Alternatives may capture one name, so that what follows them can use it."""
        one, other = first.value, second.value
        if operator == "and":
            self.scope.report_duplicate(second.name, first.name)
        elif isinstance(one, ir.Variable) and isinstance(other, ir.Variable) and one.type is not other.type:
            message = f"{quoted(first.name.text)} is `{other.type}` here, but `{one.type}` in another step"
            self.report.error("type-mismatch", second.name.span, message, "give them one type, or two names")
        first.has_control |= second.has_control


def _is_cleanup(step: nodes.Step) -> bool:
    return step.kind != "tls" and any(
        isinstance(item, nodes.Field) and item.name.text == "cleanup" and item.value == nodes.Boolean(True)
        for item in step.items
    )


def _check_group(group: nodes.Steps, name: str, negated: bool, scope: Scope) -> CheckedCondition:
    """A group may capture a name that an earlier group has, so that one definition can run in both."""
    own_captures = {own.text: own for kind, own, _ in _names_in([group]) if kind == "capture"}
    hidden = {
        text: scope.visible.pop(text)
        for text in own_captures
        if text in scope.visible and scope.visible[text].is_from_group
    }
    outer_hidden, was_repeated = scope.hidden, scope.is_repeated
    scope.hidden = outer_hidden | {text: scope.fresh(text) for text in hidden}
    scope.is_repeated |= group.loop is not None
    checked = _check_repeated(group, name, negated, scope)
    scope.hidden, scope.is_repeated = outer_hidden, was_repeated
    scope.visible.update(hidden)
    for text, binding in hidden.items():
        binding.rival = own_captures[text]
    for binding in checked.defined.values():
        binding.is_from_group = True
    certain, defined = ({n: b for n, b in each.items() if n not in hidden} for each in checked[1:])
    return CheckedCondition(checked.condition, certain, defined)


def _check_repeated(group: nodes.Steps, name: str, negated: bool, scope: Scope) -> CheckedCondition:
    defined_before = len(scope.bindings)
    scope.step = group.name.text
    loop = group.loop and check_loop(group.loop, ExpressionTyper(scope, IN_REQUEST))
    block = Block(group.items, "a group of steps", (nodes.Let, nodes.Step, nodes.Steps), STEPS_FIELDS, scope)
    scope.step = ""
    for let in block.of_kind(nodes.Let):
        check_let(let, scope, name)
    body, certain, defined = check_steps(block, group.name, scope, f"{name}_", negated)
    scope.step = ""
    for binding, capture in reported_variables(scope.forget_since(defined_before), scope):
        defined = {**defined, binding.name.text: binding}
        if body and capture and (capturing := _with_capture(body, capture)):
            body, certain = capturing, {**certain, capture.name: binding}
    if body and loop:
        spend_on_repeating(
            loop, [root for run in runs_of(body) for root in step_expressions(run.step)], scope
        )
        body = ir.Repeat(name, loop, body, negated, group.name.span)
    return CheckedCondition(body, certain, defined)


def _with_capture(condition: ir.Condition, capture: ir.Capture) -> ir.Condition | None:
    """Adds a capture to steps, so that it is set whenever the condition holds. None if that cannot be."""
    if isinstance(condition, ir.Run):
        step = condition.step.replace(clauses=(*condition.step.clauses, capture))
        return None if condition.negated else condition.replace(step=step)
    if isinstance(condition, ir.Repeat):
        body = _with_capture(condition.body, capture)
        return body and condition.replace(body=body)
    changed = [_with_capture(operand, capture) for operand in condition.operands]
    if condition.operator == "or":
        return condition.replace(operands=tuple(changed)) if all(changed) else None
    # One step of an `and` is enough, and the last is nearest to the finding.
    for position, operand in reversed(list(enumerate(changed))):
        if operand:
            operands = condition.operands
            return condition.replace(operands=(*operands[:position], operand, *operands[position + 1 :]))
    return None


def exported_captures(condition: ir.Condition) -> set[str]:
    """The captures that can outlive their step."""
    return {capture.name for run in runs_of(condition) if not run.negated for capture in run.step.captures}
