"""How unlikely a text is to turn up on an unrelated server.

Weights add up along a route, so several weak texts that are all required can be enough together.
A text weighs what its words do, plus a little for its form: `admin` weighs 1, `admin login` 4,
`admin/login` and `Grafana` `ENOUGH`. tests/lints/test_weights.py has a row for each weight.
"""

import re

from policyql import effort
from policyql.lints.vocabulary import COMMON, FILLER, MEDIA_WORDS, SIGNATURES, STOCK_PHRASES

ENOUGH = 5.0

_TOKEN = rb"[a-z]+|[0-9]+(?:\.[0-9]+)*|[^\t\n\r -~]"
_MARKS = rb"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~"""
_LONG = 200
# By the number of digits.
_NUMBER_WEIGHTS = {1: 1, 2: 1, 3: 2, 4: 2, 5: 4}


@effort.memoized(1024)
def weight_of(text: bytes) -> float:
    """From 0 to `ENOUGH`."""
    if len(text) > _LONG or any(signature in text for signature in SIGNATURES):
        return ENOUGH
    effort.spend(32 * len(text), operations=2)
    tokens = re.findall(_TOKEN, text.lower())
    if b" ".join(tokens) in STOCK_PHRASES:
        return 1
    marks = len(text) - len(text.translate(None, _MARKS))
    if not tokens:
        return min(marks / 2, ENOUGH)
    is_phrase = len(tokens) > 1
    weight = sum(_token_weight(token, in_phrase=is_phrase) for token in tokens)
    if is_phrase and all(token in FILLER for token in tokens):
        return min(weight / 2 + (1 if marks else 0), ENOUGH)
    return min(weight + _form_weight(text, tokens, has_marks=marks > 0), ENOUGH)


def _form_weight(text: bytes, tokens: list[bytes], has_marks: bool) -> int:
    """What the way a text is written adds to the weight of its words."""
    is_sentence = len(text.split()) > 2
    is_keyword = text.isupper() and len(text) > 3
    bonuses = [(is_sentence, 1), (is_keyword, 1)]
    if has_marks:
        is_compound = bool(re.search(rb"[A-Za-z][./][A-Za-z]|/[a-z]+-[a-z]", text))
        is_element = bool(re.fullmatch(rb"</?[a-z]+>", text)) and tokens[0] not in FILLER
        is_ini_section = bool(re.fullmatch(rb"\[[A-Za-z]{4,}\]", text))
        bonuses += [(has_marks, 1), (is_compound, 1), (is_element, 1), (is_ini_section, 3)]
    return sum(bonus for applies, bonus in bonuses if applies)


def is_media_type(text: bytes) -> bool:
    """Whether the text is all or part of a content type that any server may send."""
    tokens = re.findall(_TOKEN, text[:_LONG].lower())
    return bool(tokens) and all(token in MEDIA_WORDS for token in tokens)


def _token_weight(token: bytes, in_phrase: bool) -> float:
    if token in COMMON:
        return 2 if in_phrase and token not in FILLER else 1
    if token.isalpha():
        return ENOUGH if len(token) > 3 else len(token)
    if token.isdigit():
        return _NUMBER_WEIGHTS.get(len(token), ENOUGH)
    if token[:1].isdigit():
        return ENOUGH if token.count(b".") > 2 else 1
    # One byte that is not printable ASCII.
    return 1.5
