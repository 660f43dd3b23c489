"""Says in one line why a test or a decoy failed."""

from collections import Counter
from collections.abc import Iterable, Sequence

from policyql import ir
from policyql.diagnostics import quoted
from policyql.diagnostics.render import count
from policyql.evaluator import Found, Outcome, StepTrace
from policyql.testing.spelling import show, spell

_FACTS_SHOWN = 4
_NAMES_SHOWN = 6


def disputed_names(test: ir.Test, findings: Sequence[Found]) -> tuple[Counter[str], Counter[str]]:
    """The findings that are missing, and those that are extra. Both are empty unless the test names some."""
    if not isinstance(test.findings, tuple):
        return Counter(), Counter()
    expected, given = Counter(test.findings), Counter(found.name or "" for found in findings)
    return expected - given, given - expected


def wrong_findings(test: ir.Test, findings: Sequence[Found]) -> str:
    """For a test whose verdict or `findings:` is not met."""
    missing, extra = disputed_names(test, findings)
    if not test.fires:
        names = Counter(found.name for found in findings if found.name)
        return "the rule fired, and should be silent" + (f": it gave {_listed(names)}" if names else "")
    if not findings:
        return "the rule was silent, and should fire" + (f" with {_listed(missing)}" if missing else "")
    if isinstance(test.findings, int):
        return f"the rule gave {count(len(findings), 'finding')}, and should give {test.findings}"
    faults = [f"{word} {_listed(names)}" for word, names in (("missing", missing), ("extra", extra)) if names]
    return f"the findings differ: {'; '.join(faults)}"


def fooled_by(decoy: str, outcome: Outcome) -> str:
    """Names the findings that a decoy drew, and the tests on which they rest."""
    names = Counter({found.name: 1 for found in outcome.findings if found.name})
    subject = f"{'finding' if len(names) == 1 else 'findings'} {_listed(names)} " if names else ""
    # A step in a group is reached once for each row, and the last row is the one that fired.
    latest = {id(step.run): step for step in outcome.steps if not step.is_cleanup}
    facts = [fact for step in latest.values() if step.holds for fact in _facts(step)]
    more = f"; and {len(facts) - _FACTS_SHOWN} more" if len(facts) > _FACTS_SHOWN else ""
    return f"{subject}fired on {decoy}: {'; '.join(facts[:_FACTS_SHOWN])}{more}"


def _listed(names: Counter[str]) -> str:
    """Such as "`a`, `b` (2 times)"."""
    shown = [
        (quoted(name) if name else "one with no name") + (f" ({times} times)" if times > 1 else "")
        for name, times in list(names.items())[:_NAMES_SHOWN]
    ]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(names) > len(shown) else "")


def _facts(step: StepTrace) -> list[str]:
    """What made a step hold. The clauses of its findings say most, so they come first."""
    name = step.run.step.name
    if step.run.negated:
        return [f"step {name} did not match"]
    attempt = next(each for each in step.attempts if each.matched)
    of_findings = [each for finding in attempt.findings if finding.held for each in finding.judgements]
    facts: list[str] = []
    for clause, _, value, seen in (*of_findings, *attempt.judgements):
        if isinstance(clause, ir.Match):
            facts += _grounds(clause.condition, {id(expression): value for expression, value in seen})
        elif clause.must_be_filled and not isinstance(clause.value, ir.Received):
            facts.append(f"{clause.name} = {show(value, limit=60)}")
    return facts or [f"step {name} was answered"]


def _grounds(condition: ir.Expression, values: dict[int, ir.Value]) -> Iterable[str]:
    """The parts of a true condition that made it so."""
    if not isinstance(condition, ir.Logic):
        return [spell(condition)]
    return [fact for part in condition.operands if values.get(id(part)) for fact in _grounds(part, values)]
