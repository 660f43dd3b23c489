"""The guide's examples are accepted, and what it says of the language is what the evaluator does."""

import re

import pytest

from policyql.diagnostics import Report
from policyql.formatter import format_source
from policyql.llm import custom_tool, handle_call
from policyql.llm.guide import guide
from policyql.source import Source
from policyql.testing import run_rule
from tests.support import rule_with, typed_rule

EXAMPLE = re.compile(r"(?ms)^(?:let [^\n]+\n\ndefine .*?^)?rule .*?^\}\n")


@pytest.mark.parametrize("target", [None, "nuclei", "xray"])
@pytest.mark.parametrize("grammar", ["lark", "regex"])
def test_the_examples_are_accepted_and_laid_out(target, grammar):
    description = custom_tool(target, grammar=grammar)["description"]
    examples = EXAMPLE.findall(description)
    assert len(examples) == description.count("\nrule ") >= (2 if grammar == "lark" else 1)
    for example in examples:
        reply = handle_call(example, target)
        assert reply.ok, reply.text
        assert format_source(Source(example), Report(Source(example))) == example
    assert len(description) < 10_500


def test_a_plain_task_gets_a_short_guide():
    assert len(custom_tool(task="a report is public")["description"]) < 5000


def assert_passes(items, definitions=""):
    text = definitions + rule_with(items)
    results = run_rule(typed_rule(text), Source(text), decoys=False)
    assert results
    assert [(result.name, result.reason, result.trace) for result in results if not result.passed] == []


def shown(start):
    """The guide's first piece of code that starts so."""
    found = re.search(rf"`({re.escape(start)}[^`]*)`", guide())
    assert found, start
    return found[1]


def page(clauses, reply=""):
    return f'http s {{ GET "/" {clauses} }} test "t" fires {{ otherwise {{ {reply} }} }}'


@pytest.mark.parametrize(
    ("call", "body", "value"),
    [
        ('json(".a.b[0]")', '{"a": {"b": ["x"]}}', "x"),
        ('json(".a.b[0]")', '{"a": {"b": [true]}}', "true"),
        ('json(".a.b[0]")', '{"a": {"b": [42]}}', "42"),
        ('json(".a.b[0]")', '{"a": {"b": [null]}}', ""),
        ('json(".a.b[0]")', '{"a": {}}', ""),
        ('json(".a.b[0]")', "<html>", ""),
        ('json(`.["odd key"]`)', '{"odd key": "x"}', "x"),
    ],
)
def test_json_paths(call, body, value):
    assert call in guide()
    assert_passes(page(f'match {call} == "{value}"', f"body: `{body}`"))


@pytest.mark.parametrize("path", ["$.a", "a.b", ".a[?(@.b)]"])
def test_json_paths_have_no_dollar_and_no_filter(path):
    assert "error[" in handle_call(rule_with(page(f'match json("{path}") == "x"'))).text


def test_headers_are_one_string_of_lines():
    assert "the status line, then a `Name: value` line for each header" in guide()
    clauses = r"""match headers matches `^HTTP/1.1 201[^\n]*\n` and headers matches `(?im)^x-one: a\r?$`
        match header("x-ONE") == "a" and header("X-Two") + title + extract(body, `(a)`) == "" """
    assert_passes(page(clauses, 'status: 201 header "X-One": "a"'))


def test_paths_are_sent_as_written():
    assert "`..`, `//` and `%2e` stay" in guide()
    assert_passes("""http s { GET "/a/..//%2e/b c" match status == 200 }
        test "t" fires { otherwise when request_path == "/a/..//%2e/b%20c" {} }""")


def test_two_steps_times_are_compared():
    steps = f"""http calm {{ GET "/?a=1" {shown("capture quick")} }}
        http slow {{ GET "/?a=sleep(6)" {shown("match elapsed")} match body contains "acme_build_id" }}"""
    reply = handle_call(
        rule_with(f"""{steps}
        test "sleeps" fires {{ on GET "/?a=sleep(6)" {{ {shown("delay")} body: "acme_build_id" }} }}
        test "always slow" silent {{ otherwise {{ {shown("delay")} body: "acme_build_id" }} }}"""),
        ["nuclei", "xray"],
    )
    assert reply.ok, reply.text


def test_a_plain_tcp_step_sends_everything_and_then_reads_everything():
    assert_passes(rf"""{shown("tcp s {")} test "t" fires {{ on tcp {{ body: "+PONG" }} }}""")
    assert_passes(r"""tcp s { port: 1 send: "a" send: "b" match body == "hello\nok\n" }
        test "t" fires { on tcp when request_body == "ab" { body: "hello\nok\n" } }""")


def test_a_dialogue_ends_at_its_last_read_and_fails_if_one_gets_nothing():
    assert_passes("""tcp s { port: 1 read one send: "a" + one read two match body == "12" }
        test "more is not read" fires {
          on tcp when request_body == "a1" { body: "2" }
          on tcp { body: "1" }
        }""")
    assert_passes("""tcp s { port: 1 read one read two }
        test "t" silent { on tcp when request_turn == 1 { body: "1" } }""")


def test_the_handshake():
    assert_passes(f"""{shown("tls s {")} test "old" fires {{ {shown("on tls {")} }}
        test "refused" silent {{ on tls {{ tls_version: "1.3" cert_days_left: 10 }} }}""")


def test_the_callback():
    assert_passes(f"""http s {{ GET "/?u=" + callback_url {shown("match called_back")}
        match callback_request endswith "text" }}
        test "t" fires {{ otherwise {{ {shown("callback_body")} }} }}""")


@pytest.mark.parametrize(
    ("field", "content_type", "sent"),
    [
        ("form", "application/x-www-form-urlencoded", "k=a%20%22"),
        ("json", "application/json", r'"a \""'),
        ("multipart", "multipart/form-data", 'filename="a.txt"'),
    ],
)
def test_encoded_bodies(field, content_type, sent):
    assert_passes(f"""let v = `a "` http s {{ POST "/" {shown(field + ": {")} match status == 200 }}
        test "t" fires {{ otherwise when request_body contains `{sent}`
            and request_header("Content-Type") startswith "{content_type}" {{}} }}""")


def test_lists_and_rows():
    walk = shown("http s for id").replace("...", 'GET "/\\(id)" match status == 200')
    assert_passes(f"""http index {{ GET "/" {shown("capture ids")} match {shown("any(ids)")}
        match not {shown("all(ids)")} }} {walk}
        test "t" fires {{ on GET "/" {{ body: `{{"users": [{{"id": 3}}, {{"id": 7}}]}}` }}
            on GET "/7" {{}} }}""")
    rows = shown("http s for each").replace("...", "GET p match status == 200")
    assert_passes(
        f"""{rows} {shown("report p")} test "t" fires {{ otherwise {{}} {shown("findings: 2")} }}"""
    )


def test_the_function_and_the_fields():
    fields = " ".join(map(shown, ["metadata: {", "cvss_score", "epss_score", "epss_percentile"]))
    assert_passes(fields + " " + page("match old(body)", 'body: "1.9"'), shown("define old") + "\n")
