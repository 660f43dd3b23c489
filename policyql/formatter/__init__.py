"""The one layout of PolicyQL text."""

from policyql.diagnostics import Report
from policyql.formatter.authored import AuthoredWriter
from policyql.formatter.escapes import string_literal
from policyql.formatter.expressions import ExpressionWriter
from policyql.formatter.items import write_file
from policyql.formatter.page import Page
from policyql.source import NOWHERE, Source
from policyql.syntax import looks_like_yaml, nodes, parse

__all__ = ["format_item", "format_source", "format_tree", "string_literal"]


def format_tree(tree: nodes.File) -> str:
    """Lays out a tree that has no source text. Spans are ignored, and any comments head the file.

    Raises `ValueError` for an insertion that holds a string literal, which has no spelling.
    """
    heading = "".join(f"{comment.text}\n" for comment in tree.comments)
    return heading + write_file(ExpressionWriter(Page()), tree)


def format_item(item: nodes.Item) -> str:
    """One item of a rule, such as a test, indented as it stands in the rule."""
    lines = format_tree(nodes.File((nodes.Rule(nodes.Name("r"), (item,)),))).split("\n")
    return "\n".join([*lines[1:-2], ""])


def format_source(source: Source, report: Report) -> str | None:
    """Lays out PolicyQL text with its comments. After a syntax error or a refusal, the result is None."""
    if looks_like_yaml(source):
        help = "`policyql import` turns a template into a formatted rule"
        report.error("cannot-format", NOWHERE, "this is YAML, and only PolicyQL can be formatted", help)
        return None
    tree = parse(source, report)
    if report.error_count:
        return None
    text = write_file(AuthoredWriter(source, tree), tree)
    if text != source.text and (change := _change(tree, text)):
        help = "the file is left as it is; simplify the rule, or report this if it is an ordinary one"
        report.error(
            "cannot-format",
            tree.rules[0].id.span if tree.rules else NOWHERE,
            f"formatting this file would {change}",
            help,
        )
        return None
    return text


def _change(tree: nodes.File, text: str) -> str | None:
    """How `text` fails to read back as `tree`."""
    report = Report(Source(text))
    again = parse(report.source, report)
    if report.error_count:
        return f"cause an error: {report.diagnostics[0].message}"
    if again.items != tree.items:
        return "change its meaning"
    return "change its comments" if again.comments != tree.comments else None
