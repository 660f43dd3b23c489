"""The typed rule: checked, free of errors and independent of any scanner."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Literal, Self, TypeAlias

from policyql.functions import steps, tls
from policyql.functions.types import Type
from policyql.ir.expressions import Expression, Item, Variable
from policyql.node import Node, node, uncompared
from policyql.source import NOWHERE, Span

Change: TypeAlias = Callable[[Expression], Expression]

Scalar: TypeAlias = str | int | bool

DEFAULT_TIMEOUT = 10_000
DEFAULT_MAX_REDIRECTS = 10
# Starts the name of each test that `add-tests` writes.
GENERATED_TEST_PREFIX = "generated: "
SEVERITIES = ("info", "low", "medium", "high", "critical", "unknown")


@node
class Info(Node):
    """What describes a rule. Any of this text may hold `{{`, quotes or line breaks."""

    name: str
    severity: str
    author: str = "policyql"
    description: str = ""
    impact: str = ""
    remediation: str = ""
    cvss: str = ""
    tags: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    cve: tuple[str, ...] = ()
    cwe: tuple[str, ...] = ()
    metadata: tuple[tuple[str, Scalar | tuple[Scalar, ...]], ...] = ()
    intrusive: bool = False
    allow: tuple[str, ...] = ()
    # Where each field was written, as (field name, span) pairs.
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())
    policy: bool = False
    cvss_score: float | None = None
    epss_score: float | None = None
    epss_percentile: float | None = None


@node
class Let(Node):
    """Depends on random values, inputs, the target or the callback address. Constant only if reported."""

    name: str
    value: Expression
    span: Span = uncompared()


@node
class Input(Node):
    """A string from the operator. With no default and no value, the rule sends nothing and is silent."""

    name: str
    default: bytes | None
    span: Span = uncompared()


@node
class Header(Node):
    """The name is an HTTP token and may repeat. The value's constant parts hold no control but tab."""

    name: str
    value: Expression
    span: Span = uncompared()


@node
class HttpRequest(Node):
    """`path` is as the author wrote it; `policyql.functions.paths` encodes it. Times are milliseconds."""

    method: str
    path: Expression
    headers: tuple[Header, ...] = ()
    body: Expression | None = None
    redirects: Literal["none", "any", "same_host"] = "none"
    max_redirects: int | None = None
    root: bool = False
    verbatim: bool = False
    timeout: int | None = None
    wait: int = 0
    # The request line, and where each field was written, as (field name, span) pairs.
    span: Span = uncompared(default=NOWHERE)
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())
    # If false, no stored cookie is sent and none is stored, also along its redirects.
    cookies: bool = True
    kind: ClassVar[steps.StepKind] = steps.HTTP

    @property
    def follows_redirects(self) -> bool:
        return self.redirects != "none" and self.max_redirects != 0 and not self.verbatim

    def expressions(self) -> list[Expression]:
        body = [] if self.body is None else [self.body]
        return [self.path, *[header.value for header in self.headers], *body]

    def map(self, change: Change) -> Self:
        """A copy with `change` applied to each of its expressions."""
        return self.replace(
            path=change(self.path),
            headers=tuple(header.replace(value=change(header.value)) for header in self.headers),
            body=None if self.body is None else change(self.body),
        )


@node
class TcpRequest(Node):
    """The sends go out in order on one connection. `port` is used when the target names none.

    With `reads` it is a dialogue: each read waits for the peer's next message, and one that gets nothing
    leaves the step unanswered. `read a  send: x  send: y  read b` has `reads == (0, 2)`. If sends follow the
    last read, the rest is read as in a plain step. `body` is all that was read.
    """

    port: int | None
    sends: tuple[Expression, ...] = ()
    tls: bool = False
    timeout: int | None = None
    wait: int = 0
    span: Span = uncompared(default=NOWHERE)
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())
    # For each `read`, how many sends come before it.
    reads: tuple[int, ...] = ()
    kind: ClassVar[steps.StepKind] = steps.TCP

    @property
    def ends_with_read(self) -> bool:
        return self.reads[-1:] == (len(self.sends),)

    def expressions(self) -> list[Expression]:
        return list(self.sends)

    def map(self, change: Change) -> Self:
        """A copy with `change` applied to each of its expressions."""
        return self.replace(sends=tuple(map(change, self.sends)))


@node
class TlsRequest(Node):
    """A handshake that accepts any certificate. One that fails leaves the step unanswered."""

    port: int | None = None
    min_version: str = tls.VERSIONS[0]
    max_version: str = tls.VERSIONS[-1]
    span: Span = uncompared(default=NOWHERE)
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())
    kind: ClassVar[steps.StepKind] = steps.TLS
    timeout: ClassVar[None] = None
    wait: ClassVar[int] = 0

    def expressions(self) -> list[Expression]:
        return []

    def map(self, change: Change) -> Self:
        return self


# One class for each kind of step. Code that tells them apart uses `match` and ends in `assert_never`.
Request: TypeAlias = HttpRequest | TcpRequest | TlsRequest


@node
class Match(Node):
    """A `match` line."""

    condition: Expression
    span: Span = uncompared()


@node
class Capture(Node):
    """A `capture` line. Unless it is optional, an empty string or list makes the step fail to match.

    Other steps and `report` see the value only once its step has matched, and never when the step is
    negated. Steps on different sides of an `or` may capture one name, with one type; the one that
    matched last gives the value.
    """

    name: str
    value: Expression
    optional: bool
    span: Span = uncompared()

    @property
    def must_be_filled(self) -> bool:
        """Whether an empty value makes the step fail to match."""
        return not self.optional and self.value.type in (Type.STRING, Type.LIST)


@node
class Loop(Node):
    """`for`. Each row has a value for each variable; a value may use lets, inputs and earlier captures.

    A loop over a captured list has one variable and one row, whose value is an `Item`. That row stands for
    each of the first `limits.WALKED_ITEMS` items. Over an empty list the loop is false, also under `not`.
    """

    variables: tuple[Variable, ...]
    rows: tuple[tuple[Expression, ...], ...]
    span: Span = uncompared()
    # `for each`: every row is tried, and each that matches gives its own findings, which show no capture of
    # another row. Such a loop is not negated, nothing follows its success, and no findings precede it.
    each: bool = False
    # `parallel:`: how many rows of a step a scanner may send at once; None leaves the number to it. With more
    # than one, the order is free: a plain `for` may name any row that matches, and a row may miss the cookies
    # that another was given. Trying the rows in turn is always right.
    at_once: int | None = 1

    @property
    def walked(self) -> Expression | None:
        """The list whose items are known only while scanning, if the loop is over one."""
        first = self.rows[0][0]
        return first.items if isinstance(first, Item) else None


Clause: TypeAlias = Match | Capture


@node
class Finding(Node):
    """A `finding` block. It holds if its step's clauses and its own do. No one else sees its captures.

    It is given if it held in the attempt that matched, and the rule fired by way of its step. It shows the
    rule's `reported` and then its own. An empty `title`, `severity`, `description` or `remediation` means
    the rule's. Only steps on different sides of an `or` may have findings of one name.
    """

    name: str
    clauses: tuple[Clause, ...] = ()
    reported: tuple[Variable, ...] = ()
    bare: tuple[str, ...] = ()
    title: str = ""
    severity: str = ""
    description: str = ""
    remediation: str = ""
    span: Span = uncompared(default=NOWHERE)

    def info(self, rule: Info) -> Info:
        """The rule's description, with what this finding replaces."""
        return rule.replace(
            name=self.title or rule.name,
            severity=self.severity or rule.severity,
            description=self.description or rule.description,
            remediation=self.remediation or rule.remediation,
        )


@node
class Step(Node):
    """A request and what must hold of its answer, in source order. `span` is the step's name."""

    name: str
    request: Request
    clauses: tuple[Clause, ...]
    loop: Loop | None
    span: Span = uncompared()
    # If there are any, the step matches only when one of them holds. Such a step is never negated.
    findings: tuple[Finding, ...] = ()

    @property
    def all_clauses(self) -> tuple[Clause, ...]:
        """The step's own clauses, and then those of its findings."""
        if not self.findings:
            return self.clauses
        return (*self.clauses, *(clause for finding in self.findings for clause in finding.clauses))

    @property
    def matches(self) -> list[Match]:
        return [clause for clause in self.clauses if isinstance(clause, Match)]

    @property
    def captures(self) -> list[Capture]:
        return [clause for clause in self.clauses if isinstance(clause, Capture)]


@node
class Run(Node):
    """A leaf of the condition. Negated, it is true when the step was answered and did not match."""

    step: Step
    negated: bool
    span: Span = uncompared()


@node
class Branch(Node):
    """Two or more conditions, run left to right until decided. None is a `Branch` of the same kind."""

    operator: Literal["and", "or"]
    operands: tuple[Condition, ...]
    span: Span = uncompared()
    # `each(a, b)`: an `or` that runs every operand. Each that holds gives its own findings, and its captures
    # end with it. It stands only where a `for each` may.
    each: bool = False


@node
class Repeat(Node):
    """`steps name for …`: runs the body for each row, until it holds. Without `for`, a group is a `Branch`.

    Under `not`, the negation is already inside the body, which must then hold for every row. Captures of the
    body are set as if it were written out once for each row; `policyql.ir.rewrite.unrolled` does that.
    """

    name: str
    loop: Loop
    body: Condition
    negated: bool
    span: Span = uncompared()


Condition: TypeAlias = Run | Branch | Repeat


@node
class Reply(Node):
    """One answer of a test's server. `method` and `path` are set for kind "http" only."""

    # A kind of step, or "otherwise".
    kind: str
    method: str | None = None
    path: Expression | None = None
    when: Expression | None = None
    status: Expression | None = None
    headers: tuple[Header, ...] = ()
    body: Expression | None = None
    delay: Expression | None = None
    drop: bool = False
    # The protocols by which the server contacts the callback host that it was sent: "dns", "http".
    callbacks: tuple[str, ...] = ()
    span: Span = uncompared(default=NOWHERE)
    callback_body: Expression | None = None
    # Set for kind "tls" only.
    handshake: tls.Handshake | None = None


@node
class Test(Node):
    """A server and the verdict on it. Each of `expects` must hold of some finding.

    There, a reported name that the finding does not show reads as the empty value of its type.
    """

    name: str
    fires: bool
    replies: tuple[Reply, ...] = ()
    expects: tuple[Expression, ...] = ()
    base: bytes = b""
    inputs: tuple[tuple[str, bytes], ...] = ()
    span: Span = uncompared(default=NOWHERE)
    # The names of all the findings that it expects, with "" for one that has none; or just their number.
    findings: tuple[str, ...] | int | None = None
    # The target's: "http" or "https".
    scheme: str = "http"


@node
class Rule(Node):
    """`condition` holds every step once, with `not` pushed down to the leaves. `span` is the id."""

    id: str
    info: Info
    inputs: tuple[Input, ...]
    lets: tuple[Let, ...]
    condition: Condition
    # Captures, lets and inputs. A loop's variable is reported through a capture of its own name.
    reported: tuple[Variable, ...]
    tests: tuple[Test, ...]
    span: Span = uncompared()
    # The reported names whose values are shown without `name=`.
    bare: tuple[str, ...] = ()
    # Run in order after the condition, once anything was sent. They have no clauses and no loop. One that
    # uses a capture which is not set is left out.
    cleanups: tuple[Step, ...] = ()
    # `report meta(x)`: each such name among `reported`, with its key. It is a let, an input or a loop's
    # variable, so it is known before the request is sent. It is no list, not bare, and no finding reports it.
    meta: tuple[tuple[str, str], ...] = ()

    @property
    def runs(self) -> list[Run]:
        """The leaves of the condition, left to right."""
        return runs_of(self.condition)

    @property
    def steps(self) -> list[Step]:
        """In the condition's order. Each has a name of its own."""
        if isinstance(self.condition, Run):
            return [self.condition.step]
        return [run.step for run in runs_of(self.condition)]

    @property
    def written_tests(self) -> list[Test]:
        """Those that were not generated, and so show what the rule's author cares about."""
        return [test for test in self.tests if not test.name.startswith(GENERATED_TEST_PREFIX)]

    @property
    def all_steps(self) -> list[Step]:
        return [*self.steps, *self.cleanups]

    @property
    def findings(self) -> list[Finding]:
        return [finding for step in self.steps for finding in step.findings]

    @property
    def all_reported(self) -> list[Variable]:
        """The names that the rule or any of its findings reports."""
        return [*self.reported, *[name for finding in self.findings for name in finding.reported]]

    @property
    def repeats(self) -> list[Repeat]:
        """Outermost first."""
        if isinstance(self.condition, Run):
            return []
        return [part for part in parts_of_condition(self.condition) if isinstance(part, Repeat)]

    @property
    def each_branches(self) -> list[Branch]:
        """Every `each(…)`, outermost first."""
        if isinstance(self.condition, Run):
            return []
        return [part for part in parts_of_condition(self.condition) if isinstance(part, Branch) and part.each]

    @property
    def loops(self) -> list[Loop]:
        """The loops of all steps and groups."""
        return [repeat.loop for repeat in self.repeats] + [step.loop for step in self.steps if step.loop]


def parts_of_condition(condition: Condition) -> list[Condition]:
    """The condition and all that it is made of, parents first and left to right."""
    if isinstance(condition, Run):
        return [condition]
    inner = condition.operands if isinstance(condition, Branch) else (condition.body,)
    return [condition, *[part for operand in inner for part in parts_of_condition(operand)]]


def runs_of(condition: Condition) -> list[Run]:
    if isinstance(condition, Run):
        return [condition]
    if isinstance(condition, Repeat):
        return runs_of(condition.body)
    return [run for operand in condition.operands for run in runs_of(operand)]
