"""The typed rule: checked, free of errors and independent of any scanner."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Literal, Self, TypeAlias

from policyql.functions import steps
from policyql.functions.types import Type
from policyql.ir.expressions import Expression, Variable
from policyql.node import Node, node, uncompared
from policyql.source import NOWHERE, Span

Change: TypeAlias = Callable[[Expression], Expression]

DEFAULT_TIMEOUT = 10_000
DEFAULT_MAX_REDIRECTS = 10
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
    metadata: tuple[tuple[str, str | int | bool], ...] = ()
    intrusive: bool = False
    allow: tuple[str, ...] = ()
    # Where each field was written, as (field name, span) pairs.
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())


@node
class Let(Node):
    """Never constant: it depends on random values, inputs, the target or the callback address."""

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
    kind: ClassVar[steps.StepKind] = steps.HTTP

    def expressions(self) -> list[Expression]:
        body = [] if self.body is None else [self.body]
        return [self.path, *(header.value for header in self.headers), *body]

    def map(self, change: Change) -> Self:
        """A copy with `change` applied to each of its expressions."""
        return self.replace(
            path=change(self.path),
            headers=tuple(header.replace(value=change(header.value)) for header in self.headers),
            body=None if self.body is None else change(self.body),
        )


@node
class TcpRequest(Node):
    """The sends go out in order on one connection. `port` is used when the target names none."""

    port: int | None
    sends: tuple[Expression, ...] = ()
    tls: bool = False
    timeout: int | None = None
    wait: int = 0
    span: Span = uncompared(default=NOWHERE)
    field_span: tuple[tuple[str, Span], ...] = uncompared(default=())
    kind: ClassVar[steps.StepKind] = steps.TCP

    def expressions(self) -> list[Expression]:
        return list(self.sends)

    def map(self, change: Change) -> Self:
        """A copy with `change` applied to each of its expressions."""
        return self.replace(sends=tuple(map(change, self.sends)))


# One class for each kind of step. Code that tells them apart uses `match` and ends in `assert_never`.
Request: TypeAlias = HttpRequest | TcpRequest


@node
class Match(Node):
    """A `match` line."""

    condition: Expression
    span: Span = uncompared()


@node
class Capture(Node):
    """A `capture` line. Unless it is optional, a string that is empty makes the step fail to match.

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
        return not self.optional and self.value.type is Type.STRING


@node
class Loop(Node):
    """`for`. Each row has a value for each variable; a value may use lets, inputs and earlier captures."""

    variables: tuple[Variable, ...]
    rows: tuple[tuple[Expression, ...], ...]
    span: Span = uncompared()


@node
class Step(Node):
    """A request and what must hold of its answer, in source order. `span` is the step's name."""

    name: str
    request: Request
    clauses: tuple[Match | Capture, ...]
    loop: Loop | None
    span: Span = uncompared()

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
    """Two or more conditions, run left to right until decided. None is a `Branch` with the same operator."""

    operator: Literal["and", "or"]
    operands: tuple[Condition, ...]
    span: Span = uncompared()


Condition: TypeAlias = Run | Branch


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


@node
class Test(Node):
    """A server and the verdict on it. An unset capture reads as the empty value of its type in `expects`."""

    name: str
    fires: bool
    replies: tuple[Reply, ...] = ()
    expects: tuple[Expression, ...] = ()
    base: bytes = b""
    inputs: tuple[tuple[str, bytes], ...] = ()
    span: Span = uncompared(default=NOWHERE)


@node
class Rule(Node):
    """`condition` holds every step once, with `not` pushed down to the leaves. `span` is the id."""

    id: str
    info: Info
    inputs: tuple[Input, ...]
    lets: tuple[Let, ...]
    condition: Condition
    reported: tuple[Variable, ...]
    tests: tuple[Test, ...]
    span: Span = uncompared()

    @property
    def runs(self) -> list[Run]:
        """The leaves of the condition, left to right."""
        return runs_of(self.condition)

    @property
    def steps(self) -> list[Step]:
        """In the condition's order."""
        return [run.step for run in runs_of(self.condition)]


def runs_of(condition: Condition) -> list[Run]:
    if isinstance(condition, Run):
        return [condition]
    return [run for operand in condition.operands for run in runs_of(operand)]
