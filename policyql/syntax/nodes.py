"""The syntax tree: what the author wrote, before any check. Importers build it too.

Blocks hold their items in source order, whatever their kind, so that the checker can explain a
misplaced one. Parentheses leave no node; they widen the span of the expression inside.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

from policyql.node import Node, node, uncompared
from policyql.source import NOWHERE, Span


@node
class Name(Node):
    """A word: a variable, step, field, method or rule id. A library's name reads `alias.name`."""

    text: str
    span: Span = uncompared(default=NOWHERE)


@node
class Boolean(Node):
    """`true` or `false`."""

    value: bool
    span: Span = uncompared(default=NOWHERE)


@node
class Integer(Node):
    """Never negative: a minus sign is a `Negate`."""

    value: int
    span: Span = uncompared(default=NOWHERE)


@node
class Decimal(Node):
    """Such as `9.8`, legal only as a score or in a JSON body."""

    text: str
    span: Span = uncompared(default=NOWHERE)


@node
class Duration(Node):
    """`500ms`, `5s` or `2m`."""

    milliseconds: int
    span: Span = uncompared(default=NOWHERE)


@node
class Text(Node):
    """A string literal: decoded bytes and inserted expressions. Bytes are never empty or adjacent."""

    parts: tuple[bytes | Expression, ...]
    style: Literal["quoted", "raw", "block"] = uncompared(default="quoted")
    span: Span = uncompared(default=NOWHERE)


@node
class ListOf(Node):
    """`[a, b]`."""

    items: tuple[Expression, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Mapping(Node):
    """`{ "key": value }`, legal only within the value of a field."""

    entries: tuple[tuple[Expression, Expression], ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Call(Node):
    """`function(arguments)`."""

    function: Name
    arguments: tuple[Expression, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Not(Node):
    """`not operand`."""

    operand: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Negate(Node):
    """`-operand`."""

    operand: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Logic(Node):
    """Two or more operands joined by one operator."""

    operator: Literal["and", "or"]
    operands: tuple[Expression, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Compare(Node):
    """`== != < <= > >=`."""

    operator: str
    left: Expression
    right: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Membership(Node):
    """`subject in options`, or `not in`."""

    subject: Expression
    options: Expression
    negated: bool = False
    span: Span = uncompared(default=NOWHERE)


@node
class Search(Node):
    """`subject [not] contains|icontains|startswith|endswith|matches [any|all] needle`."""

    operator: str
    subject: Expression
    needle: Expression
    quantifier: Literal["any", "all"] | None = None
    negated: bool = False
    span: Span = uncompared(default=NOWHERE)


@node
class Arithmetic(Node):
    """A chain at one level of precedence: all `*`, or `+` and `-`. One operator fewer than operands."""

    operators: tuple[str, ...]
    operands: tuple[Expression, ...]
    span: Span = uncompared(default=NOWHERE)


Expression: TypeAlias = (
    Name
    | Boolean
    | Integer
    | Decimal
    | Duration
    | Text
    | ListOf
    | Mapping
    | Call
    | Not
    | Negate
    | Logic
    | Compare
    | Membership
    | Search
    | Arithmetic
)


@node
class Field(Node):
    """`name: value`, which covers `condition:`, `body:` and `send:` too."""

    name: Name
    value: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Let(Node):
    """`let name = value`."""

    name: Name
    value: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Input(Node):
    """`input name` or `input name = default`."""

    name: Name
    default: Expression | None = None
    span: Span = uncompared(default=NOWHERE)


@node
class Reported(Node):
    """`report a, bare(b), meta(c, "key")`."""

    names: tuple[Name | Call, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Request(Node):
    """`GET path`."""

    method: Name
    path: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Header(Node):
    """`header "Name": value`."""

    name: Expression
    value: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Match(Node):
    """`match condition`."""

    condition: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Capture(Node):
    """`capture name = value`, or `name?` when it may be empty."""

    name: Name
    value: Expression
    optional: bool = False
    span: Span = uncompared(default=NOWHERE)


@node
class Loop(Node):
    """`for [each] a, b in values, c in others`. `further` holds the ranges after the first."""

    names: tuple[Name, ...]
    values: Expression
    span: Span = uncompared(default=NOWHERE)
    each: bool = False
    further: tuple[Loop, ...] = ()

    @property
    def all_names(self) -> list[Name]:
        return [name for part in (self, *self.further) for name in part.names]


@node
class Step(Node):
    """`http name [loop] { items }`, or another kind of step."""

    # The name of a row of `policyql.functions.steps`.
    kind: str
    name: Name
    loop: Loop | None
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Steps(Node):
    """`steps name [loop] { items }`: one step that is made of several."""

    name: Name
    loop: Loop | None
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Finding(Node):
    """`finding name { items }`. A name that is not spelt like an id is a string."""

    name: Name | Text
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Read(Node):
    """`read name`."""

    name: Name
    span: Span = uncompared(default=NOWHERE)


@node
class RunBlock(Node):
    """`run definition(arguments)`."""

    call: Call
    span: Span = uncompared(default=NOWHERE)


@node
class Reply(Node):
    """`on GET path`, `on tcp`, `on tls` or `otherwise`. Only the first has a `request`."""

    # A kind of step, or "otherwise".
    kind: str
    request: Request | None
    when: Expression | None
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Expect(Node):
    """`expect condition`."""

    condition: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class Test(Node):
    """`test "name" fires|silent { items }`."""

    name: Text
    fires: bool
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


Item: TypeAlias = (
    Field | Let | Input | Reported | Request | Header | Match | Capture | Step | Reply | Expect | Test
    | Steps | Finding | Read | RunBlock
)  # fmt: skip
# The items that hold others.
BlockItem: TypeAlias = Step | Steps | Finding | Test | Reply


@node
class Rule(Node):
    """`rule id { items }`."""

    id: Name
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Tests(Node):
    """`tests "template.yaml" { items }`."""

    path: Text
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


@node
class Use(Node):
    """`use "path" as alias`."""

    path: Text
    name: Name
    span: Span = uncompared(default=NOWHERE)


@node
class DeclaredParameter(Node):
    """`name: type`. The checker asks for a type that is missing."""

    name: Name
    type: Name | None
    span: Span = uncompared(default=NOWHERE)


@node
class DefineFunction(Node):
    """`define name(parameters) = value`."""

    name: Name
    parameters: tuple[DeclaredParameter, ...]
    value: Expression
    span: Span = uncompared(default=NOWHERE)


@node
class DefineBlock(Node):
    """`define name(parameters) { items }`."""

    name: Name
    parameters: tuple[DeclaredParameter, ...]
    items: tuple[Item, ...]
    span: Span = uncompared(default=NOWHERE)


# What stands outside any rule.
Definition: TypeAlias = Use | Let | DefineFunction | DefineBlock


@node
class Comment(Node):
    """From `#` to the end of the line, `#` included."""

    text: str
    span: Span = uncompared(default=NOWHERE)


@node
class File(Node):
    """The rules, definitions and `tests` that parsed, and all comments, each in source order."""

    rules: tuple[Rule, ...]
    comments: tuple[Comment, ...] = ()
    definitions: tuple[Definition, ...] = ()
    tests: tuple[Tests, ...] = ()

    @property
    def items(self) -> list[Definition | Rule | Tests]:
        """In source order; without spans, the definitions come first."""
        items: list[Definition | Rule | Tests] = [*self.definitions, *self.rules, *self.tests]
        return sorted(items, key=lambda item: item.span.start)
