"""Checks `tests "acme.yaml" { … }`, which gives tests to a template that stays YAML.

The template is imported, and the block's tests are checked as if they stood at the end of that rule. So they
see its lets, inputs, findings and reported names. The template's text gets a file number of its own, which
keeps the definitions of the two files apart and lets a diagnostic point into either.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.diagnostics import Diagnostic, Report, quoted
from policyql.ir import Type
from policyql.ir.build import TooLargeError
from policyql.ir.walk import text_of
from policyql.semantics.blocks import Block
from policyql.semantics.definitions import Definitions, Frame, Loader, Module, relocated
from policyql.semantics.expansion import expand_runs
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.info import check_allow
from policyql.semantics.loading import load
from policyql.semantics.modules import check_definitions
from policyql.semantics.rules import check_rule
from policyql.semantics.scenarios import Expectable, check_test
from policyql.semantics.scope import (
    IN_SETTING,
    Binding,
    Declaration,
    ExpansionError,
    Scope,
    report_expansion,
    report_too_large,
)
from policyql.source import NOWHERE, YAML_SUFFIXES, Source, Span
from policyql.syntax import nodes
from policyql.syntax.vocabulary import TESTS_FIELDS


class ImportedTemplate(NamedTuple):
    id: str
    # None if it cannot be imported.
    rule: nodes.Rule | None
    # What the importer said of it. With no rule, the errors say why.
    diagnostics: list[Diagnostic]
    # Why no scanner could run it, worded to follow its name. It can then have no tests.
    fault: str = ""
    # With no rule: the name of its only visible extractor, to which all its extracted values belong.
    extractor: str = ""


class TemplateTests(NamedTuple):
    """A template and the tests that one file gives it."""

    source: Source
    id: str
    # The import, with the tests and `allow:` in it. None if the template cannot be imported.
    rule: ir.Rule | None
    tests: tuple[ir.Test, ...]
    allow: tuple[str, ...]
    # The importer's. They are about the template, so they are not among those of the file of tests.
    diagnostics: list[Diagnostic]
    # The path after `tests`.
    span: Span


def check_tests_blocks(
    tree: nodes.File,
    report: Report,
    import_template: Callable[[Source], ImportedTemplate],
    loader: Loader | None,
    lint: bool,
) -> list[TemplateTests]:
    """One entry for each template whose tests have no error. Blocks that name one template count as one."""
    for rule in tree.rules:
        message, help = "a file that holds `tests` cannot hold a rule", "move the rule to a file of its own"
        report.error("bad-tests", rule.id.span, message, help)
    definitions = Definitions(report, loader)
    checked = []
    try:
        check_definitions(tree, definitions)
        are_sound = not report.error_count
        for source, blocks in _by_template(tree.tests, definitions).items():
            errors_before = report.error_count
            tests = _check_template(source, import_template(source), blocks, definitions, lint)
            if tests and are_sound and report.error_count == errors_before:
                checked.append(tests)
    except ExpansionError as error:
        report_expansion(error.span, report)
    except TooLargeError as error:
        report_too_large(error.span, report)
    return checked


def _by_template(blocks: Sequence[nodes.Tests], definitions: Definitions) -> dict[Source, list[nodes.Tests]]:
    found: dict[Source, list[nodes.Tests]] = {}
    for block in blocks:
        typer = ExpressionTyper(Scope(definitions), IN_SETTING)
        if (path := typer.constant(block.path, Type.STRING, "a template's path")) is None:
            continue
        if not text_of(path).decode(errors="replace").lower().endswith(YAML_SUFFIXES):
            message = "`tests` names a `.yaml` or `.yml` file"
            definitions.report.error("bad-tests", path.span, message, "a rule's own tests go inside the rule")
        elif source := load(text_of(path), path.span, definitions, "bad-tests"):
            found.setdefault(source, []).append(block)
    return found


def _check_template(
    source: Source,
    imported: ImportedTemplate,
    blocks: Sequence[nodes.Tests],
    definitions: Definitions,
    lint: bool,
) -> TemplateTests | None:
    span = blocks[0].path.span
    if imported.fault:
        message = f"{quoted(source.name)} {imported.fault}"
        help = "`tests` names a file that holds one nuclei template or one xray PoC"
        definitions.report.error("bad-tests", span, message, help)
        return None
    definitions.expanded_nodes = 0
    scope = Scope(definitions)
    written: list[nodes.Test] = []
    allow: list[str] = []
    for each in blocks:
        block = Block(expand_runs(each.items, scope), "`tests`", (nodes.Test,), TESTS_FIELDS, scope)
        written += block.of_kind(nodes.Test)
        allow += check_allow(block, lint)
    if scope.has_failed_run:
        return None
    entry = TemplateTests(source, imported.id, None, (), tuple(allow), imported.diagnostics, span)
    if imported.rule is None:
        scope.is_without_rule = True
        return entry._replace(tests=_check_without_rule(written, imported.extractor, scope))
    file = definitions.report.sources.add_peer(source)
    definitions.frames[file] = Frame(Module(source))
    template = relocated(imported.rule, file)
    rule = check_rule(template.replace(items=(*template.items, *written)), scope, True, False, None)
    if rule is None:
        return None
    rule = rule.replace(info=rule.info.replace(allow=(*rule.info.allow, *allow)))
    return entry._replace(rule=rule, tests=rule.tests)


def _check_without_rule(written: Sequence[nodes.Test], extractor: str, scope: Scope) -> tuple[ir.Test, ...]:
    """Nothing is known of the template, so a test may give it any input and expect any finding."""
    for test in written:
        for item in test.items:
            if isinstance(item, nodes.Input):
                scope.declared[item.name.text] = Declaration("input", "", 0)
    value = Binding(nodes.Name(extractor), "capture", ir.Variable(extractor, "capture", Type.LIST, NOWHERE))
    expectable = Expectable({extractor: value} if extractor else {}, None)
    return tuple(check_test(test, expectable, scope) for test in written)
