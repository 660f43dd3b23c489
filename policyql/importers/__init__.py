"""Reads nuclei templates and xray and afrog PoCs as PolicyQL syntax trees whose spans point into the YAML."""

from collections.abc import Callable

from policyql.diagnostics import Report
from policyql.importers.formats import format_of
from policyql.importers.refusal import RefusalError, too_complex
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.yaml.document import Value, YamlMapping
from policyql.importers.yaml.loading import load_documents
from policyql.source import NOWHERE, Source, Span
from policyql.syntax import nodes

__all__ = ["import_yaml"]


def import_yaml(
    source: Source,
    report: Report,
    *,
    read_word_list: Callable[[str], bytes] | None = None,
    lint: bool = False,
) -> nodes.File:
    """One rule for each YAML document that keeps its verdict as a rule, and an error for each other one.

    With `lint`, the YAML is being audited, not converted: its own lints replace the notes on changes.
    """
    rules = []
    try:
        documents = load_documents(source.text)
        if not documents:
            raise _unknown_format(NOWHERE, "the file holds no YAML document")
    except RefusalError as refusal:
        _report(refusal, report)
        return nodes.File(())
    for document in documents:
        try:
            rules.append(_import_document(document, RuleDraft(report, lint), read_word_list))
        except RefusalError as refusal:
            _report(refusal, report)
        except RecursionError:
            _report(too_complex(document.span, "definitions depend on each other too deeply"), report)
    return nodes.File(tuple(rules))


def _import_document(
    document: Value, draft: RuleDraft, read_word_list: Callable[[str], bytes] | None
) -> nodes.Rule:
    if isinstance(document, YamlMapping) and (format := format_of(document)):
        if format == "nuclei":
            from policyql.importers.nuclei import import_template

            return import_template(document, draft, read_word_list)
        if format == "afrog":
            from policyql.importers.xray.afrog import import_afrog

            return import_afrog(document, draft)
        from policyql.importers.xray import import_poc

        return import_poc(document, draft)
    start = document.span.start
    raise _unknown_format(Span(start, start), "this is neither a nuclei template nor an xray PoC")


def _unknown_format(span: Span, message: str) -> RefusalError:
    help = "a nuclei template has `id` and `info`; an xray PoC has `name` and `rules`"
    return RefusalError("unknown-format", span, message, help)


def _report(refusal: RefusalError, report: Report) -> None:
    report.error(refusal.code, refusal.span, refusal.message, refusal.help)
