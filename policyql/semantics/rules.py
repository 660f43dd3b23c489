"""Checks whole rules."""

import re
from collections.abc import Mapping

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.diagnostics import Edit, Report, quoted
from policyql.functions.numbers import Range
from policyql.functions.types import INT_MAX, INT_MIN
from policyql.ir import Type
from policyql.ir.build import TooLargeError
from policyql.ir.walk import constant_text, rule_expressions
from policyql.semantics.blocks import Block
from policyql.semantics.callbacks import check_callbacks
from policyql.semantics.condition import CheckedCondition, check_condition, exported_captures
from policyql.semantics.expressions import Typer, report_overflow
from policyql.semantics.info import check_info
from policyql.semantics.scenarios import check_test
from policyql.semantics.scope import IN_LET, Binding, Scope, report_too_large
from policyql.syntax import nodes
from policyql.syntax.vocabulary import RULE_FIELDS

# An id becomes a file name.
_ID_LENGTH = 200
_RULE_ITEMS = (nodes.Let, nodes.Input, nodes.Step, nodes.Reported, nodes.Test)
_UNUSED_HELP = {
    "let": 'use it, as in `"\\({0})"`, or remove it',
    "input": 'use it, as in `"\\({0})"`, or remove it',
    "loop": 'use it in the request, as in `"\\({0})"`; otherwise every attempt is the same',
    "capture": "show it with `report {0}`, or write the test as a `match`",
}


def check_file(
    tree: nodes.File, report: Report, *, lint: bool = False, author: str | None = None
) -> list[ir.Rule]:
    """The rules that have no error. `lint` adds the warnings that need to know how a rule was written."""
    rules = []
    first_with_id: dict[str, nodes.Rule] = {}
    for written in tree.rules:
        errors_before = report.error_count
        _check_id(written, first_with_id.setdefault(written.id.text, written), report)
        try:
            rule = _check_rule(written, Scope(report), lint, author)
        except TooLargeError as error:
            report_too_large(error.span, report)
            continue
        if rule and report.error_count == errors_before:
            rules.append(rule)
    return rules


def id_fault(text: str) -> str | None:
    """Why a text cannot be a rule's id."""
    if len(text) > _ID_LENGTH:
        return f"a rule's id has at most {_ID_LENGTH} characters"
    if not re.fullmatch("[A-Za-z0-9]+(?:[-_][A-Za-z0-9]+)*", text):
        return "a rule's id is letters and digits joined by single `-` or `_`"
    return None


def _check_id(rule: nodes.Rule, first: nodes.Rule, report: Report) -> None:
    text, span = rule.id.text, rule.id.span
    if fault := id_fault(text):
        fix = Edit(span, "-".join(re.findall("[A-Za-z0-9]+", text[:60])) or "my-check", safe=False)
        report.error("bad-id", span, fault, f"write `{fix.text}`", fix)
    elif first is not rule:
        message = f"the id {quoted(text)} is already used"
        help = "rename one: a scanner would run only one of the two"
        report.error("duplicate-id", span, message, help, also=(first.id.span, "first used here"))


def _check_rule(written: nodes.Rule, scope: Scope, lint: bool, author: str | None) -> ir.Rule | None:
    report = scope.report
    errors_before = report.error_count
    block = Block(written.items, "a rule", _RULE_ITEMS, RULE_FIELDS, scope)
    steps = block.of_kind(nodes.Step)
    _declare(block, steps, scope)
    inputs = tuple([_check_input(item, block, scope) for item in block.of_kind(nodes.Input)])
    lets = tuple(filter(None, [_check_let(item, scope) for item in block.of_kind(nodes.Let)]))
    info = check_info(block, written, author, lint)
    if steps:
        field = block.fields.get("condition")
        checked = check_condition(field.value if field else None, steps, scope)
    else:
        checked = CheckedCondition(None, {}, {})
        help = 'add one, such as `http page { GET "/" match status == 200 }`'
        report.error("no-steps", written.id.span, f"rule {quoted(written.id.text)} has no step", help)
    reported = _check_reported(block, checked, scope)
    tests = tuple([check_test(test, reported, scope) for test in block.of_kind(nodes.Test)])
    if checked.condition is None:
        return None
    variables = tuple(b.value for b in reported.values() if isinstance(b.value, ir.Variable))
    rule = ir.Rule(written.id.text, info, inputs, lets, checked.condition, variables, tests, written.id.span)
    # These two need every expression to be present; after an error some are missing.
    if report.error_count == errors_before:
        check_callbacks(rule, report)
        for number in beyond(Range(INT_MIN, INT_MAX), rule_expressions(rule), rule):
            report_overflow(number.span, scope)
        if lint:
            _warn_of_unused(scope)
    return rule


def _declare(block: Block, steps: list[nodes.Step], scope: Scope) -> None:
    """Notes every name beforehand, to tell one that is out of reach from one that does not exist."""
    for step in steps:
        for name in step.loop.names if step.loop else ():
            scope.declared[name.text] = "loop", step.name.text
        for item in step.items:
            if isinstance(item, nodes.Capture):
                scope.declared[item.name.text] = "capture", step.name.text
    for item in block.items:
        if isinstance(item, nodes.Let | nodes.Input):
            scope.declared[item.name.text] = "let" if isinstance(item, nodes.Let) else "input", ""


def _check_input(item: nodes.Input, block: Block, scope: Scope) -> ir.Input:
    name = item.name
    default = item.default and block.settings.constant(item.default, Type.STRING, "an input's default")
    binding = scope.define(name, "input", ir.Variable(name.text, "input", Type.STRING, name.span))
    binding.has_control = default is not None and scope.has_control(default)
    return ir.Input(name.text, constant_text(default), item.span)


def _check_let(item: nodes.Let, scope: Scope) -> ir.Let | None:
    name, value = item.name, Typer(scope, IN_LET).infer(item.value)
    if value is None or isinstance(value, ir.Constant):
        scope.define(name, "let", value)
        return None
    has_control = scope.has_control(value)
    scope.define(name, "let", ir.Variable(name.text, "let", value.type, name.span)).has_control = has_control
    return ir.Let(name.text, value, item.span)


def _check_reported(block: Block, checked: CheckedCondition, scope: Scope) -> Mapping[str, Binding]:
    reported: dict[str, Binding] = {}
    names = [name for item in block.of_kind(nodes.Reported) for name in item.names]
    exported = exported_captures(checked.condition) if names and checked.condition else checked.defined
    for name in names:
        shown = quoted(name.text)
        if (binding := checked.defined.get(name.text)) is None:
            meant = scope.closest(name.text, checked.defined)
            help = (
                f"did you mean `{meant}`?"
                if meant
                else "add `capture evidence = …` to a step, and report that name"
            )
            fix = Edit(name.span, meant, safe=False) if meant else None
            scope.report.error(
                "unknown-name", name.span, f"`report` takes captures, and {shown} is not one", help, fix
            )
            continue
        binding.used = True
        if name.text in exported or binding.value is None:
            reported[name.text] = Binding(
                name, "capture", binding.value and binding.value.replace(span=name.span)
            )
        else:
            message = f"{shown} is never shown, because its step is under `not`"
            scope.report.warning(
                "never-reported", name.span, message, "capture it in a step that has to match"
            )
    return reported


def _warn_of_unused(scope: Scope) -> None:
    # Captures that alternatives share count as one; the variables of each loop are its own.
    used = {binding.name.text for binding in scope.bindings if binding.used and binding.kind != "loop"}
    for binding in scope.bindings:
        name = binding.name
        if not binding.used and name.text not in used:
            help = _UNUSED_HELP[binding.kind].format(name.text)
            scope.report.warning("unused-name", name.span, f"{quoted(name.text)} is never used", help)
