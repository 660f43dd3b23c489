"""The base of syntax and typed-rule nodes.

A node is declared like a frozen dataclass. But there are about ninety kinds, and `dataclass` would take a
tenth of the program's start-up to define them. So `@node` adds only slots and `__init__`; `Node` supplies
the rest once, and mypy enforces immutability.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import dropwhile
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar, cast, dataclass_transform

T = TypeVar("T", bound="Node")

_REQUIRED = object()


class _Uncompared:
    def __init__(self, default: object) -> None:
        self.default = default


def uncompared(*, default: Any = _REQUIRED) -> Any:
    """Declares a field that says where or how a node was written. Equality and walks leave it out."""
    return _Uncompared(default)


@dataclass_transform(frozen_default=True, field_specifiers=(uncompared,))
def node(cls: type[T]) -> type[T]:
    """Makes a field of each annotation that is not a `ClassVar`. Fields are not inherited."""
    members = {name: value for name, value in vars(cls).items() if name not in ("__dict__", "__weakref__")}
    defaults: dict[str, object] = {}
    compared = []
    for name, annotation in cls.__annotations__.items():
        if _is_class_variable(annotation):
            continue
        declared = members.pop(name, _REQUIRED)
        if isinstance(declared, _Uncompared):
            defaults[name] = declared.default
        else:
            defaults[name] = declared
            compared.append(name)
    members["__slots__"] = members["__match_args__"] = tuple(defaults)
    members["compared"] = tuple(compared)
    members["_structure_of"] = attrgetter("__class__", *compared)
    members["__dataclass_fields__"] = _OnDemand(lambda: _as_dataclass(cls, defaults).__dataclass_fields__)
    members["__signature__"] = _OnDemand(lambda: _signature_of(_as_dataclass(cls, defaults)))

    def init_first_instance(self: T, *values: object, **named: object) -> None:
        """A run uses few of the kinds, so each compiles its real `__init__` only when it is needed."""
        made.__init__ = init = _init_for(cls.__name__, defaults)
        init(self, *values, **named)

    # Slots can only be given to a new class.
    made: Any = type(cls.__name__, cls.__bases__, members | {"__init__": init_first_instance})
    return cast(type[T], made)


class _OnDemand:
    """A class attribute that is computed when it is first read."""

    def __init__(self, compute: Callable[[], object]) -> None:
        self._compute = cache(compute)

    def __get__(self, instance: object, owner: type) -> object:
        return self._compute()


def _as_dataclass(cls: type, defaults: Mapping[str, object]) -> Any:
    """A real dataclass with the same fields, so that plug-ins can use `dataclasses.replace` and its kin."""
    from dataclasses import field, make_dataclass

    fields = [
        (name, cls.__annotations__[name], field() if default is _REQUIRED else field(default=default))
        for name, default in defaults.items()
    ]
    return make_dataclass(cls.__name__, fields)


def _signature_of(cls: type) -> object:
    from inspect import signature

    return signature(cls)


def _is_class_variable(annotation: object) -> bool:
    if isinstance(annotation, str):
        return annotation.startswith("ClassVar")
    return getattr(annotation, "__origin__", None) is ClassVar


def _init_for(class_name: str, defaults: Mapping[str, object]) -> Callable[..., None]:
    """Compiled from source, as in `dataclass`: one that looped over the fields would be much slower."""
    assignments = "".join([f"self.{name} = {name}; " for name in defaults])
    namespace: dict[str, Callable[..., None]] = {}
    exec(f"def __init__(self, {', '.join(defaults)}): {assignments}pass", {}, namespace)
    init = namespace["__init__"]
    init.__qualname__ = f"{class_name}.__init__"
    init.__defaults__ = tuple(dropwhile(lambda default: default is _REQUIRED, defaults.values()))
    if any(default is _REQUIRED for default in init.__defaults__):
        raise TypeError(f"{class_name} has a field with no default after one that has a default")
    return init


class Node:
    """Equal when the structure is: fields that are `uncompared`, such as spans, do not count."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()
    compared: ClassVar[tuple[str, ...]] = ()
    # Gives a node's class and the values of its compared fields.
    _structure_of: ClassVar["attrgetter[object]"] = attrgetter("__class__")

    if TYPE_CHECKING:
        # Tells mypy that `maybe_node and result` is never the node.
        def __bool__(self) -> Literal[True]: ...

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        return self is other or self._structure_of(self) == self._structure_of(other)

    def __hash__(self) -> int:
        return hash(self._structure_of(self))

    def __repr__(self) -> str:
        values = [repr(getattr(self, name)) for name in self.compared]
        return f"{type(self).__name__}({', '.join(values)})"

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        for name in self.__match_args__:
            if name not in changes:
                changes[name] = getattr(self, name)
        return type(self)(**changes)

    def children(self) -> Iterator["Node"]:
        """The nodes held directly in this one, in field order."""
        for name in self.compared:
            value = getattr(self, name)
            if isinstance(value, Node):
                yield value
            elif type(value) is tuple:
                yield from _nodes_in(value)

    def walk(self) -> Iterator["Node"]:
        """This node and all below it, parents first."""
        pending: list[Node] = [self]
        while pending:
            current = pending.pop()
            yield current
            pending.extend(reversed(list(current.children())))


def _nodes_in(values: tuple[object, ...]) -> Iterator[Node]:
    for value in values:
        if isinstance(value, Node):
            yield value
        elif type(value) is tuple:
            yield from _nodes_in(value)
