"""Keeps an imported rule's findings to what the language allows, with a note for what is lost."""

import re
from collections.abc import Iterable

from policyql import limits
from policyql.diagnostics import quoted
from policyql.importers.rules.draft import Condition, DraftFinding, DraftStep, RuleDraft, steps_of
from policyql.importers.values.kinds import CALLBACK, Term
from policyql.importers.values.terms import any_of, mentions

_LONGEST_NAME = 100


def merged(findings: Iterable[DraftFinding]) -> list[DraftFinding]:
    """One finding for each name, which holds if any of that name does. The one with no name comes last."""
    by_name: dict[str, list[DraftFinding]] = {}
    for finding in sorted(findings, key=lambda finding: not finding.name):
        by_name.setdefault(finding.name, []).append(finding)
    return [
        namesakes[0]._replace(
            condition=any_of(each.condition for each in namesakes),
            values=tuple(dict.fromkeys(value for each in namesakes for value in each.values)),
        )
        for namesakes in by_name.values()
    ]


def settle_findings(condition: Condition, draft: RuleDraft) -> None:
    """Changes the steps in place, once it is known where each stands in the whole condition."""
    steps = steps_of(condition)
    is_too_many = sum(len(step.findings) for step in steps) > limits.FINDINGS
    for step in steps:
        if is_too_many:
            _drop_names(step, f"a rule has at most {limits.FINDINGS:,} findings", draft)
        elif any(_awaits_own_callback(finding, step is steps[-1]) for finding in step.findings):
            _drop_names(step, "a finding cannot wait for a callback of its own", draft)
        if step is not steps[-1]:
            _drop_early_callback_values(step, steps[-1], draft)
        step.findings = merged(_with_legal_name(finding, draft) for finding in step.findings)
    _settle_loops(condition, draft, decides=True, follows_findings=False)


def _reads_callback(term: Term) -> bool:
    return CALLBACK in term.depends


def _awaits_own_callback(finding: DraftFinding, is_in_last_step: bool) -> bool:
    if mentions(finding.condition, "called_back"):
        return True
    return not is_in_last_step and any(map(_reads_callback, (finding.condition, *finding.values)))


def _drop_early_callback_values(step: DraftStep, last: DraftStep, draft: RuleDraft) -> None:
    """Only the last step can read a callback. It may well show the same as this one would."""
    shown_later = {value.args[0] for value in last.values}
    for value in filter(_reads_callback, step.values):
        if value.args[0] not in shown_later:
            message = "this evidence is left out: only a rule's last step can read a callback"
            draft.note_finding(value.span, message, "if it is found")
    step.values = [value for value in step.values if not _reads_callback(value)]


def _drop_names(step: DraftStep, reason: str, draft: RuleDraft) -> None:
    if step.findings:
        message = f"the named findings become one, with no name: {reason}"
        draft.note_finding(step.findings[0].span, message, "wherever a name is printed")
        step.values += [value for finding in step.findings for value in finding.values]
        step.findings = []


def _with_legal_name(finding: DraftFinding, draft: RuleDraft) -> DraftFinding:
    name = re.sub("[\x00-\x1f\x7f\ud800-\udfff\ufffd]", " ", finding.name).strip()[:_LONGEST_NAME].strip()
    if name != finding.name:
        draft.note_finding(finding.span, f"the name becomes {quoted(name)}", "wherever it is printed")
    return finding._replace(name=name)


def _settle_loops(condition: Condition, draft: RuleDraft, decides: bool, follows_findings: bool) -> bool:
    """`for each` can stand only where a match ends the rule. Returns whether this part has findings."""
    if isinstance(condition, DraftStep):
        loop = condition.loop
        if loop and loop.each and (follows_findings or not decides):
            condition.loop = loop._replace(each=False)
            message = "the values are tried only until one matches, since the rule has more to do after that"
            draft.note_finding(loop.span, message, "in number, if several match")
        return bool(condition.findings)
    has_findings = False
    for operand in condition.operands:
        if condition.operator != "and":
            has_findings |= _settle_loops(operand, draft, decides, follows_findings)
        else:
            is_last = operand is condition.operands[-1]
            has_findings |= _settle_loops(
                operand, draft, decides and is_last, follows_findings or has_findings
            )
    return has_findings
