"""Runs the stages in order, from a file's content to typed rules and each target's output."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from policyql import effort, ir, limits
from policyql.analysis.constructs import uses_of
from policyql.analysis.findings import may_give_several
from policyql.analysis.growth import refuse_growth
from policyql.analysis.sizes import attempt_counts, nested_size, unrolled_text_size
from policyql.backends import Document, Target, load_target
from policyql.diagnostics import CompileError, Diagnostic, Report, Severity, has_errors, quoted
from policyql.ir.build import TooLargeError
from policyql.ir.rewrite import map_steps
from policyql.ir.walk import rule_expressions, subexpressions
from policyql.semantics import Loader, check_file, report_too_large
from policyql.source import NOWHERE, EncodingError, Source, SourceMap, Span, decode
from policyql.syntax import looks_like_yaml, nodes, parse
from policyql.syntax.comments import keep_comments

if TYPE_CHECKING:
    from policyql.template_tests import TemplateTests

# Reads a word list that a template names, or raises OSError. Only the command line supplies one.
ReadWordList = Callable[[str], bytes]
# Overrides for warnings and notes by code; None turns one off.
Levels = Mapping[str, Severity | None]
# By target, its own settings.
TargetSettings = Mapping[str, Mapping[str, object]]


class Output(NamedTuple):
    target: str
    rule_id: str
    file_name: str
    text: str


class Analysis(NamedTuple):
    source: Source
    # Holds only the rules that the grammar accepts.
    tree: nodes.File
    # Holds only the rules that are free of all errors, except those of a target.
    rules: list[ir.Rule]
    outputs: list[Output]
    diagnostics: list[Diagnostic]
    # The file, and the libraries and definitions that the rules' spans may point into.
    sources: SourceMap
    # For a file of `tests` blocks, which has no rules or outputs of its own.
    templates: Sequence["TemplateTests"] = ()


def analyse(
    content: str | bytes,
    name: str = "<string>",
    *,
    targets: Sequence[str] = (),
    lint: bool = False,
    validate: bool = False,
    author: str | None = None,
    levels: Levels | None = None,
    read_word_list: ReadWordList | None = None,
    loader: Loader | None = None,
    target_settings: TargetSettings | None = None,
) -> Analysis:
    """Never raises for bad content. Without `lint`, the only warnings are about what a target does."""
    backends = [load_target(target).with_settings((target_settings or {}).get(target)) for target in targets]
    report = open_source(content, name)
    tree = nodes.File(()) if report.error_count else read_tree(report, read_word_list, lint)
    misspelt = report.error_count > 0 and not looks_like_yaml(report.source)
    if tree.tests:
        from policyql.template_tests import check_template_tests

        templates = check_template_tests(tree, report, loader, read_word_list, lint)
        diagnostics = _after_allow(report, tree, levels or {})
        return Analysis(report.source, tree, [], [], diagnostics, report.sources, templates)
    rules = check_file(tree, report, lint=lint and not misspelt, author=author, loader=loader)
    # After a syntax error the tree is a guess: good enough to find more errors, but not to be used.
    rules = [] if misspelt else [rule for rule in rules if _is_within_limits(rule, report)]
    outputs = []
    for rule in rules:
        _spend_on_passes(rule, len(backends) + 1 if lint else len(backends))
        if lint:
            from policyql.lints import lint_rule

            lint_rule(rule, report)
        outputs += [output for target in backends for output in emit(rule, target, report, validate)]
    diagnostics = _after_allow(report, tree, levels or {})
    return Analysis(report.source, tree, rules, outputs, diagnostics, report.sources)


def compile_outputs(
    content: str | bytes,
    name: str,
    target: str,
    loader: Loader | None = None,
    settings: Mapping[str, object] | None = None,
) -> list[Output]:
    """Raises `CompileError` in place of a partial result."""
    analysis = analyse(
        content, name, targets=[target], loader=loader, target_settings={target: settings or {}}
    )
    if has_errors(analysis.diagnostics):
        raise CompileError(analysis.diagnostics)
    return analysis.outputs


def as_one_stream(outputs: Sequence[Output]) -> str:
    return "---\n".join(output.text for output in outputs)


def open_source(content: str | bytes, name: str) -> Report:
    """A report on the decoded text. If it holds an error, there is nothing to parse."""
    if len(content) > limits.FILE_BYTES:
        report = Report(Source("", name))
        message = f"the file is larger than {limits.FILE_BYTES // limits.MIB} MiB"
        report.error("file-too-large", NOWHERE, message, "split it into several files")
        return report
    try:
        if isinstance(content, bytes):
            return Report(decode(content, name))
        content.encode()
        return Report(Source(content, name))
    except EncodingError as error:
        before, message = error.before, str(error)
    except UnicodeEncodeError as error:
        before, message = error.object[: error.start], "the text holds a lone surrogate, which is not Unicode"
    report = Report(Source(before, name))
    end = len(report.source.text)
    help = "save the file as UTF-8; encodings such as Windows-1252 or GBK cannot be told apart"
    report.error("bad-encoding", Span(end, end), message, help)
    return report


def read_tree(report: Report, read_word_list: ReadWordList | None = None, lint: bool = False) -> nodes.File:
    """Parses PolicyQL, or imports nuclei or xray YAML."""
    if not looks_like_yaml(report.source):
        return parse(report.source, report)
    from policyql.importers import import_yaml

    return import_yaml(report.source, report, read_word_list=read_word_list, lint=lint)


def _is_within_limits(rule: ir.Rule, report: Report) -> bool:
    try:
        refuse_growth(rule)
    except TooLargeError as error:
        report_too_large(error.span, report)
        return False
    return True


def _spend_on_passes(rule: ir.Rule, passes: int) -> None:
    """The lints and each backend read every node and byte of a rule, and may do so for each row of a loop."""
    if effort.is_counted():
        roots = rule_expressions(rule)
        operations = 2 * len(subexpressions(*roots)) + nested_size(*roots) // 2 + 16 * len(rule.steps)
        effort.spend(passes * 24 * unrolled_text_size(rule), passes * operations)
        if rule.findings:
            _spend_on_findings(rule, passes)


def _spend_on_findings(rule: ir.Rule, passes: int) -> None:
    """Each finding is read for each row, and may get a copy of all that is not in a finding."""
    for_rows = sum(attempts * len(step.findings) for step, attempts in attempt_counts(rule))
    shared = rule.replace(condition=map_steps(rule.condition, lambda step: step.replace(findings=())))
    copy = len(subexpressions(*rule_expressions(shared))) + 4 * len(rule.steps)
    copies = passes * len(rule.findings)
    effort.spend(copies * 4 * unrolled_text_size(shared), copies * copy + passes * for_rows)


def emit(rule: ir.Rule, target: Target, report: Report, validate: bool) -> list[Output]:
    """The rule's files for one target, or none of them."""
    errors_before = report.error_count
    if _refuse_lacking(rule, target, report):
        return []
    try:
        if target.optimised:
            from policyql.optimiser import optimise

            rule = optimise(rule)
        if target.lower_files and may_give_several(rule):
            lowered = target.lower_files(rule, report)
        else:
            lowered = {"": target.lower(rule, report)}
    except TooLargeError as error:
        report_too_large(error.span, report)
        return []
    if validate and report.error_count == errors_before:
        for document in lowered.values():
            _validate(document, rule, target, report)
    if report.error_count > errors_before:
        return []
    return [
        Output(target.name, rule.id, name or target.file_name(rule), target.render(document))
        for name, document in lowered.items()
    ]


def _refuse_lacking(rule: ir.Rule, target: Target, report: Report) -> bool:
    """Reports each use of a construct that the target lacks, and says whether there was one."""
    lacking = target.lacking()
    uses = list(uses_of(lacking, rule)) if lacking else []
    for construct, span in uses:
        message = f"{quoted(construct)} cannot be compiled for {target.name}"
        report.error(f"{target.name}-unsupported", span, message, lacking[construct])
    return bool(uses)


def _validate(document: Document, rule: ir.Rule, target: Target, report: Report) -> None:
    from policyql.backends.validation import schema_faults

    for fault in schema_faults(document, target):
        message = f"the output for {target.name} does not fit its schema: {fault}"
        report.error("invalid-output", rule.span, message, "this is a fault in the backend; please report it")


def _after_allow(report: Report, tree: nodes.File, levels: Levels) -> list[Diagnostic]:
    """Applies each rule's `allow:` and the project's levels. Errors are never dropped or lowered."""
    diagnostics = keep_comments(report.source, report.diagnostics)
    if not diagnostics:
        return diagnostics
    from policyql.semantics.allowing import Allowances

    allowances = Allowances(tree)
    kept = []
    for found in diagnostics:
        if found.severity == "error":
            kept.append(found)
        elif not allowances.cover(found.code, report.source.offset(found.line, found.column)) and (
            severity := levels.get(found.code, found.severity)
        ):
            kept.append(replace(found, severity=severity))
    return kept
