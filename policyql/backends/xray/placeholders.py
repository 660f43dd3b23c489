"""Writes a request's text with `{{name}}` for each computed part. The author's own braces stay text."""

import re
from collections.abc import Iterable
from itertools import groupby

from policyql import ir
from policyql.backends.xray.detail import literal_metadata
from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.refusal import within_limits
from policyql.backends.xray.variables import PocVariables
from policyql.functions.text import as_text
from policyql.ir.walk import constant_text, rule_expressions, subexpressions
from policyql.source import Span

# A byte takes up to four characters of a CEL literal.
_BINARY_CHUNK = cel.MAX_LENGTH // 5


def literal_placeholders(rule: ir.Rule) -> set[str]:
    """The words that the rule's own text puts between braces, or could by joining strings."""
    info = rule.info
    described = (info.name, info.author, info.description, info.impact, info.remediation, *info.references)
    of_findings = (text for f in rule.findings for text in (f.name, f.title, f.description, f.remediation))
    texts = [text.encode() for text in (*described, *of_findings, *literal_metadata(rule))]
    texts += [given.default or b"" for given in rule.inputs]
    nodes = subexpressions(*rule_expressions(rule))
    texts += filter(None, map(constant_text, nodes))
    braced = (text for text in texts if b"{" in text or b"}" in text)
    pairs = (pair for text in braced for pair in re.findall(rb"\{\s*+(\w++)|\b(\w++)\s*+\}", text))
    return {(opened or closed).decode() for opened, closed in pairs}


def names_in(template: str) -> list[str]:
    return re.findall(r"\{\{(\w+)\}\}", template)


def template(pieces: Iterable[Cel], hint: str, span: Span, variables: PocVariables) -> str:
    def placeholder(value: Cel, name: str) -> str:
        return "{{" + variables.holding(within_limits(value, span), name).text + "}}"

    written: list[str] = []
    # A value that is inserted many times is looked at once.
    by_source: dict[str, str] = {}
    for piece in _merged(pieces):
        if not isinstance(piece.constant, bytes):
            if piece.text not in by_source:
                # A placeholder writes an int in decimal by itself.
                number = re.fullmatch(r"string\((\w+)\)", piece.text)
                value = Cel(number[1], "int") if number else piece
                by_source[piece.text] = placeholder(value, _name_for(piece, hint))
            written.append(by_source[piece.text])
        elif (text := as_text(piece.constant)) is None:
            chunks = (
                piece.constant[at : at + _BINARY_CHUNK] for at in range(0, len(piece.constant), _BINARY_CHUNK)
            )
            written += [placeholder(cel.data(chunk), f"{hint}_bytes") for chunk in chunks]
        else:
            written.append(
                text.replace("{{", placeholder(cel.string("{{"), "braces")) if "{{" in text else text
            )
    return "".join(written)


def _name_for(value: Cel, field: str) -> str:
    """Such as `token_in_path`."""
    sources = cel.names_in(value.text) - {"request"}
    return f"{sources.pop() if len(sources) == 1 else 'value'}_in_{field}"


def _merged(pieces: Iterable[Cel]) -> list[Cel]:
    """With neighbouring constants joined, since two of them may spell `{{` together."""
    merged: list[Cel] = []
    for is_constant, group in groupby(pieces, lambda piece: isinstance(piece.constant, bytes)):
        run = list(group)
        if is_constant and len(run) > 1:
            run = [cel.data(b"".join(piece.constant for piece in run if isinstance(piece.constant, bytes)))]
        merged += run
    return merged
