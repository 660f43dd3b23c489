r"""Texts that tell a changed pattern from the one that it replaced.

`v\d+\.\d` and `v\d+.\d` both match their plainest text, `v7.7`. One of its small changes, `v7~7`, matches
only the second.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from policyql import ir
from policyql.comparison.words import texts_matching
from policyql.evaluator import Answer
from policyql.functions.patterns import compile_pattern, extract, matches
from policyql.ir.walk import rule_expressions, subexpressions

# How many texts that a pattern matches are tried at first, and if none of those will do.
_SAMPLES = (4, 100)
_LONGEST_CHANGED = 120


def patterns_in(expressions: Iterable[ir.Expression]) -> list[bytes]:
    found = []
    for expression in subexpressions(*expressions):
        match expression:
            case ir.Search("matches", _, ir.Constant(bytes(pattern))):
                found.append(pattern)
            case ir.Call("extract" | "extract_all", (_, ir.Constant(bytes(pattern)))):
                found.append(pattern)
    return list(dict.fromkeys(found))


def patterns_of(rules: Sequence[ir.Rule]) -> list[bytes]:
    return patterns_in(root for rule in rules for root in rule_expressions(rule))


def telling_text(pattern: bytes, other: bytes) -> bytes | None:
    """A text that only one of them matches, or from which they extract different parts."""
    found = (_telling_among(texts_matching(pattern, most), pattern, other) for most in _SAMPLES)
    return next((text for text in found if text is not None), None)


def _telling_among(samples: Sequence[bytes], pattern: bytes, other: bytes) -> bytes | None:
    candidates = [*samples, *(text for sample in samples[:2] for text in _small_changes(sample))]
    by_match = (text for text in candidates if matches(text, pattern) != matches(text, other))
    by_part = (text for text in candidates if extract(text, pattern) != extract(text, other))
    return next(chain(by_match, by_part), None)


def with_match_replaced(pattern: bytes, text: bytes, answer: Answer) -> Answer:
    return _with_first_match(pattern, lambda _: text, answer)


def with_match_preceded(pattern: bytes, text: bytes, answer: Answer) -> Answer:
    """It matters which of the two an `extract` finds first."""
    return _with_first_match(pattern, lambda match: text + b"; " + match, answer)


def _with_first_match(pattern: bytes, change: Callable[[bytes], bytes], answer: Answer) -> Answer:
    def replaced(subject: bytes) -> bytes:
        if not (found := compile_pattern(pattern).search(subject)):
            return subject
        start, end = found.span()
        return subject[:start] + change(subject[start:end]) + subject[end:]

    headers = tuple((name, replaced(value)) for name, value in answer.headers)
    return answer._replace(headers=headers, body=replaced(answer.body))


def _small_changes(text: bytes) -> Iterator[bytes]:
    yield from (text.swapcase(), b"~" + text, text + b"~")
    for at in range(min(len(text), _LONGEST_CHANGED)):
        own = text[at : at + 1]
        for other in (b"", b"~", b"7", b"a", b"Z", b" ", own * 2, own * 9):
            yield text[:at] + other + text[at + 1 :]
