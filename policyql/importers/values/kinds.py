"""The kinds of term: typed expressions over a whole sequence of requests, before they are split into steps.

Unlike a syntax node, a term knows whose response it reads. nuclei's `contains(body_2, "ok")` is

    SearchTerm("contains", (CallTerm("body", reads={2}), TextTerm(b"ok")))

Build terms with the functions in `terms`, which simplify as they go.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, cast

from policyql import limits
from policyql.functions.operators import ARITHMETIC
from policyql.functions.patterns import PatternError
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type, Value
from policyql.importers.refusal import malformed, too_complex
from policyql.source import Span

Connective: TypeAlias = Literal["and", "or"]
# Numbers of steps, counted from 1. `CALLBACK` among them stands for the callback.
Sources: TypeAlias = frozenset[int]
CALLBACK = 0
NO_SOURCES: Sources = frozenset()
_MOST_NODES = 200_000
_SOURCES_OF = attrgetter("depends", "reads", "direct")
_Held = TypeVar("_Held")
_Result = TypeVar("_Result")


class _Term(Generic[_Held]):
    """An immutable node. Each subclass says what its `value` holds. Equality ignores the span."""

    __slots__ = (
        "_folded",
        "_hash",
        "_known",
        "args",
        "depends",
        "direct",
        "nodes",
        "reads",
        "span",
        "type",
        "value",
    )

    def __init__(
        self, value: _Held, args: tuple[Term, ...], type: Type, span: Span, reads: Sources = NO_SOURCES
    ) -> None:
        depends = direct = reads
        nodes = 1
        if isinstance(self, CaptureTerm):
            depends, direct = reads | args[0].depends, NO_SOURCES
        elif args:
            dependent = []
            for argument in args:
                nodes += argument.nodes
                if argument.depends:
                    dependent.append(argument)
            if len(dependent) == 1 and not reads:
                depends, reads, direct = _SOURCES_OF(dependent[0])
            elif dependent:
                # Joined at once: a sequence of requests can give hundreds of operands.
                columns = zip(*map(_SOURCES_OF, dependent), strict=True)
                depends, reads, direct = [reads.union(*column) for column in columns]
        if nodes > _MOST_NODES:
            raise too_complex(span, "the expression grows too large once its variables are filled in")
        self.value = value
        self.args: tuple[Term, ...] = args
        self.type = type
        self.span = span
        # The steps whose responses or captures the term names.
        self.reads: Sources = reads
        # Only those whose responses it names.
        self.direct: Sources = direct
        # `reads`, and the steps that its captures read in turn.
        self.depends: Sources = depends
        # Its size when written out, where a capture is one name.
        self.nodes: int = nodes
        self._hash: int | None = None
        self._folded = False
        self._known: Value | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.__class__, self.value, self.args, self.reads))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, self.__class__)
            and self.value == other.value
            and self.type is other.type
            and self.reads == other.reads
            and self.args == other.args
        )

    @property
    def last_step(self) -> int:
        """The latest step that the term reads, or 0."""
        return max(self.reads) if self.reads else 0

    @property
    def awaits_callback(self) -> bool:
        return CALLBACK in self.reads

    @property
    def known(self) -> Value | None:
        """The value, if it is the same in every scan; otherwise None."""
        if not self._folded:
            self._known = None if self.reads else _fold(cast("Term", self))
            self._folded = True
        return self._known

    @property
    def known_text(self) -> bytes | None:
        known = self.known
        return known if isinstance(known, bytes) else None

    @property
    def known_number(self) -> int | None:
        known = self.known
        return known if isinstance(known, int) else None

    def is_call(self, *functions: str) -> bool:
        return isinstance(self, CallTerm) and self.value in functions

    def rebuilt(self, args: tuple[Term, ...], reads: Sources = NO_SOURCES) -> Self:
        return self.__class__(self.value, args, self.type, self.span, reads)


class RandomDraw(NamedTuple):
    function: str
    # Tells apart calls that look alike.
    serial: int


class TextTerm(_Term[bytes]):
    """A string constant."""

    __slots__ = ()


class NumberTerm(_Term[int]):
    """An int constant, or a duration in milliseconds."""

    __slots__ = ()


class TruthTerm(_Term[bool]):
    """A bool constant."""

    __slots__ = ()


class WordTerm(_Term[str]):
    """A bare word, such as `same_host`."""

    __slots__ = ()


class OpaqueTerm(_Term[str]):
    """A scanner's variable, by name, that can be compared but has no spelling in a rule."""

    __slots__ = ()


class InputTerm(_Term[str]):
    """An input, by name. Its argument, if any, is its default."""

    __slots__ = ()


class LoopTerm(_Term[str]):
    """A variable of a `for`, by name."""

    __slots__ = ()


class LetTerm(_Term[str]):
    """Its argument, with a name to suggest for the `let`."""

    __slots__ = ()


class CaptureTerm(_Term[str]):
    """Its argument as one step captures it, with a name to suggest."""

    __slots__ = ()


class CallTerm(_Term[str]):
    """A call of the built-in with this name."""

    __slots__ = ()


class RandomTerm(_Term[RandomDraw]):
    """A call of a random built-in."""

    __slots__ = ()


class CompareTerm(_Term[str]):
    """A comparison by this operator."""

    __slots__ = ()


class SearchTerm(_Term[str]):
    """A search of the first argument for the second, by this operator."""

    __slots__ = ()


class ArithmeticTerm(_Term[str]):
    """Two numbers joined by this operator."""

    __slots__ = ()


class ConcatTerm(_Term[None]):
    """Strings joined end to end."""

    __slots__ = ()


class LogicTerm(_Term[Connective]):
    """Conditions joined by `and` or `or`."""

    __slots__ = ()


class NotTerm(_Term[None]):
    """A negated condition."""

    __slots__ = ()


ConstantTerm: TypeAlias = TextTerm | NumberTerm | TruthTerm
NamedTerm: TypeAlias = WordTerm | OpaqueTerm | InputTerm | LoopTerm | LetTerm | CaptureTerm
OperatorTerm: TypeAlias = CompareTerm | SearchTerm | ArithmeticTerm | ConcatTerm | LogicTerm | NotTerm
Term: TypeAlias = ConstantTerm | NamedTerm | OperatorTerm | CallTerm | RandomTerm


def _fold(term: Term) -> Value | None:
    """Computes a term whose arguments are all known. Conditions are folded as they are built."""
    if isinstance(term, ConstantTerm):
        return term.value
    values = [known for argument in term.args if (known := argument.known) is not None]
    if not values or len(values) < len(term.args):
        return None
    if isinstance(term, LetTerm):
        return values[0]
    if isinstance(term, ArithmeticTerm):
        numbers = [value for value in values if isinstance(value, int)]
        return check_number(ARITHMETIC[term.value](*numbers), term.span)
    texts = [value for value in values if isinstance(value, bytes)]
    size = sum(map(len, texts))
    if term.is_call("replace") and texts[1]:
        subject, old, new = texts
        size += subject.count(old) * len(new)
    check_size(size, term.span)
    if isinstance(term, ConcatTerm):
        return b"".join(texts)
    compute = BUILTINS[term.value].compute if isinstance(term, CallTerm) else None
    return computed(compute, values, term.span) if compute else None


def computed(function: Callable[..., _Result], values: list[Value], span: Span) -> _Result:
    try:
        return function(*values)
    except PatternError as error:
        raise malformed(span, f"the pattern is not valid RE2: {error}", "correct the pattern") from None


def check_size(size: int, span: Span) -> None:
    if size > limits.CONSTANT_BYTES:
        raise too_complex(span, f"a constant is larger than {limits.CONSTANT_BYTES // limits.MIB} MiB")


def check_number(value: int, span: Span) -> int:
    if abs(value) >= 2**63:
        raise too_complex(span, "a number does not fit in 64 bits")
    return value
