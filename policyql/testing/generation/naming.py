"""The names of generated tests, which say what each one turns on."""

from collections.abc import Collection
from itertools import count

from policyql import ir
from policyql.ir.rule import GENERATED_TEST_PREFIX
from policyql.ir.walk import constant_number, constant_text
from policyql.testing.solver.goals import Pivot, RuleFormula
from policyql.testing.spelling import spell

# Starts every name, so that a report shows which tests no person wrote.
_WIDTH = 72


def deciding(formula: RuleFormula, pivot: Pivot, fires: bool, names_step: bool) -> str:
    """Such as `without status == 200`, or `login with body contains 'denied'`."""
    holds = pivot.fires_when == fires
    place = formula.steps[pivot.test.step].name if names_step else ""
    if pivot.finding and len(formula.findings) > 1:
        place = f"{pivot.finding.name}," if pivot.finding.name else ""
    return f"{place} {'with' if holds else 'without'} {_subject(pivot)}".strip()


def _subject(pivot: Pivot) -> str:
    if isinstance(pivot.clause, ir.Capture):
        return f"a value for {pivot.clause.name}"
    match pivot.test.expression:
        case ir.Compare("!=", ir.Variable(name), other) if constant_text(other) == b"":
            return f"a value for {name}"
        case ir.Compare(">", ir.Call("count", (ir.Variable(name),)), other) if constant_number(other) == 0:
            return f"a value for {name}"
    return spell(pivot.test.expression)


def unused_name(words: str, taken: Collection[str]) -> str:
    # Quotes within a text are left out, since they would run into those around it.
    words = words.replace("\\\\", "\0").replace('\\"', "").replace("\0", "\\")
    words = words.replace('"', "'").replace("`", "'")
    name = GENERATED_TEST_PREFIX + (words if len(words) <= _WIDTH else words[: _WIDTH - 1] + "…")
    numbered = (f"{name} ({number})" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)
