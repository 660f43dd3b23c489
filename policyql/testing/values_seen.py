"""The lines of a trace that explain one clause: the tests inside it, and the values that they read."""

from policyql import ir
from policyql.evaluator.values import Seen
from policyql.functions.patterns import find
from policyql.functions.text import lower
from policyql.testing.spelling import around, is_cut_short, show, spell

_PARTS_SHOWN = 12
# The expressions that give true or false by looking at values.
TESTS = (ir.Search, ir.Compare, ir.Member, ir.Quantified)


def narrate_values(root: ir.Expression, seen: Seen, shown: set[str], indent: str) -> list[str]:
    """The lines for the parts of `root`. A value whose line is in `shown` is left out; others are added."""
    values = {id(expression): value for expression, value in seen}
    lines: list[str] = []
    for expression, value in seen:
        if isinstance(expression, TESTS):
            place = _place(expression, values) if value else ""
            if expression is not root:
                where = f", in {place}" if place else ""
                lines.append(f"{spell(expression)} is {show(value, expression.type)}{where}")
            elif place:
                lines.append(f"found in {place}")
        elif isinstance(expression, ir.Item):
            line = f"the item that decided = {show(value)}"
            lines += [] if line in lines else [line]
        elif isinstance(expression, ir.Call | ir.Variable | ir.Arithmetic) and expression is not root:
            line = f"{spell(expression)} = {show(value, expression.type)}"
            lines += [] if line in shown else [line]
            shown.add(line)
    if len(lines) > _PARTS_SHOWN:
        # The last tests are the ones that decided.
        lines[_PARTS_SHOWN // 2 : -_PARTS_SHOWN // 2] = ["…"]
    return [indent + line for line in lines]


def _place(test: ir.Expression, values: dict[int, ir.Value]) -> str:
    """Where a search that was true found its needle; empty if the whole subject is shown anyway."""
    if not isinstance(test, ir.Search):
        return ""
    subject, needle = (
        e.value if isinstance(e, ir.Constant) else values[id(e)] for e in (test.subject, test.needle)
    )
    assert isinstance(subject, bytes) and isinstance(needle, bytes)
    if test.operator == "startswith" or not is_cut_short(subject):
        return ""
    if test.operator == "matches":
        found = find(subject, needle)
        if found is None:
            # The place is within an input, which is hidden.
            return ""
        needle = found
    if test.operator == "endswith":
        return around(subject, len(subject) - len(needle), len(needle))
    start = lower(subject).find(lower(needle)) if test.operator == "icontains" else subject.find(needle)
    return around(subject, start, len(needle)) if start >= 0 else ""
