"""Shows the payloads of a finding under `meta`, as nuclei does.

`meta` takes a let or a loop's variable. So where a step has a payload that other findings do not share, as
when each of two blocks has its own, the step gets a `for` with one row:

    http login for user in ["admin"] { … }
    report meta(user)
"""

import re

from policyql.backends.nuclei_names import is_taken_key
from policyql.diagnostics import quoted
from policyql.importers.rules.draft import Condition, DraftLoop, DraftStep, RuleDraft, TcpDraft, steps_of
from policyql.importers.values import terms
from policyql.importers.values.kinds import CALLBACK, CaptureTerm, Term
from policyql.semantics.meta import KEY_FORM


def settle_meta(condition: Condition, draft: RuleDraft) -> None:
    """Moves the payloads from each step's `evidence` to its `meta`, with a note for any that must stay."""
    steps = [step for step in steps_of(condition) if step.evidence]
    by_key: dict[str, list[tuple[DraftStep, Term]]] = {}
    for step in steps:
        for payload in step.evidence:
            by_key.setdefault(terms.name_of(payload), []).append((step, payload))
    for key, uses in by_key.items():
        if obstacle := _obstacle(key, uses):
            message = f"the payload {quoted(key)} is shown among the extracted results: {obstacle}"
            draft.note_finding(uses[0][1].span, message, "under `meta`")
            continue
        for step, payload in uses:
            step.evidence.remove(payload)
            step.meta.append(_as_column(payload, step) if isinstance(payload, CaptureTerm) else payload)


def _obstacle(key: str, uses: list[tuple[DraftStep, Term]]) -> str:
    """Why the key cannot be shown under `meta`; empty if it can."""
    has_tcp = any(isinstance(step.request, TcpDraft) for step, _ in uses)
    if not re.fullmatch(KEY_FORM, key) or is_taken_key(key, has_tcp):
        return "`meta` cannot have that key"
    if not all(_fits_a_column(payload, step) for step, payload in uses if isinstance(payload, CaptureTerm)):
        return "the rule knows its row only from the responses"
    return ""


def _fits_a_column(payload: Term, step: DraftStep) -> bool:
    value = payload.args[0]
    if value.last_step >= step.number or CALLBACK in value.depends:
        return False
    judged = [*step.conditions, *step.values]
    judged += [term for finding in step.findings for term in (finding.condition, *finding.values)]
    awaits_callback = any(CALLBACK in term.depends for term in judged)
    return not awaits_callback and not (step.loop and step.loop.walked)


def _as_column(payload: Term, step: DraftStep) -> Term:
    """Gives the step's loop a variable that has the payload's value in every row."""
    loop = step.loop or DraftLoop((), [()], payload.span)
    variable = terms.loop_variable(terms.name_of(payload), step.number, payload.span)
    step.loop = loop.with_column(variable, [payload.args[0]] * len(loop.rows))
    return variable
