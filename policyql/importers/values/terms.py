"""Typed expressions over a whole sequence of requests, before they are split into steps and named.

Unlike a syntax node, a term knows whose response it reads. nuclei's `contains(body_2, "ok")` is

    SearchTerm("contains", (CallTerm("body", reads={2}), TextTerm(b"ok")))

Build terms with the functions here, which simplify as they go. Constants are computed only to decide
conditions: `base64("a:b")` stays as its author wrote it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Generic, Literal, NamedTuple, Self, TypeAlias, TypeVar, assert_never, cast

from policyql import limits
from policyql.functions.operators import ARITHMETIC, SEARCHES, compare
from policyql.functions.patterns import PatternError
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type, Value
from policyql.importers.refusal import malformed, too_complex
from policyql.source import NOWHERE, Span

BOOL, INT, STRING, DURATION, LIST = Type.BOOL, Type.INT, Type.STRING, Type.DURATION, Type.LIST
Connective: TypeAlias = Literal["and", "or"]
# Numbers of steps, counted from 1. `CALLBACK` among them stands for the callback.
Sources: TypeAlias = frozenset[int]
CALLBACK = 0
_NO_SOURCES: Sources = frozenset()
_MOST_NODES = 200_000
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
        self, value: _Held, args: tuple[Term, ...], type: Type, span: Span, reads: Sources = _NO_SOURCES
    ) -> None:
        is_capture = isinstance(self, CaptureTerm)
        depends = reads
        direct = _NO_SOURCES if is_capture else reads
        nodes = 1
        for argument in args:
            if not is_capture:
                nodes += argument.nodes
            if not argument.depends:
                continue
            depends = depends | argument.depends if depends else argument.depends
            if not is_capture:
                reads = reads | argument.reads if reads else argument.reads
                direct = direct | argument.direct if direct else argument.direct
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

    def rebuilt(self, args: tuple[Term, ...], reads: Sources = _NO_SOURCES) -> Self:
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

TRUE: Term = TruthTerm(True, (), BOOL, NOWHERE)
FALSE: Term = TruthTerm(False, (), BOOL, NOWHERE)
EMPTY: Term = TextTerm(b"", (), STRING, NOWHERE)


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
    return _apply(compute, values, term.span) if compute else None


def _apply(function: Callable[..., _Result], values: list[Value], span: Span) -> _Result:
    try:
        return function(*values)
    except PatternError as error:
        raise malformed(span, f"the pattern is not valid RE2: {error}", "correct the pattern") from None


def text_value(term: Term) -> bytes:
    """The value of a string that must be constant, such as a pattern."""
    known = term.known_text
    assert known is not None, "not a constant string"
    return known


def number_value(term: Term) -> int:
    """The value of a number that must be constant."""
    known = term.known_number
    assert known is not None, "not a constant number"
    return known


def name_of(term: Term) -> str:
    assert isinstance(term, NamedTerm), "this kind of term has no name"
    return term.value


def loop_variable(name: str, step: int, span: Span, type: Type = STRING) -> Term:
    return LoopTerm(name, (), type, span, frozenset((step,)))


def check_size(size: int, span: Span) -> None:
    if size > limits.CONSTANT_BYTES:
        raise too_complex(span, f"a constant is larger than {limits.CONSTANT_BYTES // limits.MIB} MiB")


def check_number(value: int, span: Span) -> int:
    if abs(value) >= 2**63:
        raise too_complex(span, "a number does not fit in 64 bits")
    return value


def text(value: bytes, span: Span) -> Term:
    return TextTerm(value, (), STRING, span)


def number(value: int, span: Span, type: Type = INT) -> Term:
    return NumberTerm(check_number(value, span), (), type, span)


def truth(value: object) -> Term:
    return TRUE if value else FALSE


def switch(span: Span) -> Term:
    """`true` as the value of a field."""
    return TruthTerm(True, (), BOOL, span)


def call(function: str, span: Span, *arguments: Term) -> Term:
    return CallTerm(function, arguments, BUILTINS[function].result, span)


def response(function: str, step: int, span: Span, argument: bytes | None = None) -> Term:
    """A built-in such as `body` or `header`, read from the response to one step."""
    arguments = () if argument is None else (text(argument, span),)
    return CallTerm(function, arguments, BUILTINS[function].result, span, frozenset((step,)))


def called_back(protocol: bytes | None, span: Span) -> Term:
    return CallTerm(
        "called_back", (text(protocol, span),) if protocol else (), BOOL, span, frozenset((CALLBACK,))
    )


def let(name: str, value: Term, span: Span) -> Term:
    return LetTerm(name, (value,), value.type, span)


def capture(name: str, value: Term, step: int, span: Span) -> Term:
    return CaptureTerm(name, (value,), value.type, span, frozenset((step,)))


def as_text(term: Term) -> Term:
    """A string as it is, and an int in decimal."""
    if term.type is STRING:
        return term
    if isinstance(term, NumberTerm | TruthTerm):
        return text(b"%d" % term.value, term.span)
    return call("string", term.span, term)


def parts_of(term: Term) -> tuple[Term, ...]:
    return term.args if isinstance(term, ConcatTerm) else (term,)


def concat(pieces: Iterable[Term], span: Span) -> Term:
    parts: list[Term] = []
    for piece in pieces:
        for part in parts_of(as_text(piece)):
            if isinstance(part, TextTerm) and parts and isinstance(parts[-1], TextTerm):
                check_size(len(parts[-1].value) + len(part.value), span)
                parts[-1] = text(parts[-1].value + part.value, span)
            elif not isinstance(part, TextTerm) or part.value:
                parts.append(part)
    if len(parts) > 1:
        return ConcatTerm(None, tuple(parts), STRING, span)
    return parts[0] if parts else text(b"", span)


def or_else(first: Term, fallback: Term, span: Span) -> Term:
    if first.known == b"":
        return fallback
    return first if fallback.known == b"" or first == fallback else call("or_else", span, first, fallback)


def arithmetic(operator: str, left: Term, right: Term, span: Span) -> Term:
    return ArithmeticTerm(operator, (left, right), DURATION if right.type is DURATION else left.type, span)


def comparison(operator: str, left: Term, right: Term, span: Span) -> Term:
    if left.known is not None and right.known is not None:
        return truth(compare(operator, left.type, left.known, right.known))
    return CompareTerm(operator, (left, right), BOOL, span)


def is_filled(term: Term) -> Term:
    """The test that a string or a list is not empty."""
    if term.type is LIST:
        return comparison(">", call("count", term.span, term), number(0, term.span), term.span)
    return comparison("!=", term, text(b"", term.span), term.span)


def tested_for_content(condition: Term) -> Term | None:
    """The inverse of `is_filled`; None for any other condition."""
    if not isinstance(condition, CompareTerm):
        return None
    subject, other = condition.args
    if condition.value == ">" and subject.is_call("count") and other.known == 0:
        return subject.args[0]
    return subject if condition.value == "!=" and other.known == b"" else None


def search(operator: str, subject: Term, needle: Term, span: Span) -> Term:
    if subject.known is not None and needle.known is not None:
        return truth(_apply(SEARCHES[operator], [subject.known, needle.known], needle.span))
    if subject.known == b"" and is_never_empty(needle):
        return FALSE
    return TRUE if needle.known == b"" else SearchTerm(operator, (subject, needle), BOOL, span)


def is_never_empty(term: Term) -> bool:
    if term.known is not None:
        return bool(term.known != b"")
    # An operator who replaces a default is taken to give a value.
    if isinstance(term, LetTerm | InputTerm | ConcatTerm) or term.is_call(
        "lower", "upper", "base64", "hex", "url_encode"
    ):
        return any(map(is_never_empty, term.args))
    return term.type is INT or isinstance(term, RandomTerm) or term.is_call("md5", "sha1", "sha256", "string")


def negation(term: Term) -> Term:
    if isinstance(term, TruthTerm):
        return truth(not term.value)
    return term.args[0] if isinstance(term, NotTerm) else NotTerm(None, (term,), BOOL, term.span)


def operands_of(operator: str, term: Term) -> tuple[Term, ...]:
    """The conjuncts (for "and") or disjuncts of a condition."""
    if isinstance(term, LogicTerm) and term.value == operator:
        return term.args
    neutral = operator == "and"
    return () if isinstance(term, TruthTerm) and term.value is neutral else (term,)


def _logic(operator: Connective, terms: Iterable[Term]) -> Term:
    """Joins conditions: flattened, without duplicates, and decided if a constant decides them."""
    neutral = truth(operator == "and")
    given = [term for term in terms if term is not neutral]
    if len(given) == 1 and not isinstance(given[0], ConstantTerm):
        return given[0]
    operands: dict[Term, None] = {}
    for term in given:
        for operand in operands_of(operator, term):
            if isinstance(operand, ConstantTerm):
                return truth(operand.value)
            operands[operand] = None
    # `a and (a or b)` is `a`.
    kept = tuple(
        term for term in operands if not isinstance(term, LogicTerm) or operands.keys().isdisjoint(term.args)
    )
    if len(kept) > 1:
        return LogicTerm(operator, kept, BOOL, kept[0].span)
    return kept[0] if kept else neutral


def all_of(terms: Iterable[Term]) -> Term:
    return _logic("and", terms)


def any_of(terms: Iterable[Term]) -> Term:
    return _logic("or", terms)


def substitute(term: Term, values: Mapping[Term, Term]) -> Term:
    """Replaces terms that read a response or a loop variable, and decides what then can be decided."""
    affected = _NO_SOURCES.union(*(each.reads for each in values))
    done = dict(values)

    def replaced(part: Term) -> Term:
        if part.reads.isdisjoint(affected):
            return part
        if (result := done.get(part)) is None:
            result = done[part] = _with_arguments(part, tuple(map(replaced, part.args)))
        return result

    return replaced(term)


def _with_arguments(term: Term, args: tuple[Term, ...]) -> Term:
    if args == term.args:
        return term
    match term:
        case LogicTerm():
            return _logic(term.value, args)
        case NotTerm():
            return negation(args[0])
        case ConcatTerm():
            return concat(args, term.span)
        case CompareTerm():
            return comparison(term.value, args[0], args[1], term.span)
        case SearchTerm():
            return search(term.value, args[0], args[1], term.span)
        case CaptureTerm():
            return capture(term.value, args[0], term.last_step, term.span) if args[0].reads else args[0]
        case CallTerm() | RandomTerm() | ArithmeticTerm() | LetTerm() | InputTerm():
            return term.rebuilt(args)
        case TextTerm() | NumberTerm() | TruthTerm() | WordTerm() | OpaqueTerm() | LoopTerm():
            return term
        case _:
            assert_never(term)


def with_defaults(term: Term) -> Term:
    """The term in a scan that sets no input, with its constant lets written out."""
    if isinstance(term, CaptureTerm) or not term.args:
        return term
    args = tuple(map(with_defaults, term.args))
    if isinstance(term, InputTerm) or (isinstance(term, LetTerm) and args[0].known is not None):
        return args[0]
    return _with_arguments(term, args)


def moved(term: Term, old: int, new: int) -> Term:
    """The same term about another step."""

    @cache
    def move(part: Term) -> Term:
        if old not in part.reads:
            return part
        # Any other term gets its steps from its arguments.
        reads_step_itself = isinstance(part, CaptureTerm) or not any(argument.reads for argument in part.args)
        return part.rebuilt(
            tuple(map(move, part.args)), frozenset((new,)) if reads_step_itself else _NO_SOURCES
        )

    return move(term)


def subterms(term: Term) -> Iterator[Term]:
    """The term and all within it. One that is shared comes once."""
    pending, seen = [term], set()
    while pending:
        if id(part := pending.pop()) not in seen:
            seen.add(id(part))
            yield part
            pending += part.args


def mentions(term: Term, *functions: str) -> bool:
    return any(part.is_call(*functions) for part in subterms(term))
