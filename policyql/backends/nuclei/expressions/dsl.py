"""Lowers typed expressions to nuclei's DSL."""

from typing import assert_never

from policyql import ir
from policyql.backends.nuclei.expressions import lists
from policyql.backends.nuclei.expressions.calls import SPELLINGS, CallSite
from policyql.backends.nuclei.expressions.quoting import call, number, quote, string
from policyql.backends.nuclei.expressions.scope import READ, DslScope
from policyql.functions.operators import MIRRORED
from policyql.ir import build
from policyql.ir.walk import constant_number, constant_text

_SEARCHES = {
    "contains": ("contains", "contains_any"),
    "startswith": ("starts_with", "starts_with"),
    "endswith": ("ends_with", "ends_with"),
}


def lower(expression: ir.Expression, scope: DslScope) -> str:
    match expression:
        case ir.Constant():
            return _literal(expression.value)
        case ir.Variable():
            return scope.read(expression.name)
        case ir.Call():
            return SPELLINGS[expression.function](CallSite(expression, _arguments(expression, scope), scope))
        case ir.Concat():
            # Not `concat`: its cache confuses ("a,b", "c") with ("a", "b,c").
            return " + ".join(operand(part, scope) for part in expression.parts)
        case ir.Arithmetic():
            left, right = operand(expression.left, scope), operand(expression.right, scope)
            return f"{left} {expression.operator} {right}"
        case ir.Compare():
            return _compare(expression, scope)
        case ir.Member():
            return _member(expression, scope)
        case ir.Search():
            return _search(expression, scope)
        case ir.Not():
            inner = lower(expression.operand, scope)
            return f"!{inner}" if _is_single(expression.operand) else f"!({inner})"
        case ir.Logic():
            joiner = " && " if expression.operator == "and" else " || "
            return joiner.join(_term(term, scope) for term in expression.operands)
        case ir.Quantified():
            return lists.quantified(expression, scope, lower)
        case ir.Received():
            return "data" if expression.is_last else f"{READ}{expression.turn}"
        case ir.Item():
            raise TypeError("an item is lowered with the test or the loop that it belongs to")
        case _:
            assert_never(expression)


def _literal(value: ir.Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        return lists.literal(value)
    return number(value) if isinstance(value, int) else string(value)


def operand(expression: ir.Expression, scope: DslScope) -> str:
    """Code that can stand beside any operator."""
    code = lower(expression, scope)
    return code if _is_single(expression) else f"({code})"


def _is_single(expression: ir.Expression) -> bool:
    if isinstance(expression, ir.Search):
        return expression.operator != "matches"
    return isinstance(expression, ir.Constant | ir.Variable | ir.Call | ir.Quantified | ir.Received)


def _term(expression: ir.Expression, scope: DslScope) -> str:
    return operand(expression, scope) if isinstance(expression, ir.Logic) else lower(expression, scope)


def _arguments(node: ir.Call, scope: DslScope) -> list[str]:
    match node.arguments:
        case [ir.Arithmetic() as result] if node.function == "string":
            # Numbers are floats, and a product can be minus zero.
            return [f"{operand(result, scope)} + 0"]
        case [only]:
            return [lower(only, scope)]
    return [operand(argument, scope) for argument in node.arguments]


def _compare(node: ir.Compare, scope: DslScope) -> str:
    operator, left, right = node.operator, node.left, node.right
    if isinstance(left, ir.Constant):
        operator, left, right = MIRRORED[operator], right, left
    if left.type is ir.Type.VERSION:
        return _compare_versions(operator, left, right, scope)
    limit = constant_number(right)
    orders_elapsed = isinstance(left, ir.Call) and left.function == "elapsed" and operator[0] in "<>"
    if orders_elapsed and limit is not None and limit > 0:
        return f"duration {operator} {limit // 1000}.{limit % 1000:03}".rstrip("0").rstrip(".")
    return f"{operand(left, scope)} {operator} {operand(right, scope)}"


def _compare_versions(operator: str, left: ir.Expression, right: ir.Expression, scope: DslScope) -> str:
    relation = operator.replace("==", "=") + " "
    version = scope.share(lower(left, scope))
    known = constant_text(right)
    if known == b"":
        return "false"
    if known:
        return f'({version} != "" && {call("compare_versions", version, quote(relation + known.decode()))})'
    other = scope.share(lower(right, scope))
    return f'({version} != "" && {other} != "" && compare_versions({version}, {quote(relation)} + {other}))'


def _member(node: ir.Member, scope: DslScope) -> str:
    if node.subject.type is ir.Type.VERSION:
        equalities = [build.compare("==", node.subject, option, node.span) for option in node.options]
        return operand(build.logic("or", equalities, node.span), scope)
    options = ", ".join(operand(option, scope) for option in node.options)
    return f"{operand(node.subject, scope)} in ({options})"


def _search(node: ir.Search, scope: DslScope) -> str:
    operator, subject, needle = node.operator, node.subject, node.needle
    if operator == "matches":
        return f"{operand(subject, scope)} =~ {lower(needle, scope)}"
    if operator == "icontains":
        operator = "contains"
        subject, needle = (build.call("lower", [side], node.span) for side in (subject, needle))
    plain, variadic = _SEARCHES[operator]
    text = lower(subject, scope)
    if not scope.shape(needle).may_hold(b","):
        return call(plain, text, lower(needle, scope))
    # nuclei caches results under the arguments joined by commas. The hash, never found, keeps keys apart.
    text = scope.share(text)
    return call(variadic, text, lower(needle, scope), call("md5", text))
