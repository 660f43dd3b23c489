"""Findings, groups, lists, clean-ups, dialogues and handshakes: traces, notes, decoys and the solver."""

import pytest

from policyql.diagnostics import Report
from policyql.evaluator import Answer, Scan, evaluate
from policyql.functions.codecs import digest
from policyql.pipeline import analyse
from policyql.testing import run_rule
from policyql.testing.narration import narrate
from policyql.testing.records.input_hiding import InputHider
from policyql.testing.solver import FIRES, NEAR_MISS, solve
from tests.support import rule_with, typed_rule

FINDINGS = """http a { GET "/"
finding one { match body contains "acme_1" }
finding two { match any(header_all("Via")) not contains "safe" } }
"""


def run(items, before="", library="", **options):
    analysis = analyse(before + rule_with(items), "main.pql", loader=lambda _: library)
    [rule], report = analysis.rules, Report(analysis.source)
    results = run_rule(rule, analysis.sources, report=report, **options)
    return {result.name: result for result in results}, report.diagnostics


def failure(items, **options):
    result = run(items, decoys=False, **options)[0]["t"]
    return result.reason, [line.strip() for line in result.trace]


def test_a_failure_names_missing_and_extra_findings():
    reply = 'otherwise { header "Via": "safe" header "Via": "open" }'
    reason, trace = failure(FINDINGS + f'test "t" fires {{ {reply} findings: ["one"] }}')
    assert reason == "the findings differ: missing `one`; extra `two`"
    assert {"finding one: does not hold", "finding two: holds", 'the item that decided = "open"'} < set(trace)
    assert 'true   line 6: match any(header_all("Via")) not contains "safe"' in trace


def test_a_long_group_shows_a_few_rows_and_its_clean_up():
    steps = f"""steps g for each n in {list(range(40))} {{ http a {{ GET "/\\(n)" match status == 200 }} }}
    http z {{ DELETE "/" cleanup: true }} report n"""
    reason, trace = failure(steps + ' test "t" fires { on GET "/20" {} findings: 2 }')
    assert reason == "the rule gave 1 finding, and should give 2"
    assert [line for line in trace if line.startswith("row")] == [
        f"row n = {n}:" for n in (0, 1, 2, 3, 20, 39)
    ]
    assert {"clean-up z: sent", "… 16 more rows, and then:"} < set(trace)


@pytest.mark.parametrize(
    ("items", "line"),
    [
        ('tcp a { port: 1 read x send: "U" read y } test "t" silent { on tcp { body: "2" } }',
         '> tcp port 1, turn 2, sent "U"'),
        ('tls a {} test "t" silent { on tls {} }', "> handshake on port 443, TLS 1.0 to 1.3"),
        ('http a { GET "/" capture l? = header_all("A") } http b for x in l { GET x } test "t" fires {}',
         "step b: sent nothing, because its list is empty"),
    ],
)  # fmt: skip
def test_traces(items, line):
    assert line in failure(items)[1]


def test_a_library_is_named_in_a_trace_and_noted_once():
    files = {"before": 'use "lib.pql" as lib\n', "library": "define ok() {\nmatch status == 200 }"}
    steps = 'http a { GET "/a" run lib.ok() } http b { GET "/b" run lib.ok() } '
    assert "false  line 2 of lib.pql: match status == 200" in failure(steps + 'test "t" fires {}', **files)[1]
    fires = 'test "t" fires { otherwise {} } '
    assert [note.related[0].file for note in run(steps + fires, **files)[1]] == ["lib.pql"]
    assert run(steps + fires + 'test "u" silent { on GET "/a" {} }', **files)[1] == []


def test_each_finding_and_its_clauses_need_a_test():
    _, notes = run(FINDINGS + 'test "t" fires { otherwise { body: "acme_1" } }')
    assert [note.message.partition("without ")[2] for note in notes] == ["this clause", "the finding `two`"]
    second = 'test "u" fires { otherwise { header "Via": "x" } findings: ["two"] }'
    assert (
        run(FINDINGS + 'test "t" fires { otherwise { body: "acme_1" } } test "s" silent {}' + second)[1] == []
    )


def test_a_decoy_names_the_finding_unless_the_rule_is_a_policy():
    step = (
        'http a { GET "/" finding weak { match title startswith "Home" } finding no { match status == 1 } }'
    )
    assert run(step)[0]["catch-all"].reason.startswith("finding `weak` fired on a site")
    assert run("policy: true " + step)[0] == {}


@pytest.mark.parametrize(("reply", "passed"), [("500", False), ("220", True)])
def test_a_decoy_greets_and_then_answers(reply, passed):
    step = f'tcp a {{ port: 1 read g send: "X" read r match g startswith "220" and r startswith "{reply}" }}'
    assert run(step)[0]["tcp-chatty"].passed == passed


def test_nested_walks_are_cut_short():
    steps = """http a { GET "/" capture words = extract_all(body, `[a-z]+`) }
    steps g for x in words { http b for y in words { GET "/" + x + y match status == 418 } }"""
    result = run(steps)[0]["catch-all"]
    assert result.passed and "was not walked" in result.reason


@pytest.mark.parametrize(
    "items",
    [
        """http a for each p in [key] { POST "/" json: { "k": p } finding f {
           capture l = extract_all(body, `.+`) capture h = md5(p) report l, h, key } } report p""",
        'steps g for p in [sha1(key), "b"] { http a { GET "/" + p } }',
        "tcp a { port: 1 read hello send: md5(hello + key) read reply } report reply",
    ],
)
def test_inputs_stay_hidden(items):
    analysis, key = analyse(rule_with("input key " + items)), b"tr0ub4dor"
    [rule], scan = analysis.rules, Scan(inputs={"key": key})
    outcome = evaluate(rule, lambda sent: Answer(body=getattr(sent, "data", key) or b"hi"), scan)
    hidden = InputHider(rule, outcome, scan).outcome(outcome)
    text = repr([narrate(hidden, analysis.sources), hidden.findings]).encode()
    secrets = [key, digest("md5", key), digest("sha1", key), digest("md5", b"hi" + key)]
    assert outcome.fired and [secret for secret in secrets if secret in text] == []


@pytest.mark.parametrize(
    "items",
    [
        FINDINGS,
        """steps g for u in ["a", "b"] { http p { GET "/" capture t = extract(body, `t=(\\w+)`) }
           http s { POST "/" form: { "t": t, "u": u } match status == 302 } } report u""",
        """http a { GET "/" capture ids = json_all(".v[].id") match count(ids) > 0 }
           http b for each id in ids { GET "/v" + id match body contains "x" } report id""",
    ],
)
def test_the_solver_builds_servers(items):
    rule = typed_rule(rule_with(items))
    verdicts = {(kind, evaluate(rule, book.server()).fired) for kind, book in solve(rule, Scan())}
    assert {(FIRES, True), (NEAR_MISS, False)} <= verdicts
    assert verdicts.isdisjoint({(FIRES, False), (NEAR_MISS, True)})


def test_the_wait_for_a_callback_is_no_clause():
    step = 'http a { GET "/?u=" + callback_url match callback_request contains "Java" } '
    tests = """test "t" fires { otherwise { callback_body: "Java" } }
    test "s" silent { otherwise { callback_body: "curl" } }"""
    assert run(step + tests)[1] == []
