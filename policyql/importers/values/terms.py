"""Typed expressions over a whole exchange of requests, before they are dealt out to steps and named.

Unlike syntax nodes, a term knows whose response it reads. Constants are computed only to decide
conditions: `base64("a:b")` stays as its author wrote it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, reduce
from operator import or_
from typing import Any

from policyql import limits
from policyql.functions.operators import ARITHMETIC, SEARCHES, compare
from policyql.functions.patterns import PatternError
from policyql.functions.table import BUILTINS
from policyql.functions.types import Type
from policyql.importers.refusal import malformed, too_complex
from policyql.source import NOWHERE, Span

BOOL, INT, STRING, DURATION, VERSION = Type
# In a mask, bit n stands for step n, counted from 1.
CALLBACK_BIT = 1
_MOST_NODES = 200_000
_UNKNOWN = object()


class Term:
    """`op` says what `value` holds.

    const: the value. word: a bare word. input, loop: a name; an input's argument is its default.
    let, capture: a name to suggest.
    call: a built-in. random: a built-in and a serial number. compare, search, arithmetic: the operator.
    concat, and, or, not: nothing.
    """

    __slots__ = (
        "_hash",
        "_known",
        "args",
        "depends",
        "direct",
        "nodes",
        "op",
        "reads",
        "span",
        "type",
        "value",
    )
    reads: int
    direct: int
    depends: int
    nodes: int

    def __init__(
        self, op: str, value: Any, args: tuple[Term, ...], type: Type, span: Span, reads: int = 0
    ) -> None:
        # `reads` has the steps whose responses or captures the term names, and `direct` leaves out the
        # captures. `depends` adds the steps that those captures read in turn.
        depends = direct = reads
        nodes = 1
        for argument in args:
            depends |= argument.depends
        if op == "capture":
            direct = 0
        else:
            for argument in args:
                reads |= argument.reads
                direct |= argument.direct
                nodes += argument.nodes
            if nodes > _MOST_NODES:
                raise too_complex(span, "the expression grows too large once its variables are filled in")
        self.op, self.value, self.args, self.type, self.span = op, value, args, type, span
        self.reads, self.direct, self.depends, self.nodes = reads, direct, depends, nodes
        self._hash: int | None = None
        self._known: Any = value if op == "const" else None if reads else _UNKNOWN

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.op, self.value, self.args, self.reads))
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Term)
            and self.op == other.op
            and self.value == other.value
            and self.type is other.type
            and self.reads == other.reads
            and self.args == other.args
        )

    @property
    def last_step(self) -> int:
        """The latest step that the term depends on, or 0."""
        return max(self.reads.bit_length() - 1, 0)

    @property
    def known(self) -> Any:
        """The value, if it is the same in every scan; otherwise None."""
        if self._known is _UNKNOWN:
            self._known = _compute(self)
        return self._known

    def is_call(self, *functions: str) -> bool:
        return self.op == "call" and self.value in functions


TRUE = Term("const", True, (), BOOL, NOWHERE)
FALSE = Term("const", False, (), BOOL, NOWHERE)
EMPTY = Term("const", b"", (), STRING, NOWHERE)


def _compute(term: Term) -> Any:
    values = [argument.known for argument in term.args]
    if not values or None in values:
        return None
    if term.op == "let":
        return values[0]
    if term.op == "arithmetic":
        return check_number(ARITHMETIC[term.value](*values), term.span)
    size = sum(len(value) for value in values if isinstance(value, bytes))
    if term.is_call("replace") and values[1]:
        size += values[0].count(values[1]) * len(values[2])
    check_size(size, term.span)
    if term.op == "concat":
        return b"".join(values)
    compute = BUILTINS[term.value].compute if term.op == "call" else None
    return _apply(compute, values, term.span) if compute else None


def _apply(function: Any, values: list[Any], span: Span) -> Any:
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


def text(value: bytes, span: Span) -> Term:
    return Term("const", value, (), STRING, span)


def number(value: int, span: Span, type: Type = INT) -> Term:
    return Term("const", check_number(value, span), (), type, span)


def truth(value: object) -> Term:
    return TRUE if value else FALSE


def switch(span: Span) -> Term:
    """`true` as the value of a field."""
    return Term("const", True, (), BOOL, span)


def call(function: str, span: Span, *arguments: Term) -> Term:
    return Term("call", function, arguments, BUILTINS[function].result, span)


def response(function: str, step: int, span: Span, argument: bytes | None = None) -> Term:
    """A built-in such as `body` or `header`, read from the response to one step."""
    arguments = () if argument is None else (text(argument, span),)
    return Term("call", function, arguments, BUILTINS[function].result, span, 1 << step)


def called_back(protocol: bytes | None, span: Span) -> Term:
    return Term("call", "called_back", (text(protocol, span),) if protocol else (), BOOL, span, CALLBACK_BIT)


def let(name: str, value: Term, span: Span) -> Term:
    return Term("let", name, (value,), value.type, span)


def capture(name: str, value: Term, step: int, span: Span) -> Term:
    return Term("capture", name, (value,), value.type, span, 1 << step)


def as_text(term: Term) -> Term:
    """A string as it is, and an int in decimal."""
    if term.type is STRING:
        return term
    return text(b"%d" % term.value, term.span) if term.op == "const" else call("string", term.span, term)


def parts_of(term: Term) -> tuple[Term, ...]:
    return term.args if term.op == "concat" else (term,)


def concat(pieces: Iterable[Term], span: Span) -> Term:
    parts: list[Term] = []
    for piece in pieces:
        for part in parts_of(as_text(piece)):
            if part.op == "const" and parts and parts[-1].op == "const":
                check_size(len(parts[-1].value) + len(part.value), span)
                parts[-1] = text(parts[-1].value + part.value, span)
            elif part.op != "const" or part.value:
                parts.append(part)
    if len(parts) > 1:
        return Term("concat", None, tuple(parts), STRING, span)
    return parts[0] if parts else text(b"", span)


def or_else(first: Term, fallback: Term, span: Span) -> Term:
    if first.known == b"":
        return fallback
    return first if fallback.known == b"" or first == fallback else call("or_else", span, first, fallback)


def arithmetic(operator: str, left: Term, right: Term, span: Span) -> Term:
    return Term(
        "arithmetic", operator, (left, right), DURATION if right.type is DURATION else left.type, span
    )


def comparison(operator: str, left: Term, right: Term, span: Span) -> Term:
    if left.known is not None and right.known is not None:
        return truth(compare(operator, left.type, left.known, right.known))
    return Term("compare", operator, (left, right), BOOL, span)


def is_filled(term: Term) -> Term:
    return comparison("!=", term, text(b"", term.span), term.span)


def search(operator: str, subject: Term, needle: Term, span: Span) -> Term:
    if subject.known is not None and needle.known is not None:
        return truth(_apply(SEARCHES[operator], [subject.known, needle.known], needle.span))
    if subject.known == b"" and is_never_empty(needle):
        return FALSE
    return TRUE if needle.known == b"" else Term("search", operator, (subject, needle), BOOL, span)


def is_never_empty(term: Term) -> bool:
    if term.known is not None:
        return bool(term.known != b"")
    # An operator who replaces a default is taken to give a value.
    if term.op in ("let", "input", "concat") or term.is_call("lower", "upper", "base64", "hex", "url_encode"):
        return any(map(is_never_empty, term.args))
    return term.type is INT or term.op == "random" or term.is_call("md5", "sha1", "sha256", "string")


def negation(term: Term) -> Term:
    if term.op == "const":
        return truth(not term.value)
    return term.args[0] if term.op == "not" else Term("not", None, (term,), BOOL, term.span)


def operands_of(operator: str, term: Term) -> tuple[Term, ...]:
    """The conjuncts (for "and") or disjuncts of a condition."""
    if term.op == operator:
        return term.args
    return () if term.op == "const" and term.value == (operator == "and") else (term,)


def _logic(operator: str, terms: Iterable[Term]) -> Term:
    neutral = truth(operator == "and")
    given = [term for term in terms if term is not neutral]
    if len(given) == 1 and given[0].op != "const":
        return given[0]
    operands: dict[Term, None] = {}
    for term in given:
        for operand in operands_of(operator, term):
            if operand.op == "const":
                return truth(operand.value)
            operands[operand] = None
    # `a and (a or b)` is `a`.
    dual = "or" if operator == "and" else "and"
    kept = tuple(term for term in operands if term.op != dual or operands.keys().isdisjoint(term.args))
    if len(kept) > 1:
        return Term(operator, None, kept, BOOL, kept[0].span)
    return kept[0] if kept else neutral


def all_of(terms: Iterable[Term]) -> Term:
    return _logic("and", terms)


def any_of(terms: Iterable[Term]) -> Term:
    return _logic("or", terms)


def substitute(term: Term, values: Mapping[Term, Term]) -> Term:
    """Replaces terms that read a response or a loop variable, and decides what then can be decided."""
    affected = reduce(or_, (each.reads for each in values), 0)
    done = dict(values)

    def replaced(part: Term) -> Term:
        if not part.reads & affected:
            return part
        if (result := done.get(part)) is None:
            result = done[part] = _with_arguments(part, tuple(map(replaced, part.args)))
        return result

    return replaced(term)


def _with_arguments(term: Term, args: tuple[Term, ...]) -> Term:
    if args == term.args:
        return term
    if term.op in ("and", "or"):
        return _logic(term.op, args)
    if term.op == "not":
        return negation(args[0])
    if term.op == "concat":
        return concat(args, term.span)
    if term.op in ("compare", "search"):
        return (comparison if term.op == "compare" else search)(term.value, args[0], args[1], term.span)
    if term.op == "capture":
        return capture(term.value, args[0], term.last_step, term.span) if args[0].reads else args[0]
    return Term(term.op, term.value, args, term.type, term.span)


def with_defaults(term: Term) -> Term:
    """The term in a scan that sets no input, with its constant lets written out."""
    if term.op == "capture" or not term.args:
        return term
    args = tuple(map(with_defaults, term.args))
    if term.op == "input" or (term.op == "let" and args[0].known is not None):
        return args[0]
    return _with_arguments(term, args)


def moved(term: Term, old: int, new: int) -> Term:
    """The same term about another step."""

    @cache
    def move(part: Term) -> Term:
        if not part.reads >> old & 1:
            return part
        own = part.op == "capture" or not any(argument.reads for argument in part.args)
        return Term(part.op, part.value, tuple(map(move, part.args)), part.type, part.span, own << new)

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
