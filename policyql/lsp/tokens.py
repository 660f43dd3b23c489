"""Splits any text into tokens, however broken: a rule is seldom whole while it is being typed.

The compiler's scanner takes a string as one token; the editor needs the words inside its insertions too.
A library's name is one word with its alias, as in `acme.logins`, and so is an unfinished `acme.`.
"""

import re
from collections.abc import Generator, Iterator
from typing import Literal, NamedTuple, cast

from policyql.source import Span

Kind = Literal["comment", "word", "number", "string", "mark"]

_TOKEN = re.compile(
    r"""(?P<comment>\#.*)
      | (?P<word>(?<=\brule[ ])[\w-]+|(?<=\bfinding[ ])\w[\w.-]*|[^\W\d]\w*(?:\.\w*)?)
      | (?P<number>\d[\w.]*)
      | (?P<string>`[^`]*`|`.*|"{3}|")
      | (?P<mark>\S)""",
    re.VERBOSE,
)
# What a string holds up to its end or its next insertion.
_CONTENT = {
    '"': re.compile(r'(?:[^"\\\n]+|\\[^(\n])*+'),
    '"""': re.compile(r'(?:[^"\\]+|\\[^(]|"(?!""(?!")))*+'),
}
_INSERTED = re.compile(r'[ \t]*(?:(?P<word>[^\W\d]\w*(?:\.\w*)?)|(?P<number>\d\w*)|(?P<mark>[^\s"`]))')


class Lexeme(NamedTuple):
    kind: Kind
    text: str
    span: Span
    # Text typed at the token's end would be part of it: a comment, or a string that is not closed yet.
    open: bool = False


def tokenise(text: str) -> Iterator[Lexeme]:
    """A string with insertions comes in pieces, with the tokens of each insertion between them."""
    offset = 0
    while match := _TOKEN.search(text, offset):
        if match[0] in _CONTENT:
            offset = yield from _string(text, match.start(), match[0])
        else:
            offset = match.end()
            yield _token(match)


def _token(match: re.Match[str]) -> Lexeme:
    kind = cast(Kind, match.lastgroup)
    is_open = kind == "comment" or (kind == "string" and match[0].count("`") == 1)
    return Lexeme(kind, match[kind], Span(*match.span(kind)), is_open)


def _string(text: str, start: int, quote: str) -> Generator[Lexeme, None, int]:
    offset = start + len(quote)
    while True:
        content = _CONTENT[quote].match(text, offset)
        assert content, "the pattern matches the empty string"
        closed = text.startswith(quote, content.end())
        end = content.end() + len(quote) if closed else content.end()
        yield Lexeme("string", text[start:end], Span(start, end), not closed)
        if closed or not text.startswith("\\(", end):
            return end
        start = offset = yield from _insertion(text, end + 1)


def _insertion(text: str, offset: int) -> Generator[Lexeme, None, int]:
    depth = 0
    while match := _INSERTED.match(text, offset):
        token = _token(match)
        yield token
        offset = match.end()
        if token.text == "(":
            depth += 1
        elif token.text == ")":
            depth -= 1
        if not depth:
            break
    return offset
