r"""Restates the look-aheads at the start of a pattern, which RE2 lacks, as searches of their own.

`^(?!.*beta)v\d` matches where `^(?:.*beta)` does not and `^v\d` does. A compiled rule's version ranges and
joined searches have this form.
"""

from policyql.regex.tokens import opens_group, tokenize

_AHEAD, _NOT_AHEAD, _COMMENT = ["(", "?", "="], ["(", "?", "!"], ["(", "?", "#"]


def without_comments(pattern: str) -> str:
    """Drops each `(?#…)`."""
    tokens = tokenize(pattern)
    for start in reversed(range(len(tokens))):
        if tokens[start : start + 3] == _COMMENT and ")" in tokens[start:]:
            del tokens[start : tokens.index(")", start) + 1]
    return "".join(tokens)


def split_lookaheads(pattern: str) -> list[tuple[str, bool]]:
    """Patterns, each with whether it has to match, that together say what this one does."""
    tokens = tokenize(pattern)
    if tokens[:1] != ["^"]:
        return [(pattern, True)]
    parts, start = [], 1
    while (opening := tokens[start : start + 3]) in (_AHEAD, _NOT_AHEAD) and (end := _closing(tokens, start)):
        parts.append((f"^(?:{''.join(tokens[start + 3 : end])})", opening == _AHEAD))
        start = end + 1
    rest = tokens[start:]
    is_repeated = bool(rest) and rest[0][0] in "*+?{"
    if not parts or is_repeated or _has_alternatives(rest):
        return [(pattern, True)]
    return [*parts, ("^" + "".join(rest), True)] if rest else parts


def _closing(tokens: list[str], start: int) -> int | None:
    depth = 0
    for index in range(start, len(tokens)):
        if opens_group(tokens[index]):
            depth += 1
        elif tokens[index] == ")":
            depth -= 1
            if depth == 0:
                return index
    return None


def _has_alternatives(tokens: list[str]) -> bool:
    """Whether a `|` stands outside every group."""
    index = 0
    while index < len(tokens):
        if tokens[index] == "|":
            return True
        if opens_group(tokens[index]):
            index = _closing(tokens, index) or len(tokens)
        index += 1
    return False
