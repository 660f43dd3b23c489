"""A rule under construction: steps that hold terms, and the condition over them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

from policyql.diagnostics import Edit, Report, Severity
from policyql.diagnostics.report import Also
from policyql.importers.refusal import too_complex, unsupported_request
from policyql.importers.values import terms
from policyql.importers.values.kinds import RandomDraw, RandomTerm, Term
from policyql.source import Span

MOST_STEPS = 500


# The kinds of request that both scanners have, by the keyword of their step.
RequestKind = Literal["http", "tcp"]
# Lines such as `body`, `port` or `send`, in the order in which the step will list them.
Fields: TypeAlias = tuple[tuple[str, Term], ...]


class HttpDraft(NamedTuple):
    method: str
    path: Term
    headers: tuple[tuple[Term, Term], ...]
    fields: Fields
    span: Span

    @property
    def values(self) -> list[Term]:
        return [self.path, *(value for _, value in (*self.headers, *self.fields))]

    @property
    def follows_redirects(self) -> bool:
        return any(name == "redirects" for name, _ in self.fields)

    def with_values(self, values: Iterable[Term]) -> HttpDraft:
        """The inverse of `values`."""
        remaining = iter(values)
        path = next(remaining)
        headers = tuple((name, next(remaining)) for name, _ in self.headers)
        fields = tuple((name, next(remaining)) for name, _ in self.fields)
        return HttpDraft(self.method, path, headers, fields, self.span)


class TcpDraft(NamedTuple):
    fields: Fields
    span: Span
    # Each of the peer's messages that is awaited, and the position in `fields` before which that happens.
    reads: tuple[tuple[int, Term], ...] = ()
    # Where the original's reads are told apart: the name of each, and the text that it takes.
    taken: tuple[tuple[str, Term], ...] = ()

    @property
    def values(self) -> list[Term]:
        return [value for _, value in self.fields]


class TlsDraft(NamedTuple):
    fields: Fields
    span: Span

    @property
    def values(self) -> list[Term]:
        return [value for _, value in self.fields]


DraftRequest: TypeAlias = HttpDraft | TcpDraft | TlsDraft


def http_method(written: str, span: Span) -> str:
    # The parser takes those three for misspelt operators.
    if not re.fullmatch("[A-Z]+", written) or written in ("AND", "OR", "NOT"):
        raise unsupported_request(span, "the method is not a fixed word in capitals that a rule can use")
    return written


class DraftLoop(NamedTuple):
    variables: tuple[Term, ...]
    rows: list[tuple[Term, ...]]
    span: Span
    # Whether every row is tried, and gives a finding if it matches.
    each: bool = False
    # A captured list, whose items take the place of `rows`.
    walked: Term | None = None
    # The values of each variable, if the rows are every combination of them.
    ranges: tuple[list[Term], ...] = ()
    # The value of `parallel:`, if the rows may be sent at once.
    parallel: Term | None = None

    def with_column(self, variable: Term, values: Iterable[Term]) -> DraftLoop:
        rows = [(*row, value) for row, value in zip(self.rows, values, strict=True)]
        return self._replace(variables=(*self.variables, variable), rows=rows, ranges=())


class DraftGroup(NamedTuple):
    """A `steps … for` around the rule's last steps. Its variables belong to no step, so they read none."""

    loop: DraftLoop
    first_step: int


class DraftFinding(NamedTuple):
    """A `finding` block. One with the empty name is given only if no other of its step holds."""

    name: str
    condition: Term
    # The captures that it shows with no label, beside the rule's evidence.
    values: tuple[Term, ...]
    span: Span


def sent_values(request: DraftRequest, loop: DraftLoop | None) -> list[Term]:
    """All that a step may send: its request's values, and those that its loop fills in."""
    rows = loop.rows if loop else []
    walked = [loop.walked] if loop and loop.walked else []
    return [*request.values, *walked, *(value for row in rows for value in row)]


class DraftStep:
    """Steps are numbered in the order in which the condition reaches them."""

    __slots__ = (
        "conditions",
        "evidence",
        "findings",
        "loop",
        "meta",
        "name",
        "negated",
        "number",
        "request",
        "values",
    )

    def __init__(
        self, number: int, request: DraftRequest, name: str = "", loop: DraftLoop | None = None
    ) -> None:
        self.number = number
        self.request = request
        self.name = name
        self.loop = loop
        self.negated = False
        self.conditions: list[Term] = []
        # What the rule reports as `name=value`, and the captures that it reports with no label.
        self.evidence: list[Term] = []
        self.values: list[Term] = []
        # The lets and loop variables that it reports as meta. The name of each term is its key.
        self.meta: list[Term] = []
        self.findings: list[DraftFinding] = []


Operator: TypeAlias = Literal["and", "or", "each"]


class DraftBranch(NamedTuple):
    operator: Operator
    operands: tuple[Condition, ...]


Condition: TypeAlias = DraftStep | DraftBranch


def branch(operator: Operator, conditions: Iterable[Condition]) -> Condition:
    operands = [operand for condition in conditions for operand in branches_of(operator, condition)]
    return operands[0] if len(operands) == 1 else DraftBranch(operator, tuple(operands))


def branches_of(operator: str, condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, DraftBranch) and condition.operator == operator:
        return condition.operands
    return (condition,)


def steps_of(condition: Condition) -> list[DraftStep]:
    if isinstance(condition, DraftStep):
        return [condition]
    return [step for operand in condition.operands for step in steps_of(operand)]


class HeldReport(Report):
    """Keeps back the diagnostics of an attempt that may yet be given up."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.source)
        self._report = report
        self._held: list[Callable[[], None]] = []

    def add(
        self,
        severity: Severity,
        code: str,
        span: Span,
        message: str,
        help: str,
        fix: Edit | None = None,
        also: Also = None,
    ) -> None:
        self._held.append(partial(self._report.add, severity, code, span, message, help, fix, also))

    def release(self) -> None:
        for add in self._held:
            add()


class RuleDraft:
    """What the parts of one import share."""

    def __init__(self, report: Report, auditing: bool) -> None:
        self.report = report
        self.auditing = auditing
        self.step_count = 0
        self._draws = 0

    @property
    def next_step(self) -> int:
        """The number that `new_step` will give."""
        return self.step_count + 1

    def note(self, span: Span, message: str, help: str = "the verdict stays the same") -> None:
        """Tells of a difference from the original. An audit converts nothing, so it is spared these.

        Without `help` it promises the same verdict on every server. If that is not so, use `note_risk`.
        """
        if not self.auditing:
            self.report.note("import-change", span, message, help)

    def note_risk(self, span: Span, message: str, when: str) -> None:
        """Tells of a difference that can change the verdict, and when it does."""
        self.note(span, message, f"the verdict can change {when}")

    def note_finding(self, span: Span, message: str, when: str) -> None:
        """Tells of a difference in what a finding says, or in how many there are, and when it shows."""
        self.note(span, message, f"the finding can change {when}")

    def note_unanswered(self, span: Span) -> None:
        message = "the rule is silent if this request gets no answer, which the original can do without"
        self.note_risk(span, message, "on a server that drops it")

    def new_step(self, request: DraftRequest, name: str = "", loop: DraftLoop | None = None) -> DraftStep:
        if self.step_count == MOST_STEPS:
            raise too_complex(request.span, f"the rule would need more than {MOST_STEPS} steps")
        self.step_count += 1
        return DraftStep(self.step_count, request, name, loop)

    def random(self, function: str, span: Span, *arguments: Term) -> Term:
        """Each call is a draw of its own."""
        self._draws += 1
        type = terms.INT if function == "random_int" else terms.STRING
        return RandomTerm(RandomDraw(function, self._draws), arguments, type, span)
