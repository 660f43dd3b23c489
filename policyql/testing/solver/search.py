"""Finds responses that meet demands on a rule's tests, by mending one unmet demand after another."""

import re
from collections.abc import Iterator, Sequence

from policyql import ir
from policyql.functions.numbers import UNPACKED_BYTES, pack_int, to_int
from policyql.ir.walk import calls_to, constant_number, operands_of, text_of
from policyql.testing.solver import handshakes, lists
from policyql.testing.solver.drafts import Piece, Placement
from policyql.testing.solver.goals import Demand, Goal, Negation, StepTerm
from policyql.testing.solver.icons import icon_with_hash
from policyql.testing.solver.placing import FILLER, LONGEST_TEXT, as_piece, place, reads_response
from policyql.testing.solver.stage import Staging
from policyql.testing.solver.witness import witness

# Milliseconds. A busy machine can only add to a delay, so one that must stay short keeps further away.
_OVER, _UNDER = 200, 4000
_ROUNDS = 3
_PLACES: dict[str, Placement] = {"startswith": "start", "endswith": "end"}


class Solver:
    """Another `variant` makes other choices."""

    def __init__(self, stage: Staging, variant: int) -> None:
        self._stage = stage
        self._variant = variant

    def meet(self, demands: Sequence[Demand]) -> bool:
        tried = []
        for _ in range(_ROUNDS):
            unmet = [demand for demand in demands if self._stage.holds(demand[0]) != demand[1]]
            # Demands that undo each other would only go round in circles.
            if not unmet or unmet in tried:
                return not unmet
            tried.append(unmet)
            for goal, truth in unmet:
                self._steer(goal, truth)
        return all(self._stage.holds(goal) == truth for goal, truth in demands)

    def force(self, test: StepTerm, truth: bool) -> None:
        """Leaves the test as close to the other outcome as it can: a word cut short, the next version."""
        for _ in self._changes(test, truth):
            if self._stage.holds(test) == truth:
                return

    def _steer(self, goal: Goal, truth: bool) -> None:
        if self._stage.holds(goal) == truth:
            return
        if isinstance(goal, StepTerm):
            self.force(goal, truth)
        elif isinstance(goal, Negation):
            self._steer(goal.operand, not truth)
        else:
            one_is_enough = truth == (goal.operator == "or")
            first = self._variant % len(goal.operands) if one_is_enough and goal.operands else 0
            for operand in goal.operands[first:] + goal.operands[:first]:
                self._steer(operand, truth)
                if one_is_enough and self._stage.holds(goal) == truth:
                    return

    def _changes(self, test: StepTerm, truth: bool) -> Iterator[None]:
        """Tries one change after another, and pauses after each."""
        yield from handshakes.changes(self._stage, test)
        match test.expression:
            case ir.Search() as search:
                yield from self._search_changes(test, search, truth)
            case ir.Compare(_, left, right):
                for steered, other in ((left, right), (right, left)):
                    if reads_response(steered):
                        yield from self._around(test.part(steered), self._stage.value(test.part(other)), test)
            case ir.Quantified():
                yield from lists.quantifier_changes(self._stage, test, truth, self._variant)
            case ir.Variable(kind="capture"):
                self._steer(self._stage.formula.goal(self._stage.resolved(test)), truth)
                yield
            case ir.Call("has_header"):
                self._place(test, test, FILLER if truth else None)
                yield
            case ir.Call("called_back", protocol):
                needs_http = bool(protocol) and self._stage.value(test.part(protocol[0])) == b"http"
                # A server looks the name up before it connects.
                lesser, enough = (("dns",), ("dns", "http")) if needs_http else ((), ("dns",))
                for draft in self._stage.calling_back(test.step, self._variant):
                    draft.callbacks = enough if truth else lesser
                yield

    def _search_changes(self, test: StepTerm, search: ir.Search, truth: bool) -> Iterator[None]:
        text = self._stage.value(test.part(search.needle))
        subject = test.part(search.subject)
        found = None
        key: object = search
        if search.operator == "matches":
            # It shares its place with an `extract` of the same pattern, so that there is one match.
            found, key = witness(text, b"", self._variant) or witness(text, None, self._variant), text
        piece = as_piece(found) if found else Piece(text, _PLACES.get(search.operator, "anywhere"))
        # Another letter case, where that makes no difference, shows that it makes none.
        recased = [_recased(piece.text)] if _may_ignore_case(search) else []
        # A title or a header loses the spaces at its ends.
        padded = re.sub(rb"^(?= )|(?<= )$", FILLER.text, piece.text)
        for each in [*recased, piece.text, padded] if truth else [piece.text[:-1], piece.text[1:], None]:
            place(self._stage, subject, key, piece._replace(text=each) if each else None, self._variant)
            yield
        if not truth:
            # The text may be part of an extracted value, which then has to be another.
            for other in (FILLER, Piece(b"other-value!")):
                self._place(subject, test, other)
                yield
            self._place(subject, test, None)
        if reads_response(search.needle):
            whole = self._stage.value(subject)
            self._place(test.part(search.needle), test, Piece(whole, "whole") if truth else FILLER)
            yield

    def _around(self, subject: StepTerm, bound: ir.Value, test: StepTerm) -> Iterator[None]:
        """Gives the subject the values at and next to the bound."""
        subject = self._stage.resolved(subject)
        expression = subject.expression
        if isinstance(expression, ir.Call) and expression.function == "string" and isinstance(bound, bytes):
            yield from self._around(subject.part(expression.arguments[0]), to_int(bound), test)
        elif expression.type is ir.Type.VERSION and isinstance(bound, bytes):
            for version in _versions_around(bound or b"1.2.3"):
                self._place(subject, test, Piece(version, "whole"))
                yield
        elif isinstance(bound, bytes):
            for piece in _texts_around(bound):
                self._place(subject, test, piece)
                yield
        elif isinstance(bound, bool):
            for truth in (bound, not bound):
                self._steer(self._stage.formula.goal(subject), truth)
                yield
        elif isinstance(bound, int):
            is_time = expression.type is ir.Type.DURATION
            for number in (bound - _UNDER, bound + _OVER) if is_time else (bound, bound + 1, bound - 1):
                self._set_number(subject, number, test)
                yield

    def _set_number(self, subject: StepTerm, number: int, test: StepTerm) -> None:
        subject = self._stage.resolved(subject)
        match subject.expression:
            case ir.Call("status") if 200 <= number <= 999:
                self._stage.edit(subject.step).status = number
            case ir.Call("elapsed"):
                # To a tenth of a second, so that the latency of another step does not show.
                self._stage.edit(subject.step).delay = max(round(number, -2), 0)
            case ir.Call("cert_days_left") if handshake := self._stage.edit(subject.step).handshake:
                handshake.days_left = number
            case ir.Call("count", (items,)):
                lists.set_count(self._stage, subject.part(items), number, self._variant)
            case ir.Call("length", (inner,)) if number < LONGEST_TEXT:
                self._set_length(subject.part(inner), number, test)
            case ir.Call(_, (inner, *_)) as call if text := _text_giving(call, number):
                self._place(subject.part(inner), test, Piece(text, "whole"))
            case ir.Arithmetic() as arithmetic:
                self._set_operand(subject, arithmetic, number, test)

    def _set_operand(self, subject: StepTerm, arithmetic: ir.Arithmetic, result: int, test: StepTerm) -> None:
        left, right = subject.part(arithmetic.left), subject.part(arithmetic.right)
        steered, other = (left, right) if reads_response(arithmetic.left) else (right, left)
        known = self._stage.value(other)
        if arithmetic.operator == "+":
            self._set_number(steered, result - known, test)
        elif arithmetic.operator == "-":
            self._set_number(steered, result + known if steered is left else known - result, test)
        elif known:
            self._set_number(steered, result // known, test)

    def _set_length(self, text: StepTerm, wanted: int, test: StepTerm) -> None:
        self._place(text, test, None)
        length = len(self._stage.value(text))
        # Pieces are joined by one byte.
        separator = 1 if length else 0
        missing = wanted - length - separator
        if wanted and missing >= 0:
            self._place(text, test, Piece(b"7" * missing, "end"))

    def _place(self, subject: StepTerm, test: StepTerm, piece: Piece | None) -> None:
        place(self._stage, subject, test.expression, piece, self._variant)


def _may_ignore_case(search: ir.Search) -> bool:
    if search.operator == "matches" and b"(?i" in text_of(search.needle):
        return True
    return search.operator == "icontains" or bool(calls_to(("lower", "upper"), search.subject))


def _recased(text: bytes) -> bytes:
    """With a header's name in its usual case, or else with the case of its first letter changed."""
    name, colon, value = text.partition(b": ")
    if colon and re.fullmatch(rb"[a-z]+(-[a-z]+)*", name):
        return name.title() + colon + value
    return re.sub(rb"[A-Za-z]", lambda letter: letter[0].swapcase(), text, count=1)


def _texts_around(bound: bytes) -> list[Piece | None]:
    if not bound:
        return [FILLER, None]
    return [Piece(bound, "whole"), Piece(bound + b"7", "whole"), Piece(bound[:-1] + b"7", "whole"), None]


def _text_giving(call: ir.Call, number: int) -> bytes:
    """What a function from text to a number turns into this one; empty if that is not known."""
    match call:
        case ir.Call("int"):
            return b"%d" % number
        case ir.Call("favicon_hash"):
            return icon_with_hash(number)
        case ir.Call("unpack_int", (text, *order)):
            is_cut = isinstance(text, ir.Call) and text.function == "substr"
            size = constant_number(operands_of(text)[2]) if is_cut else None
            return pack_int(number, min(max(size or 4, 1), UNPACKED_BYTES), *map(text_of, order))
    return b""


def _versions_around(bound: bytes) -> Iterator[bytes]:
    """The bound, the next one up and the next one down; then the same with more or fewer parts."""
    parts = [int(part) for part in bound.split(b".") if part]
    for size in dict.fromkeys((len(parts), 3, 2, 4, 1) if parts else ()):
        same = (parts + [0] * size)[:size]
        last = max((index for index, part in enumerate(same) if part), default=0)
        lower = [*same[:last], max(same[last] - 1, 0), *[9] * (size - last - 1)]
        for version in (same, [*same[:-1], same[-1] + 1], lower):
            yield b".".join(b"%d" % part for part in version)
