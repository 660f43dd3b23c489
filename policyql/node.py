"""The base of syntax and typed-rule nodes.

A frozen dataclass with equality costs about a millisecond to define, at every start of the program.
`@node` generates only `__init__`; `Node` supplies the rest once, and mypy enforces immutability.
"""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

T = TypeVar("T", bound="Node")


def uncompared(*, default: Any = MISSING) -> Any:
    """Declares a field that says where or how a node was written. Equality and walks leave it out."""
    return field(default=default, compare=False)


@dataclass_transform(frozen_default=True, field_specifiers=(field, uncompared))
def node(cls: type[T]) -> type[T]:
    # For a class with no docstring, `dataclass` would take as long again to make one up.
    cls.__doc__ = cls.__doc__ or cls.__name__
    made: type[T] = dataclass(slots=True, eq=False, repr=False)(cls)
    made.compared = tuple([each.name for each in fields(made) if each.compare])  # type: ignore[arg-type]
    return made


class Node:
    """Equal when the structure is: fields that are `uncompared`, such as spans, do not count."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()
    compared: ClassVar[tuple[str, ...]] = ()

    if TYPE_CHECKING:
        # Tells mypy that `maybe_node and result` is never the node.
        def __bool__(self) -> Literal[True]: ...

    def _structure(self) -> tuple[object, ...]:
        return tuple([getattr(self, name) for name in self.compared])

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is type(self) and self._structure() == other._structure())

    def __hash__(self) -> int:
        return hash((type(self), self._structure()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._structure()))})"

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name in self.__match_args__} | changes)

    def children(self) -> Iterator["Node"]:
        """The nodes held directly in this one, in field order."""
        for name in self.compared:
            yield from _nodes_in(getattr(self, name))

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        pending: list[Node] = [self]
        while pending:
            current = pending.pop()
            yield current
            pending.extend(reversed(list(current.children())))


def _nodes_in(value: object) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif type(value) is tuple:
        for item in value:
            yield from _nodes_in(item)
