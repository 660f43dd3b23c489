"""`policyql try`."""

import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from policyql import ir
from policyql.cli.analysis import Options, analyse_file
from policyql.cli.console import exit_status, print_document, print_json, say, say_lines, show_diagnostics
from policyql.cli.files import InputFile, find_inputs, unreadable, without_outputs_among_sources
from policyql.cli.foreign import skip_uncovered
from policyql.cli.try_findings import finding_lines, shown_finding
from policyql.cli.try_folder import Loaded, show_all, try_all
from policyql.cli.try_run import NotRunError, Setup, run_rule
from policyql.cli.try_target import headers_of, ignored_parts, inputs_of, proxy_of, target_of
from policyql.diagnostics import Diagnostic, either, has_errors, quoted
from policyql.diagnostics.render import escape_controls
from policyql.evaluator import EvaluationError, Outcome, Scan, TcpMessage
from policyql.pipeline import Analysis
from policyql.testing.narration import narrate
from policyql.testing.places import line_of
from policyql.testing.records.input_hiding import InputHider

_NO_REPLAY = "the recorded test does not replay this run, so it needs editing"
_READ_IT = "whole answers may hold secrets of a form that is not masked: read the test before you commit it"


@click.command()
@click.argument("path", type=click.Path(readable=False, allow_dash=True))
@click.argument("url", required=False)
@click.option("--input", "assignments", multiple=True, metavar="NAME=VALUE", help="Set an input. May repeat.")
@click.option("--rule", "rule_id", metavar="ID", help="The rule to run, if PATH has several.")
@click.option(
    "--header", "-H", "header_lines", multiple=True, metavar="'NAME: VALUE'",
    help="Send this header with every http request. May repeat.",
)  # fmt: skip
@click.option("--proxy", metavar="URL", help="Connect through this HTTP proxy.")
@click.option(
    "--replay", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True),
    help="Take the answers from a HAR file or nuclei's JSONL, and contact nothing.",
)  # fmt: skip
@click.option(
    "--record", is_flag=True, help="Print a `test` block with what the clauses need of the answers."
)
@click.option(
    "--record-whole",
    is_flag=True,
    help="Record the whole answers. Only secrets of well-known forms are masked.",
)
@click.option("--allow-intrusive", is_flag=True, help="Run a rule that may change the server.")
@click.option(
    "--max-time", type=click.FloatRange(0, 86_400, min_open=True), default=120, show_default=True,
    metavar="SECONDS", help="The limit for each rule.",
)  # fmt: skip
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
def command(
    path: str,
    url: str | None,
    assignments: tuple[str, ...],
    rule_id: str | None,
    header_lines: tuple[str, ...],
    proxy: str | None,
    replay: str | None,
    record: bool,
    record_whole: bool,
    allow_intrusive: bool,
    max_time: float,
    form: str,
) -> None:
    """Run a rule, or a folder of them, against one server that you may test.

    For one rule, this shows why it fired or not. Only that host is contacted. With --replay, URL is needed
    only if the file has answers from several targets. The exit status is 0 whether or not a rule fires.
    """
    if replay and (header_lines or proxy):
        raise click.UsageError("`--replay` contacts nothing, so it takes neither `-H` nor `--proxy`")
    if url is None and not replay:
        raise click.UsageError("give the server's URL, or `--replay FILE`")
    if path == replay == "-":
        raise click.UsageError("standard input cannot hold both the rule and the traffic")
    files, diagnostics = find_inputs([path])
    is_folder = not any(file.is_named for file in files)
    rules = _load(without_outputs_among_sources(files), diagnostics)
    if has_errors(diagnostics) and not (is_folder and rules):
        _refuse(diagnostics, form)
    record = record or record_whole
    is_single = bool(rule_id) or not is_folder
    if record and not is_single:
        raise click.UsageError("a recording is for one rule: name its file, or give `--rule`")
    rules = [_chosen(rules, rule_id, is_folder)] if is_single else rules
    target = None if url is None else target_of(url)
    inputs = inputs_of(assignments, [each.rule for each in rules])
    setup = Setup(target, inputs, allow_intrusive, max_time, headers_of(header_lines))
    if proxy is not None:
        setup = setup._replace(proxy=proxy_of(proxy))
    if replay:
        from policyql.cli.traffic_file import load_traffic

        setup = setup._replace(traffic=load_traffic(replay))
    warnings = ignored_parts(url or "")
    if is_single:
        _try_one(rules[0], setup, warnings, form, record=record, whole=record_whole)
    show_all(try_all(rules, setup), diagnostics, warnings, form)
    sys.exit(exit_status(diagnostics))


def _try_one(
    loaded: Loaded, setup: Setup, about_url: list[str], form: str, *, record: bool, whole: bool
) -> NoReturn:
    file, analysis, rule = loaded
    try:
        scan, outcome, notices, about_rule = run_rule(rule, setup, for_recording=record)
    except NotRunError as error:
        raise click.UsageError(str(error)) from None
    except EvaluationError as error:
        raise click.ClickException(f"{line_of(error.span, analysis.sources)}: {error}") from None
    warnings = [*about_rule, *about_url, *notices]
    shown: Outcome | None
    if record:
        _require_answers(outcome, notices)
        shown, block = _recorded(file, analysis, rule, outcome, scan, whole)
        warnings += [_READ_IT] if whole else []
        warnings += [] if shown else [_NO_REPLAY]
    else:
        shown, block = InputHider(rule, outcome, scan).outcome(outcome), ""
    trace = narrate(shown, analysis.sources) if shown else []
    findings = [shown_finding(found, rule) for found in shown.findings] if shown else []
    if form == "json":
        more = {
            "reported": findings[0].reported if findings else {},
            "findings": [finding._asdict() for finding in findings],
            "trace": trace,
            "warnings": warnings,
        } | ({"test": block} if block else {})
        print_json(analysis.diagnostics, fired=outcome.fired, **more)
    else:
        show_diagnostics(analysis.diagnostics)
        for warning in warnings:
            say(f"warning: {warning}")
        verdict = f"{rule.id}: {'fired' if outcome.fired else 'silent'}"
        lines = [*trace, verdict, *finding_lines(findings)]
        if record:
            say_lines("\n".join(map(escape_controls, lines)))
        print_document(block if record else "".join(escape_controls(line) + "\n" for line in lines))
    sys.exit(0 if shown else 1)


def _load(files: Sequence[InputFile], diagnostics: list[Diagnostic]) -> list[Loaded]:
    """The rules of each file that has no error. Adds to `diagnostics`."""
    rules = []
    for file in files:
        try:
            analysis = analyse_file(file, file.read(), Options())
        except OSError as error:
            diagnostics.append(unreadable(file.name, error))
            continue
        if has_errors(analysis.diagnostics):
            diagnostics += skip_uncovered(file, analysis.diagnostics)
        else:
            rules += [Loaded(file, analysis, rule) for rule in analysis.rules]
    return rules


def _refuse(diagnostics: list[Diagnostic], form: str) -> NoReturn:
    if form == "json":
        print_json(diagnostics, fired=False)
    else:
        show_diagnostics(diagnostics)
    sys.exit(exit_status(diagnostics))


def _chosen(rules: list[Loaded], rule_id: str | None, is_folder: bool) -> Loaded:
    fitting = [each for each in rules if rule_id in (None, each.rule.id)]
    if len(fitting) == 1:
        return fitting[0]
    if is_folder:
        raise click.UsageError(
            f"the folder has {len(fitting) or 'no'} rules with the id {quoted(rule_id or '')}"
        )
    if not rules:
        raise click.UsageError("the file holds no rule")
    fault = f"the file has no rule {quoted(rule_id)}" if rule_id else "the file has several rules"
    raise click.UsageError(f"{fault}: give `--rule` with {either(each.rule.id for each in rules)}")


def _require_answers(outcome: Outcome, notices: list[str]) -> None:
    """Silence for want of an answer says nothing about the server, and would make a hollow test."""
    if outcome.fired:
        return
    exchanges = outcome.exchanges
    if any(exchange.answer is None for exchange in exchanges):
        reason = "; ".join(notices) or "a request got no answer in time"
    elif not exchanges:
        reason = "no request could be sent"
    elif all(
        isinstance(each.request, TcpMessage) and each.answer and not each.answer.body for each in exchanges
    ):
        reason = "the server accepted the connection and sent nothing"
    else:
        return
    raise click.ClickException(f"nothing was recorded: {escape_controls(reason)}")


def _recorded(
    file: InputFile, analysis: Analysis, rule: ir.Rule, outcome: Outcome, scan: Scan, whole: bool
) -> tuple[Outcome | None, str]:
    """The replay is shown in place of the live run, whose trace would hold the secrets."""
    from policyql.testing.records.recording import RuleFile, record
    from policyql.testing.records.reduction import NeedsRealText

    written = next(each for each in analysis.tree.rules if each.id.text == rule.id)
    context = RuleFile(analysis.tree.definitions, file.name, file.load)
    try:
        recording = record(rule, written, outcome, scan, whole, context)
    except NeedsRealText as error:
        line = f"{line_of(error.clause.span, analysis.sources)}: " if error.clause else ""
        verdict = "fired" if outcome.fired else "was silent"
        raise click.ClickException(
            f"the rule {verdict}, but nothing was recorded: {line}{error}. "
            "If the answers hold no secret, use `--record-whole`"
        ) from None
    return recording.replayed, recording.block
