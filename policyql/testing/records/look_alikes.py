"""Look-alikes for the items of a list that a rule walks. They differ wherever the real items do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from string import ascii_lowercase

from policyql import ir
from policyql.evaluator import Outcome
from policyql.testing.records.public_text import WORD
from policyql.testing.records.rehearsal import attempts_of

# Zero comes last, since a number in JSON cannot start with it.
_DIGITS = b"1234567890"
_HEX_LETTERS = b"abcdef"


def walked_words(outcome: Outcome) -> set[bytes]:
    """The runs of letters and digits in each captured item that a loop's variable held."""
    rows = [*(step.row for step in outcome.steps), *(attempt.row for attempt in attempts_of(outcome))]
    held = {value for row in rows for value in row.values()}
    judgements = (judgement for attempt in attempts_of(outcome) for judgement in attempt.judgements)
    lists: list[ir.Value] = [judgement.value for judgement in judgements]
    items = (item for each in lists if isinstance(each, tuple) for item in each if item in held)
    return {word for item in items for word in WORD.findall(item) if word.isalnum()}


def distinct_look_alikes(words: Sequence[bytes]) -> dict[bytes, bytes]:
    """`907`, `kq4` and `552` become `111`, `aaa` and `112`: only a word's form and position count."""
    by_form: dict[tuple[int, bool, bool], list[bytes]] = defaultdict(list)
    for word in words:
        by_form[len(word), word.isdigit(), word.isupper()].append(word)
    look_alikes: dict[bytes, bytes] = {}
    for (length, is_number, is_upper_case), alike in by_form.items():
        alphabet = _DIGITS if is_number else _letters(len(alike), length)
        spellings = product(alphabet.upper() if is_upper_case else alphabet, repeat=length)
        look_alikes |= {word: bytes(next(spellings, b"x" * length)) for word in alike}
    return look_alikes


def _letters(count: int, length: int) -> bytes:
    """Hex digits fit more patterns than other letters, and are taken if there are enough of them."""
    return _HEX_LETTERS if count <= len(_HEX_LETTERS) ** min(length, 8) else ascii_lowercase.encode()
