"""Notes the corners in which nuclei prints an extractor's find otherwise than a rule does."""

import re
from collections.abc import Iterable

from policyql.backends.nuclei_names import READ_VARIABLES
from policyql.diagnostics import quoted
from policyql.importers.nuclei.extractors import Extract
from policyql.importers.rules.draft import DraftFinding, RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import implies
from policyql.importers.values.kinds import Term

_IN_PRINT = "in how that value is printed"
_OF_A_FIELD = (
    'nuclei shows a field that is absent or empty as `""`, and escapes `<`, `>` and `&` in an object',
    f"{_IN_PRINT}: the rule leaves out the one, and does not escape the other",
)
_OF_A_HEADER = (
    "only a header's first value is shown, where nuclei joins them all",
    f"{_IN_PRINT}, if the header is repeated or empty",
)
_OF_A_TEXT = ('a value that is empty is left out, where nuclei shows `""`', f"{_IN_PRINT}, if it is empty")


def note_values(extracts: list[Extract], verdict: Term, draft: RuleDraft) -> None:
    """Each kind of difference is told once, at the first value that can show it."""
    told = set()
    for extract in extracts:
        if (difference := _difference(extract, verdict)) and difference not in told:
            told.add(difference)
            draft.note_finding(extract.every.span, *difference)


def _difference(extract: Extract, verdict: Term) -> tuple[str, str] | None:
    value = extract.first.args[0]
    if value.is_call("json"):
        return _OF_A_FIELD
    if terms.mentions(value, "header"):
        return _OF_A_HEADER
    return _OF_A_TEXT if _may_find_empty_text(extract, verdict) else None


def _may_find_empty_text(extract: Extract, verdict: Term) -> bool:
    _, every, first, found = extract
    if terms.is_never_empty(first.args[0]) or (every is first and implies(verdict, terms.is_filled(first))):
        return False
    # If nuclei too passes over an empty value, or there can be none, `found` ends with a test for content.
    return not any(map(terms.tested_for_content, terms.operands_of("and", found)[-1:]))


def note_names(by_extractor: Iterable[DraftFinding], draft: RuleDraft) -> None:
    for finding in by_extractor:
        if re.fullmatch(READ_VARIABLES, finding.name):
            message = f"{quoted(finding.name)} may be one of nuclei's variables, so it names a matcher"
            draft.note_finding(finding.span, message, "from `extractor-name` to `matcher-name`")
