"""Merges the comparisons of one int, duration, version or string with constants.

    (v >= 1.0 and v < 1.5) or (v >= 1.5 and v < 2.0)    ->  v >= 1.0 and v < 2.0
    status == 301 or status == 302                      ->  status in [301, 302]

The tests become one set of values, which is written again with the author's own constants. That form is
used only if it has fewer tests.
"""

from typing import NamedTuple

from policyql import effort, ir
from policyql.analysis.value_sets import TOP, Domain, Intervals, Point, compared_value, point_and_next
from policyql.ir import build
from policyql.ir.walk import subexpressions
from policyql.optimiser.conditions import Operator, RangeOf
from policyql.source import Span

_ORDERED = (ir.Type.INT, ir.Type.DURATION, ir.Type.VERSION)


def merged(operator: Operator, operands: list[ir.Expression], range_of: RangeOf) -> list[ir.Expression]:
    """The operands of an `and` or an `or`. A merged test stands where the first of its parts stood."""
    groups: dict[ir.Expression | int, list[ir.Expression]] = {}
    for position, operand in enumerate(operands):
        groups.setdefault(compared_value(operand) or position, []).append(operand)
    replaced: dict[int, list[ir.Expression]] = {}
    for subject, tests in groups.items():
        if (
            not isinstance(subject, int)
            and len(tests) > 1
            and (one := _merge(operator, subject, tests, range_of))
        ):
            replaced |= {id(test): [] for test in tests} | {id(tests[0]): [one]}
    return [test for operand in operands for test in replaced.get(id(operand), [operand])]


def _merge(
    operator: Operator, subject: ir.Expression, tests: list[ir.Expression], range_of: RangeOf
) -> ir.Expression | None:
    domain = Domain()
    if subject.type in (ir.Type.INT, ir.Type.DURATION):
        low, high = range_of(subject)
        domain = Domain((low,), (high + 1,))
    whole = ir.Logic(operator, tuple(tests), tests[0].span)
    comparisons = _comparisons_in(whole)
    effort.spend(operations=8 * len(comparisons))
    values = domain.where_holds(whole)
    others = domain.complement(values)
    if not values or not others:
        # A test that always has one result is a mistake, which the lints point out.
        return None
    bounds = [(*point_and_next(each), each) for test in comparisons for each in _constants_of(test)]
    writer = _Writer(
        subject,
        domain,
        {at: constant for at, _, constant in reversed(bounds)},
        {after: constant for _, after, constant in reversed(bounds)},
        whole.span,
    )
    forms = [writer.only(values), writer.all_but(others)]
    if subject.type in _ORDERED:
        forms.append(writer.within(values))
    best = min(filter(None, forms), key=lambda form: len(_comparisons_in(form)), default=None)
    return best if best and len(_comparisons_in(best)) < len(comparisons) else None


def _comparisons_in(test: ir.Expression) -> list[ir.Compare | ir.Member]:
    return [each for each in subexpressions(test) if isinstance(each, ir.Compare | ir.Member)]


def _constants_of(test: ir.Compare | ir.Member) -> list[ir.Constant]:
    sides = test.options if isinstance(test, ir.Member) else (test.left, test.right)
    return [side for side in sides if isinstance(side, ir.Constant)]


class _Writer(NamedTuple):
    """Writes a set of values as a test. Each method gives None if the author's constants do not suffice."""

    subject: ir.Expression
    domain: Domain
    # The constant that lies at each point, and the one that lies just before it.
    at: dict[Point, ir.Constant]
    before: dict[Point, ir.Constant]
    span: Span

    def only(self, values: Intervals) -> ir.Expression | None:
        options = self._listed(values)
        return build.member(self.subject, options, self.span) if options else None

    def all_but(self, others: Intervals) -> ir.Expression | None:
        if not (options := self._listed(others)):
            return None
        if len(options) == 1:
            return ir.Compare("!=", self.subject, options[0], self.span)
        is_version = self.subject.type is ir.Type.VERSION
        return None if is_version else ir.Not(ir.Member(self.subject, tuple(options), self.span), self.span)

    def within(self, values: Intervals) -> ir.Expression:
        ranges = [self.only([interval]) or self._between(*interval) for interval in values]
        return build.logic("or", ranges, self.span)

    def _listed(self, values: Intervals) -> list[ir.Constant] | None:
        """The constants that make up the set, in the order of writing."""
        options = []
        for point, end in values:
            while point != end:
                if point not in self.at:
                    return None
                options.append(self.at[point])
                _, point = point_and_next(options[-1])
        return sorted(options, key=lambda option: option.span)

    def _between(self, start: Point, end: Point) -> ir.Expression:
        tests = []
        if start != self.domain.low:
            tests.append(self._bound(start, ">=", ">"))
        if end not in (self.domain.high, TOP):
            tests.append(self._bound(end, "<", "<="))
        return build.logic("and", tests, self.span)

    def _bound(self, point: Point, if_at: str, if_before: str) -> ir.Expression:
        operator, constant = (if_at, self.at[point]) if point in self.at else (if_before, self.before[point])
        return ir.Compare(operator, self.subject, constant, self.span)
