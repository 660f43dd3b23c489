"""`policyql try` on a folder: every rule against one server."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal, NamedTuple

from policyql import ir
from policyql.cli.console import print_document, print_json, say, show_diagnostics, with_progress
from policyql.cli.files import InputFile
from policyql.cli.try_findings import ShownFinding, finding_lines, shown_finding
from policyql.cli.try_run import NotRunError, Setup, run_rule
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import count, escape_controls
from policyql.evaluator import EvaluationError
from policyql.pipeline import Analysis
from policyql.testing.records.input_hiding import InputHider

# Few enough for a small server, and enough that rules which wait for a timeout do not hold up the rest.
_RULES_AT_ONCE = 8


class Loaded(NamedTuple):
    """A rule, and where it comes from."""

    file: InputFile
    analysis: Analysis
    rule: ir.Rule


class Tried(NamedTuple):
    """Its fields are those of the JSON output."""

    rule: str
    file: str
    # A rule that got no answer at all says nothing about the server, so it does not count as silent.
    outcome: Literal["fired", "silent", "unanswered", "skipped"]
    findings: list[ShownFinding]
    # For a rule that was skipped, the reason.
    warnings: list[str]


def try_all(rules: Sequence[Loaded], setup: Setup) -> list[Tried]:
    pool = ThreadPoolExecutor(_RULES_AT_ONCE)
    try:
        return list(with_progress(pool.map(partial(_try, setup), rules), rules, "trying"))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def show_all(results: Sequence[Tried], diagnostics: list[Diagnostic], warnings: list[str], form: str) -> None:
    if form == "json":
        entries = [
            each._asdict()
            | {"fired": each.outcome == "fired", "findings": [found._asdict() for found in each.findings]}
            for each in results
        ]
        print_json(
            diagnostics, fired=any(each.findings for each in results), results=entries, warnings=warnings
        )
        return
    show_diagnostics(diagnostics)
    for warning in [*warnings, *_grouped_warnings(results)]:
        say(f"warning: {warning}")
    for each in results:
        lines = [f"{each.rule}: fired", *finding_lines(each.findings)] if each.findings else []
        print_document("".join(escape_controls(line) + "\n" for line in lines))
    outcomes = Counter(each.outcome for each in results)
    others = [f"{outcomes[name]:,} {name}" for name in ("silent", "unanswered", "skipped") if outcomes[name]]
    say(f"{count(len(results), 'rule')}: " + ", ".join([f"{outcomes['fired']:,} fired", *others]))


def _try(setup: Setup, loaded: Loaded) -> Tried:
    rule, name = loaded.rule, loaded.file.name
    try:
        run = run_rule(rule, setup)
    except (NotRunError, EvaluationError) as error:
        return Tried(rule.id, name, "skipped", [], [str(error)])
    shown = InputHider(rule, run.outcome, run.scan).outcome(run.outcome)
    findings = [shown_finding(found, rule) for found in shown.findings]
    warnings = [*run.warnings, *run.notices]
    if findings:
        return Tried(rule.id, name, "fired", findings, warnings)
    is_answered = any(exchange.answer is not None for exchange in shown.exchanges)
    return Tried(rule.id, name, "silent" if is_answered else "unanswered", [], warnings)


def _grouped_warnings(results: Sequence[Tried]) -> list[str]:
    """Each text once, with the rules that drew it."""
    rules_by_warning: dict[str, list[str]] = {}
    for each in results:
        for warning in each.warnings:
            text = f"skipped: {warning}" if each.outcome == "skipped" else warning
            rules_by_warning.setdefault(text, []).append(each.rule)
    return [
        f"{first}{f' and {len(others):,} more' if others else ''}: {warning}"
        for warning, (first, *others) in rules_by_warning.items()
    ]
