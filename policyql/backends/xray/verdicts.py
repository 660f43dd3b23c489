"""A step's verdict in CEL, with each costly value computed once.

A rule's expression cannot read variables of its own, so a capture is spelled out at each use there. Where
that grows long, the values and the tests that read them move into `output`, whose entries can read one
another, and the top-level expression asks for the result:

    expression: '"v[0-9]+".bmatches(response.body)'
    output:
      release: '"v(?P<value>[0-9]+)|…".bsubmatch(response.body)["value"]'
      r0Holds: versionIn(release, ">=2, <4") || versionIn(release, ">=6, <8")

    expression: r0() && r0Holds
"""

from collections.abc import Mapping
from typing import NamedTuple

from policyql import ir
from policyql.analysis.versions import grouped_by_version
from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.lowering import Lowerer
from policyql.backends.xray.plans import written_name
from policyql.backends.xray.refusal import reporting
from policyql.ir import build
from policyql.ir.walk import constant_text, operands_of
from policyql.source import Span

# A verdict stays whole in its rule, which is the usual form, unless repeats take more characters than this.
_MOST_REPEATED = 300
# A value whose CEL is shorter than this is not worth a variable.
_LEAST_KEPT = 48


class Verdict(NamedTuple):
    in_rule: Cel
    # What the top-level expression must ask once the rule has been true.
    after_rule: Cel
    # For the rest of the `output`.
    scope: Lowerer


class _Test(NamedTuple):
    """One of the things that must all hold."""

    condition: ir.Expression
    span: Span
    # Whether it only asks for a required capture. xray's manual wants that in the rule itself.
    is_presence: bool = False


def lower_verdict(
    step: ir.Step, negated: bool, scope: Lowerer, names: Mapping[str, str], label: str
) -> Verdict:
    """Adds to the latest `output`. `names` has the variables that take a capture's value unconditionally."""
    scope.local.update({capture.name: capture.value for capture in step.captures})
    tests = _tests_of(step)
    spelled = [_lowered(test, scope) for test in tests]
    matched = cel.all_of(*spelled)
    repeated = _repeated_values(matched, scope) if len(matched.text) > 2 * _MOST_REPEATED else set()
    if not repeated:
        return Verdict(cel.negation(matched) if negated else matched, cel.TRUE, scope)

    keeping = scope._replace(spelled={}, keep=_Keeper(step, scope, repeated, names))
    staying, moved = [], []
    for test, in_full in zip(tests, spelled, strict=True):
        if not negated and (test.is_presence or not any(value in in_full.text for value in repeated)):
            staying.append(in_full)
        else:
            moved.append(_lowered(test, keeping))
    rest = cel.negation(cel.all_of(*moved)) if negated else cel.all_of(*moved)
    if rest.constant is None:
        variables = scope.context.variables
        rest = variables.working(variables.fresh(f"{label}_holds"), rest)
    return Verdict(cel.all_of(*staying), rest, keeping)


def _tests_of(step: ir.Step) -> list[_Test]:
    tests = []
    for clause in step.clauses:
        if isinstance(clause, ir.Match):
            is_and = isinstance(clause.condition, ir.Logic) and clause.condition.operator == "and"
            parts = operands_of(clause.condition) if is_and else (clause.condition,)
            tests += [_Test(part, clause.span) for part in parts]
        elif clause.must_be_filled:
            tests.append(_Test(build.is_filled(clause.value, clause.span), clause.span, is_presence=True))
    written = {id(test.condition): test for test in tests}
    grouped = grouped_by_version("and", [test.condition for test in tests])
    return [written.get(id(each)) or _Test(each, each.span) for each in grouped]


def _lowered(test: _Test, scope: Lowerer) -> Cel:
    with reporting(scope.context.report, test.span):
        return scope.lower(test.condition)
    return cel.TRUE


def _repeated_values(verdict: Cel, scope: Lowerer) -> set[str]:
    """The CEL of each long value that the verdict has twice, or none if they add up to little."""
    values = {value.text for source, value in scope.spelled.values() if _is_worth_keeping(source, value)}
    scope.context.work.spend(len(values) * len(verdict.text) // 64)
    repeats = {value: verdict.text.count(value) - 1 for value in values}
    repeated = {value for value in values if repeats[value] > 0}
    # The repeats of a value inside another count twice, which only makes the move come a little sooner.
    return repeated if sum(repeats[value] * len(value) for value in repeated) > _MOST_REPEATED else set()


def _is_worth_keeping(source: ir.Expression, value: Cel) -> bool:
    return isinstance(source, ir.Call) and value.kind != "bool" and len(value.text) >= _LEAST_KEPT


class _Keeper:
    """Puts each repeated value into the `output`, when a second lowering of the step meets it."""

    def __init__(self, step: ir.Step, first: Lowerer, repeated: set[str], names: Mapping[str, str]) -> None:
        self._variables = first.context.variables
        self._repeated = {key for key, (_, value) in first.spelled.items() if value.text in repeated}
        self._captures = {id(capture.value): capture.name for capture in reversed(step.captures)}
        self._unused_names = dict(names)
        self._kept: dict[str, Cel] = {}

    def __call__(self, source: ir.Expression, keeps_bytes: bool, value: Cel) -> Cel:
        if value.text in self._kept:
            return self._kept[value.text]
        if not isinstance(source, ir.Call) or (id(source), keeps_bytes) not in self._repeated:
            return value
        kept = self._kept[value.text] = self._variables.working(self._name_for(source, value), value)
        return kept

    def _name_for(self, source: ir.Call, value: Cel) -> str:
        capture = self._captures.get(id(source))
        if capture is None:
            is_header = source.function.startswith("header")
            header = constant_text(source.arguments[0]) if is_header else None
            return self._variables.fresh(f"{(header or b'').decode().lower()}_{source.function}_value")
        # A value that may have lost bytes is not the one that later steps are given.
        if capture in self._unused_names and not value.lossy:
            return self._unused_names.pop(capture)
        return self._variables.fresh(f"{written_name(capture)}_value")
