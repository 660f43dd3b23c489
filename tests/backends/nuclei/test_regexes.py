"""The analysis of patterns must never leave out a byte that `extract` can give."""

import random

from policyql.functions.patterns import PatternError, compile_pattern, extract, find
from policyql.regex.extraction import extracted_bytes
from policyql.regex.tokens import first_match

ATOMS = (
    r"a k ( ) ( ) (?: (?i) (?P<n> | * + ? {2} { } . \w \d \W \. \( "
    r"[a-c] [^a] []a] [\w-] [(] [%-{] \x7b \Q( \E é ^ $"
)
TEXT = ["a", "K", "\u212a", "(", "{", "}", "]", "%", "é", "1", ".", "-", "\n", "2"]


def test_random_patterns():
    draw = random.Random(1)
    bounded = 0
    for _ in range(1500):
        pattern = "".join(draw.choices(ATOMS.split(), k=draw.randint(1, 5))).encode()
        try:
            compile_pattern(pattern)
        except PatternError:
            continue
        allowed = extracted_bytes(pattern)
        bounded += allowed is not None
        for _ in range(8):
            subject = "".join(draw.choices(TEXT, k=8)).encode()
            found = extract(subject, pattern)
            assert find(subject, first_match(pattern).encode(), 1) == found, (pattern, subject)
            assert allowed is None or allowed.issuperset(found), (pattern, subject)
    assert bounded > 200
