"""What is said of a random pattern holds when RE2 runs it."""

from random import Random

from policyql.functions.patterns import extract, matches
from policyql.importers.patterns import always_yields_text, select_group
from policyql.regex.extraction import extracted_bytes

ATOMS = ["a", "b", r"\141", r"\x62", "[ab)]", r"\d", r"\(", r"\Qa\E", "a{01}", "(?:a|)", "(?i:A)"]
REPEATS = ["", "", "*", "+?", "?", "{0,2}", "{2}"]


def test_answers_agree_with_re2() -> None:
    random = Random(1)
    for _ in range(300):
        parts = [random.choice(ATOMS) + random.choice(REPEATS) for _ in range(3)]
        pattern = "{}({}){}".format(*parts).encode()
        alphabet, whole = extracted_bytes(pattern), select_group(pattern, 0)
        assert whole is not None
        for _ in range(10):
            text = b"".join(random.choices([b"a", b"b", b"(", b"7", b"a{01}"], k=5))
            found = extract(text, pattern)
            assert matches(text, whole) == matches(text, pattern), pattern
            assert alphabet is None or alphabet.issuperset(found), pattern
            if always_yields_text(pattern) and matches(text, pattern):
                assert found, pattern
