"""Checks a `let`, in a rule or in a group of steps."""

from policyql import ir, limits
from policyql.ir.walk import subexpressions
from policyql.semantics.calls import height, refuse_random
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.scope import IN_LET, Binding, Scope
from policyql.semantics.values import WrittenList
from policyql.syntax import nodes
from policyql.syntax.parser import report_too_deep


def check_let(item: nodes.Let, scope: Scope, group: str = "") -> None:
    """A value that is fixed for a whole scan joins `scope.lets`. Any other is put in place at each use."""
    typer = ExpressionTyper(scope, IN_LET)
    value = typer.value_or_list(item.value)
    if isinstance(value, WrittenList):
        scope.define(item.name, "let", value if refuse_random(value, "a list", typer) else None)
    elif value is None or isinstance(value, ir.Constant):
        scope.define(item.name, "let", value)
    elif group and _changes_during_a_scan(value):
        is_sound = refuse_random(value, "a `let` that uses a loop's variable or a capture", typer)
        if height(value) > limits.NESTING:
            report_too_deep(item.span, scope.report)
            is_sound = False
        scope.define(item.name, "let", value if is_sound else None)
    else:
        own_name = scope.fresh(f"{group}_{item.name.text}") if group else item.name.text
        scope.define_variable(item.name, "let", value, own_name=own_name)
        scope.lets.append(ir.Let(own_name, value, item.span))


def show_to_tests(scope: Scope) -> None:
    """A test may have to echo a group's nonce, and knows it as `group_nonce`."""
    for let in scope.lets:
        variable = ir.Variable(let.name, "let", let.value.type, let.span)
        scope.visible.setdefault(let.name, Binding(nodes.Name(let.name, span=let.span), "let", variable))


def _changes_during_a_scan(value: ir.Expression) -> bool:
    return any(
        isinstance(part, ir.Variable) and part.kind in ("loop", "capture") for part in subexpressions(value)
    )
