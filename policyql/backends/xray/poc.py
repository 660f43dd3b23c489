"""Assembles a PoC: `set`, one xray rule for each attempt of a step, and the expression that calls them.

Step `a`, then step `b` with a `for` over two values, become three xray rules and `r0() && (r1() || r2())`.
Lets and inputs go into `set`; a capture goes into the `output` of the rule that makes it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from policyql import effort, ir, limits
from policyql.analysis.ranges import beyond
from policyql.backends.target import Document
from policyql.backends.xray import habits, placeholders
from policyql.backends.xray.context import Context
from policyql.backends.xray.detail import file_stem, lower_detail, names_in_detail
from policyql.backends.xray.expressions import cel, responses
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.lowering import Lowerer
from policyql.backends.xray.refusal import UnsupportedError, refuse, reporting, within_limits
from policyql.backends.xray.requests import SECOND, TRANSPORTS, lower_request, unsupported_requests
from policyql.backends.xray.variables import PocVariables
from policyql.backends.xray.work import OverworkError, Work
from policyql.diagnostics import Report
from policyql.functions.numbers import Range
from policyql.ir import build
from policyql.ir.rewrite import attempts
from policyql.ir.walk import rule_expressions, step_expressions, variables_in

# Half of 64 bits, so that an offset can be doubled.
_SAFE_INTS = Range(-(2**62), 2**62 - 1)
# The effort of assembling one xray rule, besides that of its expressions.
_RULE_EFFORT = 4096


class _Lowered(NamedTuple):
    """A part of the condition."""

    test: Cel
    # The xray rules whose being true ends this part and makes it true.
    last_rules: list[str]


def lower_poc(rule: ir.Rule, report: Report) -> Document:
    for error in unsupported_requests(rule):
        refuse(report, error)
    for number in beyond(_SAFE_INTS, rule_expressions(rule), rule):
        message = "this number may pass 2^62, near which xray's arithmetic fails"
        refuse(report, UnsupportedError(number.span, message, "use smaller numbers, or compare them as text"))
    habits.warn_of_root(rule, report)
    habits.warn_of_answers(rule, report)
    try:
        return _Poc(rule, report).document()
    except OverworkError:
        message = "this rule grows too large when its patterns and captures are spelled out for xray"
        help = "use fewer named classes such as `\\pL` and shorter captures, or split the rule"
        refuse(report, UnsupportedError(rule.span, message, help))
        return {}


class _Poc:
    def __init__(self, rule: ir.Rule, report: Report) -> None:
        self._rule, self._report = rule, report
        work = Work(_length(rule))
        self._variables = PocVariables(placeholders.literal_placeholders(rule), work)
        kind = rule.steps[0].request.kind
        self._transport = TRANSPORTS[kind.construct]
        self._context = Context(self._variables, kind, self._transport.body, report, work)
        self._rules: dict[str, Document] = {}
        self._tests: dict[str, Cel] = {}
        self._size = 0
        self._needed = _names_needed(rule)
        # How many steps can set each capture.
        self._capturers = Counter(c.name for run in rule.runs if not run.negated for c in run.step.captures)
        # The author's names are taken first, so that generated ones give way.
        own = [*(given.name for given in rule.inputs), *(let.name for let in rule.lets), *self._capturers]
        self._names = {name: self._variables.fresh(name) for name in own}
        # The variable that `detail` shows for each reported capture. It must hold text.
        self._shown = {
            each.name: self._names[each.name]
            if _is_text(each.type)
            else self._variables.fresh(f"{each.name}_text")
            for each in rule.reported
            if each.name in self._capturers
        }

    def document(self) -> Document:
        required = [self._input(given) for given in self._rule.inputs]
        for let in self._rule.lets:
            if let.name in self._needed:
                with reporting(self._report, let.span):
                    value = Lowerer(self._context, {}, {}, keeps_bytes=True).lower_let(let)
                    self._context.named[let.name] = self._variables.define(self._names[let.name], value)
        expression = cel.all_of(*required, self._condition(self._rule.condition, [], is_certain=True).test)
        with reporting(self._report, self._rule.span):
            within_limits(expression, self._rule.span)
        in_detail = {name: self._shown.get(name, self._names[name]) for name in names_in_detail(self._rule)}
        self._variables.drop_unused(
            [*self._shown.values(), *in_detail.values(), *cel.names_in(expression.text), *self._names_read()]
        )
        document = {
            "name": f"poc-yaml-{file_stem(self._rule)}",
            "manual": True,
            "transport": self._transport.name,
            "set": self._variables.set,
            "rules": {name: _without_empty(fields) for name, fields in self._rules.items()},
            "expression": expression.text,
            "detail": lower_detail(self._rule.info, self._shown, in_detail),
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

    def _condition(self, condition: ir.Condition, after: list[str], is_certain: bool) -> _Lowered:
        """`after` names the xray rules of which one has just been true, if that is known.

        `is_certain` if the condition must have held for there to be a finding.
        """
        if isinstance(condition, ir.Branch):
            needs_all = condition.operator == "and"
            parts: Sequence[ir.Condition | ir.Step] = condition.operands
        else:
            needs_all, parts = condition.negated, attempts(condition.step)
        lowered: list[_Lowered] = []
        for part in parts:
            if isinstance(part, ir.Step):
                lowered.append(self._attempt(part, after, needs_all, is_certain))
            else:
                lowered.append(self._condition(part, after, is_certain and needs_all))
            after = lowered[-1].last_rules if needs_all else []
        if not isinstance(condition, ir.Branch):
            self._publish_captures(condition.step)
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
        effort.spend(_RULE_EFFORT)
        scope = Lowerer(self._context, {}, {})
        request = lower_request(step.request, scope)
        matched = cel.all_of(*[self._clause(clause, scope) for clause in step.clauses])
        holds = cel.all_of(_is_in_time(step.request), cel.negation(matched) if negated else matched)
        output = self._variables.open_output()
        for capture in [] if negated else step.captures:
            with reporting(self._report, capture.span):
                self._export(capture, scope, holds, is_certain)
        with reporting(self._report, step.span):
            within_limits(holds, step.span)
        self._size += len(holds.text) + sum(map(len, output.values()))
        if self._size > limits.RULE_CONSTANT_BYTES:
            raise build.TooLargeError(step.span)
        name = f"r{len(self._rules)}"
        self._rules[name] = {"request": request, "expression": holds.text, "output": output}
        self._tests[name] = holds
        return _Lowered(cel.all_of(self._pause(step, after), cel.call(name, "bool")), [name])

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

    def _clause(self, clause: ir.Match | ir.Capture, scope: Lowerer) -> Cel:
        with reporting(self._report, clause.span):
            if isinstance(clause, ir.Match):
                return scope.lower(clause.condition)
            scope.local[clause.name] = clause.value
            if clause.must_be_filled:
                return scope.lower(
                    build.compare("!=", clause.value, build.text(b"", clause.span), clause.span)
                )
        return cel.TRUE

    def _export(self, capture: ir.Capture, scope: Lowerer, holds: Cel, is_certain: bool) -> None:
        """Puts a capture in its rule's `output`, if a later step or `detail` reads it."""
        name, is_needed = capture.name, capture.name in self._needed
        if not is_needed and name not in self._shown:
            return
        value = scope._replace(keeps_bytes=is_needed).lower(capture.value)
        # An output may be evaluated for a false rule, and must not then show or replace a value.
        is_guarded = self._capturers[name] > 1 or (name in self._shown and not is_certain)
        only_if = holds if is_guarded else None
        within_limits(cel.choice(only_if or cel.TRUE, value, value), capture.span)
        self._variables.capture(self._names[name], value, only_if)
        if name in self._shown and not _is_text(capture.value.type):
            self._variables.capture(self._shown[name], cel.call("string", "string", value), only_if)

    def _names_read(self) -> list[str]:
        names: list[str] = []
        for fields in self._rules.values():
            names += cel.names_in(fields["expression"])
            request = fields["request"]
            for text in (*request.values(), *request.get("headers", {}).values()):
                names += placeholders.names_in(text) if isinstance(text, str) else ()
        return names


def _length(rule: ir.Rule) -> int:
    """About how many characters the rule was written in."""
    return max((each.span.end for each in rule_expressions(rule)), default=0) - rule.span.start


def _names_needed(rule: ir.Rule) -> set[str]:
    """The lets that a step or `detail` depends on, and the captures that another step reads."""
    needed = {let.name for let in rule.lets}.intersection(names_in_detail(rule))
    for step in rule.steps:
        own = {capture.name for capture in step.captures}
        needed |= {variable.name for variable in variables_in(*step_expressions(step))} - own
    for let in reversed(rule.lets):
        if let.name in needed:
            needed |= {variable.name for variable in variables_in(let.value)}
    return needed


def _is_in_time(request: ir.Request) -> Cel:
    """`read_timeout` is in whole seconds, so the rest of a timeout is checked afterwards."""
    timeout = request.timeout or 0
    return cel.relation(responses.LATENCY, "<=", cel.number(timeout)) if timeout % SECOND else cel.TRUE


def _is_text(kind: ir.Type) -> bool:
    return kind in (ir.Type.STRING, ir.Type.VERSION)


def _without_empty(fields: Document) -> Document:
    return {key: value for key, value in fields.items() if value}
