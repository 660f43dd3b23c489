"""Lowers typed expressions to nuclei's DSL."""

from collections.abc import Sequence
from typing import assert_never

from policyql import ir
from policyql.analysis.versions import Bound, Operator, grouped_by_version, spell_ranges, tested_version
from policyql.backends.nuclei.expressions import lists
from policyql.backends.nuclei.expressions.calls import SPELLINGS, CallSite
from policyql.backends.nuclei.expressions.quoting import call, number, quote, string
from policyql.backends.nuclei.expressions.scope import READ, DslScope
from policyql.functions.numbers import VERSION_PART_DIGITS
from policyql.functions.operators import MIRRORED
from policyql.ir import build
from policyql.ir.walk import constant_number, constant_text, operands_of

_JOINERS = {"and": " && ", "or": " || "}
# A text that holds this has no version.
_LONG_NUMBER = rf"\d{{{VERSION_PART_DIGITS + 1}}}"
_SEARCHES = {
    "contains": ("contains", "contains_any"),
    "startswith": ("starts_with", "starts_with"),
    "endswith": ("ends_with", "ends_with"),
}


def lower(expression: ir.Expression, scope: DslScope) -> str:
    match expression:
        case ir.Compare() | ir.Member() | ir.Logic() if version := tested_version(expression):
            return _version_test(expression, version, scope)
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
            return _logic(expression, scope)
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


def terms_of(operator: Operator, operands: Sequence[ir.Expression], scope: DslScope) -> list[ir.Expression]:
    """The operands of an `and` or an `or`, joined so that each version is guarded once."""
    terms = grouped_by_version(operator, operands)
    if operator == "or":
        return terms
    versions = [version for version in map(tested_version, terms) if isinstance(version, ir.Call)]
    texts = [version.arguments[0] for version in versions]
    guarded = [build.is_filled(text, text.span) for text in texts if scope.shape(text).is_dotted]
    return [term for term in terms if term not in guarded] if guarded else terms


def _logic(node: ir.Logic, scope: DslScope) -> str:
    """Searches of one text for several words share a call, where the first of them stands."""
    groups: dict[object, list[ir.Expression]] = {}
    for position, term in enumerate(terms_of(node.operator, node.operands, scope)):
        groups.setdefault(_searched(term, scope) or position, []).append(term)
    parts = [
        _search_for_several(group, node.operator, scope)
        if len(group) > 1
        else _term(group[0], node.operator, scope)
        for group in groups.values()
    ]
    return _JOINERS[node.operator].join(parts)


def _searched(term: ir.Expression, scope: DslScope) -> ir.Expression | None:
    """The text, if the term looks in it for a constant and neither can hold a comma.

    nuclei caches results under the arguments joined by commas, so with one in the text, a call for three
    words could be given the result of a call for two.
    """
    if not (isinstance(term, ir.Search) and term.operator == "contains"):
        return None
    word = constant_text(term.needle)
    return (
        term.subject if word and b"," not in word and not scope.shape(term.subject).may_hold(b",") else None
    )


def _search_for_several(searches: list[ir.Expression], operator: Operator, scope: DslScope) -> str:
    subject, _ = operands_of(searches[0])
    words = [lower(operands_of(search)[1], scope) for search in searches]
    return call("contains_all" if operator == "and" else "contains_any", lower(subject, scope), *words)


def _term(expression: ir.Expression, operator: Operator, scope: DslScope) -> str:
    """An operand of `&&` or `||`. The other of the two gets parentheses, even where it needs none."""
    if tested_version(expression):
        # The code is a guard and the ranges, or just the ranges.
        is_joined = operator == "or" or not isinstance(expression, ir.Compare)
    else:
        is_joined = isinstance(expression, ir.Logic)
    return operand(expression, scope) if is_joined else lower(expression, scope)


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
    """For two versions of which neither is a constant with digits."""
    if constant_text(right) == b"":
        return "false"
    version, other = (scope.share(lower(side, scope)) for side in (left, right))
    relation = quote(_constraint(operator, ""))
    return f'({version} != "" && {other} != "" && compare_versions({version}, {relation} + {other}))'


def _constraint(operator: str, number: str) -> str:
    return f"{operator.replace('==', '=')} {number}"


def _version_test(test: ir.Expression, version: ir.Expression, scope: DslScope) -> str:
    """`compare_versions` fails on what is no version, so one guard stands before all the ranges."""
    is_one_range = spell_ranges(test, lambda _: True, lambda *_: False)
    code, guards = _guarded_version(version, is_one_range, scope)

    def within(bounds: list[Bound]) -> str:
        return call("compare_versions", code, *[quote(_constraint(*bound)) for bound in bounds])

    ranges = spell_ranges(test, within, lambda operator, parts: f"({_JOINERS[operator].join(parts)})")
    return " && ".join([*guards, ranges])


def _guarded_version(version: ir.Expression, is_one_range: bool, scope: DslScope) -> tuple[str, list[str]]:
    """The code for the version, and what must hold before it is compared."""
    if isinstance(version, ir.Call) and (shape := scope.shape(version.arguments[0])).is_dotted:
        code = scope.share(operand(version.arguments[0], scope))
        guards = [f'{code} != ""'] if shape.may_be_empty else []
        is_short = shape.has_numbers_within(VERSION_PART_DIGITS)
        return code, guards if is_short else [*guards, f"{code} !~ {quote(_LONG_NUMBER)}"]
    code = lower(version, scope)
    if isinstance(version, ir.Call) and not is_one_range and scope.extractors.can_store(code):
        # An extractor must not give empty text, and `compare_versions` skips a leading `v`.
        name = scope.extractors.fresh("VERSION")
        scope.extractors.compute(name, f'"v" + {code}')
        return name, [f'{name} != "v"']
    code = scope.share(code)
    return code, [f'{code} != ""']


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
