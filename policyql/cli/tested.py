"""Runs the tests and decoys of many files, and counts each template once, wherever its tests are."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from policyql import ir
from policyql.cli import repeated_ids
from policyql.cli.analysis import Options, analyse_file
from policyql.cli.companions import is_yaml, named_templates, tests_beside
from policyql.cli.console import with_progress
from policyql.cli.files import InputFile, unreadable
from policyql.cli.foreign import skip_uncovered
from policyql.cli.workers import ordered_map
from policyql.diagnostics import Diagnostic, Report, has_errors, quoted
from policyql.pipeline import Analysis
from policyql.source import NOWHERE, TESTS_SUFFIX, SourceMap, Span
from policyql.testing import Result, run_rule
from policyql.testing.runner import placed

if TYPE_CHECKING:
    from policyql.engines.nuclei.engine import Case, OriginalCase
    from policyql.template_tests import TemplateTests

# With these the template is broken. With the importer's other errors it only goes beyond our language.
_BROKEN = ("malformed-template", "unknown-key", "template-never-fires", "unreadable-helper")


class TestedRule(NamedTuple):
    id: str
    # The place of the id, as the error that it gets for having no tests.
    if_untested: Diagnostic
    has_tests: bool = False
    is_policy: bool = False


class Tested(NamedTuple):
    """A file of rules, or a template. The results of a template's tests name the file that they are in."""

    file: InputFile
    diagnostics: list[Diagnostic]
    results: Sequence[Result] = ()
    rules: Sequence[TestedRule] = ()
    # For another engine to run: one for each result that is a test, in the same order.
    cases: Sequence["Case | OriginalCase"] = ()


class _FileOutcome(NamedTuple):
    entries: list[Tested]
    # The real paths of the templates that it has tests for, even if those have errors.
    templates: frozenset[str] = frozenset()


def test_files(files: Sequence[InputFile], options: Options, jobs: int | None) -> list[Tested]:
    """A template that is named outright brings the tests beside it. With a target, the cases are kept."""
    given = {os.path.realpath(file.name): file for file in files}
    beside = [tests_beside(file) for file in files if file.is_named]
    brought = [file for file in beside if file and os.path.realpath(file.name) not in given]

    def run(some: Sequence[InputFile]) -> dict[InputFile, _FileOutcome]:
        outcomes = with_progress(ordered_map(partial(_test_file, options), some, jobs), some, "testing")
        return dict(zip(some, list(outcomes), strict=True))

    outcomes = run([*(file for file in files if not is_yaml(file)), *brought])
    covered = {path for outcome in outcomes.values() for path in outcome.templates}
    outcomes |= run([file for path, file in given.items() if is_yaml(file) and path not in covered])
    merged: dict[str, Tested] = {}
    for file in (*files, *brought):
        for entry in outcomes[file].entries if file in outcomes else ():
            path = os.path.realpath(entry.file.name)
            # A file that was only brought along may test other templates too.
            if file not in brought or path in given or entry.file == file:
                merged[path] = _joined(merged[path], entry) if path in merged else entry
    return list(merged.values())


def with_repeated_ids(tested: Sequence[Tested]) -> list[Tested]:
    """Adds an error for each id that an earlier file has."""
    added: list[list[Diagnostic]] = [[] for _ in tested]
    claims = [(rule.id, (index, rule)) for index, each in enumerate(tested) for rule in each.rules]
    for (first, _), (later, rule) in repeated_ids.clashes(claims):
        if first != later:
            message = repeated_ids.already_used(rule.id, tested[first].file.name)
            added[later].append(
                replace(rule.if_untested, code=repeated_ids.CODE, message=message, help=repeated_ids.HELP)
            )
    return [
        each._replace(diagnostics=each.diagnostics + more) for each, more in zip(tested, added, strict=True)
    ]


def with_tests_required(tested: Tested) -> Tested:
    missing = [rule.if_untested for rule in tested.rules if not rule.has_tests]
    return tested._replace(diagnostics=tested.diagnostics + missing)


def _test_file(options: Options, file: InputFile) -> _FileOutcome:
    try:
        analysis = analyse_file(file, file.read(), options)
    except OSError as error:
        return _FileOutcome([Tested(file, [unreadable(file.name, error)])])
    if analysis.tree.tests or (file.name.endswith(TESTS_SUFFIX) and has_errors(analysis.diagnostics)):
        return _test_templates(file, analysis, options)
    results, notes = _run(analysis.rules, analysis, file, options)
    rules = [_described(rule.id, rule.span, analysis.sources, rule) for rule in analysis.rules]
    cases = []
    if options.targets:
        from policyql.engines.nuclei.engine import Case

        settings = (options.target_settings or {}).get("nuclei")
        cases = [
            Case(rule, test, file.read_beside, settings) for rule in analysis.rules for test in rule.tests
        ]
    diagnostics = skip_uncovered(file, analysis.diagnostics) + notes
    return _FileOutcome([Tested(file, diagnostics, results, rules, cases)])


def _run(
    rules: Sequence[ir.Rule], analysis: Analysis, file: InputFile, options: Options
) -> tuple[list[Result], list[Diagnostic]]:
    """The results, and the notes on what the tests leave out."""
    sources, report = analysis.sources, Report(analysis.source)
    allowed = [name for name, level in (options.levels or {}).items() if level is None]
    results = [
        result for rule in rules for result in run_rule(rule, sources, file.read_beside, allowed, report)
    ]
    notes = _at_their_levels(report.diagnostics, options)
    if any(note.code == "untested-clause" for note in notes):
        from policyql.testing.generation.offers import with_missing_tests

        notes = with_missing_tests(notes, rules, analysis)
    return results, notes


def _at_their_levels(notes: Iterable[Diagnostic], options: Options) -> list[Diagnostic]:
    levels = options.levels or {}
    return [
        replace(note, severity=level) for note in notes if (level := levels.get(note.code, note.severity))
    ]


def _described(rule_id: str, span: Span, sources: SourceMap, rule: ir.Rule | None) -> TestedRule:
    report = Report(sources.source_of(span))
    help = "write a `fires` and a `silent` test, or start from those that `policyql add-tests` gives"
    report.error("missing-tests", span.in_file(0), f"{quoted(rule_id)} has no tests", help)
    return TestedRule(
        rule_id, report.diagnostics[0], bool(rule and rule.tests), bool(rule and rule.info.policy)
    )


def _test_templates(file: InputFile, analysis: Analysis, options: Options) -> _FileOutcome:
    entries = [_test_template(file, each, analysis, options) for each in analysis.templates]
    paths = {path for path, _ in named_templates(file, analysis.tree)}
    if analysis.diagnostics:
        entries.insert(0, Tested(file, analysis.diagnostics))
    if not paths:
        # It does not parse, so only its name tells what it is for.
        paths = {os.path.realpath(file.name.removesuffix(TESTS_SUFFIX) + end) for end in (".yaml", ".yml")}
    return _FileOutcome(entries, frozenset(paths))


def _test_template(file: InputFile, tests: "TemplateTests", analysis: Analysis, options: Options) -> Tested:
    sources = analysis.sources
    template, rule = InputFile(tests.source.name, file.root), tests.rule
    errors = [found for found in tests.diagnostics if found.severity == "error"]
    if rule:
        results, notes = _run([rule], analysis, file, options)
        said = _at_their_levels(
            [found for found in tests.diagnostics if found.code not in tests.allow], options
        )
        diagnostics, described = said + notes, _described(rule.id, rule.span, sources, rule)
    else:
        results = [placed(_not_run(tests.id, test, errors[0]), sources) for test in tests.tests]
        # nuclei is the better judge of what it can load.
        diagnostics = [] if options.targets else [found for found in errors if found.code in _BROKEN]
        described = _described(tests.id, NOWHERE, SourceMap(tests.source), None)
    cases = []
    if options.targets:
        from policyql.engines.nuclei.engine import OriginalCase

        readers = file.read_beside, template.read_word_list
        cases = [OriginalCase(tests.source.text, rule, test, *readers) for test in tests.tests]
    results = [result._replace(file=result.file or file.name) for result in results]
    return Tested(template, diagnostics, results, [described._replace(has_tests=bool(tests.tests))], cases)


def _not_run(rule_id: str, test: ir.Test, error: Diagnostic) -> Result:
    cause = f"{error.message} ({error.code}, line {error.line})"
    reason = f"not run, since the template cannot be imported: {cause}; try `--engine nuclei`"
    return Result(rule_id, test.name, "test", False, test.span, reason, skipped=True)


def _joined(first: Tested, second: Tested) -> Tested:
    """Two files test one template. Either may allow a decoy, and either may test a clause."""
    results = [*first.results, *second.results]
    decoys: dict[str, Result] = {}
    for result in results:
        if result.kind == "decoy" and (result.name not in decoys or result.passed):
            decoys[result.name] = result
    with_tests = [each for each in (first, second) if any(rule.has_tests for rule in each.rules)]
    diagnostics = [
        found
        for found in {str(each): each for each in first.diagnostics + second.diagnostics}.values()
        if found.code != "untested-clause" or all(_has_alike(each, found) for each in with_tests)
    ]
    tests = [result for result in results if result.kind == "test"]
    rules = (with_tests or [first])[0].rules
    return Tested(first.file, diagnostics, [*tests, *decoys.values()], rules, [*first.cases, *second.cases])


def _has_alike(tested: Tested, found: Diagnostic) -> bool:
    """The test that a note offers may differ from file to file."""
    return str(found) in map(str, tested.diagnostics)
