"""Tests that are never true, or always true.

The fold keeps, for each thing that is tested, the values it may have when the test is true and when it is
false. An empty set on either side is dead logic. For `status == 200 and status > 399`:

    test            when true     when false
    status == 200   200           100-199, 201-999
    status > 399    400-999       100-399
    both            nothing       100-999
"""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, assert_never

from policyql import effort, ir
from policyql.analysis.ranges import range_of
from policyql.analysis.value_sets import TOP, Domain, Intervals, union
from policyql.diagnostics import Report, either, quoted
from policyql.functions import shapes, tls
from policyql.functions.numbers import version_key
from policyql.functions.operators import MIRRORED
from policyql.functions.table import BUILTINS
from policyql.functions.text import lower, upper
from policyql.ir.rule import DEFAULT_TIMEOUT
from policyql.ir.walk import constant_text
from policyql.lints.attempts import SampledAttempt
from policyql.lints.facts import accepts_anything
from policyql.lints.study import Study
from policyql.lints.unrolling import Joined, Rows, Tried, Unrolled, Walked
from policyql.source import Span

_LOWEST_STATUS = 100
_TRUTH = Domain((0,), (2,))
_TRUE: Intervals = [((1,), (2,))]
_FALSE: Intervals = [((0,), (1,))]
# A chain of bool captures could otherwise carry every earlier test into each later one.
_SUBJECTS_CARRIED = 16
_BATCH = 1000
_READS_NOTHING = "it reads nothing from the response; test `status`, `body` or a header, or remove it"


class Subject(NamedTuple):
    # The same number for the same expression, since hashing an expression walks all of it.
    identity: int
    domain: Domain
    is_version: bool = False


Limits = dict[Subject, Intervals]


class Outcomes(NamedTuple):
    when_true: Limits
    when_false: Limits

    def negated(self) -> "Outcomes":
        return Outcomes(self.when_false, self.when_true)


_UNKNOWN = Outcomes({}, {})


def dead_logic(study: Study, report: Report) -> None:
    for step in study.rule.steps:
        for clause in (*step.clauses, *(clause for each in step.findings for clause in each.clauses)):
            if isinstance(clause, ir.Match) and isinstance(clause.condition, ir.Constant):
                always = bool(clause.condition.value)
                # An argument may switch off a line of a definition.
                if not (always and clause.span.file):
                    _report(report, clause.condition.span, always, _READS_NOTHING)
    if study.rule.info.policy:
        _report_empty_patterns(study, report)
    fold = _Fold(report)
    fold.condition(study.survey.condition)
    fold.report_findings()


def _report_empty_patterns(study: Study, report: Report) -> None:
    """Reports a policy's patterns that match any text. In other rules, `wide-regex` reports them."""
    for test in study.expressions:
        match test:
            case ir.Search("matches", _, ir.Constant(bytes(pattern))) if accepts_anything(pattern):
                _report(
                    report, test.span, True, "the pattern matches any text; make some part of it required"
                )


class _Fold:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._flags: dict[str, Outcomes] = {}
        self._captured: dict[str, int] = {}
        self._numbers: dict[Hashable, int] = {}
        # For each row: whether a finding's line only repeats its step, and whether a finding cannot hold.
        self._repeats: dict[Span, list[bool]] = {}
        self._ruled_out: dict[tuple[str, Span], list[bool]] = {}

    def condition(self, part: Unrolled) -> Outcomes:
        """A step may go unanswered, so nothing follows from its being false."""
        match part:
            case Joined():
                return self._join(part.operator, list(map(self.condition, part.parts)), part.span)
            case Rows():
                rows = list(map(self.condition, part.parts))
                return rows[0] if len(rows) == 1 else _UNKNOWN
            case Walked():
                return self.condition(part.body)
            case Tried():
                return self._step(part)
            case _:
                assert_never(part)

    def _step(self, tried: Tried) -> Outcomes:
        for capture in (capture for attempt in tried.attempts for capture in attempt.captures):
            self._captured[capture.name] = self._captured.get(capture.name, 0) + 1
        outcomes = [self._attempt(attempt) for attempt in tried.attempts]
        if len(outcomes) != 1:
            return _UNKNOWN
        return Outcomes(outcomes[0].when_false if tried.run.negated else outcomes[0].when_true, {})

    def _attempt(self, attempt: SampledAttempt) -> Outcomes:
        outcomes = self._all_lines(self._lines(attempt.step.clauses, attempt))
        for finding in attempt.step.findings:
            self._finding(finding, outcomes.when_true, attempt)
        # The step may also fail because a capture is empty.
        return Outcomes(outcomes.when_true, {}) if attempt.step.captures else outcomes

    def _finding(self, finding: ir.Finding, required: Limits, attempt: SampledAttempt) -> None:
        """`required` is what the step's own clauses ask. Findings may well cover every case between them."""
        lines = self._lines(finding.clauses, attempt)
        for line, outcomes in lines:
            self._repeats.setdefault(line.condition.span, []).append(_excludes(required, outcomes.when_false))
        is_ruled_out = _excludes(required, self._all_lines(lines).when_true)
        self._ruled_out.setdefault((finding.name, finding.span), []).append(is_ruled_out)

    def report_findings(self) -> None:
        """In a loop, a finding may be meant for some rows only. It is dead only if it is so in all."""
        for span, rows in self._repeats.items():
            if all(rows):
                help = "the step already requires it; remove it here, or test what sets this finding apart"
                _report(self._report, span, True, help)
        for (name, span), rows in self._ruled_out.items():
            if all(rows):
                message = f"finding {quoted(name)} can never hold, because its step rules it out"
                help = "a finding needs its step's clauses too; move that test into the findings that want it"
                self._report.warning("dead-logic", span, message, help)

    def _lines(
        self, clauses: Sequence[ir.Clause], attempt: SampledAttempt
    ) -> list[tuple[ir.Match, Outcomes]]:
        lines = []
        for clause in clauses:
            if isinstance(clause, ir.Match):
                lines.append((clause, self._test(clause.condition, attempt)))
            elif clause.value.type is ir.Type.BOOL:
                found = self._test(clause.value, attempt)
                kept = (dict(islice(limits.items(), _SUBJECTS_CARRIED)) for limits in found)
                self._flags[clause.name] = Outcomes(*kept)
        return lines

    def _all_lines(self, lines: Sequence[tuple[ir.Match, Outcomes]]) -> Outcomes:
        return (
            self._join("and", [outcomes for _, outcomes in lines], lines[-1][0].span) if lines else _UNKNOWN
        )

    def _test(self, test: ir.Expression, attempt: SampledAttempt) -> Outcomes:
        match test:
            case ir.Constant():
                return _UNKNOWN
            case ir.Not():
                return self._test(test.operand, attempt).negated()
            case ir.Logic():
                return self._join_tests(test.operator, test.operands, attempt, test.span)
            case ir.Member():
                options = (ir.Compare("==", test.subject, option, option.span) for option in test.options)
                return self._join_tests("or", options, attempt, test.span)
            case ir.Variable() if self._captured.get(test.name) == 1 and self._flags.get(test.name):
                return self._flags[test.name]
            case ir.Compare(operator, subject, ir.Constant() as constant):
                return self._comparison(subject, operator, constant, test.span, attempt)
            case ir.Compare(operator, ir.Constant() as constant, subject):
                return self._comparison(
                    subject, MIRRORED.get(operator, operator), constant, test.span, attempt
                )
            case ir.Compare(operator, left, right) if left == right and left.type is not ir.Type.VERSION:
                _report(self._report, test.span, operator in ("==", "<=", ">="), "both sides are the same")
                return _UNKNOWN
            case ir.Search(operator, _, ir.Constant(bytes(text))) if operator != "matches":
                self._search(test, text, attempt)
            case ir.Quantified(test=ir.Compare("==", _, ir.Constant(b""))):
                _report(self._report, test.test.span, False, "a list leaves out empty strings")
        truth = Subject(self._number((attempt, test)), _TRUTH)
        return Outcomes({truth: _TRUE}, {truth: _FALSE})

    def _search(self, test: ir.Search, text: bytes, attempt: SampledAttempt) -> None:
        if not text:
            _report(self._report, test.span, True, "every text holds the empty string; write the text")
        elif attempt.http and attempt.http.method == "HEAD" and _is_content(test.subject):
            _report(self._report, test.span, False, "the answer to HEAD has no body; send GET")
        elif help := _impossible_handshake(test.subject, text, whole=False):
            _report(self._report, test.span, False, help)
        elif test.operator == "icontains":
            return
        elif help := _impossible_text(test.subject, text, whole=False):
            _report(self._report, test.span, False, help)

    def _comparison(
        self, tested: ir.Expression, operator: str, constant: ir.Constant, span: Span, attempt: SampledAttempt
    ) -> Outcomes:
        is_version, text = tested.type is ir.Type.VERSION, constant_text(constant)
        if is_version and not text:
            _report(
                self._report, span, False, 'a version with no digits equals nothing; write `version("1.2")`'
            )
            return _UNKNOWN
        if text is not None and (help := _impossible_value(tested, text, attempt)):
            _report(self._report, span, operator == "!=", help)
            return _UNKNOWN
        domain, help = _domain(tested, attempt)
        subject = Subject(self._number(self._identity(tested, attempt)), domain, is_version)
        true = domain.where(operator, constant)
        false = domain.complement(true)
        if true and false:
            return Outcomes({subject: true}, {subject: false})
        # `>= version("0")` asks whether there is a version at all.
        if not (is_version and true):
            _report(self._report, span, bool(true), help)
        return _UNKNOWN

    def _number(self, identity: Hashable) -> int:
        return self._numbers.setdefault(identity, len(self._numbers))

    def _identity(self, tested: ir.Expression, attempt: SampledAttempt) -> Hashable:
        """A capture with one definition is the same value in every step."""
        inner = tested.arguments[0] if isinstance(tested, ir.Call) and len(tested.arguments) == 1 else tested
        is_shared = isinstance(inner, ir.Variable) and self._captured.get(inner.name, 1) == 1
        return tested if is_shared else (attempt, tested)

    def _join_tests(
        self, operator: str, tests: Iterable[ir.Expression], attempt: SampledAttempt, span: Span
    ) -> Outcomes:
        """In batches, because the outcomes of a long list take far more memory apart than joined."""
        outcomes = (self._test(test, attempt) for test in tests)
        batches = []
        while batch := list(islice(outcomes, _BATCH)):
            batches.append(self._join(operator, batch, span))
        return self._join(operator, batches, span)

    def _join(self, operator: str, operands: Sequence[Outcomes], span: Span) -> Outcomes:
        if len(operands) == 1:
            return operands[0]
        sets = (values for operand in operands for limits in operand for values in limits.values())
        effort.spend(128 * sum(map(len, sets)))
        if operator == "or":
            operands = [operand.negated() for operand in operands]
        all_hold = _all_of([operand.when_true for operand in operands])
        if dead := next((subject for subject, values in all_hold.items() if not values), None):
            _report_clash(self._report, span, dead, always=operator == "or")
            return _UNKNOWN
        joined = Outcomes(all_hold, _one_of([operand.when_false for operand in operands]))
        return joined.negated() if operator == "or" else joined


def _excludes(required: Limits, asked: Limits) -> bool:
    """Whether some subject has no value that both allow."""
    for subject, values in asked.items():
        if subject in required:
            effort.spend(128 * (len(values) + len(required[subject])))
            if not subject.domain.intersection([values, required[subject]]):
                return True
    return False


def _all_of(operands: Sequence[Limits]) -> Limits:
    found: dict[Subject, list[Intervals]] = {}
    for limits in operands:
        for subject, values in limits.items():
            found.setdefault(subject, []).append(values)
    return {s: sets[0] if len(sets) == 1 else s.domain.intersection(sets) for s, sets in found.items()}


def _one_of(operands: Sequence[Limits]) -> Limits:
    shared = [subject for subject in operands[0] if all(subject in limits for limits in operands)]
    return {subject: union(limits[subject] for limits in operands) for subject in shared}


def _domain(tested: ir.Expression, attempt: SampledAttempt) -> tuple[Domain, str]:
    """The values that it can have, and help for a comparison that lies outside them."""
    if tested.type is ir.Type.BOOL:
        return _TRUTH, "a bool is either true or false"
    match tested, attempt.step.request:
        case ir.Call("version", (ir.Call("tls_version"),)), ir.TlsRequest() as request:
            oldest, newest = (
                version_key(each.encode()) for each in (request.min_version, request.max_version)
            )
            return Domain(oldest, (*newest, 0)), _offered(request)
    if not isinstance(tested, ir.Call) or tested.type not in (ir.Type.INT, ir.Type.DURATION):
        return Domain(), "no version is below 0"
    low, high = range_of(tested, {})
    help = f"`{tested.function}` is between {low} and {high}"
    match tested.function:
        case "status":
            low, help = _LOWEST_STATUS, f"a status code is between {_LOWEST_STATUS} and {high}"
        case "length":
            # The row's upper bound is there for arithmetic, and is no promise about a response.
            return Domain((low,), TOP), "a length is never negative; write `> 0` to ask for some text"
        case "count":
            return Domain((low,), TOP), "a count is never negative; write `> 0` to ask for some item"
        case "favicon_hash":
            help = "the hash is a signed 32-bit number"
        case "elapsed":
            timeout = attempt.step.request.timeout or DEFAULT_TIMEOUT
            high = timeout - 1
            help = f"an answer comes within the step's `timeout:`, which is {timeout / 1000:g}s"
    return Domain((low,), (high + 1,)), help


def _is_content(subject: ir.Expression) -> bool:
    return isinstance(subject, ir.Call) and subject.function in ("body", "title", "json")


def _offered(request: ir.TlsRequest) -> str:
    return f"the step offers only the versions from {request.min_version} to {request.max_version}"


def _impossible_value(subject: ir.Expression, text: bytes, attempt: SampledAttempt) -> str | None:
    """Help, if the subject can never equal this text."""
    if help := _impossible_handshake(subject, text, whole=True):
        return help
    match subject, attempt.step.request:
        case ir.Call("tls_version"), ir.TlsRequest() as request:
            is_offered = request.min_version <= text.decode() <= request.max_version
            return None if is_offered else _offered(request)
    return _impossible_text(subject, text, whole=True)


def _impossible_handshake(subject: ir.Expression, text: bytes, whole: bool) -> str | None:
    """Help, if the text spells a TLS version or a cipher as other tools do."""
    written = text[:100].decode("latin-1")
    match subject:
        case ir.Call("tls_version"):
            if any(written == each if whole else written in each for each in tls.VERSIONS):
                return None
            meant = tls.parse_version(written)
            return f'write `"{meant}"`' if meant else f"`tls_version` is {either(tls.VERSIONS)}"
        case ir.Call("cipher") if "-" in written:
            return "`cipher` is the IANA name, such as `TLS_RSA_WITH_RC4_128_SHA`, which holds no `-`"
    return None


def _impossible_text(subject: ir.Expression, text: bytes, whole: bool) -> str | None:
    """Help, if the subject can never hold this text or, with `whole`, never equal it."""
    if not isinstance(subject, ir.Call) or subject.type is not ir.Type.STRING:
        return None
    function = subject.function
    if function in ("lower", "upper") and text.isascii():
        folded = lower(text) if function == "lower" else upper(text)
        return None if folded == text else f"`{function}` leaves no such letters; write {quoted(folded)}"
    shape = BUILTINS[function].shape
    if callable(shape) or shape is shapes.ANYTHING:
        return None
    strangers = set(text) - shape.alphabet
    is_too_long = shape.most_length is not None and len(text) > shape.most_length
    is_too_short = whole and len(text) < shape.least_length
    if not (strangers or is_too_long or is_too_short):
        return None
    if shape == shapes.digest(shape.least_length):
        return f"`{function}` gives {shape.least_length} lower-case hex digits"
    if strangers:
        return f"`{function}` never holds {quoted(bytes([min(strangers)]))}"
    return f"`{function}` is never this {'long' if is_too_long else 'short'}"


def _report(report: Report, span: Span, always: bool, help: str) -> None:
    report.warning("dead-logic", span, f"this test is {'always' if always else 'never'} true", help)


def _report_clash(report: Report, span: Span, subject: Subject, always: bool) -> None:
    if subject.is_version:
        message = f"{'every' if always else 'no'} version is in this range"
        help = 'write a range as `v >= version("1.2") and v < version("1.4")`, and join ranges with `or`'
        report.warning("version-range", span, message, help)
    elif always:
        _report(report, span, True, "its alternatives cover every case; perhaps `and` was meant")
    else:
        message = "the tests that are required here contradict each other"
        report.warning(
            "dead-logic", span, message, "if either is enough, join them with `or`, or use `in [...]`"
        )
