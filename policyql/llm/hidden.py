"""Spells out the characters in a model's rule that would drive a terminal or mislead its reader.

An escape character in a comment or a quoted string becomes `\\x1b`, and a right-to-left override
`\\u{202e}`. Backticks know no escapes, so a raw string that holds one becomes a quoted string.
"""

import unicodedata
from collections.abc import Collection

from policyql.diagnostics import Report
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import Targets
from policyql.llm.review import Review, Stage, review
from policyql.source import Source
from policyql.syntax import nodes, parse

_QUOTING = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_UNSPELLABLE = 'The rule holds an invisible character. Remove it, or in a string write it as "\\x0c".'


def review_for_saving(
    text: str, target: Targets, allow: Collection[str], grants: Grants = NO_GRANTS
) -> Review:
    """As `review`, but the rule must also be accepted in the form in which it is saved."""
    verdict = review(text, target, allow, grants)
    if verdict.ok and not review(spelt_out(text), target, allow, grants).ok:
        return Review(Stage.COMPILED, (_UNSPELLABLE,))
    return verdict


def spelt_out(text: str) -> str:
    """The same rule with no hidden character. A text that does not parse is merely made safe to show."""
    if not any(map(_is_hidden, set(text))):
        return text
    report = Report(Source(text))
    text = report.source.text
    raw_strings = sorted(
        node.span
        for node in parse(report.source, report).walk()
        if isinstance(node, nodes.Text) and text.startswith("`", node.span.start)
    )
    for start, end in reversed(raw_strings):
        content = text[start + 1 : end - 1]
        if any(map(_is_hidden, content)):
            text = f'{text[:start]}"{content.translate(_QUOTING)}"{text[end:]}'
    return escaped(text)


def escaped(text: str) -> str:
    """Keeps the lines and the tabs."""
    return "".join(_escape(character) if _is_hidden(character) else character for character in text)


def _is_hidden(character: str) -> bool:
    is_space = character in "\n\t" or unicodedata.category(character) == "Zs"
    return not (character.isprintable() or is_space)


def _escape(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else f"\\u{{{ord(character):x}}}"
