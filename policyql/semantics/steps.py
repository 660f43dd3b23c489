"""Checks one step: its loop, its request, its clauses and its findings."""

import re
from collections.abc import Mapping, Sequence

from policyql import ir
from policyql.analysis.findings import finding_test
from policyql.analysis.lookups import awaits_lookup
from policyql.diagnostics import quoted
from policyql.functions.patterns import valid_text
from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import CALLBACK_DETAILS
from policyql.ir import Type, build
from policyql.ir.rule import SEVERITIES
from policyql.ir.walk import calls_to, clause_expressions, constant_size, subexpressions, text_of
from policyql.semantics.blocks import Block
from policyql.semantics.evidence import check_finding_evidence
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.info import text_field
from policyql.semantics.loops import check_loop, check_parallel
from policyql.semantics.requests import REQUEST_CHECKERS
from policyql.semantics.scope import IN_REQUEST, Binding, Scope, in_clause
from policyql.semantics.typer import Typer
from policyql.syntax import nodes
from policyql.syntax.vocabulary import FINDING_FIELDS

_BYTES_PER_NODE = 16
_CLAUSES = (nodes.Match, nodes.Capture)
_FINDING_NAME = r"|(?=\S)[^\x00-\x1f\x7f\ufffd]{1,100}(?<=\S)"


def check_step(step: nodes.Step, name: str, scope: Scope) -> tuple[ir.Step | None, Mapping[str, Binding]]:
    """Returns the step, called `name`, and its captures. The scope is left as it was found."""
    scope.step = step.name.text
    defined_before = len(scope.bindings)
    sender = ExpressionTyper(scope, IN_REQUEST)
    loop = step.loop and check_loop(step.loop, sender)
    kind = STEP_KINDS[step.kind]
    own_items, check_request = REQUEST_CHECKERS[kind.name]
    block = Block(step.items, kind.phrase, (*own_items, *_CLAUSES, nodes.Finding), kind.fields, scope)
    request = check_request(step, block, sender, loop)
    if "parallel" in block.fields:
        at_once = check_parallel(step, block)
        loop = loop and loop.replace(at_once=at_once)
    reader = ExpressionTyper(scope, in_clause(kind))
    clauses: list[ir.Clause] = [*_capture_reads(scope.bindings[defined_before:], scope)]
    clauses += filter(None, [check_clause(item, reader) for item in step.items if isinstance(item, _CLAUSES)])
    findings = check_findings(block.of_kind(nodes.Finding), reader)
    own = scope.forget_since(defined_before)
    scope.step = ""
    captures = {binding.name.text: binding for binding in own if binding.kind == "capture"}
    for binding, capture in reported_variables(own, scope):
        captures[binding.name.text] = binding
        clauses += [capture] if capture else []
    if request is None:
        return None, captures
    typed = _awaiting_callback(ir.Step(name, request, tuple(clauses), loop, step.name.span, findings))
    if loop:
        spend_on_repeating(loop, [*request.expressions(), *clause_expressions(typed)], scope)
    return typed, captures


def spend_on_repeating(loop: ir.Loop, roots: list[ir.Expression], scope: Scope) -> None:
    parts = subexpressions(*roots)
    scope.spend(len(loop.rows) * (constant_size(*parts) + _BYTES_PER_NODE * len(parts)), loop.span)


def reported_variables(bindings: Sequence[Binding], scope: Scope) -> list[tuple[Binding, ir.Capture | None]]:
    """For each loop variable that the rule reports, a capture that keeps its value under the same name."""
    kept: list[tuple[Binding, ir.Capture | None]] = []
    for binding in bindings:
        variable = binding.value
        is_reported = binding.kind == "loop" and binding.name.text in scope.reported_loop_names
        if is_reported and variable is None:
            # The loop has an error, and its `report` must not draw another.
            kept.append((Binding(binding.name, "capture", None), None))
        elif is_reported and isinstance(variable, ir.Variable):
            binding.used = True
            exported = Binding(binding.name, "capture", variable.replace(kind="capture"))
            exported.has_control = binding.has_control
            kept.append((exported, ir.Capture(variable.name, variable, True, variable.span)))
    return kept


def _capture_reads(bindings: Sequence[Binding], scope: Scope) -> list[ir.Capture]:
    """While the request is checked, the name of a `read` is its message. From here on it is a capture."""
    captures = []
    for binding in bindings:
        if isinstance(message := binding.value, ir.Received):
            name = scope.own_name(binding.name)
            binding.value = ir.Variable(name, "capture", Type.STRING, binding.name.span)
            captures.append(ir.Capture(name, message, True, message.span))
    return captures


def check_clause(clause: nodes.Match | nodes.Capture, typer: Typer) -> ir.Clause | None:
    if isinstance(clause, nodes.Match):
        condition = typer.expect(clause.condition, Type.BOOL, "what follows `match`")
        return condition and ir.Match(condition, clause.span)
    value = typer.infer(clause.value)
    variable = typer.scope.define_variable(clause.name, "capture", *filter(None, [value])).value
    if value is None or not isinstance(variable, ir.Variable):
        return None
    return ir.Capture(variable.name, value, clause.optional, clause.span)


def check_findings(written: Sequence[nodes.Finding], typer: Typer) -> tuple[ir.Finding, ...]:
    findings = [_check_finding(finding, typer) for finding in written]
    return tuple([each if each.name else _unless_another(each, findings) for each in findings])


def _unless_another(nameless: ir.Finding, findings: Sequence[ir.Finding]) -> ir.Finding:
    """`finding ""` is given only if no named finding of its step holds."""
    another = build.logic("or", [finding_test(each) for each in findings if each.name], nameless.span)
    alone = ir.Match(build.negation(another, nameless.span), nameless.span)
    return nameless.replace(clauses=(*nameless.clauses, alone))


def _check_finding(finding: nodes.Finding, typer: Typer) -> ir.Finding:
    scope = typer.scope
    defined_before = len(scope.bindings)
    block = Block(finding.items, "a finding", (*_CLAUSES, nodes.Reported), FINDING_FIELDS, scope)
    clauses = [check_clause(item, typer) for item in finding.items if isinstance(item, _CLAUSES)]
    evidence = check_finding_evidence(block.of_kind(nodes.Reported), typer)
    clauses += [ir.Capture(name, value, True, value.span) for name, value in evidence.unnamed.items()]
    scope.forget_since(defined_before)
    return ir.Finding(
        name=_finding_name(finding.name, block),
        clauses=tuple(filter(None, clauses)),
        reported=evidence.variables,
        bare=evidence.bare,
        title=text_field("name", block),
        severity=block.word("severity", SEVERITIES) or "",
        description=text_field("description", block),
        remediation=text_field("remediation", block),
        span=finding.name.span,
    )


def _finding_name(written: nodes.Name | nodes.Text, block: Block) -> str:
    if isinstance(written, nodes.Name):
        name, is_valid = written.text, re.fullmatch(r"[\w.-]{1,100}", written.text)
    elif constant := block.settings.constant(written, Type.STRING, "a finding's name"):
        name = valid_text(text_of(constant))
        is_valid = re.fullmatch(_FINDING_NAME, name)
    else:
        return ""
    if not is_valid:
        help = 'write up to 100 characters on one line: `finding no-csp {`, or `finding "Apache Tomcat" {`'
        block.report.error("bad-finding", written.span, f"{quoted(name)} cannot name a finding", help)
    return name


def _awaiting_callback(step: ir.Step) -> ir.Step:
    """A step that reads a callback matches only once the target has sent one."""
    for call in calls_to(CALLBACK_DETAILS, *clause_expressions(step))[:1]:
        awaited = build.call("called_back", [build.text(b"http", call.span)], call.span)
        if not awaits_lookup(step) and all(match.condition != awaited for match in step.matches):
            return step.replace(clauses=(ir.Match(awaited, call.span), *step.clauses))
    return step
