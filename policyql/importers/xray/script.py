"""Runs through a PoC's top-level expression, making a step of each rule that it calls.

    expression: r0() && (r1() || r2())

Here "rule" is xray's word for a request with its test. This gives three steps, joined in the same way. If
`r1` and `r2` have one test and differ in one value, they share a step with a `for`. With `payloads`, the
whole expression is repeated for each row, and the rows are joined by `or`.
"""

import re
from collections.abc import Container, Sequence
from itertools import groupby

from policyql.diagnostics import quoted
from policyql.importers.formula import FormulaNode, parse_formula
from policyql.importers.refusal import malformed, never_fires, unsupported_flow, unsupported_request
from policyql.importers.rules.alternatives import merge_alternatives
from policyql.importers.rules.conditions import negate
from policyql.importers.rules.draft import (
    Condition,
    DraftLoop,
    DraftRequest,
    DraftStep,
    branch,
)
from policyql.importers.rules.planning import JudgedStep, plan
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import InputTerm, Term
from policyql.importers.values.terms import FALSE, TRUE
from policyql.importers.xray.cel import PLACEHOLDER, CelEnvironment
from policyql.importers.xray.objects import Value, scalar_of, text_of
from policyql.importers.xray.requests import read_request
from policyql.importers.xray.strings import DIALECT
from policyql.importers.yaml.document import Scalar, YamlMapping, as_mapping, to_text
from policyql.source import NOWHERE, Span
from policyql.syntax import nodes

# A step is named after its path instead.
_MEANINGLESS_NAME = r"(?:r|req|rule|kw_in_\w+?)?_?\d*"


class PocScript:
    """The script of a PoC in the v2 format. A dialect overrides the methods that have no leading `_`."""

    def __init__(self, document: YamlMapping, environment: CelEnvironment) -> None:
        self.document = document
        self.draft = draft = environment.draft
        self.rules = document.mapping("rules")
        self.expression = document.required("expression")
        self.environment = environment
        detail = document.values.get("detail")
        # The variables that `detail` shows in a finding.
        self.shown = set(re.findall(PLACEHOLDER, draft.report.source[detail.span])) if detail else set()
        # Where each variable that `detail` shows is assigned, and the payloads that no step shows yet.
        self.shown_at: dict[Span, str] = {}
        self.payloads_to_show: list[Scalar] = []
        self.inputs: list[Term] = []
        # Whether the pause that is pending was asked for only if the latest rule matched.
        self.pauses_on_match = False
        self.called: set[str] = set()
        self.cached: set[DraftRequest] = set()
        self.connections: dict[str, str] = {}

    def lower(self) -> Condition:
        """Makes the steps, and returns the condition over them under which the PoC reports."""
        formula = parse_formula(DIALECT, self.expression)
        self.assign(self.document.mapping("set"), required=set(map(_required_name, _conjuncts(formula))))
        payloads = self.document.mapping("payloads")
        payloads.allow_only(("continue", "payloads"))
        rows = [as_mapping(row) for row in payloads.mapping("payloads").values.values()]
        if payloads.flag("continue"):
            self.draft.note(payloads.span_of("continue"), "the payloads are tried only until one matches")
        set_variables = self.environment.variables
        if len(rows) > 1 and formula.kind == "call" and (looped := self._over_payloads(formula, rows)):
            condition: Condition = looped
        else:
            options = []
            for row in rows or [YamlMapping(self.document.span)]:
                self.environment.variables = dict(set_variables)
                self.assign(row)
                self.payloads_to_show = list(row.keys.values())
                options.append(self._condition(formula))
            condition = branch("or", options)
        self._note_left_overs()
        return condition

    def placeholders_in(self, rule: nodes.Rule) -> dict[str, str | None]:
        """For each variable that `detail` shows, what stands for it in the rule that was assembled."""
        spelled: dict[str, str | None] = {}
        for name, value in self.environment.variables.items():
            if name in self.shown:
                is_text = isinstance(value, Fallible) and value.term.type in (terms.STRING, terms.INT)
                known = text_of(value, rule.span).term.known_text if is_text else None
                spelled[name] = None if known is None else to_text(known)
        declared = [item.name for item in rule.items if isinstance(item, nodes.Let | nodes.Input)]
        reports = [item for item in rule.items if isinstance(item, nodes.Reported)]
        reported = [name for item in reports for name in item.names if isinstance(name, nodes.Name)]
        for given in (*declared, *reported):
            if given.span in self.shown_at:
                spelled[self.shown_at[given.span]] = "{{" + given.text + "}}"
        return spelled

    def assign(self, assignments: YamlMapping, required: Container[str | None] = ()) -> None:
        """An empty variable that is `required` not to be is one for the operator to fill in."""
        for key, source in assignments.entries():
            value = self.value_of(source)
            if isinstance(value, Fallible):
                if value.ok is FALSE:
                    raise never_fires(source.span, "this value cannot be worked out", "check the arguments")
                if key.text in required and value.term.known == b"":
                    self.inputs.append(InputTerm(key.text, (), terms.STRING, key.span))
                    value = Fallible(self.inputs[-1])
                else:
                    value = Fallible(terms.let(key.text, value.term, key.span))
            if key.text in self.shown:
                self.shown_at[key.span] = key.text
            self.environment.variables[key.text] = value

    def value_of(self, source: Scalar) -> Value:
        """The value of an entry of `set`."""
        return self.environment.evaluate(source)

    def _over_payloads(self, formula: FormulaNode, rows: list[YamlMapping]) -> DraftStep | None:
        """A lone rule takes its payloads as a `for`, if they are alike."""
        environment, names = self.environment, list(rows[0].keys)
        table = []
        set_variables = environment.variables
        for row in rows:
            environment.variables = dict(set_variables)
            for key, source in row.entries():
                environment.variables[key.text] = environment.evaluate(source)
            if row.keys.keys() != set(names) or not names:
                return None
            table.append(tuple(scalar_of(environment.variables[name], row.span).term for name in names))
        if len({tuple(value.type for value in row) for row in table}) > 1:
            return None
        span, step = self.document.span_of("payloads"), self.draft.next_step
        variables = tuple(
            terms.loop_variable(name, step, span, value.type)
            for name, value in zip(names, table[0], strict=True)
        )
        environment.variables = set_variables | {terms.name_of(each): Fallible(each) for each in variables}
        self.payloads_to_show = list(rows[0].keys.values())
        return self._step(formula, self._request(formula), DraftLoop(variables, table, span))

    def _condition(self, formula: FormulaNode) -> Condition:
        if formula.kind == "call":
            return self._called(formula)
        if formula.kind == "unary" and formula.text == "!":
            self.draft.note_unanswered(self._span(formula))
            negated = negate(self._condition(formula.operands[0]))
            self.pauses_on_match = False
            return negated
        if formula.is_chain("&&"):
            return self._sequence(formula)
        if formula.is_chain("||"):
            first, second, *others = formula.operands
            if not others and second.kind == "name" and second.text == "true":
                return self._optional(first)
            return self._alternatives(formula.operands)
        raise unsupported_flow(self._span(formula), "the top-level expression does more than join rules")

    def _called(self, call: FormulaNode) -> DraftStep:
        loop = self.loop_of(self._rule(call))
        return self._step(call, self._request(call), loop)

    def loop_of(self, rule: YamlMapping) -> DraftLoop | None:
        """The values that one rule tries in turn, which only dialects have. Declares their variables."""
        return None

    def _sequence(self, chain: FormulaNode) -> Condition:
        """Besides rules, it may hold `sleep(n)`, and the test that an input has been filled in."""
        conditions = []
        for operand in chain.operands:
            if _is_sleep(operand) and "sleep" not in self.rules:
                self.environment.lower(operand, self.expression)
                self.pauses_on_match = False
            elif _required_name(operand) not in [given.value for given in self.inputs]:
                conditions.append(self._condition(operand))
        if not conditions:
            raise unsupported_flow(self._span(chain), "this part of the top-level expression calls no rule")
        return branch("and", conditions)

    def _alternatives(self, formulas: Sequence[FormulaNode]) -> Condition:
        """The operands of `||`. Neighbours with the same test may become one step."""
        options: list[Condition] = []
        # A pause that follows a match comes before the next step, not before the next alternative.
        pauses: list[Term] = []
        for test, group in groupby(formulas, self._plain_test):
            alike = list(group)
            if test is None:
                for formula in alike:
                    options.append(self._condition(formula))
                    if self.pauses_on_match and self.environment.pause:
                        pauses.append(self.environment.pause)
                        self.environment.pause = None
            else:
                merged = merge_alternatives([self._request(formula) for formula in alike], self.draft)
                options += [self._step(alike[index], request, loop) for index, request, loop in merged]
        if pauses and not self.environment.pause:
            self.environment.pause, self.pauses_on_match = max(pauses, key=terms.number_value), True
        steps = [option for option in options if isinstance(option, DraftStep) and not option.negated]
        awaits_too_early = any(test.awaits_callback for step in steps[:-1] for test in step.conditions)
        if len(steps) < len(options) or not awaits_too_early:
            return branch("or", options)
        # A callback can be awaited only once, so every request is sent first.
        attempts = [JudgedStep(step, TRUE, terms.all_of(step.conditions)) for step in steps]
        for step in steps:
            step.conditions = []
        return plan(attempts, self.draft)

    def _plain_test(self, formula: FormulaNode) -> str | None:
        """The expression of a rule that could share a step with others that have the same one."""
        if formula.kind != "call" or not self.is_plain(rule := self._rule(formula)):
            return None
        test = rule.required("expression").text
        return None if "wait" in test or "sleep" in test else test

    def is_plain(self, rule: YamlMapping) -> bool:
        """Whether the rule is no more than a request and a test."""
        return "output" not in rule

    def _optional(self, formula: FormulaNode) -> DraftStep:
        """`r1() || true` runs a rule for its outputs alone."""
        if formula.kind != "call":
            raise unsupported_flow(
                self._span(formula), "only a single rule can be made optional with `|| true`"
            )
        step = self._called(formula)
        step.conditions, step.findings = [], []
        message = "this rule's outputs are taken even if it does not match, and it needs an answer"
        self.draft.note(self._span(formula), message, "the verdict is the same on a server that answers")
        return step

    def _span(self, formula: FormulaNode) -> Span:
        return self.expression.locate(formula.start, formula.end)

    def _rule(self, call: FormulaNode) -> YamlMapping:
        if call.text not in self.rules or call.operands:
            raise malformed(self._span(call), f"there is no rule {quoted(call.text + '()')}")
        self.called.add(call.text)
        rule = self.rules.mapping(call.text)
        self.check_keys(rule)
        return rule

    def check_keys(self, rule: YamlMapping) -> None:
        rule.allow_only(("request", "expression", "output"))

    def _request(self, call: FormulaNode) -> DraftRequest:
        """The rule's request, with any pause that an earlier `sleep` has asked for."""
        request = self.request_of(call.text, self._rule(call))
        if pause := self.environment.pause:
            self.environment.pause = None
            return request._replace(fields=(*request.fields, ("wait", pause)))
        return request

    def request_of(self, name: str, rule: YamlMapping) -> DraftRequest:
        rule.require("request")
        written = rule.mapping("request")
        request = read_request(written, self.environment)
        if "connection_id" in written:
            first_user = self.connections.setdefault(written.text("connection_id"), name)
            if first_user != name:
                raise unsupported_request(written.span_of("connection_id"), "steps cannot share a connection")
        if written.flag("cache"):
            if (identity := request._replace(span=NOWHERE)) in self.cached:
                message = "this request is sent again, where xray may reuse its cached answer"
                self.draft.note(written.span_of("cache"), message, "a rule never reuses a response")
            self.cached.add(identity)
        return request

    def _step(self, call: FormulaNode, request: DraftRequest, loop: DraftLoop | None = None) -> DraftStep:
        """Makes a step of a rule's request, test and outputs."""
        rule, environment = self._rule(call), self.environment
        name = "" if re.fullmatch(_MEANINGLESS_NAME, call.text) else call.text
        step = self.draft.new_step(request, name, loop)
        environment.step = step.number
        self.judge(rule, step)
        environment.step = 0
        step.conditions = list(terms.operands_of("and", terms.all_of(step.conditions)))
        return step

    def judge(self, rule: YamlMapping, step: DraftStep) -> None:
        """Gives the step the rule's test, and declares the rule's outputs."""
        environment = self.environment
        test = rule.required("expression")
        step.conditions.append(environment.test(test))
        self.pauses_on_match = bool(environment.pause) and _ends_in_sleep(parse_formula(DIALECT, test))
        for key in self.payloads_to_show:
            if key.text in self.shown:
                self.output(key, environment.variables[key.text], step)
        self.payloads_to_show = []
        for key, source in rule.mapping("output").entries():
            environment.variables[key.text] = self.output(key, environment.evaluate(source), step)

    def output(self, key: Scalar, value: Value, step: DraftStep) -> Value:
        """A rule whose output fails is false."""
        if not isinstance(value, Fallible):
            return value
        is_shown = key.text in self.shown
        captured = terms.capture(key.text, value.term, step.number, key.span if is_shown else value.term.span)
        step.conditions.append(terms.is_filled(captured) if value.fails_only_if_empty else value.ok)
        if is_shown:
            self.shown_at[key.span] = key.text
            step.evidence.append(captured)
        return Fallible(captured)

    def _note_left_overs(self) -> None:
        for name, key in self.rules.keys.items():
            if name not in self.called:
                self.draft.note(
                    key.span, f"the rule {quoted(name)} is left out: the expression never calls it"
                )
        for name, key in self.document.mapping("set").keys.items():
            if name not in self.environment.used:
                self.draft.note(
                    key.span, f"the variable {quoted(name)} is left out: no request or test uses it"
                )
        if pause := self.environment.pause:
            message = "this pause is left out: no request follows it"
            self.draft.note_risk(pause.span, message, "if it gave a late callback the time to come")


def _conjuncts(formula: FormulaNode) -> Sequence[FormulaNode]:
    return formula.operands if formula.is_chain("&&") else [formula]


def _is_sleep(formula: FormulaNode) -> bool:
    return formula.kind == "call" and formula.text == "sleep"


def _ends_in_sleep(formula: FormulaNode) -> bool:
    return _is_sleep(_conjuncts(formula)[-1])


def _required_name(formula: FormulaNode) -> str | None:
    """The variable in `name != ""`."""
    if formula.kind != "chain" or formula.operators != ("!=",):
        return None
    name, compared = formula.operands
    return name.text if name.kind == "name" and compared.text == '""' else None
