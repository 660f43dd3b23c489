"""Assembles a PoC: `set`, one xray rule for each attempt of a step, and the expression that calls them.

Step `a`, then step `b` with a `for` over two values, become three xray rules and `r0() && (r1() || r2())`.
Lets and inputs go into `set`; a capture goes into the `output` of the rule that makes it.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, assert_never

from policyql import effort, ir, limits
from policyql.analysis.findings import step_without_findings
from policyql.analysis.verdicts import fails_if_empty
from policyql.backends.target import Document
from policyql.backends.xray import habits, placeholders
from policyql.backends.xray.cleanups import PlanStage, opening_requests, stages_of
from policyql.backends.xray.context import Context, RuleState
from policyql.backends.xray.detail import lower_detail, names_in_detail
from policyql.backends.xray.expressions import cel, responses
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.layout import laid_out
from policyql.backends.xray.expressions.lowering import Lowerer
from policyql.backends.xray.expressions.once import lower_logic
from policyql.backends.xray.plans import (
    AllOf,
    AnyOf,
    EachOf,
    Fails,
    Plan,
    Regardless,
    Way,
    names_read,
    runs_in,
    written_name,
)
from policyql.backends.xray.refusal import UnsupportedError, refuse, reporting, within_limits
from policyql.backends.xray.requests import (
    SECOND,
    TRANSPORTS,
    is_answered,
    is_sent,
    lower_request,
    turns_of,
)
from policyql.backends.xray.variables import Assignments, PocVariables
from policyql.diagnostics import quoted
from policyql.ir import build
from policyql.ir.rewrite import attempts
from policyql.ir.walk import operands_under, variables_in

# The effort of assembling one xray rule, besides that of its expressions.
_RULE_EFFORT = 4096
# A longer test that guards several outputs is computed once.
_SHORT_GUARD = 40


class _Lowered(NamedTuple):
    """A part of the condition."""

    test: Cel
    # The xray rules whose being true ends this part and makes it true.
    last_rules: list[str]


class PocWriter:
    def __init__(self, rule: ir.Rule, way: Way, shared: RuleState) -> None:
        self._rule, self._way, self._report = rule, way, shared.report
        self._variables = PocVariables(shared.literal_names, shared.work)
        runs = runs_in(way.plan)
        steps = [*(run.step for run in runs), *rule.cleanups]
        kind = steps[0].request.kind
        self._transport = TRANSPORTS[kind.construct]
        self._context = Context(self._variables, kind, shared)
        self._rules: dict[str, Document] = {}
        self._tests: dict[str, Cel] = {}
        self._size = 0
        # How many steps can set each capture.
        self._capturers = Counter(c.name for run in runs if not run.negated for c in run.step.captures)
        # The author's names are taken first, so that generated ones give way.
        captures = sorted(self._capturers, key=lambda name: name != written_name(name))
        own = [*(given.name for given in rule.inputs), *(let.name for let in rule.lets), *captures]
        self._names = {name: self._variables.fresh(written_name(name)) for name in own}
        reported = dict.fromkeys([*rule.reported, *(way.finding.reported if way.finding else ())])
        self._reported = [each for each in reported if each.name in self._names]
        self._needed = _names_needed(rule, steps, self._reported)
        # The variable that `detail` shows for each reported name. It must hold text.
        self._shown = {
            each.name: self._names[each.name]
            if _is_text(each.type)
            else self._variables.fresh(f"{written_name(each.name)}_text")
            for each in self._reported
        }

    def document(self, name: str) -> Document:
        for each in self._reported:
            if each.type is ir.Type.LIST:
                refuse(self._report, _list_refusal(each))
        required = [self._input(given) for given in self._rule.inputs]
        for let in self._rule.lets:
            if let.name in self._needed:
                self._let(let)
        expression = cel.all_of(*required, self._whole_condition())
        with reporting(self._report, self._rule.span):
            within_limits(expression, self._rule.span)
        # A capture of a step that this PoC leaves out is never set.
        in_detail = {
            each: self._shown.get(each) or self._names.get(each) for each in names_in_detail(self._rule)
        }
        self._variables.drop_unused(
            [
                *self._shown.values(),
                *filter(None, in_detail.values()),
                *cel.names_in(expression.text),
                *self._variables_read(),
            ]
        )
        shown = {written_name(each): variable for each, variable in self._shown.items()}
        document = {
            "name": name,
            "manual": True,
            "transport": self._transport.name,
            "set": _all_laid_out(self._variables.set),
            "rules": {label: _written_rule(fields) for label, fields in self._rules.items()},
            "expression": laid_out(expression.text),
            "detail": lower_detail(self._rule.info, self._way.finding, shown, in_detail),
        }
        return _without_empty(document)

    def _input(self, given: ir.Input) -> Cel:
        """Defines it for the operator to edit, and returns what must hold for the PoC to run."""
        name = self._names[given.name]
        variable = self._context.named[given.name] = Cel(name, "string")
        with reporting(self._report, given.span):
            self._variables.define(
                name, within_limits(cel.as_string(cel.data(given.default or b"")), given.span)
            )
        if given.default is not None:
            return cel.TRUE
        habits.warn_of_input(given, name, self._report)
        return cel.is_present(variable)

    def _let(self, let: ir.Let) -> None:
        if let.value.type is ir.Type.LIST:
            # It has no value in CEL, and is refused where it is used.
            return
        with reporting(self._report, let.span):
            value = Lowerer(self._context, {}, {}, keeps_bytes=True).lower_let(let)
            variable = self._context.named[let.name] = self._variables.define(self._names[let.name], value)
            if let.name in self._shown and not _is_text(let.value.type):
                self._variables.define(self._shown[let.name], cel.call("string", "string", variable))

    def _whole_condition(self) -> Cel:
        if not self._rule.cleanups:
            return self._condition(self._way.plan, [], is_certain=True).test
        stages = stages_of(self._way.plan, self._rule)
        # If nothing can be sent, there is nothing to clean up.
        scope = Lowerer(self._context, {}, {})
        sends_any = cel.any_of(*(is_sent(request, scope) for request in opening_requests(self._way.plan)))
        return cel.all_of(sends_any if stages[0].on_failure else cel.TRUE, self._with_cleanups(stages, []))

    def _with_cleanups(self, stages: Sequence[PlanStage], after: list[str]) -> Cel:
        """No xray rule is called from two places, so a clean-up is written out for each outcome."""
        if not stages:
            return cel.in_turn(self._clean_up(self._rule.cleanups), cel.TRUE)
        stage = self._condition(stages[0].plan, after, is_certain=True)
        on_success = self._with_cleanups(stages[1:], stage.last_rules)
        if not stages[0].on_failure:
            return cel.all_of(stage.test, on_success)
        return cel.choice(
            stage.test, on_success, cel.in_turn(self._clean_up(stages[0].on_failure), cel.FALSE)
        )

    def _clean_up(self, steps: Sequence[ir.Step]) -> list[Cel]:
        return [self._attempt(step, [], negated=False, is_certain=False).test for step in steps]

    def _condition(self, plan: Plan, after: list[str], is_certain: bool) -> _Lowered:
        """`after` names the xray rules of which one has just been true, if that is known.

        `is_certain` if the plan must have been true for there to be a finding.
        """
        match plan:
            case ir.Run():
                step = step_without_findings(plan.step)
                lowered = self._joined(attempts(step), plan.negated, after, is_certain)
                self._publish_captures(step)
                return lowered
            case AllOf():
                return self._joined(plan.parts, True, after, is_certain)
            case AnyOf():
                return self._joined(plan.parts, False, after, is_certain=False)
            case EachOf():
                # Unlike `||`, a list makes every call.
                rows = [self._condition(row, [], False).test for row in plan.parts]
                return _Lowered(cel.relation(cel.TRUE, "in", cel.listing(rows)), [])
            case Fails():
                return _Lowered(cel.negation(self._condition(plan.part, after, False).test), [])
            case Regardless():
                return _Lowered(cel.in_turn([self._condition(plan.part, after, False).test], cel.TRUE), [])
            case _:
                assert_never(plan)

    def _joined(
        self, parts: Sequence[Plan | ir.Step], needs_all: bool, after: list[str], is_certain: bool
    ) -> _Lowered:
        """A step among the parts is one attempt. All attempts are needed when the step is negated."""
        lowered: list[_Lowered] = []
        for part in parts:
            if isinstance(part, ir.Step):
                lowered.append(self._attempt(part, after, needs_all, is_certain))
            else:
                lowered.append(self._condition(part, after, is_certain))
            after = lowered[-1].last_rules if needs_all else []
        tests = [each.test for each in lowered]
        if needs_all:
            return _Lowered(cel.all_of(*tests), after)
        return _Lowered(cel.any_of(*tests), [name for each in lowered for name in each.last_rules])

    def _publish_captures(self, step: ir.Step) -> None:
        for capture in step.captures:
            if variable := self._variables.captured.get(self._names.get(capture.name, "")):
                self._context.named[capture.name] = variable

    def _attempt(self, step: ir.Step, after: list[str], negated: bool, is_certain: bool) -> _Lowered:
        """Adds a rule and returns its call. Negation goes inside, so that no answer is false either way."""
        *earlier_turns, last_turn = turns_of(step.request)
        is_dialogue = isinstance(step.request, ir.TcpRequest) and bool(step.request.reads)
        connection = {"connection_id": str(len(self._rules) + 1)} if is_dialogue else {}
        messages: list[Cel] = []
        scope = Lowerer(self._context, {}, {}, messages=messages)
        calls = []
        for turn in earlier_turns:
            call, message = self._earlier_turn(lower_request(turn, scope) | connection)
            calls.append(call)
            messages.append(message)
        request = lower_request(last_turn, scope) | connection
        messages.append(self._transport.body)
        matched = self._matched(step, scope)
        holds = cel.all_of(is_answered(step.request), cel.negation(matched) if negated else matched)
        output = self._variables.open_output()
        if not negated:
            self._export_captures(step, scope, holds, is_certain)
        with reporting(self._report, step.span):
            within_limits(holds, step.span)
        self._size += len(holds.text) + sum(map(len, output.values()))
        if self._size > limits.RULE_CONSTANT_BYTES:
            raise build.TooLargeError(step.span)
        name = self._add_rule(request, holds, output)
        return _Lowered(cel.all_of(self._pause(step, after), *calls, cel.call(name, "bool")), [name])

    def _earlier_turn(self, request: Document) -> tuple[Cel, Cel]:
        """Adds a rule for a turn of a dialogue. Returns its call, and the variable that keeps its message."""
        output = self._variables.open_output()
        variable = self._variables.fresh("message")
        self._variables.capture(variable, responses.TCP_BODY, None)
        name = self._add_rule(request, responses.HAS_MESSAGE, output)
        return cel.call(name, "bool"), self._variables.captured[variable]

    def _add_rule(self, request: Document, holds: Cel, output: Document) -> str:
        effort.spend(_RULE_EFFORT)
        name = f"r{len(self._rules)}"
        self._rules[name] = {"request": request, "expression": holds.text, "output": output}
        self._tests[name] = holds
        return name

    def _pause(self, step: ir.Step, after: list[str]) -> Cel:
        """Ends the rules in `after` with the step's `sleep`, which is where xray's manual has it.

        A first request, or one that follows a failure, has no rule before it that is sure to be
        evaluated. Its `sleep` is returned, for the top-level expression.
        """
        if not step.request.wait:
            return cel.TRUE
        pause = cel.call("sleep", "bool", cel.number(step.request.wait // SECOND))
        for name in after:
            with reporting(self._report, step.span):
                self._rules[name]["expression"] = within_limits(
                    cel.all_of(self._tests[name], pause), step.span
                ).text
        return cel.TRUE if after else pause

    def _matched(self, step: ir.Step, scope: Lowerer) -> Cel:
        scope.local.update({capture.name: capture.value for capture in step.captures})
        tests: list[ir.Expression] = []
        for clause in step.clauses:
            if isinstance(clause, ir.Match):
                tests += operands_under("and", clause.condition)
            elif clause.must_be_filled and not _is_implied(clause, step):
                tests.append(build.is_filled(clause.value, clause.span))
        with suppress(UnsupportedError, RecursionError):
            return lower_logic("and", tests, scope)
        # Each test is now lowered by itself, so that one refusal does not hide the next.
        spelled = []
        for test in tests:
            with reporting(self._report, test.span):
                spelled.append(scope.lower(test))
        return cel.all_of(*spelled)

    def _export_captures(self, step: ir.Step, scope: Lowerer, holds: Cel, is_certain: bool) -> None:
        """Puts a capture in its rule's `output`, if a later step or `detail` reads it."""
        read = [each for each in step.captures if each.name in self._needed or each.name in self._shown]
        exported = [each for each in read if each.value.type is not ir.Type.LIST]
        # An output may be evaluated for a false rule, and must not then show or replace a value.
        guarded = {
            each.name
            for each in exported
            if self._capturers[each.name] > 1 or (each.name in self._shown and not is_certain)
        }
        if len(guarded) > 1 and len(holds.text) > _SHORT_GUARD:
            holds = self._variables.working(self._variables.fresh("matched"), holds)
        scope = scope._replace(spelled={}) if len(exported) > 1 else scope
        for capture in exported:
            with reporting(self._report, capture.span):
                self._export(capture, scope, holds if capture.name in guarded else None)
                # Unlike the rule's expression, the rest of its output can read the variable.
                variable = self._variables.captured[self._names[capture.name]]
                if capture.name not in guarded and not variable.lossy and isinstance(capture.value, ir.Call):
                    scope.remember(capture.value, variable)

    def _export(self, capture: ir.Capture, scope: Lowerer, only_if: Cel | None) -> None:
        name = capture.name
        value = scope._replace(keeps_bytes=name in self._needed).lower(capture.value)
        within_limits(cel.choice(only_if or cel.TRUE, value, value), capture.span)
        self._variables.capture(self._names[name], value, only_if)
        if name in self._shown and not _is_text(capture.value.type):
            self._variables.capture(self._shown[name], cel.call("string", "string", value), only_if)

    def _variables_read(self) -> list[str]:
        names: list[str] = []
        for fields in self._rules.values():
            names += cel.names_in(fields["expression"])
            request = fields["request"]
            for text in (*request.values(), *request.get("headers", {}).values()):
                names += placeholders.names_in(text) if isinstance(text, str) else ()
        return names


def _is_implied(capture: ir.Capture, step: ir.Step) -> bool:
    """Whether a `match` makes the test for a required capture needless."""
    read = variables_in(*[match.condition for match in step.matches])
    return any(each.name == capture.name for each in read) and fails_if_empty(step, capture)


def _names_needed(rule: ir.Rule, steps: Sequence[ir.Step], reported: Sequence[ir.Variable]) -> set[str]:
    """The lets that a step or `detail` depends on, and the captures that another step reads."""
    in_detail = [*names_in_detail(rule), *(each.name for each in reported)]
    needed = {let.name for let in rule.lets}.intersection(in_detail) | names_read(steps)
    for let in reversed(rule.lets):
        if let.name in needed:
            needed |= {variable.name for variable in variables_in(let.value)}
    return needed


def _list_refusal(reported: ir.Variable) -> UnsupportedError:
    message = f"xray cannot report the list {quoted(written_name(reported.name))}"
    return UnsupportedError(reported.span, message, "report the first item, from `extract` or `header`")


def _is_text(kind: ir.Type) -> bool:
    return kind in (ir.Type.STRING, ir.Type.VERSION)


def _written_rule(fields: Document) -> Document:
    sources = {"expression": laid_out(fields["expression"]), "output": _all_laid_out(fields["output"])}
    return _without_empty(fields | sources)


def _all_laid_out(assignments: Assignments) -> Assignments:
    return {name: laid_out(source) for name, source in assignments.items()}


def _without_empty(fields: Document) -> Document:
    return {key: value for key, value in fields.items() if value}
