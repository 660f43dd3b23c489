"""The solver's entry point."""

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.functions.patterns import extract
from policyql.testing.solver import FIRES, NEAR_HIT, NEAR_MISS, inputs_for, solve
from policyql.testing.solver.scenarios import Director
from policyql.testing.solver.witness import witness
from tests.support import rule_with, typed_rule


def solved(condition):
    rule = typed_rule(rule_with(f'http page {{ GET "/"\n match {condition} }}'))
    return [
        (kind, book.answers[0].status, book.answers[0].body, evaluate(rule, book.server()).fired)
        for kind, book in solve(rule, Scan())
    ]


def test_the_worked_example():
    assert solved('status == 200 and body contains "Acme"')[:5] == [
        (FIRES, 200, b"Acme", True),
        (NEAR_HIT, 200, b"Acme", True),
        (NEAR_MISS, 201, b"Acme", False),
        (NEAR_HIT, 200, b"Acme", True),
        (NEAR_MISS, 200, b"Acm", False),
    ]


@pytest.mark.parametrize("pattern", [rb'href="(.*?)"', rb"to=([^&]+)", rb"\bid=(.{9})", rb"v(.\b.)"])
def test_an_extracted_text_has_no_needless_space(pattern):
    """It may go into a raw request's path, which nuclei cuts at a space."""
    for variant in range(40):
        assert b" " not in extract(witness(pattern, b"", variant).text, pattern)


def test_an_extracted_text_has_a_space_that_it_needs():
    assert witness(rb"v([a ]\b[a ])", b"").text in (b"va ", b"v a")


def test_a_server_that_cannot_be_found_is_left_out():
    kinds = [kind for kind, *_ in solved(f'md5(body) == "{"5e" * 16}"')]
    assert NEAR_MISS in kinds
    assert FIRES not in kinds


def outcomes(items):
    rule = typed_rule(rule_with(items))
    scan, found = Scan(inputs=inputs_for(rule)), {}
    for kind, book in solve(rule, scan):
        found.setdefault(kind, []).append(evaluate(rule, book.server(), scan))
    return found


def page(clauses):
    return f'http page {{ GET "/?u=" + callback_url\n{clauses} }}'


@pytest.mark.parametrize(
    ("items", "tests"),
    [
        (page('match any(header_all("Via")) contains "a1" and any(header_all("Via")) contains "b2"'), 2),
        (page('match any(json_all(".u[].n")) == "root" and all(json_all(".u[].n")) not contains "guest"'), 2),
        (page(r"match count(extract_all(body, `id=(\d+)`)) > 2"), 1),
        (page('match count(json_all(".a[].b[]")) == 2 and "x" in header_all("Allow")'), 2),
        (page(r'match any(extract_all(body, `v(\d+\.\d+)`)) startswith "2."'), 1),
        (page(r'match extract(body, `v(\d+\.\d+)`) startswith "2."'), 1),
        (page('match title contains all ["Acme", "Login"]'), 2),
        (page('match json(".a") contains all ["one", "two"]'), 2),
        (page('match base64_decode(extract(body, `sh: (.*): x`)) contains all ["uid=", "gid="]'), 2),
        (page('match title startswith "Log for " and header("Server") endswith " (Unix)"'), 2),
        (page('match callback_request contains "Java/"'), 1),
        (page("match favicon_hash(body) == -1234567"), 1),
        (page('match string(favicon_hash(body)) == "81586312"'), 1),
        (page('match unpack_int(substr(body, 2, 2), "little") > 700 and substr(body, 6, 2) == "OK"'), 2),
        (page('match int(header("Age")) + 5 == 12'), 1),
        ("input mode\n" + page('match mode == "deep" and status == 200'), 1),
        ('http a { GET "/a" capture t = elapsed }\nhttp b { GET "/b" match elapsed - t >= 5s }', 1),
        (
            """tcp a { port: 21 read hello send: "USER " + extract(hello, `[0-9]+`) read reply
            match hello startswith "220" and reply contains "331" }""",
            2,
        ),
        ('tcp a { port: 1 read hello send: "x" match body contains "bye" }', 1),
        ('tls a { match cert_days_left < 30 and cert_issuer contains "Acme" }', 2),
        ('tls a { match version(tls_version) < version("1.2") and cert_subject == cert_issuer }', 2),
        ('tls a { match cipher contains "CBC" and any(cert_names) endswith ".corp" }', 2),
        (
            """http a { GET "/a" capture t = extract(body, `a=(\\w+)`) }
            http b { GET "/b" capture t = header("T") }
            http c { GET "/c" match body contains md5(t) } condition: (a or b) and c""",
            3,
        ),
        (
            """http a { GET "/" capture ids = json_all(".v[].id") }
            steps g for id in ids { http b { GET "/v/" + id match body contains "x" + id } }""",
            1,
        ),
        ('http a for p in ["/a", "/b"] { GET p match status != 401 }', 1),
    ],
)
def test_each_test_decides_both_ways(items, tests):
    found = outcomes(items)
    assert [each.fired for each in found[FIRES]] == [True]
    assert [each.fired for each in found[NEAR_MISS]] == [False] * tests
    assert len(found[NEAR_HIT]) >= tests and all(each.fired for each in found[NEAR_HIT])


def test_findings_are_given_alone_and_together():
    found = outcomes(
        page(r"""finding a { match body contains "alpha" }
        finding b { match body contains "beta" capture v? = extract(body, `v(\d+)`) report v }
        finding c { match body contains "beta-gamma" }""")
    )
    names = {kind: [[each.name for each in run.findings] for run in runs] for kind, runs in found.items()}
    assert names["one finding holds"] == [["a"], ["b"], ["b", "c"]]
    assert names["every finding holds"] == [["a", "b", "c"]]
    assert found["one finding holds"][1].reported == {"v": b"42"}


def test_rows_and_lists_are_varied():
    found = outcomes(
        r"""http a for each p in ["/a", "/b", "/c"] { GET p capture ids = extract_all(body, `id=(\w+)`) }
        report p, ids"""
    )
    assert [each.reported["p"] for each in found["every row fires"][0].findings] == [b"/a", b"/b", b"/c"]
    assert found["the last row fires"][0].reported["p"] == b"/c"
    assert len(set(found["each list has several items"][0].reported["ids"])) == 3


def test_a_test_in_focus_is_never_left_to_the_sample():
    words = ", ".join(f'"w{number}-"' for number in range(100))
    rule = typed_rule(rule_with(page(f"match body contains any [{words}]")))
    scenarios = Director(rule, (), True, 0, lambda test: test.needle.value == b"w77-").scenarios()
    assert next(each for each in scenarios if each.kind == NEAR_HIT).build(Scan()).answers[0].body == b"w77-"
