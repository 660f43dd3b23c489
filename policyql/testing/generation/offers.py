"""Gives each `untested-clause` note the test that it asks for, in its help and as a fix."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from textwrap import dedent

from policyql import effort, ir
from policyql.diagnostics import Diagnostic
from policyql.evaluator import EvaluationError
from policyql.evaluator.scan import schemes_for
from policyql.formatter import format_item
from policyql.ir.build import TooLargeError
from policyql.pipeline import Analysis
from policyql.syntax import nodes
from policyql.testing.coverage import TestablePart, testable_parts, without_parts
from policyql.testing.generation.choosing import EFFORT, Chooser
from policyql.testing.generation.insertion import after_item
from policyql.testing.generation.wording import as_syntax
from policyql.testing.places import place_of
from policyql.testing.playing import play

CODE = "untested-clause"
# For one rule.
_MOST_OFFERS = 20
# A longer test is a fix, but is not printed.
_MOST_LINES_SHOWN = 30


def with_missing_tests(
    notes: Sequence[Diagnostic], rules: Sequence[ir.Rule], analysis: Analysis
) -> list[Diagnostic]:
    """The same notes, in order. One for which no test was found stays as it is."""
    by_place = {}
    for position, note in enumerate(notes):
        if note.code == CODE:
            written = note.related[0] if note.related else note.label
            by_place[written.file, written.line, written.column] = position
    offered = list(notes)
    for rule in (each for each in rules if each.tests):
        places = {
            place_of(part.span, analysis.sources): part for part in reversed(list(testable_parts(rule)))
        }
        wanted = [(by_place.pop(place), part) for place, part in places.items() if place in by_place]
        with (
            suppress(TooLargeError, EvaluationError, effort.EffortError, RecursionError),
            effort.ceiling(EFFORT),
        ):
            choosers = [Chooser(rule, scheme) for scheme in schemes_for(rule) if wanted]
            for position, part in sorted(wanted, key=lambda each: each[0])[:_MOST_OFFERS]:
                if test := _test_of(choosers, rule, part):
                    offered[position] = _offering(notes[position], test, rule, analysis)
    return offered


def _test_of(choosers: Sequence[Chooser], rule: ir.Rule, part: TestablePart) -> ir.Test | None:
    weakened = without_parts(rule, [part])
    candidates = (test for chooser in choosers for test in chooser.tests_for(part))
    return next((test for test in candidates if not play(weakened, test, None).passed), None)


def _offering(note: Diagnostic, test: ir.Test, rule: ir.Rule, analysis: Analysis) -> Diagnostic:
    """A fix can only edit the file that the note is in, and only after a test that is written there."""
    lines = format_item(as_syntax(test))
    items = (item for each in analysis.tree.rules if each.id.text == rule.id for item in each.items)
    written = [item for item in items if isinstance(item, nodes.Test)]
    fix = after_item(analysis.source, written[-1], lines) if written else None
    text = dedent(lines).rstrip("\n")
    how = "`policyql test --fix` adds" if fix else "you could add"
    if text.count("\n") < _MOST_LINES_SHOWN:
        return replace(note, help=f"{note.help}; {how} this one:\n{text}", fix=fix)
    return replace(note, help=f"{note.help}; {how} one", fix=fix) if fix else note
