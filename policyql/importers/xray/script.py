"""Runs through a PoC's top-level expression, making a step of each rule that it calls."""

import re
from collections.abc import Sequence
from itertools import groupby

from policyql.diagnostics import quoted
from policyql.importers import terms
from policyql.importers.alternatives import merge_alternatives
from policyql.importers.document import Mapping, as_mapping
from policyql.importers.draft import Condition, Draft, Loop, Request, Step, branch
from policyql.importers.fallible import Fallible
from policyql.importers.formula import Formula, parse_formula
from policyql.importers.planning import Attempt, negate, plan
from policyql.importers.refusal import malformed, never_fires, unsupported_flow, unsupported_request
from policyql.importers.terms import CALLBACK_BIT, FALSE, TRUE, Term
from policyql.importers.xray.cel import PLACEHOLDER, Environment
from policyql.importers.xray.literals import DIALECT
from policyql.importers.xray.objects import Value, scalar_of
from policyql.importers.xray.requests import read_request
from policyql.source import Span


class Script:
    def __init__(self, document: Mapping, draft: Draft) -> None:
        self.document = document
        self.draft = draft
        self.rules = document.mapping("rules")
        self.expression = document.required("expression")
        self.environment = Environment(draft, document.text("transport") == "tcp")
        detail = document.values.get("detail")
        self.shown = set(re.findall(PLACEHOLDER, draft.report.source[detail.span])) if detail else set()
        self.called: set[str] = set()
        self.cached: set[tuple[object, ...]] = set()
        self.connections: dict[str, str] = {}

    def lower(self) -> Condition:
        formula = parse_formula(DIALECT, self.expression)
        self._assign(self.document.mapping("set"))
        payloads = self.document.mapping("payloads")
        payloads.allow_only(("continue", "payloads"))
        rows = [as_mapping(row) for row in payloads.mapping("payloads").values.values()]
        if payloads.flag("continue"):
            self.draft.note(payloads.span_of("continue"), "the payloads are tried only until one matches")
        opening = self.environment.variables
        if len(rows) > 1 and formula.kind == "call" and (looped := self._over_payloads(formula, rows)):
            condition: Condition = looped
        else:
            options = []
            for row in rows or [Mapping(self.document.span)]:
                self.environment.variables = dict(opening)
                self._assign(row)
                options.append(self._condition(formula))
            condition = branch("or", options)
        self._note_left_overs()
        return condition

    def _assign(self, assignments: Mapping) -> None:
        for key, source in assignments.entries():
            value = self.environment.evaluate(source)
            if isinstance(value, Fallible):
                if value.ok is FALSE:
                    raise never_fires(source.span, "this value cannot be worked out", "check the arguments")
                value = Fallible(terms.let(key.text, value.term, key.span))
            self.environment.variables[key.text] = value

    def _over_payloads(self, formula: Formula, rows: list[Mapping]) -> Step | None:
        """A lone rule takes its payloads as a `for`, if they are alike."""
        environment, names, table = self.environment, list(rows[0].keys), []
        opening = environment.variables
        for row in rows:
            environment.variables = dict(opening)
            for key, source in row.entries():
                environment.variables[key.text] = environment.evaluate(source)
            if row.keys.keys() != set(names) or not names:
                return None
            table.append(tuple(scalar_of(environment.variables[name], row.span).term for name in names))
        if len({tuple(value.type for value in row) for row in table}) > 1:
            return None
        span, reads = self.document.span_of("payloads"), 1 << self.draft.step_count + 1
        variables = tuple(
            Term("loop", n, (), value.type, span, reads) for n, value in zip(names, table[0], strict=True)
        )
        environment.variables = opening | {each.value: Fallible(each) for each in variables}
        return self._step(formula, self._request(formula), Loop(variables, table, span))

    def _condition(self, formula: Formula) -> Condition:
        if formula.kind == "call":
            return self._step(formula, self._request(formula))
        if formula.kind == "unary" and formula.text == "!":
            self.draft.note_unanswered(self._span(formula))
            return negate(self._condition(formula.operands[0]))
        if formula.kind == "chain" and formula.text == "&&":
            return branch("and", [self._condition(operand) for operand in formula.operands])
        if formula.kind == "chain" and formula.text == "||":
            first, second, *others = formula.operands
            if not others and second.kind == "name" and second.text == "true":
                return self._optional(first)
            return self._alternatives(formula.operands)
        raise unsupported_flow(self._span(formula), "the top-level expression does more than join rules")

    def _alternatives(self, formulas: Sequence[Formula]) -> Condition:
        options: list[Condition] = []
        for test, group in groupby(formulas, self._plain_test):
            alike = list(group)
            if test is None:
                options += map(self._condition, alike)
            else:
                merged = merge_alternatives([self._request(formula) for formula in alike], self.draft)
                options += [self._step(alike[index], request, loop) for index, request, loop in merged]
        steps = [option for option in options if isinstance(option, Step) and not option.negated]
        if len(steps) < len(options) or not any(
            t.reads & CALLBACK_BIT for s in steps[:-1] for t in s.conditions
        ):
            return branch("or", options)
        # A callback can be awaited only once, so every request is sent first.
        attempts = [Attempt(step, TRUE, terms.all_of(step.conditions)) for step in steps]
        for step in steps:
            step.conditions = []
        return plan(attempts, self.draft)

    def _plain_test(self, formula: Formula) -> str | None:
        """The expression of a rule that could share a step with others that have the same one."""
        if formula.kind != "call" or "output" in (rule := self._rule(formula)):
            return None
        test = rule.required("expression").text
        return None if "wait" in test or "sleep" in test else test

    def _optional(self, formula: Formula) -> Step:
        """`r1() || true` runs a rule for its outputs alone."""
        if formula.kind != "call":
            raise unsupported_flow(
                self._span(formula), "only a single rule can be made optional with `|| true`"
            )
        step = self._step(formula, self._request(formula))
        step.conditions = []
        message = "this rule's outputs are taken even if it does not match, and it needs an answer"
        self.draft.note(self._span(formula), message, "the verdict is the same on a server that answers")
        return step

    def _span(self, formula: Formula) -> Span:
        return self.expression.locate(formula.start, formula.end)

    def _rule(self, call: Formula) -> Mapping:
        if call.text not in self.rules or call.operands:
            raise malformed(self._span(call), f"there is no rule {quoted(call.text + '()')}")
        self.called.add(call.text)
        rule = self.rules.mapping(call.text)
        rule.allow_only(("request", "expression", "output"))
        return rule

    def _request(self, call: Formula) -> Request:
        rule = self._rule(call)
        rule.require("request")
        written = rule.mapping("request")
        request = read_request(written, self.environment)
        if (
            "connection_id" in written
            and self.connections.setdefault(written.text("connection_id"), call.text) != call.text
        ):
            raise unsupported_request(written.span_of("connection_id"), "steps cannot share a connection")
        if written.flag("cache"):
            if (identity := request[:4]) in self.cached:
                message = "this request is sent again, where xray may reuse its cached answer"
                self.draft.note(written.span_of("cache"), message, "a rule never reuses a response")
            self.cached.add(identity)
        return request

    def _step(self, call: Formula, request: Request, loop: Loop | None = None) -> Step:
        rule, environment = self._rule(call), self.environment
        name = "" if re.fullmatch(r"(?:r|req|rule|kw_in_\w+?)?_?\d*", call.text) else call.text
        step = self.draft.new_step(request, name, loop)
        environment.step = step.number
        step.conditions.append(environment.test(rule.required("expression")))
        for key, source in rule.mapping("output").entries():
            environment.variables[key.text] = self._output(key.text, environment.evaluate(source), step)
        environment.step = 0
        step.conditions = list(terms.operands_of("and", terms.all_of(step.conditions)))
        return step

    def _output(self, name: str, value: Value, step: Step) -> Value:
        """A rule whose output fails is false."""
        if not isinstance(value, Fallible):
            return value
        captured = terms.capture(name, value.term, step.number, value.term.span)
        filled = value.term.type is terms.STRING and value.ok == terms.is_filled(value.term)
        step.conditions.append(terms.is_filled(captured) if filled else value.ok)
        if name in self.shown:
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
            self.draft.note(pause.span, "this pause is left out: no request follows it")
