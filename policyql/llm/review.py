"""Judges a rule that a model wrote. The text is untrusted: nothing here opens a file or a connection."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

from policyql import effort, ir
from policyql.diagnostics import Diagnostic, Report, closest, either, quoted
from policyql.diagnostics.render import count
from policyql.llm import feedback, near_misses
from policyql.llm.completion import PROOF_KEY, claims_proof, tests_in, with_operator_tests
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import Targets, target_list
from policyql.llm.libraries import TEXT_NAME, loader_of
from policyql.pipeline import Analysis, analyse
from policyql.source import Source, Span
from policyql.syntax import looks_like_yaml, nodes, parse
from policyql.testing import run_rule
from policyql.testing.playing import play
from policyql.traffic.actions import suspected_change

# More than fits in a reply of 16,000 tokens.
MOST_CHARACTERS = 64 * 1024
# About a second at worst, and some seventy times what a typical rule needs.
_EFFORT = 40_000_000
# Later problems are only counted, so that the cache does not keep megabytes of them.
_WORDED = 50
_UNWORDED = "one more problem"
# The built-ins that read a file, and what to write in their place.
_READERS = {"file": "the content as a string", "lines": "the values as a list"}
_NO_POLICY = (
    "The rule says `policy: true`, which the operator has not allowed. Remove it, and match something that "
    "only the real flaw produces."
)
_NO_CHANGES = (
    "and the operator allows no rule that changes its target. Show the flaw with requests that only read."
)
FORGED_PROOF = f"Only PolicyQL writes `{PROOF_KEY}`, once real servers have proved a rule. Remove it."
_STATE_CHANGE = "undeclared-state-change"
_one_at_a_time = Lock()


class Stage(IntEnum):
    """How far a text got."""

    UNREADABLE = 0
    PARSED = 1
    COMPILED = 2
    ACCEPTED = 3


class Review(NamedTuple):
    stage: Stage
    # Each is a few lines that say what is wrong and what to write.
    problems: tuple[str, ...] = ()
    summary: str = ""
    notes: tuple[str, ...] = ()
    # The text that was judged, with the operator's tests and any recordings. Empty if it must not be run.
    rule: str = ""
    # For an accepted rule, a key of `feedback.EVIDENCE`.
    evidence: str = "own-tests"
    # What real servers answered.
    observed: str = ""

    @property
    def is_fit_to_run(self) -> bool:
        return bool(self.rule)

    @property
    def ok(self) -> bool:
        return self.stage is Stage.ACCEPTED

    @property
    def text(self) -> str:
        if self.ok:
            return feedback.accepted(self.summary, self.notes, self.evidence)
        return "\n".join(filter(None, [feedback.rejected(self.problems), self.observed]))


class UnfitError(Exception):
    """The text is refused before it is checked."""


def allowed_names(allow: str | Collection[str]) -> frozenset[str]:
    """Raises `ValueError` for a name that is not a lint or a decoy."""
    names = frozenset([allow] if isinstance(allow, str) else allow)
    if names:
        from policyql.diagnostics.catalog import silenceable

        known = silenceable()
        for name in sorted(names.difference(known)):
            advice = f"did you mean `{near}`?" if (near := closest(name, known)) else "see `policyql explain`"
            if name == "policy":
                advice = "`policy: true` is allowed by `--allow-policy`, or in Python by `allow_policy=True`"
            raise ValueError(f"`{name}` is not a lint or a decoy; {advice}")
    return names


def review(
    text: str, target: Targets = None, allow: str | Collection[str] = (), grants: Grants = NO_GRANTS
) -> Review:
    """Accepts one rule that checks with no warning, passes a test of each kind and fires on no decoy.

    Where the grants name servers, that is only half of the verdict: `Examiner` adds the rest.
    """
    targets, allowed = target_list(target), allowed_names(allow)
    # One character past the limit is enough to refuse it, and is all that the cache has to hold.
    return _review(text[: MOST_CHARACTERS + 1], targets, allowed, grants)


@lru_cache(maxsize=64)
def _review(text: str, targets: tuple[str, ...], allowed: frozenset[str], grants: Grants) -> Review:
    try:
        with bounded():
            _refuse_too_long(text)
            text = with_operator_tests(text, grants.tests, grants.recorded_verdicts)
            analysis = _analyse(text, targets, allowed, grants)
            if any(map(claims_proof, analysis.rules)):
                raise UnfitError(FORGED_PROOF)
            verdict = _judge(analysis, targets, allowed, grants)
    except UnfitError as error:
        return Review(Stage.UNREADABLE, (str(error),))
    worded, counted = verdict.problems[:_WORDED], verdict.problems[_WORDED:]
    return verdict._replace(problems=worded + (_UNWORDED,) * len(counted), notes=verdict.notes[:_WORDED])


def review_proved(text: str, targets: Sequence[str], allowed: Collection[str], grants: Grants) -> Review:
    """For a draft to which the recordings and the proof have been added. It must pass as it will be saved."""
    try:
        with bounded():
            return _judge(_analyse(text, targets, allowed, grants), targets, frozenset(allowed), grants)
    except UnfitError as error:
        return Review(Stage.COMPILED, (str(error),))


@contextmanager
def bounded() -> Iterator[None]:
    """Surrounds all work on a model's text. Raises `UnfitError` when that takes too much."""
    try:
        with _one_at_a_time, effort.ceiling(_EFFORT):
            yield
    except effort.EffortError:
        raise UnfitError(
            "The rule takes too much work to test. Use smaller values and shorter lists."
        ) from None


def analyse_untrusted(
    text: str, targets: Sequence[str], allowed: Collection[str], grants: Grants = NO_GRANTS
) -> Analysis:
    """As `analyse` with lints, but raises `UnfitError` for YAML and for what the operator has not granted."""
    _refuse_too_long(text)
    return _analyse(text, targets, allowed, grants)


def _refuse_too_long(text: str) -> None:
    if len(text) > MOST_CHARACTERS:
        raise UnfitError(f"The text is longer than {MOST_CHARACTERS:,} characters. Write a shorter rule.")


def _analyse(text: str, targets: Sequence[str], allowed: Collection[str], grants: Grants) -> Analysis:
    source = Source(text)
    if looks_like_yaml(source):
        raise UnfitError("This is YAML, not PolicyQL. Write `rule some-id { ... }` as in the examples.")
    loader = None
    if grants.libraries:
        # The loader also holds the files that the libraries bring in, so the text must not get to ask it.
        _refuse_forbidden(parse(source, Report(source)), source, grants)
        loader = loader_of(grants.libraries)
    levels = dict(grants.levels) | dict.fromkeys(allowed)
    if grants.refuses_intrusive:
        levels[_STATE_CHANGE] = "warning"
    analysis = analyse(text, TEXT_NAME, targets=targets, lint=True, levels=levels, loader=loader)
    _refuse_forbidden(analysis.tree, analysis.source, grants)
    # The typed rule has the field wherever it was written, even in a library.
    if not grants.policy and any(rule.info.policy for rule in analysis.rules):
        raise UnfitError(_NO_POLICY)
    return analysis._replace(diagnostics=[_without_other_files(found) for found in analysis.diagnostics])


def _refuse_forbidden(tree: nodes.File, source: Source, grants: Grants) -> None:
    for span, fault in _forbidden_uses(tree, source, [library.name for library in grants.libraries]):
        raise UnfitError(f"line {source.position(span.start)[0]}: {fault}")


def _forbidden_uses(tree: nodes.File, source: Source, libraries: Sequence[str]) -> Iterator[tuple[Span, str]]:
    for block in tree.tests:
        yield block.span, "`tests` is for YAML templates. Write a rule, with each `test` inside it."
    # The checker refuses an `allow:` in any other place.
    for item in (item for rule in tree.rules for item in rule.items):
        if isinstance(item, nodes.Field) and item.name.text == "allow":
            yield item.span, "only the operator can `allow:` a lint or a decoy. Remove it and fix the cause."
    for use in tree.definitions:
        if isinstance(use, nodes.Use) and used_path(use) not in libraries:
            choice = f"Use {either(libraries)}." if libraries else "There is none, so remove this line."
            yield use.span, f"`use` can name only a library that the operator offers. {choice}"
    # Spares most rules a walk of the whole tree.
    if not any(name in source.text for name in _READERS):
        return
    for call in tree.walk():
        if isinstance(call, nodes.Call) and (instead := _READERS.get(call.function.text)):
            yield call.span, f"`{call.function.text}()` cannot be used here. Write {instead}."


def used_path(use: nodes.Use) -> str | None:
    """The path as the checker will read it, or None if it is computed."""
    match use.path.parts:
        case (bytes(path),):
            return posixpath.normpath(path.decode(errors="replace"))
    return None


def _without_other_files(found: Diagnostic) -> Diagnostic:
    """A label shows a line of its file."""
    own = tuple(label for label in found.related if label.file == TEXT_NAME)
    return found if len(own) == len(found.related) else replace(found, related=own)


def _judge(
    analysis: Analysis, targets: Sequence[str], allowed: frozenset[str], grants: Grants = NO_GRANTS
) -> Review:
    diagnostics = analysis.diagnostics
    if len(analysis.tree.rules) > 1:
        return Review(Stage.PARSED, (f"Send one rule at a time, not {len(analysis.tree.rules)}.",))
    errors = [feedback.diagnostic(found) for found in diagnostics if found.severity == "error"]
    if not analysis.rules:
        stage = Stage.PARSED if analysis.tree.rules else Stage.UNREADABLE
        return Review(stage, tuple(errors) or (feedback.NO_RULE,))
    [rule] = analysis.rules
    if grants.refuses_intrusive and (harm := harm_in(rule, diagnostics)):
        return Review(Stage.PARSED, (harm, *errors))
    warnings = [found for found in diagnostics if found.severity == "warning"]
    caveats = [found for found in warnings if _is_scanner_caveat(found, targets)]
    # Not `analysis.sources`, with which a trace would name the files that a library brings in.
    results = run_rule(rule, analysis.source, allow=allowed)
    problems = (
        *errors,
        *_missing_tests(rule, grants),
        *(feedback.failure(result) for result in results if result.failed and result.kind == "test"),
        *(feedback.diagnostic(found) for found in warnings if not _is_scanner_caveat(found, targets)),
        *feedback.decoy_hits([result for result in results if result.failed and result.kind == "decoy"]),
    )
    if not any(result.failed for result in results if result.kind == "test"):
        problems += tuple(_faults_in_tests(rule, grants))
    if problems:
        runnable = "" if errors else analysis.source.text
        return Review(Stage.PARSED if errors else Stage.COMPILED, problems, rule=runnable)
    quiet = sum(result.kind == "decoy" and not result.allowed for result in results)
    decoys = "as a policy meets no decoys" if rule.info.policy else f"is silent on {count(quiet, 'decoy')}"
    summary = f"`{rule.id}` passes {count(len(rule.tests), 'test')} and {decoys}"
    for target, files in Counter(output.target for output in analysis.outputs).items():
        summary += f"; it compiles to {files} files for {target}" if files > 1 else ""
    notes = tuple(map(feedback.diagnostic, caveats))
    return Review(Stage.ACCEPTED, (), summary, notes, analysis.source.text, _evidence(grants))


def _evidence(grants: Grants) -> str:
    if not grants.servers:
        return "operator-tests" if grants.tests else "own-tests"
    return "servers" if len(grants.recorded_verdicts) == 2 else f"{grants.servers[0].kind}-only"


def harm_in(rule: ir.Rule, diagnostics: Sequence[Diagnostic]) -> str | None:
    """Why the rule is not read-only. The lint's own advice, to mark it as intrusive, would lead nowhere."""
    for found in diagnostics:
        if found.code == _STATE_CHANGE:
            return f"line {found.line}: {found.message.partition(', but the rule')[0]}, {_NO_CHANGES}"
    return f"The rule says `intrusive: true`, {_NO_CHANGES}" if rule.info.intrusive else None


def _faults_in_tests(rule: ir.Rule, grants: Grants) -> Iterator[str]:
    """What shows only when the tests are played. A secured server is a better near miss than any test."""
    plays = [play(rule, test, None) for test in rule.tests]
    requests = (request for played in plays for request in played.outcome.requests)
    if grants.refuses_intrusive and (change := next(filter(None, map(suspected_change, requests)), None)):
        yield f"In a test the rule sends {quoted(change)}, {_NO_CHANGES}"
    if False not in grants.recorded_verdicts and not all(test.fires for test in rule.tests):
        is_operators = bool(grants.tests) and not all(test.fires for test in tests_in(grants.tests))
        yield from near_misses.weaknesses(rule, plays, needs_near_miss=not is_operators)


def _is_scanner_caveat(warning: Diagnostic, targets: Sequence[str]) -> bool:
    """A backend warns of what its scanner does to a sound rule, which no repair is sure to avoid."""
    from policyql.diagnostics.catalog import entries

    entry = entries().get(warning.code)
    # Only a third party's backend has codes outside the catalogue.
    return entry is None or entry.area in targets


def _missing_tests(rule: ir.Rule, grants: Grants) -> Iterator[str]:
    kinds = {test.fires for test in rule.tests} | grants.recorded_verdicts
    if True not in kinds:
        yield 'Add a `test "..." fires { ... }` whose server has the flaw.'
    if False not in kinds:
        yield 'Add a `test "..." silent { ... }` whose server is alike, but does not have the flaw.'
