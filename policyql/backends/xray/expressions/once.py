"""Asks several tests of one long value with one pattern, so that the value is spelled out once.

A rule's expression cannot name a value: CEL has no `let`, and the rule's `output` comes after it. So
`header("Server") contains any ["a", "b", "c"]` would cut the header out three times. It becomes
`"a|b|c".matches(…)`. Where the repeats are few or short, xray's own functions are plainer and stay.
"""

from collections.abc import Sequence

from policyql import ir
from policyql.analysis.value_sets import Domain, compared_value
from policyql.analysis.versions import Operator, grouped_by_version
from policyql.backends.xray.expressions import cel, numerals, predicates, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.functions.numbers import INT_CEILING, VERSION_PART_DIGITS
from policyql.functions.text import as_text, lower
from policyql.ir.walk import constant_text

# How many characters the further copies of a value may take.
MOST_REPEATED = 280
_SEARCHES = {"contains": "{}", "icontains": "{}", "startswith": "^{}", "endswith": r"{}\z"}


def lower_logic(operator: Operator, operands: Sequence[ir.Expression], scope: predicates.Operands) -> Cel:
    """The tests of one value stand together, where the first of them stood."""
    groups: dict[object, list[ir.Expression]] = {}
    for position, term in enumerate(grouped_by_version(operator, operands)):
        groups.setdefault(_group_of(term, scope) or position, []).append(term)
    return cel.joined(operator, [_lower_group(operator, group, scope) for group in groups.values()])


def _group_of(term: ir.Expression, scope: predicates.Operands) -> object:
    """What the term has in common with those that can share its pattern, or None if it stays by itself."""
    search = term.operand if isinstance(term, ir.Not) else term
    if isinstance(search, ir.Search):
        subject = scope.resolve(search.subject)
        is_computed = isinstance(subject, ir.Call) and subject.function not in ("body", "headers", "lower")
        needle = constant_text(search.needle) if is_computed else None
        if needle and (search.operator == "matches" or predicates.is_plain(cel.data(needle))):
            return subject, isinstance(term, ir.Not)
        return None
    if isinstance(term, ir.Compare) and term.left.type is not ir.Type.INT:
        return None
    number = compared_value(term)
    return number if number and predicates.argument_of("int", number, scope) else None


def _lower_group(operator: Operator, tests: list[ir.Expression], scope: predicates.Operands) -> Cel:
    spelled = cel.joined(operator, list(map(scope.lower, tests))) if len(tests) > 1 else scope.lower(tests[0])
    if len(spelled.text) <= MOST_REPEATED or spelled.constant is not None:
        return spelled
    whole = ir.Logic(operator, tuple(tests), tests[0].span)
    if (number := compared_value(whole)) and (digits := predicates.argument_of("int", number, scope)):
        return _int_test(whole, scope.lower(digits), spelled)
    return _searches(operator, tests, scope, spelled) if len(tests) > 1 else spelled


def _is_repetitive(spelled: Cel, value: Cel) -> bool:
    return (spelled.text.count(value.text) - 1) * len(value.text) > MOST_REPEATED


def _searches(
    operator: Operator, tests: list[ir.Expression], scope: predicates.Operands, spelled: Cel
) -> Cel:
    """The tests are all searches of one text, or all negations of such."""
    negated = isinstance(tests[0], ir.Not)
    inner = [test.operand if isinstance(test, ir.Not) else test for test in tests]
    searches = [test for test in inner if isinstance(test, ir.Search)]
    subject = scope.lower(searches[0].subject)
    if (len(searches) - 1) * len(subject.text) <= MOST_REPEATED:
        return spelled
    patterns = [_pattern(search, scope) for search in searches]
    if (operator == "or") != negated:
        found = text.matches("|".join(patterns), subject)
    else:
        found = text.matches("^" + "".join(f"(?=(?s:.*?)(?:{each}))" for each in patterns), subject)
    return cel.negation(found) if negated else found


def _pattern(search: ir.Search, scope: predicates.Operands) -> str:
    needle = constant_text(search.needle) or b""
    if search.operator == "matches":
        return scope.patterns.for_search(needle.decode())
    ignores_case = search.operator == "icontains"
    sought = as_text(lower(needle) if ignores_case else needle) or ""
    return _SEARCHES[search.operator].format(scope.patterns.for_text(sought, lowered=ignores_case))


def _int_test(test: ir.Expression, digits: Cel, spelled: Cel) -> Cel:
    """Text that is no number counts as 0, so the pattern is for whichever side 0 is not on."""
    domain = Domain((-INT_CEILING,), (INT_CEILING + 1,))
    inside = domain.where_holds(test)
    outside = domain.complement(inside)
    if not (inside and outside and _is_repetitive(spelled, digits)):
        return spelled
    holds_of_zero = any(start <= (0,) < end for start, end in inside)
    ints = outside if holds_of_zero else inside
    found = text.matches(
        numerals.int_comment(ints, INT_CEILING) + numerals.for_ints(ints, INT_CEILING), digits
    )
    return cel.negation(found) if holds_of_zero else found


def lower_version_test(test: ir.Expression, version: ir.Expression, scope: predicates.Operands) -> Cel:
    """For a test that has a `tested_version`."""
    value, guard = predicates.guarded_version(version, scope)
    ranges = predicates.version_ranges(test, value)
    spelled = cel.all_of(guard, ranges)
    # One range is always plainer as it is written.
    if ranges.text.count(value.text) < 2 or not _is_repetitive(spelled, value):
        return spelled
    versions = Domain().where_holds(test)
    parts = max((len(end) for interval in versions for end in interval), default=0)
    if not versions or parts > numerals.MOST_PARTS:
        return spelled
    pattern, padding = numerals.for_versions(versions)
    is_short = value.shape.has_numbers_within(VERSION_PART_DIGITS)
    no_long_number = "" if is_short else f"(?!.*[0-9]{{{VERSION_PART_DIGITS + 1}}})"
    whole = f"{numerals.version_comment(versions)}^{no_long_number}{pattern}"
    return text.matches(whole, cel.concat([value, cel.string(padding)]))
