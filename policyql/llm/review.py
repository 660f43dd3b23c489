"""Judges a rule that a model wrote. The text is untrusted: nothing here opens a file or a connection."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import lru_cache
from threading import Lock
from typing import NamedTuple

from policyql import effort, ir
from policyql.diagnostics import Diagnostic, closest
from policyql.diagnostics.render import count
from policyql.llm import feedback
from policyql.llm.guide import Targets, target_list
from policyql.pipeline import Analysis, analyse
from policyql.source import Source, Span
from policyql.syntax import looks_like_yaml, nodes
from policyql.testing import run_rule

# More than fits in a reply of 16,000 tokens.
MOST_CHARACTERS = 64 * 1024
# About a second at worst, and some seventy times what a typical rule needs.
_EFFORT = 40_000_000
# The extension keeps the text from being read as YAML.
_NAME = "rule.pql"
# Later problems are only counted, so that the cache does not keep megabytes of them.
_WORDED = 50
_UNWORDED = "one more problem"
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

    @property
    def ok(self) -> bool:
        return self.stage is Stage.ACCEPTED

    @property
    def text(self) -> str:
        return feedback.accepted(self.summary, self.notes) if self.ok else feedback.rejected(self.problems)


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
            raise ValueError(f"`{name}` is not a lint or a decoy; {advice}")
    return names


def review(text: str, target: Targets = None, allow: str | Collection[str] = ()) -> Review:
    """Accepts one rule that checks with no warning, passes a test of each kind and fires on no decoy."""
    targets, allowed = target_list(target), allowed_names(allow)
    # One character past the limit is enough to refuse it, and is all that the cache has to hold.
    return _review(text[: MOST_CHARACTERS + 1], targets, allowed)


@lru_cache(maxsize=64)
def _review(text: str, targets: tuple[str, ...], allowed: frozenset[str]) -> Review:
    try:
        with bounded():
            verdict = _judge(analyse_untrusted(text, targets, allowed), targets, allowed)
    except UnfitError as error:
        return Review(Stage.UNREADABLE, (str(error),))
    worded, counted = verdict.problems[:_WORDED], verdict.problems[_WORDED:]
    return verdict._replace(problems=worded + (_UNWORDED,) * len(counted), notes=verdict.notes[:_WORDED])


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


def analyse_untrusted(text: str, targets: Sequence[str], allowed: Collection[str]) -> Analysis:
    """As `analyse` with lints, but raises `UnfitError` for YAML, `allow:` and `file()`."""
    if len(text) > MOST_CHARACTERS:
        raise UnfitError(f"The text is longer than {MOST_CHARACTERS:,} characters. Write a shorter rule.")
    if looks_like_yaml(Source(text)):
        raise UnfitError("This is YAML, not PolicyQL. Write `rule some-id { ... }` as in the examples.")
    analysis = analyse(text, _NAME, targets=targets, lint=True, levels=dict.fromkeys(allowed))
    for span, fault in _forbidden_uses(analysis):
        raise UnfitError(f"line {analysis.source.position(span.start)[0]}: {fault}")
    return analysis


def _forbidden_uses(analysis: Analysis) -> Iterator[tuple[Span, str]]:
    for item in (item for rule in analysis.tree.rules for item in rule.items):
        if isinstance(item, nodes.Field) and item.name.text == "allow":
            yield item.span, "only the operator can `allow:` a lint or a decoy. Remove it and fix the cause."
    # Spares most rules a walk of the whole tree.
    if "file" not in analysis.source.text:
        return
    for call in analysis.tree.walk():
        if isinstance(call, nodes.Call) and call.function.text == "file":
            yield call.span, "`file()` cannot be used here. Write the content as a string."


def _judge(analysis: Analysis, targets: Sequence[str], allowed: frozenset[str]) -> Review:
    diagnostics = analysis.diagnostics
    if len(analysis.tree.rules) > 1:
        return Review(Stage.PARSED, (f"Send one rule at a time, not {len(analysis.tree.rules)}.",))
    errors = [feedback.diagnostic(found) for found in diagnostics if found.severity == "error"]
    if not analysis.rules:
        stage = Stage.PARSED if analysis.tree.rules else Stage.UNREADABLE
        return Review(stage, tuple(errors) or (feedback.NO_RULE,))
    [rule] = analysis.rules
    warnings = [found for found in diagnostics if found.severity == "warning"]
    caveats = [found for found in warnings if _is_scanner_caveat(found, targets)]
    results = run_rule(rule, analysis.source, allow=allowed)
    problems = (
        *errors,
        *_missing_tests(rule),
        *(feedback.failure(result) for result in results if result.failed and result.kind == "test"),
        *(feedback.diagnostic(found) for found in warnings if not _is_scanner_caveat(found, targets)),
        *feedback.decoy_hits([result for result in results if result.failed and result.kind == "decoy"]),
    )
    if problems:
        return Review(Stage.PARSED if errors else Stage.COMPILED, problems)
    quiet = sum(result.kind == "decoy" and not result.allowed for result in results)
    summary = f"`{rule.id}` passes {count(len(rule.tests), 'test')} and is silent on {count(quiet, 'decoy')}"
    return Review(Stage.ACCEPTED, (), summary, tuple(map(feedback.diagnostic, caveats)))


def _is_scanner_caveat(warning: Diagnostic, targets: Sequence[str]) -> bool:
    """A backend warns of what its scanner does to a sound rule, which no repair is sure to avoid."""
    from policyql.diagnostics.catalog import entries

    entry = entries().get(warning.code)
    # Only a third party's backend has codes outside the catalogue.
    return entry is None or entry.area in targets


def _missing_tests(rule: ir.Rule) -> Iterator[str]:
    kinds = {test.fires for test in rule.tests}
    if True not in kinds:
        yield 'Add a `test "..." fires { ... }` whose server has the flaw.'
    if False not in kinds:
        yield 'Add a `test "..." silent { ... }` whose server is alike, but does not have the flaw.'
