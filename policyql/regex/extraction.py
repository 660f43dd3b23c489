"""What the backend needs to know about an author's RE2 pattern."""

import re

from policyql import effort
from policyql.functions.patterns import compile_pattern, group_count
from policyql.regex.tokens import is_counted_repeat, opens_capture, opens_group, tokenize

# An atom that names only ASCII: no negation, no dot, no numeric or Unicode escape.
_ASCII_ATOM = r"\\[dws\W]|\[(?!\^)(?:\\[dws\W]|[^\\\[])+\]|[^.\\\[]"
# Under (?i), `k` and `s` also match these.
_FOLDED = "\u212a\u017f".encode()


def first_match(pattern: bytes) -> str:
    """A pattern that always matches once, at the start; its group 1 is what `extract` gives."""
    text = pattern.decode()
    last = tokenize(text)[-1:]
    if last and last[0].startswith(r"\Q") and not last[0].endswith(r"\E"):
        text += r"\E"
    return rf"^(?:(?s:.*?)({'?:' if group_count(pattern) else ''}{text}))?"


@effort.memoized(1024)
def extracted_bytes(pattern: bytes) -> frozenset[int] | None:
    """Every byte that `extract` can give with this pattern, or None if that is not plain to see."""
    tokens = tokenize(pattern.decode())
    ignores_case = any(re.match(r"\(\?[a-zA-Z]*i", token) for token in tokens)
    found = set(_FOLDED if ignores_case else b"")
    for token in set(_first_group(tokens)):
        if token[0] in "()|*+?^$" or token in (r"\b", r"\B", r"\A", r"\z"):
            continue
        if is_counted_repeat(token):
            continue
        if token.isascii() and re.fullmatch(_ASCII_ATOM, token):
            found.update(_matched_by(token, ignores_case))
        else:
            return None
    return frozenset(found)


def _first_group(tokens: list[str]) -> list[str]:
    start = next((i for i, token in enumerate(tokens) if opens_capture(token)), None)
    if start is None:
        return tokens
    depth = 0
    for end in range(start, len(tokens)):
        token = tokens[end]
        if opens_group(token):
            depth += 1
        elif token == ")":
            depth -= 1
        if depth == 0:
            return tokens[start:end]
    return tokens


@effort.memoized(1024)
def _matched_by(atom: str, ignores_case: bool) -> bytes:
    matched = b"".join(compile_pattern(atom.encode()).findall(bytes(range(128))))
    return matched + matched.swapcase() if ignores_case else matched
