"""What a block with no flow prints, in terms of the response alone.

nuclei prints a line for each named matcher that holds. If none does, it prints one for each named extractor
that has a value, and failing that, one with no name. Findings that exclude each other in just that way can
share a template.
"""

from collections.abc import Sequence
from typing import NamedTuple

from policyql import ir, limits
from policyql.analysis.findings import finding_test, finding_values
from policyql.analysis.verdicts import own_verdict
from policyql.backends.nuclei.alternatives import denied_by, terms_of, ways_to_hold, without_denials
from policyql.backends.nuclei.files import Naming, TemplateFile
from policyql.ir import build
from policyql.ir.rewrite import substitute
from policyql.ir.walk import constant_size, subexpressions, variables_in
from policyql.source import NOWHERE

# A step whose captures, written out, are larger than this is left to the flow, which computes each once.
_MOST_NODES = 200


class Value(NamedTuple):
    """A reported name."""

    # Such as `release=`, or empty.
    label: bytes
    expression: ir.Expression


class Line(NamedTuple):
    """A finding. It is printed if `terms` all hold, as well as the step's own clauses."""

    name: str
    terms: tuple[ir.Expression, ...]
    values: tuple[Value, ...]
    is_named_by_extractor: bool = False

    @property
    def test(self) -> ir.Expression:
        return build.logic("and", self.terms, NOWHERE)

    def after(self, preferred: Sequence["Line"]) -> "Line":
        """Without its tests that none of the lines holds which nuclei would print in its place."""
        return self._replace(terms=without_denials(self.terms, [line.test for line in preferred]))

    @property
    def is_named_by_matcher(self) -> bool:
        return bool(self.name) and not self.is_named_by_extractor


class WrittenStep(NamedTuple):
    """A step with its captures written out where they are used."""

    own: ir.Expression
    # By the name of each finding of the step; "" is the one with no name.
    lines: dict[str, Line]
    # The name that the author gave to each captured value.
    capture_names: dict[ir.Expression, str]


def write_out(rule: ir.Rule, run: ir.Run, lets: Sequence[ir.Let]) -> WrittenStep | None:
    """None if that would repeat too much. `lets` are those that the rule reports."""
    step = run.step
    values = {let.name: let.value for let in lets}
    sizes: dict[str, int] = {}
    for capture in step.captures:
        size = len(subexpressions(capture.value)) + constant_size(capture.value) // 100
        sizes[capture.name] = size + sum(sizes.get(each.name, 0) for each in variables_in(capture.value))
        if sizes[capture.name] > _MOST_NODES:
            return None
        values[capture.name] = substitute(capture.value, values) if values else capture.value
    tests = [own_verdict(run), *map(finding_test, step.findings)]
    if sizes and sum(sizes.get(each.name, 0) for each in variables_in(*tests)) > limits.EXPANDED_NODES:
        return None
    own, *tests = (substitute(test, values) if values else test for test in tests)
    names = {values[capture.name]: capture.name for capture in step.captures}

    def shown(finding: ir.Finding) -> tuple[Value, ...]:
        private = {name: substitute(value, values) for name, value in finding_values(finding).items()}
        names.update({value: name for name, value in private.items()})
        # A negated step sets no capture.
        known = {let.name: let.value for let in lets} if run.negated else values | private
        reported = dict.fromkeys(each.name for each in (*rule.reported, *finding.reported))
        bare = (*rule.bare, *finding.bare)
        return tuple(
            Value(b"" if name in bare else name.encode() + b"=", known[name])
            for name in reported
            if name in known
        )

    lines = {
        finding.name: Line(finding.name, terms_of(test), shown(finding))
        for finding, test in zip(step.findings, tests, strict=True)
    }
    return WrittenStep(own, lines or {"": Line("", (), shown(ir.Finding("")))}, names)


def lines_by_file(files: Sequence[TemplateFile], step: WrittenStep) -> list[tuple[TemplateFile, list[Line]]]:
    """The lines of each template. Templates that differ only in how they name a line may become one."""
    planned: list[tuple[TemplateFile, list[Line]]] = []
    for file in files:
        names = [finding.name for findings in file.findings.values() for finding in findings] or [""]
        by_extractor = file.naming is Naming.EXTRACTORS
        lines = [
            step.lines[name]._replace(is_named_by_extractor=by_extractor and name != "") for name in names
        ]
        for earlier_file, earlier in planned if by_extractor else ():
            shares_heading = earlier_file.info == file.info and earlier_file.naming is not Naming.EXTRACTORS
            if shares_heading and _yield_to_matchers(lines, earlier):
                earlier += lines
                break
        else:
            planned.append((file, lines))
    return planned


def _yield_to_matchers(lines: list[Line], others: list[Line]) -> bool:
    """Whether each of `lines` is given only if no named matcher among `others` holds."""
    matchers = [other for other in others if other.is_named_by_matcher]
    ways = ways_to_hold(matcher.test for matcher in matchers)
    return all(
        (line.is_named_by_extractor or _shows_what_is_left(line, lines, others))
        and ways <= {way for term in line.terms for way in denied_by(term)}
        for line in lines
    )


def _shows_what_is_left(nameless: Line, lines: list[Line], matchers: list[Line]) -> bool:
    """nuclei's line with no name shows what a matcher's does, so the rest of that must be empty."""
    if not all(each.is_named_by_matcher for each in matchers):
        return False
    # Each of these would have given a line of its own.
    failed = {line.after(matchers).terms for line in lines if line.is_named_by_extractor}
    rest = set(matchers[0].values) - set(nameless.values)
    return set(nameless.values) <= set(matchers[0].values) and all(
        value.expression.type in (ir.Type.STRING, ir.Type.LIST)
        and (build.is_filled(value.expression, NOWHERE),) in failed
        for value in rest
    )
