"""The lines that nuclei prints for a response that matches, as a step's findings and the rule's evidence.

nuclei prints the first of these that there is:

    a line for each named matcher that holds, under `or`    with all extracted values
    a line for each named extractor that finds something    with its own values
    one line with no name                                   with all extracted values

So a `word` matcher beside a `regex` extractor named `release` becomes:

    match body contains "Acme"
    finding release {
      capture release = extract_all(body, `v([0-9.]+)`)
      report bare(release)
    }
    finding "" {}
"""

from collections.abc import Sequence
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.importers import patterns
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.extractors import Extract
from policyql.importers.nuclei.printing import note_names, note_values
from policyql.importers.nuclei.versions import is_only_match
from policyql.importers.rules.draft import DraftFinding, RuleDraft
from policyql.importers.rules.findings import merged
from policyql.importers.values import terms
from policyql.importers.values.fallible import implies
from policyql.importers.values.kinds import CaptureTerm, LogicTerm, SearchTerm, Term
from policyql.importers.values.terms import FALSE, TRUE, all_of, any_of


class Lines(NamedTuple):
    # When any is printed.
    verdict: Term
    findings: tuple[DraftFinding, ...]
    # What all of them show.
    values: tuple[Term, ...]


def lines_of(
    block: RequestBlock, verdict: Term, conditions: list[Term], extracts: list[Extract], draft: RuleDraft
) -> Lines:
    """`conditions` has one for each matcher, and `verdict` says when the block reports."""
    if extracts and terms.mentions(verdict, "version"):
        extracts = [_narrowed(extract, verdict) for extract in extracts]
    extracts = [_empty_unless_found(extract, verdict) for extract in extracts]
    every_value = tuple(dict.fromkeys(extract.every for extract in extracts))
    by_matcher = [] if block.needs_all_matchers else _of_matchers(block, conditions)
    named = [finding for finding in by_matcher if finding.name]
    # If all matchers are named, one of those lines is always there.
    is_always_named = bool(named) and len(named) == len(by_matcher)
    by_extractor = [] if is_always_named else _of_extractors(extracts, draft)
    note_values(extracts, verdict, draft)
    note_names(by_extractor, draft)
    if not by_extractor:
        return Lines(verdict, _given(verdict, by_matcher if named else []), every_value)
    if len(extracts) == 1 and _is_same_as_finding(verdict, extracts[0]):
        verdict = by_extractor[0].condition
    unnamed_values = tuple(extract.every for extract in extracts if not extract.name)
    is_always_found = any(_is_found_whenever(verdict, extract) for extract in extracts if extract.name)
    if is_always_found or any_of(finding.condition for finding in by_extractor) == verdict:
        nameless = []
    else:
        nameless = [DraftFinding("", TRUE, unnamed_values, by_extractor[0].span)]
    if not named:
        return Lines(verdict, _with_evidence(verdict, _given(verdict, by_extractor + nameless), set()), ())
    named = [_with_named_test(finding) for finding in named]
    no_named_matcher = terms.negation(any_of(finding.condition for finding in named))
    by_extractor = [
        each._replace(condition=all_of([no_named_matcher, each.condition])) for each in by_extractor
    ]
    shared = every_value if len(by_extractor) == 1 and not unnamed_values else ()
    if not shared:
        named = [finding._replace(values=every_value) for finding in named]
    findings = _given(verdict, named + by_extractor + nameless)
    return Lines(verdict, _with_evidence(verdict, findings, {each.name for each in named}), shared)


def _of_matchers(block: RequestBlock, conditions: list[Term]) -> list[DraftFinding]:
    return merged(
        DraftFinding(matcher.text("name"), condition, (), matcher.span_of("name"))
        for matcher, condition in zip(block.matchers, conditions, strict=True)
        if condition is not FALSE
    )


def _of_extractors(extracts: list[Extract], draft: RuleDraft) -> list[DraftFinding]:
    findings = []
    for name, every, first, found in extracts:
        if not name:
            continue
        is_filled = TRUE if terms.is_never_empty(first.args[0]) else terms.is_filled(every)
        if is_filled is not TRUE and found != is_filled:
            message = f"a finding is named {quoted(name)} only if the value is not empty"
            draft.note_finding(every.span, message, "if nuclei extracts the empty text")
        condition = found if is_filled is TRUE else is_filled
        findings.append(DraftFinding(name, condition, (every,), every.span))
    return merged(findings)


def _given(verdict: Term, findings: Sequence[DraftFinding]) -> tuple[DraftFinding, ...]:
    """The findings, without the tests that the step has made already."""
    known = set(terms.operands_of("and", verdict))

    def rest(condition: Term) -> Term:
        return all_of(part for part in terms.operands_of("and", condition) if part not in known)

    return tuple(finding._replace(condition=rest(finding.condition)) for finding in merged(findings))


def _with_evidence(
    verdict: Term, findings: Sequence[DraftFinding], matcher_names: set[str]
) -> tuple[DraftFinding, ...]:
    """A finding compiles to an extractor only if it asks for its evidence, even for some that is certain."""

    def asking(finding: DraftFinding) -> DraftFinding:
        certain = [value for value in finding.values if terms.is_never_empty(value.args[0])]
        filled = [terms.is_filled(value) for value in certain[:1] or finding.values]
        tests = terms.operands_of("and", all_of([verdict, finding.condition]))
        if any(test in filled for test in tests):
            return finding
        return finding._replace(condition=all_of([finding.condition, any_of(filled)]))

    return tuple(each if each.name in {"", *matcher_names} else asking(each) for each in findings)


def _with_named_test(finding: DraftFinding) -> DraftFinding:
    """A test that other findings negate is captured, so that it is written once."""
    test = finding.condition
    if not test.reads or test.awaits_callback:
        return finding
    return finding._replace(condition=terms.capture(f"is_{finding.name}", test, test.last_step, test.span))


def _narrowed(extract: Extract, verdict: Term) -> Extract:
    """Where the verdict needs all matches to be one version, the first stands for them all."""
    if extract.every is extract.first:
        return extract
    if is_only_match(extract.first, verdict.span) not in terms.operands_of("and", verdict):
        return extract
    found = terms.is_filled(extract.first) if terms.tested_for_content(extract.found) else extract.found
    return extract._replace(every=extract.first, found=found)


def _empty_unless_found(extract: Extract, verdict: Term) -> Extract:
    """`"v" + release` fails on nuclei if there is no release, where a rule would show the `v`."""
    text, found = extract.first.args[0], extract.found
    if extract.every is not extract.first or not terms.is_never_empty(text) or found.awaits_callback:
        return extract
    guards = [guard for guard in terms.operands_of("and", found) if not implies(verdict, guard)]
    if (needed := all_of(guards)) is TRUE:
        return extract
    first = extract.first
    shown = terms.call("if_else", first.span, needed, text, terms.EMPTY)
    step = max(first.last_step, shown.last_step)
    return extract._replace(every=terms.capture(terms.name_of(first), shown, step, first.span))


def _search_of(term: Term) -> tuple[Term, bytes | None] | None:
    """The text and the pattern of a `matches` or an `extract`, with no regard to the pattern's groups."""
    call = term.args[0] if isinstance(term, CaptureTerm) else term
    if call.is_call("extract") or (isinstance(call, SearchTerm) and call.value == "matches"):
        return call.args[0], patterns.select_group(terms.text_value(call.args[1]), 0)
    return None


def _is_found_whenever(condition: Term, extract: Extract) -> bool:
    """Whether the extractor has a value, and no empty one, where the condition holds. Errs towards False."""
    if isinstance(condition, LogicTerm):
        join = any if condition.value == "and" else all
        return join(_is_found_whenever(part, extract) for part in condition.args)
    if condition == terms.is_filled(extract.every) or implies(condition, terms.is_filled(extract.first)):
        return True
    search = _search_of(extract.first)
    if search is None or extract.found != terms.is_filled(extract.every):
        return False
    # Another test of the same pattern, or of what another extractor made of it.
    tested = condition.args[0] if condition.args else condition
    has_value = _search_of(tested) == search and implies(condition, terms.is_filled(tested))
    return has_value or _search_of(condition) == search


def _is_same_as_finding(verdict: Term, extract: Extract) -> bool:
    """Whether the verdict holds exactly when the extractor finds something."""
    search = _search_of(extract.first)
    ways = [way for way in terms.operands_of("or", verdict) if isinstance(way, SearchTerm)]
    return search is not None and search in map(_search_of, ways) and _is_found_whenever(verdict, extract)
