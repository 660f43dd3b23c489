"""Reads a file of `tests` blocks: imports each template that it names, and checks the tests against it."""

import posixpath
from collections.abc import Callable
from functools import partial

from policyql.analysis.growth import refuse_growth
from policyql.diagnostics import Report
from policyql.importers import import_yaml
from policyql.importers.refusal import RefusalError
from policyql.importers.rules.naming import legal_name
from policyql.importers.yaml.document import YamlMapping, as_mapping
from policyql.importers.yaml.loading import load_documents
from policyql.ir.build import TooLargeError
from policyql.semantics import Loader, check_file, report_too_large
from policyql.semantics.tests_blocks import ImportedTemplate, TemplateTests, check_tests_blocks
from policyql.source import Source
from policyql.syntax import nodes

__all__ = ["TemplateTests", "check_template_tests"]

# With these the file is no template at all. With any other error it is one that we cannot import.
_NO_TEMPLATE = ("invalid-yaml", "duplicate-key", "unknown-format")


def check_template_tests(
    tree: nodes.File,
    report: Report,
    loader: Loader | None,
    read_word_list: Callable[[str], bytes] | None = None,
    lint: bool = False,
) -> list[TemplateTests]:
    """`read_word_list` is that of the file of tests, which also serves a template in the same folder."""

    def import_template(source: Source) -> ImportedTemplate:
        folder = posixpath.dirname(source.name)
        is_beside = folder == posixpath.dirname(posixpath.normpath(report.source.name))
        if read_word_list and is_beside:
            return _import(source, read_word_list)
        return _import(source, partial(_load_from, loader, folder) if loader else None)

    return check_tests_blocks(tree, report, import_template, loader, lint)


def _load_from(loader: Loader, folder: str, name: str) -> bytes:
    content = loader(posixpath.normpath(posixpath.join(folder, name)))
    return content if isinstance(content, bytes) else content.encode()


def _import(source: Source, read_word_list: Callable[[str], bytes] | None) -> ImportedTemplate:
    report = Report(source)
    tree = import_yaml(source, report, read_word_list=read_word_list)
    try:
        for rule in check_file(tree, report):
            refuse_growth(rule)
    except TooLargeError as error:
        report_too_large(error.span, report)
    if fatal := next((found for found in report.diagnostics if found.code in _NO_TEMPLATE), None):
        return ImportedTemplate("", None, [], f"is not a template: line {fatal.line}: {fatal.message}")
    if len(tree.rules) == 1 and not report.error_count:
        return ImportedTemplate(tree.rules[0].id.text, tree.rules[0], report.diagnostics)
    try:
        [document, *others] = load_documents(source.text)
        if others:
            return ImportedTemplate("", None, [], "holds several templates")
        written = as_mapping(document)
        rule_id = written.text("id") or written.text("name") or posixpath.basename(source.name)
        return ImportedTemplate(rule_id, None, report.diagnostics, extractor=_only_extractor(written))
    except RefusalError as refusal:
        return ImportedTemplate("", None, [], f"is not a template: {refusal.message}")


def _only_extractor(template: YamlMapping) -> str:
    """Its name in our language, or "" unless exactly one name is visible."""
    blocks = [
        block for key in template.values for block in template.listed(key) if isinstance(block, YamlMapping)
    ]
    extractors = [each for block in blocks for each in block.mappings("extractors")]
    names = {each.text("name") for each in extractors if not each.flag("internal")}
    return legal_name(*names) if len(names) == 1 and "" not in names else ""
