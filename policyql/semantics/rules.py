"""Checks whole rules."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.diagnostics import Edit, Report, quoted
from policyql.functions.numbers import Range
from policyql.functions.types import INT_MAX, INT_MIN
from policyql.ir import Type
from policyql.ir.build import TooLargeError
from policyql.ir.rule import runs_of
from policyql.ir.walk import constant_text, rule_expressions
from policyql.semantics.blocks import Block
from policyql.semantics.callbacks import check_callbacks
from policyql.semantics.condition import check_steps, declare_steps, exported_captures
from policyql.semantics.definitions import Definitions, Loader
from policyql.semantics.evidence import check_rule_evidence, check_rule_meta, reported_names
from policyql.semantics.expansion import expand_runs
from policyql.semantics.expressions import report_overflow
from policyql.semantics.info import check_info
from policyql.semantics.lets import check_let, show_to_tests
from policyql.semantics.placement import check_placement
from policyql.semantics.scenarios import Expectable, check_test
from policyql.semantics.scope import (
    Binding,
    Declaration,
    ExpansionError,
    Scope,
    report_expansion,
    report_too_large,
)
from policyql.syntax import nodes
from policyql.syntax.vocabulary import RULE_FIELDS

# An id becomes a file name.
_ID_LENGTH = 200
_RULE_ITEMS = (nodes.Let, nodes.Input, nodes.Step, nodes.Steps, nodes.Reported, nodes.Test)
_UNUSED_HELP = {
    "let": 'use it, as in `"\\({0})"`, or remove it',
    "input": 'use it, as in `"\\({0})"`, or remove it',
    "loop": 'use it in the request, as in `"\\({0})"`; otherwise every attempt is the same',
    "capture": "show it with `report {0}`, or write the test as a `match`",
}


def check_file(
    tree: nodes.File,
    report: Report,
    *,
    lint: bool = False,
    author: str | None = None,
    loader: Loader | None = None,
) -> list[ir.Rule]:
    """The rules that have no error. `lint` adds the warnings that need to know how a rule was written."""
    rules = []
    try:
        for rule in _sound_rules(tree, Definitions(report, loader), lint, author):
            rules.append(rule)
    except ExpansionError as error:
        report_expansion(error.span, report)
    except TooLargeError as error:
        report_too_large(error.span, report)
    return rules


def _sound_rules(
    tree: nodes.File, definitions: Definitions, lint: bool, author: str | None
) -> Iterator[ir.Rule]:
    report = definitions.report
    errors_at_start = report.error_count
    if tree.definitions:
        from policyql.semantics.modules import check_definitions

        check_definitions(tree, definitions)
    # A use of a faulty definition draws no further error, so no rule of the file can be trusted.
    are_sound = report.error_count == errors_at_start
    first_with_id: dict[str, nodes.Rule] = {}
    for written in tree.rules:
        errors_before = report.error_count
        definitions.expanded_nodes = 0
        _check_id(written, first_with_id.setdefault(written.id.text, written), report)
        try:
            rule = check_rule(written, Scope(definitions), are_sound, lint, author)
        except TooLargeError as error:
            report_too_large(error.span, report)
            continue
        if rule and report.error_count == errors_before:
            yield rule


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


def check_rule(
    written: nodes.Rule, scope: Scope, has_sound_definitions: bool, lint: bool, author: str | None
) -> ir.Rule | None:
    """The result is sound only if no error was reported."""
    report = scope.report
    errors_before = report.error_count
    items = expand_runs(written.items, scope)
    # Whatever the failed `run` was to bring in would now be reported as missing.
    if scope.has_failed_run:
        return None
    block = Block(items, "a rule", _RULE_ITEMS, RULE_FIELDS, scope)
    _declare(block, scope)
    inputs = tuple([_check_input(item, block, scope) for item in block.of_kind(nodes.Input)])
    for let in block.of_kind(nodes.Let):
        check_let(let, scope)
    info = check_info(block, written, author, lint)
    condition, _, captures = check_steps(block, written.id, scope)
    exported = exported_captures(condition) if condition else set(captures)
    evidence = check_rule_evidence(block.of_kind(nodes.Reported), captures, exported, scope)
    meta = check_rule_meta(block.of_kind(nodes.Reported), _reports_in(block.items), evidence, scope)
    show_to_tests(scope)
    scope.lets += [ir.Let(name, value, value.span) for name, value in evidence.unnamed.items()]
    findings = [each for run in runs_of(condition) for each in run.step.findings] if condition else None
    expected = Expectable(_shown(evidence.variables, findings, block), findings)
    tests = tuple([check_test(test, expected, scope) for test in block.of_kind(nodes.Test)])
    if condition is None or not has_sound_definitions:
        return None
    rule = ir.Rule(
        written.id.text,
        info,
        inputs,
        tuple(scope.lets),
        condition,
        evidence.variables,
        tests,
        written.id.span,
        evidence.bare,
        tuple(scope.cleanups),
        meta,
    )
    # These need every expression to be present; after an error some are missing.
    if report.error_count == errors_before:
        check_placement(rule, report)
        check_callbacks(rule, report)
        for number in beyond(Range(INT_MIN, INT_MAX), rule_expressions(rule), rule):
            report_overflow(number.span, scope)
        if lint:
            _warn_of_unused(scope)
    return rule


def _declare(block: Block, scope: Scope) -> None:
    declare_steps(block.items, scope)
    for item in block.items:
        if isinstance(item, nodes.Let | nodes.Input):
            kind = "let" if isinstance(item, nodes.Let) else "input"
            scope.declared[item.name.text] = Declaration(kind, "", item.name.span.file)
    if block.of_kind(nodes.Steps):
        # A reported constant becomes a variable of that name.
        scope.taken.update(name.text for name in reported_names(list(_reports_in(block.items))))
    reported = {name.text for name in reported_names(block.of_kind(nodes.Reported))} & scope.declared.keys()
    scope.reported_loop_names = {name for name in reported if scope.declared[name].kind == "loop"}


def _shown(
    variables: tuple[ir.Variable, ...], findings: list[ir.Finding] | None, block: Block
) -> dict[str, Binding]:
    """What `expect` sees besides the lets and inputs. A name whose `report` had an error has no value."""
    names = reported_names(list(_reports_in(block.items)))
    typed = {each.name: each for each in (*(v for f in findings or () for v in f.reported), *variables)}
    return {
        name.text: Binding(name, "capture", typed.get(name.text))
        for name in names
        if name.text not in block.settings.scope.visible
    }


def _reports_in(items: tuple[nodes.Item, ...]) -> Iterator[nodes.Reported]:
    for item in items:
        if isinstance(item, nodes.Reported):
            yield item
        elif isinstance(item, nodes.Step | nodes.Steps | nodes.Finding):
            yield from _reports_in(item.items)


def _check_input(item: nodes.Input, block: Block, scope: Scope) -> ir.Input:
    name = item.name
    default = item.default and block.settings.constant(item.default, Type.STRING, "an input's default")
    binding = scope.define(name, "input", ir.Variable(name.text, "input", Type.STRING, name.span))
    binding.has_control = default is not None and scope.has_control(default)
    return ir.Input(name.text, constant_text(default), item.span)


def _warn_of_unused(scope: Scope) -> None:
    # Captures that alternatives share count as one; the variables of each loop are its own.
    used = {binding.name.text for binding in scope.bindings if binding.used and binding.kind != "loop"}
    for binding in scope.bindings:
        name = binding.name
        if not binding.used and name.text not in used:
            help = _UNUSED_HELP[binding.kind].format(name.text)
            scope.report.warning("unused-name", name.span, f"{quoted(name.text)} is never used", help)
