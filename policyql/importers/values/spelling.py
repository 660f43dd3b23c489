"""Turns terms into syntax, in the forms that an author would choose."""

from collections.abc import Callable, Iterable
from typing import Literal, assert_never

from policyql.functions.table import BUILTINS
from policyql.functions.text import crlf
from policyql.functions.types import Type
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.kinds import (
    ArithmeticTerm,
    CallTerm,
    CaptureTerm,
    CompareTerm,
    ConcatTerm,
    ConstantTerm,
    InputTerm,
    LetTerm,
    LogicTerm,
    LoopTerm,
    NotTerm,
    NumberTerm,
    OpaqueTerm,
    RandomTerm,
    SearchTerm,
    Term,
    TextTerm,
    TruthTerm,
    WordTerm,
)
from policyql.importers.values.shapes import may_hold
from policyql.importers.values.terms import DURATION, STRING
from policyql.source import Span
from policyql.syntax import nodes

_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def literal(value: bytes, span: Span, pattern: bool = False) -> nodes.Text:
    """The formatter falls back to quotes when a style cannot hold the value."""
    style: Literal["quoted", "raw", "block"] = "quoted"
    if pattern or b'"' in value or b"\\" in value:
        style = "raw"
    return nodes.Text((value,) if value else (), style, span)


class Speller:
    """`name_of` gives the name that stands for a term in this place, or None to have it written out."""

    def __init__(self, name_of: Callable[[Term], str | None]) -> None:
        self._name_of = name_of

    def spell(self, term: Term) -> nodes.Expression:
        if not isinstance(term, ConstantTerm | WordTerm) and (name := self._name_of(term)):
            return nodes.Name(name, term.span)
        return self.written_out(term)

    def written_out(self, term: Term) -> nodes.Expression:
        span = term.span
        match term:
            case TextTerm():
                return literal(term.value, span)
            case TruthTerm():
                return nodes.Boolean(term.value, span)
            case NumberTerm():
                node = nodes.Duration if term.type is DURATION else nodes.Integer
                magnitude = node(abs(term.value), span)
                return nodes.Negate(magnitude, span) if term.value < 0 else magnitude
            case WordTerm():
                return nodes.Name(term.value, span)
            case CallTerm() | RandomTerm():
                return self._call(term.value if isinstance(term, CallTerm) else term.value.function, term)
            case ConcatTerm():
                return self._join(term.args, span)
            case ArithmeticTerm():
                return self._arithmetic(term)
            case NotTerm():
                return _negated(self.spell(term.args[0]), term.args[0])
            case CompareTerm():
                return nodes.Compare(term.value, self.spell(term.args[0]), self.spell(term.args[1]), span)
            case SearchTerm():
                return nodes.Search(term.value, self.spell(term.args[0]), self._needle(term), span=span)
            case LogicTerm():
                operands = [self.spell_group(term.value, group) for group in grouped(term.value, term.args)]
                return operands[0] if len(operands) == 1 else nodes.Logic(term.value, tuple(operands), span)
            case OpaqueTerm():
                raise unsupported_expression(span, f"this use of `{term.value}` cannot be imported")
            case InputTerm() | LoopTerm() | LetTerm() | CaptureTerm():
                raise AssertionError("a variable is always written as its name")
            case _:
                assert_never(term)

    def spell_group(self, operator: str, group: list[Term]) -> nodes.Expression:
        """One list from `grouped`, as `contains all [...]`, `in [...]` and the like."""
        if len(group) == 1:
            return self.spell(group[0])
        span = group[0].span.to(max((term.span for term in group), key=lambda span: span.end))
        negated = isinstance(group[0], NotTerm)
        tests = [term.args[0] if negated else term for term in group]
        subject = self.spell(tests[0].args[0])
        options = nodes.ListOf(tuple(map(self._needle, tests)), span)
        if not isinstance(tests[0], SearchTerm):
            return nodes.Membership(subject, options, operator == "and", span)
        # By De Morgan's laws, `not a or not b` is `not (a and b)`.
        every = operator == ("or" if negated else "and")
        return nodes.Search(tests[0].value, subject, options, "all" if every else "any", negated, span)

    def payload(self, term: Term) -> nodes.Expression:
        """A request body, where several lines are written as a block."""
        if term.type is not STRING:
            return self.spell(term)
        parts = terms.parts_of(term)
        fixed = b"".join(part.value if isinstance(part, TextTerm) else b"x" for part in parts)
        if fixed.strip(b"\r\n").count(b"\n") == 0 or b"\0" in fixed:
            return self.spell(term)
        inserted = [part for part in parts if not isinstance(part, TextTerm)]
        if crlf(fixed) != fixed or b"\r\r\n" in fixed or any(may_hold(part, b"\r\n") for part in inserted):
            return self._join(parts, term.span, block=True)
        unix = [
            terms.text(p.value.replace(b"\r\n", b"\n"), p.span) if isinstance(p, TextTerm) else p
            for p in parts
        ]
        return nodes.Call(
            nodes.Name("crlf", term.span), (self._join(unix, term.span, block=True),), term.span
        )

    def _needle(self, test: Term) -> nodes.Expression:
        needle = test.args[1]
        if test.value == "matches" and isinstance(needle, TextTerm):
            return literal(needle.value, needle.span, pattern=True)
        return self.spell(needle)

    def _call(self, function: str, term: Term) -> nodes.Expression:
        name = nodes.Name(function, term.span)
        if BUILTINS[function].parameters is None:
            return name
        arguments = [self.spell(argument) for argument in term.args]
        if function in ("extract", "extract_all"):
            arguments[1] = literal(terms.text_value(term.args[1]), term.args[1].span, pattern=True)
        return nodes.Call(name, tuple(arguments), term.span)

    def _arithmetic(self, term: ArithmeticTerm) -> nodes.Expression:
        left, right = map(self.spell, term.args)
        if isinstance(left, nodes.Arithmetic) and (left.operators[0] == "*") == (term.value == "*"):
            return nodes.Arithmetic((*left.operators, term.value), (*left.operands, right), term.span)
        return nodes.Arithmetic((term.value,), (left, right), term.span)

    def _join(self, parts: Iterable[Term], span: Span, block: bool = False) -> nodes.Expression:
        """Inserts what can be inserted into a literal, and joins the rest with `+`."""
        operands: list[nodes.Expression] = []
        run: list[bytes | nodes.Expression] = []

        def end_run() -> None:
            fixed = [piece for piece in run if isinstance(piece, bytes)]
            if len(run) == len(fixed) == 1 and not block:
                operands.append(literal(fixed[0], span))
            elif fixed:
                lines = block and any(b"\n" in piece for piece in fixed)
                operands.append(nodes.Text(tuple(map(_inserted, run)), "block" if lines else "quoted", span))
            else:
                operands.extend(piece for piece in run if not isinstance(piece, bytes))
            run.clear()

        for part in parts:
            piece = part.value if isinstance(part, TextTerm) else self.spell(part)
            if isinstance(piece, bytes | nodes.Name) or not any(
                isinstance(n, nodes.Text) for n in piece.walk()
            ):
                run.append(piece)
            else:
                end_run()
                operands.append(piece)
        end_run()
        if len(operands) == 1:
            return operands[0]
        return nodes.Arithmetic(("+",) * (len(operands) - 1), tuple(operands), span)


def grouped(operator: str, conditions: Iterable[Term]) -> list[list[Term]]:
    """Gathers the operands of `and` or `or` that put the same test to the same subject."""
    conditions = list(conditions)
    if operator == "or" and _is_empty_or_equal(conditions):
        return [conditions]
    groups: dict[object, list[Term]] = {}
    for condition in conditions:
        test = condition.args[0] if isinstance(condition, NotTerm) else condition
        listable = isinstance(test, SearchTerm) or (
            isinstance(condition, CompareTerm)
            and condition.value == ("==" if operator == "or" else "!=")
            and isinstance(test.args[1], ConstantTerm)
            and test.args[1].value != b""
        )
        key = (type(condition), test.value, test.args[0]) if listable else condition
        groups.setdefault(key, []).append(condition)
    return list(groups.values())


def _is_empty_or_equal(conditions: list[Term]) -> bool:
    """As `a in ["", b]`, this names `a` once, and so a scanner works it out once."""
    if len(conditions) != 2 or not all(isinstance(c, CompareTerm) and c.value == "==" for c in conditions):
        return False
    first, second = conditions
    return first.args[1].known == b"" and first.args[0] == second.args[0]


def _inserted(piece: bytes | nodes.Expression) -> bytes | nodes.Expression:
    """An int needs no `string()` inside a literal."""
    return piece.arguments[0] if isinstance(piece, nodes.Call) and piece.function.text == "string" else piece


def _negated(spelled: nodes.Expression, term: Term) -> nodes.Expression:
    if isinstance(spelled, nodes.Search | nodes.Membership):
        return spelled.replace(negated=not spelled.negated)
    # Even `!=` is false for a version with no digits, so there `not` has to stay outside.
    if isinstance(spelled, nodes.Compare) and term.args[0].type is not Type.VERSION:
        return spelled.replace(operator=_OPPOSITES[spelled.operator])
    return nodes.Not(spelled, spelled.span)
