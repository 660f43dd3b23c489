"""Estimates a grammar's load: how near it comes to the size that OpenAI refuses.

OpenAI publishes no limit. This is an outside project's fit to what the API accepted, in which most grammars
were refused from 0.77 upwards. `start: "ab" /c|d/` has 2 symbols, 4 atoms and 2 branches, so its load is
(4 + 4.14 * 2 + 24 * 2) / 6748.
"""

import json
from collections import Counter
from functools import cache

from policyql.llm.grammars import LARK_TOKEN, OPERATORS, PATTERN_TOKEN, definition

MOST_LOAD = 0.6
_WEIGHTS = {"atoms": 1, "branches": 4.14, "symbols": 24}
_FULL_LOAD = 6748


@cache
def estimated_load(syntax: str, fragments: frozenset[str]) -> float:
    """Where the fit's terms are open to reading, this takes the costlier one.

    So a literal in a rule is both a symbol and its characters, and `a|b` is two branches.
    """
    text = definition(syntax, fragments)
    size = _pattern_size(text) if syntax == "regex" else _lark_size(text)
    return sum(weight * size[part] for part, weight in _WEIGHTS.items()) / _FULL_LOAD


def _lark_size(text: str) -> Counter[str]:
    size: Counter[str] = Counter()
    for line in text.splitlines():
        name, _, body = line.partition(": ")
        for token in LARK_TOKEN.findall(body):
            if name.islower() and token not in OPERATORS:
                size["symbols"] += 1
            if token.startswith('"'):
                size["atoms"] += len(json.loads(token))
            elif token.startswith("/"):
                size += _pattern_size(token[1:-1])
    return size


def _pattern_size(pattern: str) -> Counter[str]:
    size: Counter[str] = Counter()
    # How many alternatives each open group has so far.
    alternatives: list[int] = []
    for token in PATTERN_TOKEN.findall(f"({pattern})"):
        if token == "(":
            alternatives.append(1)
        elif token == "|":
            alternatives[-1] += 1
        elif token == ")":
            if (branches := alternatives.pop()) > 1:
                size["branches"] += branches
        elif token[0] not in "?*+{":
            size["atoms"] += 1
    return size
