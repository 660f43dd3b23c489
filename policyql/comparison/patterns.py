r"""Texts that tell a changed pattern from the one that it replaced.

`v\d+\.\d` and `v\d+.\d` both match their plainest text, `v7.7`. One of its small changes, `v7~7`, matches
only the second. Where no such sample does, `automata` searches all texts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.comparison.automata import Product, TooIntricateError
from policyql.comparison.words import texts_matching
from policyql.evaluator import Answer
from policyql.functions.patterns import PatternError, compile_pattern, extract, extract_all, matches
from policyql.ir.walk import patterns_of, subexpressions, text_of

# How many texts that a pattern matches are tried at first, and if none of those will do.
_SAMPLES = (4, 100)
_LONGEST_CHANGED = 120


def patterns_in(expressions: Iterable[ir.Expression]) -> list[bytes]:
    found = map(text_of, patterns_of(subexpressions(*expressions)))
    return list(dict.fromkeys(found))


class Likeness(NamedTuple):
    # Whether the two patterns were shown to be alike.
    is_shown: bool
    # One that tells them apart, if any was found.
    text: bytes | None = None


def likeness(pattern: bytes, other: bytes, by_part: bool) -> Likeness:
    """With `by_part`, they must also extract the same. Samples come first, as they are easier to read."""
    try:
        compile_pattern(other)
    except PatternError:
        return Likeness(False)
    readers = (matches, extract, extract_all) if by_part else (matches,)

    def telling_among(texts: Sequence[bytes]) -> bytes | None:
        return next(
            (text for read in readers for text in texts if read(text, pattern) != read(text, other)), None
        )

    for most in _SAMPLES:
        samples = texts_matching(pattern, most)
        changed = [text for sample in samples[:2] for text in _small_changes(sample)]
        if (text := telling_among([*samples, *changed])) is not None:
            return Likeness(False, text)
    return _by_search(pattern, other, lambda text: telling_among([text]) is not None)


def _by_search(pattern: bytes, other: bytes, tells: Callable[[bytes], bool]) -> Likeness:
    """Whole matches are quicker to search, and suffice unless they differ or depend on the text around."""
    for anywhere in (False, True):
        try:
            product = Product(pattern, other)
            is_conclusive = not product.has_anchors
            for text, is_one_sided in product.probes(anywhere):
                if tells(text):
                    return Likeness(False, text)
                is_conclusive = is_conclusive and not is_one_sided
        except TooIntricateError:
            continue
        if anywhere or is_conclusive:
            return Likeness(True)
    return Likeness(False)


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
