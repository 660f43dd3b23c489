"""A rewritten pattern gives on regexp2 what the original gives on RE2, in both of regexp2's dialects."""

import json
from random import Random

import pytest
import re2

from policyql.backends.xray.expressions import cel, regexp2, text
from policyql.functions import patterns
from policyql.functions.text import lower
from policyql.regex import charsets
from tests.engines.xray import Job

ATOMS = r"""
    a b k s i K S I é É ß σ Σ 中 😀 1 _ - , < # . \. \\ \n \r \t \v \x20 \x41 \x{17f} \x{212a} \x{fffd}
    \xff \101 \0 \d \D \w \W \s \S \b \B ^ $ \A \z [a-c] [^a] [^\n] []a] [^]] [a-] [\--1] [+-\-] [a\-z]
    [a-z-[b]] [\w-.] [\W\d] [^\s\S] [\s\S] [[:alpha:]] [[:^upper:]] [[:space:]x] [[:word:]] [[a] [^k]
    [à-ÿ] [😀-😎] \p{Greek} \PL \p{^Lu} \Qa.\E \Q*\E { } ] a{,2} a{01} (?i) (?-i) (?m) (?s) (?U)
""".split()  # noqa: SIM905
REPEATS = ["", "", "", "", "*", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{1,2}", "{2,}", "{0,2}?"]
OPENINGS = ["(", "(", "(?:", "(?i:", "(?P<name>", "(?ms:"]
UNITS = [
    *(
        character.encode()
        for character in "aabbAksiKSIéÉßσςΣ中😀1_-,<#.\\\n\n\r\t\v ſKİıÿ٣\u00a0\ufffd{}]*\0"
    ),
    b"\xff",
    b"\xe4\xb8",
]


def random_pattern(random, depth=2):
    def item():
        if depth and random.random() < 0.25:
            return random.choice(OPENINGS) + random_pattern(random, depth - 1) + ")"
        return random.choice(ATOMS)

    def option():
        return "".join(item() + random.choice(REPEATS) for _ in range(random.choice([0, 1, 1, 2, 2, 3])))

    return "|".join(option() for _ in range(random.choice([1, 1, 1, 2])))


def is_valid(pattern):
    try:
        return bool(patterns.compile_pattern(pattern.encode()))
    except patterns.PatternError:
        return False


def expectations(pattern, subject):
    """Pairs of CEL and the value that RE2 gives."""
    translator = regexp2.Translator()
    source, value = pattern.encode(), cel.as_bytes(cel.data(subject))
    yield text.matches(translator.for_search(pattern), value), patterns.matches(subject, source)
    yield text.matches(translator.for_search(pattern, True), value), patterns.matches(lower(subject), source)
    if extraction := translator.for_extraction(pattern):
        found = patterns.valid_text(patterns.extract(subject, source))
        assert set(found.encode()) <= extraction.alphabet
        assert found or not (extraction.never_empty and patterns.matches(subject, source))
        yield text.group_of(extraction.pattern, value), found


def disagreements(xray, loopback, pairs, readings):
    rows = [list(expectations(*pair)) for pair in pairs]
    idle = {"r0": {"request": {"method": "GET"}, "expression": "true"}}
    frame = {"name": "poc-yaml-patterns", "transport": "http", "rules": idle, "expression": "false"}
    pocs = [frame | {"set": {f"v{n}": source.text for n, (source, _) in enumerate(row)}} for row in rows]
    target = loopback.refusing().url()
    results = xray.run([Job(json.dumps(poc, ensure_ascii=False), target, readings=readings) for poc in pocs])
    return [
        (pair, source.text, wanted, result.variables.get(f"v{n}"), result.error, result.faults)
        for pair, row, result in zip(pairs, rows, results, strict=True)
        for n, (source, wanted) in enumerate(row)
        if result.variables.get(f"v{n}")
        != (wanted if isinstance(wanted, str) else json.dumps(wanted)).encode()
    ]


def random_pairs(seed, count):
    random = Random(seed)
    valid = filter(is_valid, (random_pattern(random) for _ in range(count)))
    # The C++ library, unlike Go's, finds `\B` between the bytes of one character.
    return [
        (pattern, b"".join(unit for unit in units if unit.isascii() or r"\B" not in pattern))
        for pattern in valid
        for units in (random.choices(UNITS, k=length) for length in (3, 12))
    ]


@pytest.mark.parametrize("readings", [(), ("dotnet_patterns", "empty_groups")])
def test_random_patterns_agree(xray, loopback, readings):
    assert disagreements(xray, loopback, random_pairs(len(readings), 200), readings) == []


@pytest.mark.parametrize("readings", [(), ("dotnet_patterns",)])
def test_known_differences_between_the_engines_are_undone(xray, loopback, readings):
    pairs = [
        ("a$", "a\n"), (r"\d", "٣"), (r"\w", "é"), (r"\s", "\v\u00a0"), (r"\ba", "éa"),
        (r"a\b", "aé"), ("(?U)(a+)", "aa"), ("a#b c", "a#b c"),
        ("(?i)s", "ſ"), ("(?i)i", "İ"), ("(?i)σ", "ς"), ("(?i)[^k]", "K"), ("[a-z-[b]]", "b]"),
        ("(?P<first>a)(b)", "ab"), ("(a)|b", "b"), (r"\Qa|b", "a"), ("[[:upper:]]+", "aÉB"),
    ]  # fmt: skip
    encoded = [(pattern, subject.encode()) for pattern, subject in pairs]
    assert disagreements(xray, loopback, encoded, readings) == []


def test_case_is_folded_as_in_re2():
    letters = [chr(letter.code) for letter in charsets.cased_in(charsets.EVERYTHING)]
    subject = "".join(letters).encode()
    for letter in letters:
        partners = re2.compile(f"(?i){letter}".encode()).findall(subject)
        assert charsets.folded(charsets.of(letter)) == charsets.of(map(bytes.decode, partners)), letter


@pytest.mark.parametrize("name", ["Any", "C", "Co", "Cf", "L", "Mn", "Han", "Common"])
def test_a_named_class_is_the_same_as_over_all_of_unicode(name):
    pattern = re2.compile(rf"\p{{{name}}}+".encode())
    sides = ("".join(map(chr, side)).encode() for side in (range(0xD800), range(0xE000, 0x110000)))
    runs = [run.decode() for side in sides for run in pattern.findall(side)]
    assert charsets.named(rf"\p{{{name}}}") == tuple((ord(run[0]), ord(run[-1])) for run in runs)


@pytest.mark.parametrize(
    ("pattern", "written"),
    [
        ("root:.*:0:0:", "root:.*:0:0:"),
        (r"^v\d+\.\d{1,3}$", r"^v[0-9]+\.[0-9]{1,3}\z"),
        (r"\bid\b", "(?<![0-9A-Z_a-z])id(?![0-9A-Z_a-z])"),
        ("(?i)ok", "(?i:ok)"),
        ("(?i)backslide", r"(?i:back[s\u017f]l)[Ii](?i:de)"),
        ("后台(管理|登录)", "后台(?:管理|登录)"),
    ],
)
def test_spelling(pattern, written):
    assert regexp2.Translator().for_search(pattern) == written
