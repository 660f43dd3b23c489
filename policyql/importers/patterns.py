"""Reads regular expressions token by token, to choose a group and to tell whether it can be empty."""

import re

from policyql.importers.yaml.document import to_bytes, to_text
from policyql.regex.tokens import is_counted_repeat, opens_capture, opens_group, tokenize

_ASSERTIONS = frozenset(("^", "$", r"\A", r"\z", r"\b", r"\B", r"\Q\E"))


def tokens_of(pattern: bytes) -> list[str]:
    return tokenize(to_text(pattern))


def escape(literal: bytes) -> bytes:
    return re.sub(rb"[\\.+*?()|\[\]{}^$-]", rb"\\\g<0>", literal)


def select_group(pattern: bytes, wanted: int | str) -> bytes | None:
    """The pattern with only that group capturing, so that `extract` yields it.

    Group 0 is the whole match. The result is None if there is no such group.
    """
    tokens = tokens_of(pattern)
    count, found = 0, wanted == 0
    for index, token in enumerate(tokens):
        if opens_capture(token):
            count += 1
            chosen = not found and wanted in (count, token.partition("<")[2][:-1])
            tokens[index] = "(" if chosen else "(?:"
            found = found or chosen
    return to_bytes("".join(tokens)) if found else None


def always_yields_text(pattern: bytes) -> bool:
    """Whether `extract` is non-empty whenever the pattern, which has at most one group, matches."""
    tokens = tokens_of(pattern)
    inside = 0 if "(" in tokens else 1
    # For each open group, its alternatives; for each of those, whether each item adds to the result.
    groups: list[tuple[bool, list[list[bool]]]] = [(False, [[]])]
    for token in tokens:
        alternatives = groups[-1][1]
        if opens_group(token):
            groups.append((token == "(", [[]]))
            inside += token == "("
        elif token == ")" and len(groups) > 1:
            inside -= groups.pop()[0]
            groups[-1][1][-1].append(all(map(any, alternatives)))
        elif token == "|":
            alternatives.append([])
        elif token[0] in "*?" or token.startswith("{0"):
            alternatives[-1][-1:] = [False]
        elif token[0] not in "+(" and not is_counted_repeat(token):
            alternatives[-1].append(inside > 0 and token not in _ASSERTIONS)
    return all(map(any, groups[0][1]))


def matches_at_most_once(pattern: bytes) -> bool:
    """Whether the pattern is tied to the start of the text. Errs towards False."""
    tokens = tokens_of(pattern)
    flags = tokens.pop(0) if tokens and re.fullmatch(r"\(\?[a-zA-Z]*\)", tokens[0]) else ""
    starts = (r"\A",) if "m" in flags else (r"\A", "^")
    return bool(tokens) and tokens[0] in starts and "|" not in tokens


def kept_by_replacing(pattern: bytes, replacement: bytes) -> bytes | None:
    """A pattern that extracts what replacing every match would leave, if there can be only one match."""
    tokens = tokens_of(pattern)
    flags = tokens.pop(0) if tokens and re.fullmatch(r"\(\?[a-zA-Z]*\)", tokens[0]) else ""
    # What stands outside all parentheses, with each group as an empty pair.
    outline, depth = [], 0
    for token in tokens:
        opens = opens_group(token)
        depth -= token == ")"
        outline += [] if depth else ["(" if opens else token]
        depth += opens
    if (
        not outline
        or "|" in outline
        or any(re.match(r"\(\?[a-zA-Z-]*[mU]", token) for token in (flags, *tokens))
    ):
        return None
    if re.fullmatch(rb"\$[1-9]", replacement):
        covers_any_text = "s" in flags and outline == ["^", "(", ")", "?", ".", "*", "$"]
        return select_group(pattern, int(replacement[1:])) if covers_any_text else None
    plain = select_group(pattern, 0)
    if replacement or plain is None:
        return None
    if outline[0] == "^":
        return b"^(?:%s)?((?s:.*))" % plain
    return rb"^((?s:.*?))(?:%s|\z)" % plain if outline[-1] == "$" else None


def from_dotnet(pattern: bytes) -> bytes:
    """Respells what .NET's syntax and RE2's write differently. The checker refuses what RE2 lacks."""
    tokens = tokens_of(pattern)
    for index, token in enumerate(tokens):
        if token == r"\Z":
            tokens[index] = r"\n?\z"
        elif token.startswith("(?<"):
            tokens[index] = "(?P" + token[2:]
        elif "\\u" in token:
            tokens[index] = re.sub(
                r"\\u([0-9A-Fa-f]{4})|\\.", lambda m: rf"\x{{{m[1]}}}" if m[1] else m[0], token
            )
    return to_bytes("".join(tokens))
