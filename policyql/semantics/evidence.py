"""Checks `report`, in a rule and in a finding."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeGuard

from policyql import ir
from policyql.diagnostics import Edit, quoted
from policyql.functions.table import BUILTINS, RESERVED_NAMES
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.names import use_binding
from policyql.semantics.scope import IN_REQUEST, Binding, Scope, VariableKind
from policyql.semantics.typer import Typer
from policyql.semantics.values import WrittenList
from policyql.syntax import nodes


class ReportedValues(NamedTuple):
    variables: tuple[ir.Variable, ...]
    bare: tuple[str, ...]
    # Values that have no variable yet, such as constants. The caller gives each one, under that name.
    unnamed: dict[str, ir.Expression]


def reported_names(items: Sequence[nodes.Reported]) -> list[nodes.Name]:
    written = [name for item in items for name in item.names]
    return [name for each in written if isinstance(name := _inner(each), nodes.Name)]


def _is_meta(written: nodes.Name | nodes.Call) -> TypeGuard[nodes.Call]:
    return isinstance(written, nodes.Call) and written.function.text == "meta"


def _meta_forms(items: Sequence[nodes.Reported]) -> list[nodes.Call]:
    return [name for item in items for name in item.names if _is_meta(name)]


def _inner(written: nodes.Name | nodes.Call) -> nodes.Expression:
    return written.arguments[0] if isinstance(written, nodes.Call) else written


def check_rule_evidence(
    items: Sequence[nodes.Reported], captures: Mapping[str, Binding], exported: set[str], scope: Scope
) -> ReportedValues:
    """`captures` are all those of the rule's steps, and `exported` those that can outlive their step."""
    values: dict[str, ir.Expression] = {}
    typer = ExpressionTyper(scope, IN_REQUEST)
    for name in reported_names(items):
        if binding := captures.get(name.text):
            value = typer.single(use_binding(binding, name, scope))
            if value and name.text not in exported:
                message = f"{quoted(name.text)} is never shown, because its step is under `not`"
                scope.report.warning(
                    "never-reported", name.span, message, "capture it in a step that has to match"
                )
                continue
        else:
            is_meta = any(form.arguments[0] is name for form in _meta_forms(items))
            value = _named_value(name, captures, typer, is_meta)
        if value:
            values[name.text] = value
    return _evidence(items, values, "let", scope)


def check_rule_meta(
    items: Sequence[nodes.Reported],
    everywhere: Iterable[nodes.Reported],
    values: ReportedValues,
    scope: Scope,
) -> tuple[tuple[str, str], ...]:
    """`items` are the rule's own, and `everywhere` has those of its findings too."""
    if not (forms := _meta_forms(items)):
        return ()
    from policyql.semantics.meta import check_meta

    written = [_inner(name) for item in everywhere for name in item.names if not _is_meta(name)]
    others = [name for name in written if isinstance(name, nodes.Name)]
    return check_meta(forms, others, {each.name: each for each in values.variables}, scope)


def check_finding_evidence(items: Sequence[nodes.Reported], typer: Typer) -> ReportedValues:
    """A finding can show any name that its clauses can see."""
    for form in _meta_forms(items):
        help = "move it to the rule's own `report`; every finding shows the rule's meta"
        typer.report.error("bad-meta", form.span, "`meta` cannot stand in a finding", help)
    shown_anyway = typer.scope.reported_loop_names
    names = [name for name in reported_names(items) if name.text not in shown_anyway]
    values = {name.text: _named_value(name, {}, typer) for name in names}
    return _evidence(items, {name: value for name, value in values.items() if value}, "capture", typer.scope)


def _named_value(
    name: nodes.Name, captures: Mapping[str, Binding], typer: Typer, is_meta: bool = False
) -> ir.Expression | None:
    scope = typer.scope
    if name.text in RESERVED_NAMES and name.text in scope.declared:
        return None  # Its definition has been refused.
    is_parameter = name.text in scope.definitions.frames[name.span.file].arguments
    if (
        is_parameter
        or name.text in scope.visible
        or name.text in scope.declared
        or scope.definitions.member(name)
    ):
        value = typer.value_or_list(name)
        return typer.require(value, ir.Type.LIST, "`report`") if isinstance(value, WrittenList) else value
    meant = scope.closest(name.text, [*(() if is_meta else captures), *scope.visible])
    is_builtin_value = name.text in BUILTINS and BUILTINS[name.text].parameters is None
    if is_builtin_value and name.text not in RESERVED_NAMES and not is_meta:
        meant, help = None, f"add `capture {name.text} = {name.text}` to the step"
    elif meant:
        help = f"did you mean `{meant}`?"
    elif is_meta:
        help = "add `let value = …` to the rule, and report `meta(value)`; meta is known before the request"
    else:
        help = "add `capture evidence = …` to a step, and report that name"
    fix = Edit(name.span, meant, safe=False) if meant else None
    message = f"`report` takes the rule's own names, and {quoted(name.text)} is not one"
    scope.report.error("unknown-name", name.span, message, help, fix)
    return None


def _evidence(
    items: Sequence[nodes.Reported], values: dict[str, ir.Expression], new_kind: VariableKind, scope: Scope
) -> ReportedValues:
    variables, unnamed = [], {}
    for name, value in values.items():
        if isinstance(value, ir.Variable) and value.name == name and value.kind != "loop":
            variables.append(value)
        else:
            unnamed[name] = value
            variables.append(ir.Variable(name, new_kind, value.type, value.span))
    bare = []
    for form in (name for item in items for name in item.names if isinstance(name, nodes.Call)):
        if form.function.text == "meta":
            continue
        if form.function.text != "bare":
            message = (
                f"`report` takes names, `bare(name)` and `meta(name)`, but no {quoted(form.function.text)}"
            )
            scope.report.error(
                "unknown-function", form.span, message, "capture the value, and report its name"
            )
        elif len(form.arguments) > 1:
            message = f"`bare` takes 1 argument, not {len(form.arguments)}"
            scope.report.error("wrong-argument-count", form.span, message, "write `bare(a), bare(b)`")
        elif isinstance(inner := _inner(form), nodes.Name) and inner.text in values:
            bare.append(inner.text)
    return ReportedValues(tuple(variables), tuple(dict.fromkeys(bare)), unnamed)
