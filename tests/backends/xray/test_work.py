"""A short rule cannot keep the backend busy, and its cost does not depend on what ran before."""

import time
import tracemalloc

import pytest

from policyql import effort
from policyql.backends.xray.files import lower_poc
from policyql.diagnostics import Report
from policyql.regex import charsets
from policyql.source import Source
from tests.support import rule_with, typed_rule

DOUBLING = "capture c0 = body " + " ".join(f"capture c{n + 1}? = c{n} + c{n}" for n in range(12))
LONG_RANDOM = 'random_string(2000, "ab")'
QUOTED = '"#", '
ROWS = str(list(range(1500)))


def page(clauses):
    return f'http page {{ GET "/" {clauses} }}'


def each(spelling, count):
    return "".join(spelling.replace("#", chr(0x4E00 + number)) for number in range(count))


GROWING = {
    "wide classes in either case": page(f"match body matches `(?i){each('[a-#]{0}', 4000)}`"),
    "wide classes before lowering": page(f"match lower(body) matches `{each('[^#]', 4000)}`"),
    "many patterns": page(each(r"match body matches `[\pL#]#` ", 400)),
    "one long capture, joined": page(f'{DOUBLING} match {"+".join(["c12"] * 5000)} == "a"'),
    "one long capture, in many clauses": page(DOUBLING + each(' match c12 == "#"', 3000)),
    "one long capture, in many attempts": f"""
        http a for n in {ROWS} {{ GET "/" {DOUBLING} match length(c12) == n }}
    """,
    "one long subject, with many options": page(
        f"match lower({'+'.join(['body'] * 3000)}) in [{each(QUOTED, 4000)}]"
    ),
    "long random strings": f"let r = {'+'.join([LONG_RANDOM] * 1000)} " + page("body: r"),
    "a value for each pair of attempts": f"""
        http a for m in {ROWS} {{ GET "/\\(m)" capture x = body }}
        http b for n in {ROWS} {{ POST "/" body: md5(x + string(n)) }}
    """,
}


def lowering(items):
    """A function that lowers the rule, and gives its PoC and the number of errors."""
    source = rule_with(items)
    rule = typed_rule(source)

    def lower():
        report = Report(Source(source))
        return lower_poc(rule, report), report.error_count

    return lower


@pytest.mark.parametrize("name", GROWING)
def test_what_grows_too_large_is_refused_quickly(name):
    lower = lowering(GROWING[name])
    start = time.process_time()
    _, errors = lower()
    assert errors
    assert time.process_time() - start < 2


def test_a_long_capture_is_not_joined_before_it_is_refused():
    lower = lowering(GROWING["one long capture, joined"])
    tracemalloc.start()
    try:
        lower()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 30_000_000


def test_a_class_that_is_listed_many_times_counts_once():
    once, often = (lowering(page(f"match body matches `[{listed}]`")) for listed in (r"\PN", r"\PN" * 9000))
    start = time.process_time()
    assert often() == once()
    assert time.process_time() - start < 2


def test_a_value_may_be_inserted_thousands_of_times():
    lower = lowering('input x = "" http a { GET "/' + r"\(x)" * 5000 + '" }')
    start = time.process_time()
    poc, errors = lower()
    assert time.process_time() - start < 2
    assert (errors, poc["rules"]["r0"]["request"]["path"].count("{{")) == (0, 5000)


def test_effort_is_the_same_with_cold_and_warm_caches(monkeypatch):
    lower = lowering(
        page(r"match lower(title) matches `(?i)\p{Cyrillic}+\d` capture x = extract(body, `\pL`)")
    )
    charges = []
    monkeypatch.setattr(effort, "spend", lambda size=0, operations=1: charges[-1].append((size, operations)))
    charsets.named.cache_clear()
    for _ in range(2):
        charges.append([])
        lower()
    assert charges[0] == charges[1] != []
