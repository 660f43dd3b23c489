"""Edits the patterns of a template so that `extract` and `matches` can stand for what it does with them.

`extract` gives group 1, so a template that wants group 2 of `(a)=(?P<id>b)` gets `(?:a)=(b)`. Edits are made
token by token, which keeps the author's spelling. The patterns have not been checked, and may be invalid.
"""

import re

from policyql.importers.yaml.document import to_bytes, to_text
from policyql.regex.extraction import always_fills
from policyql.regex.parser import parse
from policyql.regex.tokens import flag_changes, group_name, opens_capture, opens_group, sets_flags, tokenize
from policyql.regex.tree import Anchor, top_level

# With the flag `s`, a pattern of this form matches the whole of any text.
_GROUP_THEN_ANYTHING = ["^", "(", ")", "?", ".", "*", "$"]


def escape(literal: bytes) -> bytes:
    return re.sub(rb"[\\.+*?()|\[\]{}^$-]", rb"\\\g<0>", literal)


def select_group(pattern: bytes, wanted: int | str) -> bytes | None:
    """The pattern with only that group capturing, so that `extract` yields it.

    Group 0 is the whole match. The result is None if there is no such group.
    """
    tokens = tokenize(to_text(pattern))
    captures = [index for index, token in enumerate(tokens) if opens_capture(token)]
    chosen = [
        index
        for number, index in enumerate(captures, start=1)
        if wanted in (number, group_name(tokens[index]))
    ]
    if wanted != 0 and not chosen:
        return None
    for index in captures:
        tokens[index] = "(" if index in chosen[:1] else "(?:"
    return to_bytes("".join(tokens))


def always_yields_text(pattern: bytes) -> bool:
    """Whether `extract` is non-empty whenever the pattern matches."""
    return always_fills(pattern)


def matches_at_most_once(pattern: bytes) -> bool:
    """Whether the pattern is tied to the start of the text. Errs towards False."""
    return top_level(parse(pattern))[:1] == (Anchor.TEXT_START,)


def finds_one_text_at_most(pattern: bytes) -> bool:
    """Whether `extract_all` can give no two different texts. Errs towards False."""
    is_plain_text = not re.search(rb"[\\.+*?()|\[\]{}]", re.sub(rb"\\[^0-9A-Za-z]", b"", pattern))
    return is_plain_text or matches_at_most_once(pattern)


def kept_by_replacing(pattern: bytes, replacement: bytes) -> bytes | None:
    """A pattern that extracts what replacing every match would leave, if there can be only one match.

    That is so if it cuts off the start or the end of the text, or replaces all of the text with one group.
    """
    tokens = tokenize(to_text(pattern))
    flags_named = "".join(letters for token in tokens for letters in flag_changes(token))
    if "m" in flags_named or "U" in flags_named:
        return None
    if re.fullmatch(rb"\$[1-9]", replacement):
        return select_group(pattern, int(replacement[1:])) if _covers_any_text(tokens) else None
    if replacement:
        return None
    parts, without_groups = top_level(parse(pattern)), select_group(pattern, 0)
    assert without_groups is not None, "every pattern has a group 0"
    if parts[:1] == (Anchor.TEXT_START,):
        return b"^(?:%s)?((?s:.*))" % without_groups
    if parts[-1:] == (Anchor.TEXT_END,):
        return rb"^((?s:.*?))(?:%s|\z)" % without_groups
    return None


def kept_of_one_line(pattern: bytes, replacement: bytes) -> bytes | None:
    """As `kept_by_replacing`, for one line of text, which `.*` spans. With no match it extracts nothing.

    That is so for `.*(v\\d+).*` replaced by `$1`, and for `.*code=` replaced by nothing.
    """
    tokens = tokenize(to_text(pattern))
    outside = _outside_groups(tokens)
    if outside[:2] != [".", "*"] or "|" in outside or any(map(sets_flags, tokens)):
        return None
    if re.fullmatch(rb"\$[1-9]", replacement) and outside[-2:] == [".", "*"]:
        selected = select_group(pattern, int(replacement[1:]))
        return selected if selected and always_yields_text(selected) else None
    is_greedy = outside[2:3] != ["?"]
    return b"%b(.*)" % (select_group(pattern, 0) or b"") if not replacement and is_greedy else None


def _covers_any_text(tokens: list[str]) -> bool:
    if not tokens or not sets_flags(tokens[0]):
        return False
    turned_on, turned_off = flag_changes(tokens[0])
    return "s" in turned_on and not turned_off and _outside_groups(tokens[1:]) == _GROUP_THEN_ANYTHING


def _outside_groups(tokens: list[str]) -> list[str]:
    """The tokens with each group reduced to `(` and `)`."""
    outside, depth = [], 0
    for token in tokens:
        if token == ")":
            depth -= 1
        if depth == 0:
            outside.append("(" if opens_group(token) else token)
        if opens_group(token):
            depth += 1
    return outside


def from_dotnet(pattern: bytes) -> bytes:
    """Respells what .NET's syntax and RE2's write differently. The checker refuses what RE2 lacks."""
    tokens = tokenize(to_text(pattern))
    for index, token in enumerate(tokens):
        if token == r"\Z":
            tokens[index] = r"\n?\z"
        elif token.startswith("(?<"):
            tokens[index] = "(?P" + token[2:]
        elif r"\u" in token:
            # A class in brackets is one token, and may hold several escapes.
            tokens[index] = re.sub(r"\\u([0-9A-Fa-f]{4})|\\.", _braced_escape, token)
    return to_bytes("".join(tokens))


def _braced_escape(escape: re.Match[str]) -> str:
    r"""`\u00e9` becomes `\x{00e9}`, and any other escape stays."""
    return rf"\x{{{escape[1]}}}" if escape[1] else escape[0]
