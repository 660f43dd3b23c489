"""Builds and rewrites terms, and simplifies them on the way.

Constants are computed only to decide conditions: `base64("a:b")` stays as its author wrote it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import assert_never

from policyql.functions.operators import SEARCHES, compare
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type
from policyql.importers.values.kinds import (
    CALLBACK,
    NO_SOURCES,
    ArithmeticTerm,
    CallTerm,
    CaptureTerm,
    CompareTerm,
    ConcatTerm,
    Connective,
    ConstantTerm,
    InputTerm,
    LetTerm,
    LogicTerm,
    LoopTerm,
    NamedTerm,
    NotTerm,
    NumberTerm,
    OpaqueTerm,
    RandomTerm,
    SearchTerm,
    Term,
    TextTerm,
    TruthTerm,
    WordTerm,
    check_number,
    check_size,
    computed,
)
from policyql.source import NOWHERE, Span

BOOL, INT, STRING, DURATION, LIST = Type.BOOL, Type.INT, Type.STRING, Type.DURATION, Type.LIST
TRUE: Term = TruthTerm(True, (), BOOL, NOWHERE)
FALSE: Term = TruthTerm(False, (), BOOL, NOWHERE)
EMPTY: Term = TextTerm(b"", (), STRING, NOWHERE)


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


def callback_detail(function: str, span: Span) -> Term:
    return CallTerm(function, (), STRING, span, frozenset((CALLBACK,)))


def message(name: str, step: int, turn: int, span: Span) -> Term:
    """What the `read` with this index gets in a tcp step."""
    return capture(name, OpaqueTerm(f"read {turn}", (), STRING, span, frozenset((step,))), step, span)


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


def leaves_of(term: Term) -> list[Term]:
    """The parts of a text, with those of each `let` that is made of several in its place."""
    if isinstance(term, LetTerm) and isinstance(term.args[0], ConcatTerm):
        return leaves_of(term.args[0])
    return (
        [leaf for part in term.args for leaf in leaves_of(part)] if isinstance(term, ConcatTerm) else [term]
    )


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
        return truth(computed(SEARCHES[operator], [subject.known, needle.known], needle.span))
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
    affected = NO_SOURCES.union(*(each.reads for each in values))
    done = dict(values)

    def replaced(part: Term) -> Term:
        if part.reads.isdisjoint(affected):
            return part
        if (result := done.get(part)) is None:
            result = done[part] = _with_arguments(part, tuple(map(replaced, part.args)))
        return result

    return replaced(term)


def with_row(term: Term, row: Mapping[Term, Term]) -> Term:
    """Replaces the variables of a loop, a group's included. What has been captured stays as it is."""
    if isinstance(term, LoopTerm):
        return row.get(term, term)
    if isinstance(term, CaptureTerm) or not term.args:
        return term
    return _with_arguments(term, tuple(with_row(argument, row) for argument in term.args))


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
            tuple(map(move, part.args)), frozenset((new,)) if reads_step_itself else NO_SOURCES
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
