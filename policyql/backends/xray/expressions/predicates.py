"""Comparisons and searches, in CEL.

xray has no `lower`, so a test of lowered text is rewritten as one that ignores case:
`lower(body) contains "ok"` becomes `response.body.ibcontains(b"ok")`.
"""

from typing import Protocol, assert_never

from policyql import ir
from policyql.analysis.versions import Bound, spell_ranges
from policyql.backends.xray.expressions import cel, responses, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.regexp2 import Translator
from policyql.functions.operators import SEARCHES
from policyql.functions.shapes import LOWER_CASE_LETTERS
from policyql.functions.text import as_text, lower
from policyql.ir.walk import constant_text

_METHODS = {
    "contains": ("contains", "bcontains"),
    "icontains": ("icontains", "ibcontains"),
    "startswith": ("startsWith", "bstartsWith"),
}
# Each operator as one of xray's three tests, and whether it is that test's negation.
_VERSION_TESTS = {
    "==": ("versionEqual", False),
    "!=": ("versionEqual", True),
    "<": ("versionLess", False),
    ">=": ("versionLess", True),
    ">": ("versionGreater", False),
    "<=": ("versionGreater", True),
}
_ANCHORED = {"==": r"^{}\z", "startswith": "^{}", "endswith": r"{}\z"}


class Operands(Protocol):
    """What this module needs of `lowering.Lowerer`, which imports it."""

    @property
    def patterns(self) -> Translator: ...
    def lower(self, expression: ir.Expression) -> Cel: ...
    def exact(self, expression: ir.Expression) -> Cel: ...
    def resolve(self, expression: ir.Expression) -> ir.Expression: ...


def lower_predicate(test: ir.Compare | ir.Member | ir.Search, scope: Operands) -> Cel:
    match test:
        case ir.Member():
            return _member(test, scope)
        case ir.Search():
            return _search(test.operator, test.subject, test.needle, scope)
        case ir.Compare():
            return _compare(test, scope)
    assert_never(test)


def guarded_version(version: ir.Expression, scope: Operands) -> tuple[Cel, Cel]:
    """The text to compare, and what must hold first: xray's comparisons fail on what is no version."""
    subject = argument_of("version", version, scope)
    if subject and (dotted := scope.lower(subject)).shape.is_dotted:
        return cel.as_string(dotted), text.is_version(dotted)
    value = scope.lower(version)
    return value, cel.is_present(value)


def version_ranges(test: ir.Expression, value: Cel) -> Cel:
    """For a test that has a `tested_version`, and a value that is known to be a version."""

    def within(bounds: list[Bound]) -> Cel:
        # xray's manual shows no `=` or `!=` in a range.
        if len(bounds) > 1 and all(operator[0] in "<>" for operator, _ in bounds):
            return cel.call("versionIn", "bool", value, cel.string(", ".join(map("".join, bounds))))
        return cel.all_of(*(_in_order(value, operator, cel.string(number)) for operator, number in bounds))

    return spell_ranges(test, within, cel.joined)


def _compare(test: ir.Compare, scope: Operands) -> Cel:
    left, right = test.left, test.right
    if left.type is ir.Type.VERSION:
        return _compare_versions(scope.lower(left), test.operator, scope.lower(right))
    if left.type is not ir.Type.STRING:
        return cel.relation(scope.lower(left), test.operator, scope.lower(right))
    if isinstance(left, ir.Constant):
        left, right = right, left
    equal = _search("==", left, right, scope)
    return equal if test.operator == "==" else cel.negation(equal)


def _member(test: ir.Member, scope: Operands) -> Cel:
    subject, options = test.subject, test.options
    if subject.type is ir.Type.VERSION or argument_of("lower", subject, scope):
        return cel.any_of(*(lower_predicate(ir.Compare("==", subject, o, test.span), scope) for o in options))
    are_plain = all(is_plain(scope.lower(option)) for option in options)
    value, *listed = cel.alike(*map(scope.lower if are_plain else scope.exact, (subject, *options)))
    return cel.relation(value, "in", cel.listing(listed))


def _compare_versions(left: Cel, operator: str, right: Cel) -> Cel:
    return cel.all_of(cel.is_present(left), cel.is_present(right), _in_order(left, operator, right))


def _in_order(left: Cel, operator: str, right: Cel) -> Cel:
    function, negated = _VERSION_TESTS[operator]
    test = cel.method(left, function, right)
    return cel.negation(test) if negated else test


def _search(operator: str, subject: ir.Expression, needle: ir.Expression, scope: Operands) -> Cel:
    """`==` on strings is one of the operators."""
    original = argument_of("lower", subject, scope)
    if original and (test := _search_lowered(operator, original, needle, scope)):
        return test
    sought = constant_text(needle)
    header = constant_text(argument_of("header_values", subject, scope))
    # An absent header reads as "", so a test that "" fails can simply require the header.
    if header and sought is not None and not _holds_of_empty(operator, sought):
        found = _test(
            operator, responses.present_header_values(header.decode()), cel.data(sought), scope.patterns
        )
        return cel.all_of(responses.has_header(header.decode()), found)
    value = scope.lower(needle)
    if operator in ("matches", "icontains") or is_plain(value):
        return _test(operator, scope.lower(subject), value, scope.patterns)
    return _test(operator, scope.exact(subject), scope.exact(needle), scope.patterns)


def _holds_of_empty(operator: str, sought: bytes) -> bool:
    return sought == b"" if operator == "==" else SEARCHES[operator](b"", sought)


def is_plain(needle: Cel) -> bool:
    """Whether finding it cannot depend on the subject's invalid bytes having become U+FFFD."""
    if isinstance(needle.constant, bytes):
        return needle.shape.valid_utf8 and "\ufffd".encode() not in needle.constant
    return needle.kind not in ("string", "bytes") or needle.shape.is_ascii


def _test(operator: str, subject: Cel, needle: Cel, patterns: Translator) -> Cel:
    sought = as_text(needle.constant) if isinstance(needle.constant, bytes) else None
    if operator == "matches":
        assert sought is not None, "the checker admits only a constant pattern in UTF-8"
        return text.matches(patterns.for_search(sought), subject)
    if operator == "==" and sought == "":
        return cel.negation(cel.is_present(subject))
    if operator == "endswith":
        if subject.kind == "bytes" and sought is not None and is_plain(needle):
            return text.matches(patterns.for_text(sought) + r"\z", subject)
        return cel.method(cel.as_string(subject), "endsWith", cel.as_string(needle))
    subject, needle = cel.alike(subject, needle)
    if operator == "==":
        return cel.relation(subject, "==", needle)
    on_string, on_bytes = _METHODS[operator]
    return cel.method(subject, on_bytes if subject.kind == "bytes" else on_string, needle)


def _search_lowered(
    operator: str, original: ir.Expression, needle: ir.Expression, scope: Operands
) -> Cel | None:
    """A test of `lower(original)` that needs no `lower`, if there is one."""
    if operator == "icontains":
        return _search(operator, original, needle, scope)
    if operator == "contains" and (other := argument_of("lower", needle, scope)):
        return _search("icontains", original, other, scope)
    constant = constant_text(needle)
    if constant is None:
        known = scope.lower(needle).shape
        is_lower_case = known.is_ascii and not known.may_hold(LOWER_CASE_LETTERS.upper())
        if operator == "contains" and is_lower_case:
            return _search("icontains", original, needle, scope)
        return None
    sought = as_text(constant)
    if sought is None:
        return None
    if operator == "matches":
        return text.matches(scope.patterns.for_search(sought, lowered=True), scope.lower(original))
    if lower(constant) != constant:
        return cel.FALSE
    if operator == "contains":
        return _search("icontains", original, needle, scope)
    return text.matches(
        _ANCHORED[operator].format(scope.patterns.for_text(sought, lowered=True)), scope.lower(original)
    )


def argument_of(function: str, expression: ir.Expression, scope: Operands) -> ir.Expression | None:
    """`x`, if the expression is `function(x)` or a capture of it."""
    call = scope.resolve(expression)
    return call.arguments[0] if isinstance(call, ir.Call) and call.function == function else None
