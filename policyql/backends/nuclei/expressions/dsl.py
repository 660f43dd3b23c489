"""Lowers typed expressions to nuclei's DSL."""

import re
from collections.abc import Mapping, Sequence
from typing import assert_never

from policyql import ir
from policyql.analysis.shapes import search_for_presence
from policyql.analysis.versions import Bound, Operator, grouped_by_version, spell_ranges, tested_version
from policyql.backends.nuclei.expressions import lists
from policyql.backends.nuclei.expressions.calls import SPELLINGS, CallSite, header_line, icon_hash
from policyql.backends.nuclei.expressions.quoting import call, is_printable, number, quote, string
from policyql.backends.nuclei.expressions.scope import READ, DslScope
from policyql.functions.numbers import VERSION_PART_DIGITS
from policyql.functions.operators import MIRRORED
from policyql.functions.text import lower as lower_case
from policyql.ir import build
from policyql.ir.walk import constant_number, constant_text, operands_of, text_of, variables_in

_JOINERS = {"and": " && ", "or": " || "}
# A text that holds this has no version.
LONG_NUMBER = rf"\d{{{VERSION_PART_DIGITS + 1}}}"
# Longer code for a version is computed once, in a variable whose name starts with `VERSION`.
_LONGEST_VERSION = 48
VERSION = "VERSION"
# The comparisons of a count that ask only whether there are items.
_EMPTINESS: Mapping[tuple[str, int | None], bool] = {(">", 0): True, ("!=", 0): True, ("==", 0): False}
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
            return _arithmetic(expression, scope)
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
    implied = {test for version in versions for test in _implied_by_guard(version.arguments[0], scope)}
    return [term for term in terms if term not in implied] if implied else terms


def _implied_by_guard(text: ir.Expression, scope: DslScope) -> list[ir.Expression]:
    """The tests that hold whenever the text has a version."""
    is_read_directly = isinstance(text, ir.Variable) and scope.shape(text).is_dotted
    # A capture that is empty may be undefined, and an extractor that reads it then keeps its old value.
    if not is_read_directly and any(each.kind == "capture" for each in variables_in(text)):
        return []
    tests = [build.is_filled(text, text.span)]
    if isinstance(text, ir.Call) and text.function == "extract":
        tests.append(ir.Search("matches", text.arguments[0], text.arguments[1], text.span))
    return tests


def _logic(node: ir.Logic, scope: DslScope) -> str:
    """Searches of one text for several words share a call, where the first of them stands."""
    negated = {term.operand for term in node.operands if isinstance(term, ir.Not)}
    if negated and not negated.isdisjoint(node.operands):
        return _literal(node.operator == "or")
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
    if len(node.arguments) == 1:
        return [lower(node.arguments[0], scope)]
    return [operand(argument, scope) for argument in node.arguments]


def _arithmetic(node: ir.Arithmetic, scope: DslScope) -> str:
    code = f"{operand(node.left, scope)} {node.operator} {operand(node.right, scope)}"
    if node.operator != "*":
        return code
    from policyql.analysis.ranges import may_be_minus_zero

    # Numbers are floats, and minus zero would be written as `-0`. Adding zero makes it plain zero.
    return f"{code} + 0" if may_be_minus_zero(node) else code


def _compare(node: ir.Compare, scope: DslScope) -> str:
    operator, left, right = node.operator, node.left, node.right
    if isinstance(left, ir.Constant):
        operator, left, right = MIRRORED[operator], right, left
    if left.type is ir.Type.VERSION:
        return _compare_versions(operator, left, right, scope)
    if operator in ("==", "!=") and (hashes := _icon_hashes(left, [right], scope)):
        return f"{hashes[0]} {operator} {hashes[1]}"
    limit = constant_number(right)
    if isinstance(left, ir.Call) and left.function == "count" and (operator, limit) in _EMPTINESS:
        return _has_items(left.arguments[0], _EMPTINESS[operator, limit], scope)
    orders_elapsed = isinstance(left, ir.Call) and left.function == "elapsed" and operator[0] in "<>"
    if orders_elapsed and limit is not None and limit > 0:
        return f"duration {operator} {limit // 1000}.{limit % 1000:03}".rstrip("0").rstrip(".")
    return f"{operand(left, scope)} {operator} {operand(right, scope)}"


def _icon_hashes(subject: ir.Expression, options: Sequence[ir.Expression], scope: DslScope) -> list[str]:
    """For a `favicon_hash` that is compared with constants: it and they as text, which nuclei gives."""
    numbers = [constant_number(option) for option in options]
    if not (isinstance(subject, ir.Call) and subject.function == "favicon_hash") or None in numbers:
        return []
    return [icon_hash(lower(subject.arguments[0], scope)), *[quote(str(each)) for each in numbers]]


def _has_items(items: ir.Expression, wanted: bool, scope: DslScope) -> str:
    """A list is kept as text, which is empty if the list is."""
    if search := search_for_presence(items):
        return f"{operand(search.subject, scope)} {'=~' if wanted else '!~'} {lower(search.needle, scope)}"
    return f'{operand(items, scope)} {"!=" if wanted else "=="} ""'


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
    value, may_be_long = version, False
    if isinstance(version, ir.Call) and (shape := scope.shape(version.arguments[0])).is_dotted:
        value, may_be_long = version.arguments[0], not shape.has_numbers_within(VERSION_PART_DIGITS)
    code, if_empty = operand(value, scope), '""'
    if len(code) > _LONGEST_VERSION and scope.extractors.can_store(code):
        code, if_empty = _stored_version(code, scope), '"v"'
    else:
        code = scope.share(code)
    guards = [f"{code} != {if_empty}"] if scope.shape(value).may_be_empty else []
    if may_be_long:
        guards.append(f"{code} !~ {quote(LONG_NUMBER)}")

    def within(bounds: list[Bound]) -> str:
        return call("compare_versions", code, *[quote(_constraint(*bound)) for bound in bounds])

    ranges = spell_ranges(test, within, lambda operator, parts: f"({_JOINERS[operator].join(parts)})")
    return " && ".join([*guards, ranges])


def _stored_version(code: str, scope: DslScope) -> str:
    """An extractor must not give empty text, and `compare_versions` skips a leading `v`."""
    source = f'"v" + {code}'
    for earlier in scope.extractors.documents:
        if earlier.get("dsl") == [source] and earlier["name"].startswith(VERSION):
            return str(earlier["name"])
    name = scope.extractors.fresh(VERSION)
    scope.extractors.compute(name, source)
    return name


def _member(node: ir.Member, scope: DslScope) -> str:
    if node.subject.type is ir.Type.VERSION:
        equalities = [build.compare("==", node.subject, option, node.span) for option in node.options]
        return operand(build.logic("or", equalities, node.span), scope)
    if hashes := _icon_hashes(node.subject, node.options, scope):
        return f"{hashes[0]} in ({', '.join(hashes[1:])})"
    options = ", ".join(operand(option, scope) for option in node.options)
    return f"{operand(node.subject, scope)} in ({options})"


def _search(node: ir.Search, scope: DslScope) -> str:
    operator, subject, needle = node.operator, node.subject, node.needle
    if operator == "matches":
        return f"{operand(subject, scope)} =~ {lower(needle, scope)}"
    if pattern := _header_pattern(node):
        lines = "to_lower(all_headers)" if operator == "icontains" else "all_headers"
        return f"({lines} =~ {string(pattern)})"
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


def _header_pattern(node: ir.Search) -> bytes | None:
    """For a search of all of a header's values for a word, a pattern that finds it in the header's lines."""
    subject, word = node.subject, constant_text(node.needle)
    if not (isinstance(subject, ir.Call) and subject.function == "header_values"):
        return None
    # A pattern would take any invalid byte for U+FFFD.
    if (
        not (word and is_printable(word))
        or "\ufffd".encode() in word
        or node.operator not in ("contains", "icontains")
    ):
        return None
    word = lower_case(word) if node.operator == "icontains" else word
    escaped = re.sub(rb"[$()*+.?[\\\]^{|}]", rb"\\\g<0>", word)
    return b"(?i:%b) .*%b" % (header_line(text_of(subject.arguments[0])).encode(), escaped)
