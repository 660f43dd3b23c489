"""Each rewrite, and the nearest case in which it would be wrong."""

import pytest

from policyql import effort, ir
from policyql.analysis.shapes import extractable
from policyql.backends import Target, load_target
from policyql.diagnostics import Report
from policyql.ir.walk import rule_expressions, subexpressions
from policyql.optimiser import optimise
from policyql.pipeline import analyse, emit
from tests.support import rule_with

WORD = "capture word = extract(body, `[a-z]+`)"
MAYBE = "capture word? = extract(body, `[a-z]+`)"
FOUND = "version(body)"
A, B, C = (f'body contains "{letter}"' for letter in "xyz")


def checked(items):
    analysis = analyse(rule_with(items))
    assert analysis.rules, [found.message for found in analysis.diagnostics]
    return analysis.rules[0]


def with_clauses(clauses, fields=""):
    reported = "report word" if "capture word" in clauses else ""
    return checked(f'http page {{ GET "/" {fields}\n{clauses} }} {reported}')


def v(operator, number):
    return f'{FOUND} {operator} version("{number}")'


# The clauses as written, and as optimised.
REWRITTEN = {
    "trim": (f'{WORD} match trim(word) == "a"', f'{WORD} match word == "a"'),
    "lower": (f'{WORD} match lower(word) == "a"', f'{WORD} match word == "a"'),
    "twice": ('match upper(upper(body)) == "A"', 'match upper(body) == "A"'),
    "codec": (f'{WORD} match url_decode(url_encode(word)) == "a"', f'{WORD} match word == "a"'),
    "or_else": (f'{WORD} match or_else(word, "b") == "a"', f'{WORD} match word == "a"'),
    "replace": (f'{WORD} match replace(word, "-", "") == "a"', f'{WORD} match word == "a"'),
    "int": ("match int(string(status)) == 200", "match status == 200"),
    "emptiness": (f'{WORD} match word != "" and length(word) > 0', WORD),
    "length": ("match length(body) == 0", 'match body == ""'),
    "lowered search": ('match lower(body) contains "ok"', 'match body icontains "ok"'),
    "negated equality": ('match not body == "a"', 'match body != "a"'),
    "duplicate": (f"match {A} match {B} and {A}", f"match {A} match {B}"),
    "stronger": ('match body contains "ab" match body contains "b"', 'match body contains "ab"'),
    "weaker": ('match body startswith "ab" or body icontains "B"', 'match body icontains "B"'),
    "negated": ('match body not contains any ["ab", "b"]', 'match body not contains "b"'),
    "absorbed": (f"match {A} or ({A} and {B})", f"match {A}"),
    "decided": (f"match {A} or (not {A} and {B})", f"match {A} or {B}"),
    "factored": (f"match ({A} and {B}) or ({C} and {A})", f"match {A} match {B} or {C}"),
    "listed": ("match status == 301 or 302 == status", "match status in [301, 302]"),
    "unlisted": ('match body != "a" and body != "b"', 'match body not in ["a", "b"]'),
    "int range": (
        "match status > 199 match status >= 300 match status < 400",
        "match status >= 300 match status < 400",
    ),
    "touching versions": (
        f"match ({v('>=', 1)} and {v('<', 1.5)}) or ({v('>=', '1.5.0')} and {v('<=', 2)})",
        f"match {v('>=', 1)} match {v('<=', 2)}",
    ),
    "single use": ('capture age = int(header("Age")) match age > 5', 'match int(header("Age")) > 5'),
    "implied filling": ('capture name = header("X") match name == "a"', 'match header("X") == "a"'),
    "only required": ("capture id = extract(body, `id=(\\d+)`)", "match body matches `id=(\\d+)`"),
    "version of a capture": (
        f'{WORD} capture found = version(word) match found < version("1") or found > version("2")',
        f'{WORD} match version(word) < version("1") or version(word) > version("2")',
    ),
    "captured already": (
        f'match extract(body, `[a-z]+`) endswith "s" {WORD}',
        f'{WORD} match word endswith "s"',
    ),
    "computed once": (
        'match extract(body, `\\w+`) startswith "a" or extract(body, `\\w+`) endswith "b"',
        'capture extracted? = extract(body, `\\w+`) match extracted startswith "a" or extracted endswith "b"',
    ),
    "shared by findings": (
        f"finding one {{ match {A} and {B} }} finding two {{ match {C} match {A} }}",
        f"match {A} finding one {{ match {B} }} finding two {{ match {C} }}",
    ),
    "asked by the step": (
        f"match {A} finding one {{ match {A} and {B} }}",
        f"match {A} finding one {{ match {B} }}",
    ),
}
KEPT = {
    "trim": 'match trim(extract(body, `[a-z ]+`)) == "a"',
    "lower with the Kelvin sign": 'match lower(extract(body, `(?i)k`)) == "k"',
    "url_decode": 'match url_decode(extract(body, `[a-z%]+`)) == "a"',
    "or_else": f'{MAYBE} match or_else(word, "b") == "a"',
    "replace": f'{WORD} match replace(word, "b", "") == "a"',
    "int past its cap": "match int(string(length(body) * 1000000000)) == 5",
    "emptiness": f'{MAYBE} match word != ""',
    "length": "match length(body) > 1",
    "lowered search for a capital": 'match lower(body) startswith "ok"',
    "negated equality of versions": f"match not {v('==', 1)}",
    "other text": 'match body contains "ab" match title contains "b"',
    "other end": 'match body startswith "ab" match body endswith "b"',
    "other case": 'match body icontains "abc" match body contains "b"',
    "one negated": 'match body contains "b" match body not contains "ab"',
    "not in every option": f"match ({A} and {B}) or ({A} and {C}) or status == 200",
    "a gap between versions": f"match {v('<=', 1.5)} or {v('>=', '1.5.1')}",
    "no version at all": f"match {v('<', 2)} or {v('>=', 2)}",
    "a negated version": f"match not {v('<', 2)} and not {v('<', 1)}",
    "opposite versions": f"match {v('==', 1)} or ({v('!=', 1)} and {A})",
    "reported": 'capture word = header("X") match word == "a"',
    "used twice": 'capture name = header("X") match name startswith "a" or name endswith "b"',
    "filling that is not implied": 'capture name = header("X") match name != "a"',
    "a group that may be empty": "capture id = extract(body, `id=(\\d*)`)",
    "in one finding only": f"finding one {{ match {A} and {B} }} finding two {{ match {C} }}",
    "one name for two values": (
        'finding one { capture it = header("A") match it == "a" } '
        'finding two { capture it = header("B") match it == "a" }'
    ),
    "would lose a warning": f'match {A} or ({A} and header("Connection") == "close")',
}


@pytest.mark.parametrize(("written", "plain"), REWRITTEN.values(), ids=REWRITTEN)
def test_a_rewrite_applies(written, plain):
    assert optimise(with_clauses(written)).condition == with_clauses(plain).condition


@pytest.mark.parametrize("clauses", KEPT.values(), ids=KEPT)
def test_a_rewrite_does_not_apply(clauses):
    rule = with_clauses(clauses)
    assert optimise(rule) is rule


@pytest.mark.parametrize(
    "items",
    [
        pytest.param(
            'http one { GET "/" capture id = header("X") match id == "a" } http two { GET "/\\(id)" }',
            id="a capture that a later step reads",
        ),
        pytest.param(
            'let same = random_int(0, 9) == 1 and random_int(0, 9) == 1 http one { GET "/" match same }',
            id="two draws",
        ),
        pytest.param(
            f'http one {{ GET "/" {WORD} capture other? = title }} '
            'http two { DELETE "/\\(or_else(word, other))" cleanup: true }',
            id="a clean-up",
        ),
    ],
)
def test_a_rule_stays_as_it_is(items):
    rule = checked(items)
    assert optimise(rule) is rule


def test_no_capture_is_added_where_it_would_cost_nuclei_a_flow():
    rule = with_clauses(REWRITTEN["computed once"][0], "redirects: true")
    assert optimise(rule) is rule


def test_an_added_capture_takes_a_free_name():
    rule = checked(f'input extracted = "a" http page {{ GET "/" {REWRITTEN["computed once"][0]} }}')
    assert [capture.name for capture in optimise(rule).steps[0].captures] == ["extracted2"]


@pytest.mark.parametrize("written", [written for written, _ in REWRITTEN.values()], ids=REWRITTEN)
def test_every_span_is_within_the_clauses(written):
    start = rule_with(f'http page {{ GET "/" \n{written}').index(written)
    _, *roots = rule_expressions(optimise(with_clauses(written)))
    assert all(
        start <= part.span.start <= part.span.end <= start + len(written) for part in subexpressions(*roots)
    )


@pytest.mark.parametrize(
    ("pattern", "is_dotted", "most_digits"),
    [
        (r"v(\d+\.\d+)", True, None),
        (r"\d{1,3}(?:\.\d{1,3}){2}", True, 9),
        (r"(\d{1,9}\.\d{1,9}\.\d{1,9})", True, 9),
        (r"(7\.[0-4]|8)?", True, 1),
        (r"[\d.]+", False, None),
        (r"\d*\.\d", False, None),
        (r"\d\.\d?", False, None),
        (r"(?:\d\.)+", False, None),
        (r"\d\.\d?\.\d", False, None),
        (r"\d(?:\.\d?)+\d", False, None),
        (r"\d+.\d+", False, None),
    ],
)
def test_a_pattern_that_can_only_give_a_version_is_known(pattern, is_dotted, most_digits):
    shape = extractable(pattern.encode())
    assert (shape.is_dotted, shape.most_digits) == (is_dotted, most_digits)


def test_only_a_target_that_asks_is_given_the_optimised_rule():
    analysis, given = analyse(rule_with(f'http page {{ GET "/" match {A} and {A} }}')), []

    def lower(rule, report):
        given.append(rule)
        return {}

    emit(
        analysis.rules[0],
        Target("other", "", lower, lambda rule: "a"),
        Report(analysis.source),
        validate=False,
    )
    assert given[0] is analysis.rules[0]
    assert isinstance(given[0].steps[0].matches[0].condition, ir.Logic)
    assert load_target("nuclei").optimised
    assert load_target("xray").optimised


@pytest.mark.parametrize(
    "clause",
    [
        'match body contains "w{0}x"',
        "match status != {0}",
        'match version(body) != version("1.{0}")',
        'match ({A} and title == "{0}") or ({A} and title == "x{0}")',
        'capture c{0} = header("X-{0}") match c{0} == "a"',
        'match extract(body, `a{0}`) == "a" or extract(body, `a{0}`) contains "1"',
    ],
)
def test_the_work_grows_in_step_with_the_rule(clause):
    def spent(count):
        rule = with_clauses("\n".join(clause.format(number, A=A) for number in range(1, count)))
        with effort.ceiling(10**12) as meter:
            optimise(rule)
        return meter.spent

    assert spent(400) < 5 * spent(100)
