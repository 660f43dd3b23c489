"""The one layout of PolicyQL text."""

from policyql.formatter.expressions import ExpressionWriter
from policyql.formatter.items import write_file
from policyql.formatter.literals import string_literal
from policyql.formatter.page import Page
from policyql.syntax import nodes

__all__ = ["format_item", "format_tree", "string_literal"]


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
