"""Works out what `add-tests` would write for one file. The new text is compiled, and its tests are run."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Literal, NamedTuple

from policyql import ir
from policyql.cli.analysis import Options, analyse_file
from policyql.cli.companions import is_yaml
from policyql.cli.files import InputFile, unreadable
from policyql.cli.foreign import skip_uncovered
from policyql.cli.stamps import compiled_origin
from policyql.diagnostics import Diagnostic, Report, quoted
from policyql.evaluator import EvaluationError
from policyql.pipeline import Analysis
from policyql.source import TESTS_SUFFIX, looks_like_yaml
from policyql.syntax import nodes
from policyql.testing.generation import generate_tests
from policyql.testing.generation.insertion import appended, tests_file, with_insertions
from policyql.testing.playing import play

_CODE = "no-test-generated"
_HELP = "write a test by hand, or record one with `policyql try --record`"

# By a rule's id.
_Tests = Mapping[str, Sequence[nodes.Test]]


class RuleResult(NamedTuple):
    rule: str
    outcome: Literal["added", "has-tests", "not-covered"]
    # The names of those that were added.
    tests: tuple[str, ...] = ()
    reason: str = ""


class Addition(NamedTuple):
    file: InputFile
    diagnostics: list[Diagnostic]
    rules: list[RuleResult]
    # Where to write what. `original` is None for a file that must be new.
    path: str = ""
    content: bytes | None = None
    original: bytes | None = None

    @property
    def tests(self) -> int:
        return sum(len(each.tests) for each in self.rules)


def plan_for(options: Options, work: tuple[InputFile, bool]) -> Addition:
    """`work` is a file, and whether it is YAML that has tests elsewhere."""
    file, is_tested = work
    try:
        original = file.read()
        if is_yaml(file) and compiled_origin(Path(file.name)):
            return Addition(file, [_note_on_output(file)], [])
    except OSError as error:
        return Addition(file, [unreadable(file.name, error)], [])
    analysis = analyse_file(file, original, options)
    if is_tested:
        ids = [rule.id.text for rule in analysis.tree.rules] or [Path(file.name).stem]
        return Addition(file, [], [RuleResult(each, "has-tests") for each in ids])
    if errors := [found for found in analysis.diagnostics if found.severity == "error"]:
        return Addition(file, skip_uncovered(file, errors), [])
    return _Planner(file, original, analysis, options).plan()


def _note_on_output(file: InputFile) -> Diagnostic:
    message, help = "skipped: `policyql compile` wrote this file", "add tests to the rule that it came from"
    return Diagnostic(_CODE, "note", message, help, file.name, 1, 1, 1, 1)


class _Planner:
    def __init__(self, file: InputFile, original: bytes, analysis: Analysis, options: Options) -> None:
        self._file, self._original, self._analysis, self._options = file, original, analysis, options
        self._is_template = looks_like_yaml(analysis.source)
        beside = os.path.splitext(file.name)[0] + TESTS_SUFFIX  # noqa: PTH122
        self._target = InputFile(beside, file.root) if self._is_template else file
        # By a rule's id, why it gets no tests.
        self._reasons: dict[str, str] = {}

    def plan(self) -> Addition:
        tests = {
            rule.id: found
            for rule in self._analysis.rules
            if not rule.tests and (found := self._generate(rule))
        }
        content = None
        while tests:
            content = self._content(tests)
            if (passing := self._passing(tests, content)) == tests:
                break
            tests, content = passing, None
        report = Report(self._analysis.source)
        for rule in self._analysis.rules:
            if rule.id in self._reasons:
                message = f"no test for {quoted(rule.id)}: {self._reasons[rule.id]}"
                report.warning(_CODE, rule.span, message, _HELP)
        results = [self._result(rule, tests.get(rule.id, ())) for rule in self._analysis.rules]
        original = None if self._is_template else self._original
        return Addition(self._file, report.diagnostics, results, self._target.name, content, original)

    def _generate(self, rule: ir.Rule) -> Sequence[nodes.Test]:
        tests: Sequence[nodes.Test] = ()
        if self._is_template and len(self._analysis.rules) > 1:
            obstacle = "a file of tests is for one template, and this file holds several"
        elif self._is_template and os.path.lexists(self._target.name):
            obstacle = f"{quoted(Path(self._target.name).name)} exists already, and has no test for it"
        else:
            tests, obstacle = generate_tests(rule)
        if not tests:
            self._reasons[rule.id] = obstacle
        return tests

    def _content(self, tests: _Tests) -> bytes:
        if self._is_template:
            [own] = tests.values()
            return tests_file(Path(self._file.name).name, own).encode()
        source, written = self._analysis.source, self._analysis.tree.rules
        edits = [appended(source, rule, tests[rule.id.text]) for rule in written if rule.id.text in tests]
        return with_insertions(self._original, edits)

    def _passing(self, tests: _Tests, content: bytes) -> dict[str, Sequence[nodes.Test]]:
        """Those that pass as they are written. A rule whose first test does not is left with none."""
        again = analyse_file(self._target, content, self._options)
        if error := next((found for found in again.diagnostics if found.severity == "error"), None):
            self._reasons |= dict.fromkeys(tests, f"its tests would not compile: {error.message}")
            return {}
        passing: dict[str, Sequence[nodes.Test]] = {}
        for rule in (*again.rules, *filter(None, (each.rule for each in again.templates))):
            if rule.id in tests:
                verdicts = [_passes(rule, test) for test in rule.tests]
                if verdicts[0]:
                    passing[rule.id] = list(compress(tests[rule.id], verdicts))
        self._reasons |= {name: "its firing test does not pass" for name in tests if name not in passing}
        return passing

    def _result(self, rule: ir.Rule, tests: Sequence[nodes.Test]) -> RuleResult:
        if rule.tests:
            return RuleResult(rule.id, "has-tests")
        if not tests:
            return RuleResult(rule.id, "not-covered", reason=self._reasons[rule.id])
        names = (b"".join(part for part in test.name.parts if isinstance(part, bytes)) for test in tests)
        return RuleResult(rule.id, "added", tuple(name.decode() for name in names))


def _passes(rule: ir.Rule, test: ir.Test) -> bool:
    with suppress(EvaluationError):
        return play(rule, test, None).passed
    return False
