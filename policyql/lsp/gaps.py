"""Runs a rule's tests in the editor, to show the clauses that none of them depends on."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from policyql import effort
from policyql.diagnostics import Diagnostic, Report, has_errors
from policyql.pipeline import Analysis, Levels
from policyql.testing import run_rule

CODE = "untested-clause"
# About a tenth of a second while typing.
_EFFORT = 4_000_000


def untested_clauses(analysis: Analysis, levels: Levels) -> list[Diagnostic]:
    """There are none for a rule whose tests fail, read a file, or take too long."""
    severity = levels.get(CODE, "note")
    if severity is None or has_errors(analysis.diagnostics):
        return []
    report = Report(analysis.source)
    with suppress(effort.EffortError), effort.ceiling(_EFFORT):
        for rule in (each for each in analysis.rules if each.tests):
            run_rule(rule, analysis.sources, allow=["unused-reply"], report=report, decoys=False)
    return [replace(note, severity=severity) for note in report.diagnostics]


def with_fixes(diagnostics: Sequence[Diagnostic], analysis: Analysis) -> Sequence[Diagnostic]:
    """The search for a missing test is left until a quick fix is asked for."""
    if any(found.code == CODE for found in diagnostics):
        from policyql.testing.generation.offers import with_missing_tests

        offered = with_missing_tests(diagnostics, analysis.rules, analysis)
        # The editor knows each diagnostic by the words that it was sent.
        return [replace(old, fix=new.fix) for old, new in zip(diagnostics, offered, strict=True)]
    return diagnostics
