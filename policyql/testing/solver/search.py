"""Finds responses that meet demands on a rule's tests, by mending one unmet demand after another."""

from collections.abc import Iterator, Sequence

from policyql import ir
from policyql.ir.walk import calls_to
from policyql.testing.solver.drafts import Piece, Placement
from policyql.testing.solver.goals import Demand, Goal, Negation, StepTerm
from policyql.testing.solver.placing import FILLER, as_piece, place, reads_response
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
        for _ in range(_ROUNDS):
            unmet = [demand for demand in demands if self._stage.holds(demand[0]) != demand[1]]
            if not unmet:
                return True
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
        match test.expression:
            case ir.Search(operator, subject, needle):
                text = self._stage.value(test.part(needle))
                found = None
                key: object = id(test.expression)
                if operator == "matches":
                    # It shares its place with an `extract` of the same pattern, so that there is one match.
                    found, key = witness(text, b"", self._variant) or witness(text, None, self._variant), text
                piece = as_piece(found) if found else Piece(text, _PLACES.get(operator, "anywhere"))
                shouted = [piece.text.swapcase()] if operator == "icontains" else []
                texts = [*shouted, piece.text] if truth else [piece.text[:-1], piece.text[1:], None]
                for each in texts:
                    changed = piece._replace(text=each) if each else None
                    place(self._stage, test.part(subject), key, changed, self._variant)
                    yield
            case ir.Compare(_, left, right):
                for steered, other in ((left, right), (right, left)):
                    if reads_response(steered):
                        yield from self._around(test.part(steered), self._stage.value(test.part(other)), test)
            case ir.Call("has_header"):
                self._place(test, test, FILLER if truth else None)
                yield
            case ir.Call("called_back", protocol):
                asked = self._stage.value(test.part(protocol[0])).decode() if protocol else ""
                # A server looks the name up before it connects.
                lesser = ("dns",) if asked == "http" else ()
                enough = ("dns", "http") if asked == "http" else ("dns",)
                for step in range(test.step + 1):
                    self._stage.edit(step).callbacks = enough if truth else lesser
                yield

    def _around(self, subject: StepTerm, bound: ir.Value, test: StepTerm) -> Iterator[None]:
        """Gives the subject the values at and next to the bound."""
        subject = self._stage.formula.resolved(subject)
        if subject.expression.type is ir.Type.VERSION and isinstance(bound, bytes):
            for version in _versions_around(bound):
                self._place(subject, test, Piece(version, "whole"))
                yield
        elif isinstance(bound, bytes):
            if not bound:
                self._place(subject, test, FILLER)
                yield
                self._place(subject, test, None)
                yield
            for text in (bound, bound + b"7"):
                self._place(subject, test, Piece(text, "whole"))
                yield
            self._place(subject, test, None)
            yield
        elif isinstance(bound, int) and calls_to(("elapsed",), subject.expression):
            for delay in (max(bound - _UNDER, 0), bound + _OVER):
                self._stage.edit(subject.step).delay = delay
                yield
        elif isinstance(bound, int):
            for number in (bound, bound + 1, bound - 1):
                self._set_number(subject, number, test)
                yield

    def _set_number(self, subject: StepTerm, number: int, test: StepTerm) -> None:
        match subject.expression:
            case ir.Call("status") if 200 <= number <= 999:
                self._stage.edit(subject.step).status = number
            case ir.Call("int", (inner,)):
                self._place(subject.part(inner), test, Piece(b"%d" % number, "whole"))
            case ir.Call("length", (inner,)) if number < 2**20:
                self._place(subject.part(inner), test, None)
                length = self._stage.value(subject)
                # Pieces are joined by one byte.
                separator = 1 if length else 0
                missing = number - length - separator
                if number and missing >= 0:
                    self._place(subject.part(inner), test, Piece(b"7" * missing, "end"))

    def _place(self, subject: StepTerm, test: StepTerm, piece: Piece | None) -> None:
        place(self._stage, subject, id(test.expression), piece, self._variant)


def _versions_around(bound: bytes) -> Iterator[bytes]:
    """The bound, the next one up and the next one down; then the same with more or fewer parts."""
    parts = [int(part) for part in bound.split(b".") if part]
    for size in dict.fromkeys((len(parts), 3, 2, 4, 1) if parts else ()):
        same = (parts + [0] * size)[:size]
        last = max((index for index, part in enumerate(same) if part), default=0)
        lower = [*same[:last], max(same[last] - 1, 0), *[9] * (size - last - 1)]
        for version in (same, [*same[:-1], same[-1] + 1], lower):
            yield b".".join(b"%d" % part for part in version)
