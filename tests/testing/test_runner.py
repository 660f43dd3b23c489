from xml.etree import ElementTree

import pytest

from policyql.diagnostics import Report
from policyql.diagnostics.catalog import entries
from policyql.evaluator import HttpMessage, TcpMessage
from policyql.evaluator.messages import first_header
from policyql.pipeline import analyse
from policyql.testing import run_rule
from policyql.testing.decoys import DECOYS
from policyql.testing.junit import Suite, junit_xml

GIT = """http config {
  GET "/.git/config"
  match status == 200
  match body contains all ["[core]", "repositoryformatversion"]
  capture bare? = extract(body, `bare = (\\w+)`)
} report bare
"""
FOUND = r'on GET "/.git/config" { body: "[core] repositoryformatversion bare = false" }'


def analysed(text):
    analysis = analyse(text)
    assert len(analysis.rules) == 1, analysis.diagnostics
    return analysis.rules[0], analysis.source


def example(items):
    return analysed(f'rule example {{ name: "Example" severity: high\n{items}\n}}')


def failures(items, **options):
    return {result.name: result for result in run_rule(*example(items), **options) if not result.passed}


def notes(items):
    rule, source = example(items)
    report = Report(source)
    run_rule(rule, source, report=report, decoys=False)
    return [(found.code, found.excerpt.strip()[:18]) for found in report.diagnostics]


def test_a_failure_shows_requests_clauses_and_values():
    result = failures(GIT + r'test "t" fires { otherwise { body: "[core]\x1b" } }')["t"]
    assert result.reason == "the rule was silent, and should fire"
    assert result.trace == (
        "step config: did not match",
        "  > GET /.git/config",
        "  < 200, 7 bytes",
        "  true   line 4: match status == 200",
        "           status = 200",
        '  false  line 5: match body contains "[core]" and body contains "repositoryformatversion"',
        r'           body = "[core]\x1b"',
        '           body contains "[core]" is true',
        '           body contains "repositoryformatversion" is false',
        '  true   line 6: capture bare = ""',
    )


def test_a_false_expect_fails_with_the_value():
    assert not failures(GIT + f'test "t" fires {{ {FOUND} expect bare == "false" }}')
    result = failures(GIT + f'test "t" fires {{ {FOUND} expect bare == "true" }}')["t"]
    assert (result.reason, result.trace[-1]) == ('`expect bare == "true"` is false', '  bare = "false"')


def test_a_forgotten_base_or_input_is_explained():
    assert "`base:` included" in failures(GIT + f'test "t" fires {{ base: "/app" {FOUND} }}')["t"].trace[-1]
    assert "`key` has no value" in failures(f'input key {GIT} test "t" fires {{ {FOUND} }}')["t"].reason


def test_a_file_without_a_reader_fails_only_its_test():
    tests = f'test "a" fires {{ otherwise {{ body: file("x") }} }} test "b" fires {{ {FOUND} }}'
    assert list(failures(GIT + tests)) == ["a"]


def test_a_long_loop_gives_a_short_trace():
    paths = ", ".join(f'"/{n}"' for n in range(200))
    trace = failures(f'http a for p in [{paths}] {{ GET p match title == "x" }} test "t" fires {{ }}')[
        "t"
    ].trace
    assert len(trace) < 30 and "  … 195 more attempts, and then:" in trace and "  > GET /199" in trace


def test_notes_name_unused_replies_and_untested_clauses():
    fires = f'test "a" fires {{ {FOUND} }}\n'
    near_miss = 'test "b" silent { otherwise { body: "[core]" } }\n'
    denied = 'test "c" silent { otherwise { status: 403 body: "[core] repositoryformatversion" } }\n'
    assert notes(GIT + fires + near_miss) == [("untested-clause", "match status == 20")]
    assert notes(GIT + fires + near_miss + denied) == []
    stray = 'test "d" silent {\non GET "/typo" { } }'
    assert notes(GIT + fires + near_miss + denied + stray) == [("unused-reply", 'on GET "/typo" { }')]
    assert notes('allow: ["unused-reply", "untested-clause"]' + GIT + stray) == []


def test_a_clause_that_a_later_step_covers_for_is_untested():
    steps = 'http a { GET "/a"\nmatch status == 200\n} http b { GET "/b"\nmatch body contains "marker"\n}'
    tests = 'test "s" silent { } test "t" silent { otherwise { } }'
    assert notes(steps + tests) == [("untested-clause", "match status == 20")]


def test_every_decoy_is_in_the_catalogue():
    assert [d.name for d in DECOYS] == [code for code, entry in entries().items() if entry.kind == "decoy"]


@pytest.mark.parametrize("name", [decoy.name for decoy in DECOYS])
def test_each_decoy_fools_its_faulty_rule_and_none_fools_the_repair(name):
    entry = entries()[name]
    assert name in [result.name for result in run_rule(*analysed(entry.wrong)) if not result.passed]
    assert all(result.passed for result in run_rule(*analysed(entry.right)))


def test_a_decoy_failure_gives_the_evidence_unless_allowed():
    items = 'http a { GET "/" match body contains "PHP Extension" or title == "none" }'
    result = failures(items)["debug-page"]
    assert result.reason.endswith(': body contains "PHP Extension"')
    assert any("is true, in" in line and "PHP Extension </td>" in line for line in result.trace)
    assert not failures('allow: ["debug-page"] ' + items)
    assert not failures(items, allow=["debug-page"])


def test_a_required_input_does_not_excuse_a_rule_from_the_decoys():
    assert "echo" in failures(r'input user http a { GET "/\(user)" match body contains user }')


@pytest.mark.parametrize(
    "fields",
    [
        "match elapsed >= 500ms",
        "match elapsed >= 10s",
        "timeout: 90s match elapsed > 89s",
        "match elapsed >= 6s and elapsed < 7s",
    ],
)
def test_the_slow_decoy_fools_any_lone_threshold(fields):
    assert list(failures(f'http a {{ GET "/" {fields} }}')) == ["slow-server"]


@pytest.mark.parametrize("baseline", ["match elapsed < 3s", "match elapsed <= 6s", "timeout: 2s"])
def test_the_slow_decoy_is_equally_slow_for_a_baseline(baseline):
    probe = 'http b { GET "/b" timeout: 30s match elapsed >= 6s }'
    assert not failures(f'http a {{ GET "/a" {baseline} }} {probe}')


@pytest.mark.parametrize(("limit", "expected"), [("usual", ["slow-server"]), ("usual + 2s", [])])
def test_a_comparison_of_two_times_needs_a_margin(limit, expected):
    steps = f'http a {{ GET "/a" capture usual = elapsed }} http b {{ GET "/b" match elapsed > {limit} }}'
    assert list(failures(steps)) == expected


def test_no_decoy_shows_a_request_as_unescaped_html():
    rule, _ = example('http a { GET "/" match elapsed > 1s }')
    markup = b"<b>\"'%3Cb%3E"
    request = HttpMessage(
        "POST", b"/%b?%b=%b" % ((markup,) * 3), (("X", markup),), markup, "http://site.test"
    )
    answers = [server(request) for decoy in DECOYS for server in decoy.servers(rule)]
    echoing = [answer for answer in answers if answer and b"<b>" in answer.body and answer.status != 307]
    assert echoing and all(first_header(a.headers, "Content-Type").startswith(b"text/plain") for a in echoing)


def test_junit_is_well_formed_whatever_the_bytes():
    results = run_rule(*example(GIT + r'test "<&\u{ffff}]]>" fires { otherwise { body: "\x00\xff]]>" } }'))
    errors = analyse("rule broken {").diagnostics
    root = ElementTree.fromstring(
        junit_xml([Suite("a\0\udcff.pql", results, []), Suite("b.pql", [], errors)])
    )
    assert [root.get(name) for name in ("failures", "errors")] == ["1", str(len(errors))]
    assert int(root.get("tests")) == len(results) + len(errors)
    assert r"\x00\xff]]>" in root.find(".//failure").text


def test_a_decoy_that_does_not_listen_gives_every_request_one_answer():
    rule, _ = example('http a { GET "/" match title == "x" } tcp b { port: 1 }')
    pairs = [
        (HttpMessage("GET", b"/a"), HttpMessage("GET", b"/?to=b.example", body=b"b")),
        (TcpMessage(b"a"), TcpMessage(b"b")),
    ]
    for decoy in [each for each in DECOYS if each.servers(rule)]:
        differs = any(server(a) != server(b) for server in decoy.servers(rule) for a, b in pairs)
        assert differs == decoy.listens, decoy.name


def test_the_last_row_of_a_long_loop_meets_every_decoy():
    rows = "".join(f'["/{n}", "acme_role"], ' for n in range(300))
    loop = "http a for path, mark in [{}] {{ GET path match body contains mark }}"
    assert list(failures(loop.format(rows + '["/x", "Larkfield"]'))).count("catch-all") == 1
    assert "soft-404" in failures(loop.format(rows + '["/acme_role", "acme_role"]'))


def test_a_location_that_doubles_with_each_hop_fails_its_test():
    reply = 'otherwise { status: 302 header "Location": request_path + request_path }'
    step = 'http a { GET "/x" redirects: true max_redirects: 100 match title == "x" }'
    assert "grows past" in failures(f'{step} test "t" silent {{ {reply} }}')["t"].reason
