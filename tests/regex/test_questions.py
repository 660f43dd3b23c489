"""What is said of a random pattern holds when RE2 runs it.

Most answers are promises that may be withheld, so each test also counts how often one was made.
"""

import time
from functools import cache
from random import Random

import pytest
import re2

from policyql.functions import pattern_costs
from policyql.functions.patterns import PatternError, compile_pattern, extract, find, group_count, matches
from policyql.importers.patterns import (
    always_yields_text,
    kept_by_replacing,
    matches_at_most_once,
    select_group,
)
from policyql.lints.regex_outline import outline
from policyql.regex import charsets
from policyql.regex.classes import ClassExpander
from policyql.regex.extraction import extracted_bytes, extracted_chars, guarantees
from policyql.regex.parser import parse
from policyql.regex.tokens import first_match, group_name, opens_capture, tokenize
from policyql.regex.tree import top_level
from policyql.testing.solver.witness import witness

CHARACTERS = r"a b k é \141 \x62 \xe9 \x{4e2d} \( \n \Qa(\E a{01}".split()  # noqa: SIM905
CLASSES = r"""
    . \d \W \pL \P{^Greek} \p{^Lu} [ab)] [^a] []a] []-a] [a-] [\d-a] [\x61-\143] [[:alpha:]] [[:^digit:]k]
    [^\W\d] [\p{Han}(] [[a] [\]]
""".split()  # noqa: SIM905
EMPTY = ["^", "$", r"\A", r"\z", r"\b", r"\B", r"\Q\E", "(?i)", "(?m)", "(?s-i)", "(?U)"]
EVERYTHING = (*CHARACTERS, *CLASSES, *EMPTY, "^", "$")
OPENINGS = ["(", "(", "(?:", "(?i:", "(?P<id>", "(?<e\u0301>"]
REPEATS = ["", "", "", "", "*", "+?", "?", "{0,2}", "{2}", "{1,}"]
UNITS = [*"aaabbAkK\u212aéÉ中σ(7]-^ \n", "a{01}", "a("]


def random_pattern(random, atoms, depth=2):
    def part():
        if depth and random.random() < 0.3:
            return random.choice(OPENINGS) + random_pattern(random, atoms, depth - 1) + ")"
        return random.choice(atoms)

    def option():
        return "".join(part() + random.choice(REPEATS) for _ in range(random.choice([0, 1, 1, 2, 2, 3])))

    return "|".join(option() for _ in range(random.choice([1, 1, 1, 2])))


def is_valid(pattern):
    try:
        return bool(compile_pattern(pattern))
    except PatternError:
        return False


@cache
def patterns(atoms=EVERYTHING):
    random = Random(1)
    drawn = dict.fromkeys(random_pattern(random, atoms).encode() for _ in range(700))
    return list(filter(is_valid, drawn))


@cache
def matching_pairs():
    """Patterns, each with texts that it matches."""
    random = Random(2)
    pairs = []
    for pattern in patterns():
        texts = ["".join(random.choices(UNITS, k=random.randrange(7))).encode() for _ in range(10)]
        if found := witness(pattern):
            texts += [found.text, found.text + b"\n" + found.text]
        pairs += [(pattern, text) for text in texts if matches(text, pattern)]
    return pairs


def test_tokens_find_the_groups():
    for pattern in patterns():
        tokens = tokenize(pattern.decode())
        assert "".join(tokens) == pattern.decode()
        assert sum(map(opens_capture, tokens)) == group_count(pattern), pattern
        names = {group_name(token).encode() for token in tokens} - {b""}
        assert names == set(compile_pattern(pattern).groupindex), pattern


@pytest.mark.parametrize("flags", ["", "(?i)", "(?s)"])
@pytest.mark.parametrize("written", CLASSES)
def test_a_class_holds_what_it_matches(flags, written):
    pattern = (flags + written).encode()
    (atom,) = top_level(parse(pattern))
    chars = ClassExpander().chars(atom)
    for character in [*map(chr, range(128)), *"\u212a\u017féÉ中σΣ"]:
        assert charsets.holds(chars, character) == matches(character.encode(), pattern), character


def test_a_range_may_end_in_a_bracket():
    """So what follows is no POSIX class, and the first `]` closes."""
    assert matches(b"A]", b"^[%-[:digit:]]$")
    assert tokenize("[%-[:digit:]]") == ["[%-[:digit:]", "]"]


def test_what_extract_can_give():
    expander, bounded = ClassExpander(), 0
    for pattern, text in matching_pairs():
        found, alphabet = extract(text, pattern), extracted_bytes(pattern)
        chars = extracted_chars(parse(pattern), expander)
        assert all(charsets.holds(chars, each) for each in found.decode()), (pattern, text)
        assert find(text, first_match(pattern).encode(), 1) == found, (pattern, text)
        if alphabet is not None and found:
            assert alphabet.issuperset(found), (pattern, text)
            bounded += 1
    assert bounded > 100


def test_guarantees():
    made = []
    for pattern, text in matching_pairs():
        sure = guarantees(parse(pattern))
        start, end = compile_pattern(pattern).search(text).span(min(group_count(pattern), 1))
        assert not sure.takes_text or find(text, pattern), (pattern, text)
        assert not sure.sets_group or start >= 0, (pattern, text)
        assert not always_yields_text(pattern) or end > start, (pattern, text)
        made.append(sure)
    assert all(100 < sum(answers) < len(made) for answers in zip(*made, strict=True))


def test_a_loop_advances_unless_its_body_matches_nothing():
    for body in patterns(tuple(CHARACTERS)):
        if guarantees(parse(body)).loops_advance:
            assert guarantees(parse(b"(?:%s)+" % body)).loops_advance != matches(b"", body), body


def test_the_least_text_matches():
    for pattern in patterns(tuple(CHARACTERS)):
        assert matches(outline(pattern).text, b"^(?:%s)$" % pattern), pattern


def test_a_pattern_without_anchors_has_a_witness():
    for pattern in patterns((*CHARACTERS, *CLASSES)):
        assert matches(witness(pattern).text, b"^(?:%s)$" % pattern), pattern
        if always_yields_text(pattern):
            assert extract(witness(pattern, b"").text, pattern), pattern


def test_a_selected_group_gives_the_same_text():
    for pattern, text in matching_pairs()[::3]:
        groups = group_count(pattern)
        for group in range(groups + 1):
            assert extract(text, select_group(pattern, group)) == find(text, pattern, group), (pattern, text)
        assert select_group(pattern, groups + 1) is None


def test_a_single_match_is_at_the_start():
    tied = [(pattern, text) for pattern, text in matching_pairs() if matches_at_most_once(pattern)]
    assert len(tied) > 20
    for pattern, text in tied:
        assert compile_pattern(pattern).search(b" " + text, 1) is None, (pattern, text)
        assert outline(pattern).anchored


def test_what_replacing_keeps():
    cutting = [(pattern, text) for pattern, text in matching_pairs() if kept_by_replacing(pattern, b"")]
    assert len(cutting) > 40
    for pattern, text in cutting:
        left = re2.sub(pattern.decode(), "", text.decode()).encode()
        assert extract(text, kept_by_replacing(pattern, b"")) == left, (pattern, text)


@pytest.mark.parametrize("pattern", [b"^?a", b"^*a", b"^(?i){0,1}a", b"(?i)(?m)^a"])
def test_an_optional_anchor_ties_nothing(pattern):
    assert len(compile_pattern(pattern).findall(b"a\na")) == 2
    assert not matches_at_most_once(pattern)
    assert kept_by_replacing(pattern, b"") is None


def test_every_match_starts_with_the_opening():
    known = 0
    for pattern, text in matching_pairs():
        opening = pattern_costs.of_search(pattern, pattern_costs.repeats_in(pattern), 1, 0).opening
        if opening and text.isascii():
            assert find(text, pattern).lower().startswith(opening), (pattern, text)
            known += 1
    assert known > 30


@pytest.mark.parametrize(
    ("pattern", "repeats"),
    [(rb"(?:ab{2,5}){3}", (8, 4, 3)), (rb"\x{41}[a{9}]\){2}", (2, 0, 1)), (rb"(ab)*(?i){9}", (9, 1, 9))],
)
def test_repeats_are_counted(pattern, repeats):
    assert is_valid(pattern)
    assert pattern_costs.repeats_in(pattern) == repeats


@pytest.mark.parametrize(("pattern", "valid"), [(rb"a\C", False), (rb"a\\C", True), (rb"\Q\C\E", True)])
def test_only_the_escape_for_any_byte_is_refused(pattern, valid):
    assert is_valid(pattern) is valid


def test_unicode_classes_are_not_listed_unless_that_is_the_question(monkeypatch):
    monkeypatch.delattr(charsets, "named")
    pattern = rb"(?i)\p{Armenian}+=([a-c]+)"
    assert always_yields_text(pattern)
    assert extracted_bytes(pattern) == frozenset(b"abcABC")
    assert extracted_bytes(rb"(\p{Armenian})") is None
    assert outline(pattern).text == b"0=0"


def test_groups_may_nest_thousands_deep():
    pattern = b"(" + b"(?:" * 3000 + b"a" + b")" * 3001
    assert always_yields_text(pattern)
    assert extracted_bytes(pattern) == frozenset(b"a")
    assert outline(pattern).text == witness(pattern).text == b"a"


def test_nested_repeats_have_a_short_witness():
    assert len(witness(b"(" * 60 + b"a" + b")+" * 60, b"").text) < 10_000


def test_any_text_can_be_read():
    random = Random(3)
    for _ in range(3000):
        text = "".join(
            random.choices([*"()[]{}\\^|*?-:,<>xpuQE1", "(?", "\\x{", "[:"], k=random.randrange(9))
        )
        assert "".join(tokenize(text)) == text
        assert parse(text.encode()).options


@pytest.mark.parametrize("unclosed", ["[", "[:a", r"\p{", r"\x{", "(?<a", "{1", "(?i"])
def test_reading_takes_linear_time(unclosed):
    start = time.process_time()
    parse(unclosed.encode() * 30_000)
    assert time.process_time() - start < 2
