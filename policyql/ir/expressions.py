"""Typed expressions. Build them with `policyql.ir.build`, which folds constants.

After folding, only a `Constant` is constant: no other node has nothing but constants below it.
"""

from __future__ import annotations

from typing import ClassVar, Literal, TypeAlias

from policyql.functions.types import Type, Value
from policyql.node import Node, node, uncompared
from policyql.source import Span


class Compound(Node):
    """An expression that may have operands."""

    # Every stage walks the same expressions, so `walk.subexpressions` keeps here what it found below one.
    __slots__ = ("descendants",)
    descendants: tuple[Expression, ...]


@node
class Constant(Node):
    """A value known when compiling. A constant `let` is replaced by its value wherever it is used."""

    value: Value
    type: Type
    span: Span = uncompared()


@node
class Variable(Node):
    """A name that the rule defines. Steps may reuse the names of loop variables."""

    name: str
    kind: Literal["let", "input", "loop", "capture"]
    type: Type
    span: Span = uncompared()


@node
class Call(Compound):
    """An entry of `policyql.functions.table`; a name such as `status` is a call with no arguments.

    An argument for a `constant` parameter is a `Constant`, and has been validated.
    """

    function: str
    arguments: tuple[Expression, ...]
    type: Type
    span: Span = uncompared()


@node
class Concat(Compound):
    """Two or more strings joined. No part is a `Concat`, and constants are never empty or adjacent."""

    parts: tuple[Expression, ...]
    span: Span = uncompared()
    type: ClassVar[Type] = Type.STRING


@node
class Arithmetic(Compound):
    """`+`, `-` or `*` on ints or durations; a product has at most one duration."""

    operator: str
    left: Expression
    right: Expression
    type: Type
    span: Span = uncompared()


@node
class Compare(Compound):
    """`== != < <= > >=` on two values of one type."""

    operator: str
    left: Expression
    right: Expression
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Member(Compound):
    """Whether the subject equals one of two or more options."""

    subject: Expression
    options: tuple[Expression, ...]
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Search(Compound):
    """`contains icontains startswith endswith matches` with one needle; `any` and `all` become `Logic`.

    The needle of `matches` is a `Constant` that is valid RE2.
    """

    operator: str
    subject: Expression
    needle: Expression
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Not(Compound):
    """The operand is never a `Not`."""

    operand: Expression
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Logic(Compound):
    """Two or more operands, none of them a constant or a `Logic` with the same operator."""

    operator: Literal["and", "or"]
    operands: tuple[Expression, ...]
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Item(Compound):
    """The item of a list that the enclosing `Quantified` or `for` has reached. It is never empty."""

    items: Expression
    span: Span = uncompared()
    type: ClassVar[Type] = Type.STRING


@node
class Quantified(Compound):
    """Whether `any` or `all` of a list's items pass a test. The list is never a constant.

    `any(names) not contains "x"` is `Quantified("any", names, Not(Search("contains", Item(names), "x")))`.
    The test is a `Compare`, `Member` or `Search` with the `Item` itself on its left, or `Not` and `Logic`
    over those. It holds no other `Quantified`.
    """

    quantifier: Literal["any", "all"]
    items: Expression
    test: Expression
    span: Span = uncompared()
    type: ClassVar[Type] = Type.BOOL


@node
class Received(Node):
    """What a `read` of the current tcp step got. Turns count from 1. It is never empty."""

    turn: int
    # Whether the step ends with this read.
    is_last: bool
    span: Span = uncompared()
    type: ClassVar[Type] = Type.STRING


Expression: TypeAlias = (
    Constant | Variable | Call | Concat | Arithmetic | Compare | Member | Search | Not | Logic
    | Item | Quantified | Received
)  # fmt: skip
