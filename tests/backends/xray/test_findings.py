"""Findings, `for each`, groups and clean-ups: which files a rule becomes, and what they do together."""

import time

import pytest
import yaml

from policyql.backends import load_target
from policyql.diagnostics import Report
from policyql.evaluator import Answer
from policyql.evaluator.messages import first_header
from policyql.source import Source
from tests.backends.xray.comparing import files_of, refusals_of
from tests.support import rule_with, typed_rule

TWO_FINDINGS = """
    finding old { name: "Old release"  severity: high  capture v = extract(body, `v([0-9])`)  report v }
    finding debug { match body contains "debug"  capture v = string(length(body))  report bare(v) }
"""


def test_each_finding_has_its_own_file_severity_and_evidence(findings):
    items = f'http a {{ GET "/a" capture host = extract(body, `@([a-z]+)`) {TWO_FINDINGS} }} report host'
    assert list(files_of(items)[1]) == ["sample--old.yml", "sample--debug.yml"]
    servers = [{"/a": body} for body in ("@h v1 debug", "@h v2", "@h debug", "@h", "v1 debug")]
    assert findings(items, *servers) == [["debug", "old"], ["old"], ["debug"], [], []]


def test_a_finding_replaces_the_texts_of_the_rule():
    _, files, _ = files_of("""
        description: "Of the rule"  remediation: "Mend it"
        metadata: { "xray.description": "Placed", "xray.finding.id": 1, "finding": "flat" }
        http a { GET "/" finding x { description: "Own {{v}}" capture v = title report v } finding y { } }
    """)
    own, inherited = (yaml.safe_load(text)["detail"] for text in files.values())
    assert (own["finding"], own["description"], own["remediation"]) == ("x", "Own {{v}}", "Mend it")
    assert own["vulnerability"]["report_v"] == "{{v2}}"
    assert (inherited["finding"], inherited["description"], inherited["metadata_finding"]) == (
        "y",
        "Placed",
        "flat",
    )


def test_names_of_files_are_valid_and_distinct():
    names = ["Apache Tomcat", "apache-tomcat", "服务", "***", "1", "../x", "y" * 60 + "a", "y" * 60 + "b"]
    blocks = " ".join(f'finding "{name}" {{ match body contains "{name}" }}' for name in names)
    _, files, _ = files_of(
        f'http a {{ GET "/" {blocks} }} http b for each n in [1, 2] {{ GET "/\\(n)" }} condition: a or b'
    )
    assert [name.removeprefix("sample--").removesuffix(".yml") for name in files] == [
        "1", "2", "apache-tomcat--1", "apache-tomcat--2", "finding--1", "finding--2", "finding-1", "x",
        "y" * 40 + "--1", "y" * 40 + "--2",
    ]  # fmt: skip


def test_a_later_side_of_or_gives_its_finding_only_if_the_earlier_failed(findings):
    items = f"""
        http a {{ GET "/a" {TWO_FINDINGS} }}
        http b {{ GET "/b" match status == 200 }}
        http c {{ GET "/c" finding old {{ severity: low  match body == "old" }} }}
        http d {{ GET "/d" match status == 200 }}
        condition: (a and b) or c or d
    """
    everything = {"/a": "v1", "/b": "", "/c": "old", "/d": ""}
    servers = [everything, everything | {"/b": Answer(404)}, everything | {"/a": None, "/c": "new"}, {}]
    assert findings(items, *servers) == [["old"], ["old"], [""], []]


def test_a_loop_stops_at_the_first_row_that_gives_any_finding(findings):
    items = f'http a for p in ["/1", "/2"] {{ GET p match status == 200 {TWO_FINDINGS} }} report p'
    servers = [{"/1": "v1", "/2": "debug"}, {"/1": "", "/2": "v2 debug"}, {"/1": None, "/2": "debug"}]
    assert findings(items, *servers) == [["old"], ["debug", "old"], ["debug"]]


def test_a_loop_with_one_finding_is_one_file(findings):
    items = 'http a for p in ["/1", "/2"] { GET p finding x { match body == "x"  report p } }'
    assert list(files_of(items)[1]) == ["sample--x.yml"]
    assert findings(items, {"/1": "x", "/2": "x"}, {"/2": "x"}, {}) == [["x"], ["x"], []]


def test_findings_of_two_steps_need_both(findings):
    items = f"""
        http a {{ GET "/a" {TWO_FINDINGS} }}
        http b {{ GET "/b" capture v = body  finding open {{ match status == 200  report v }} }}
    """
    assert findings(items, {"/a": "debug", "/b": "b"}, {"/a": "v1"}, {"/b": "b"}) == [
        ["debug", "open"],
        [],
        [],
    ]


def test_for_each_gives_a_finding_for_each_row(findings):
    items = """
        http home { GET "/" capture site = body }
        http a for each p in ["/1", "/2", "/3"] { GET p  match status == 200  capture text? = body }
        report site, p, text
    """
    assert list(files_of(items)[1]) == ["sample--1.yml", "sample--2.yml", "sample--3.yml"]
    assert findings(items, {"/": "s", "/1": "one", "/2": None, "/3": ""}, {"/1": "x"}) == [["", ""], []]


def test_a_row_of_for_each_gets_the_cookies_of_those_before(findings):
    def server(message):
        return Answer(
            headers=(("Set-Cookie", b"seen=1"),), body=first_header(message.headers, "Cookie") or b""
        )

    items = 'http a for each p in ["/1", "/2"] { GET p %s match body == "seen=1" } report p'
    assert findings(items % "", server) == [[""]]
    assert findings(items % "cookies: false", server) == [[]]
    assert all(
        len(yaml.safe_load(text)["rules"]) == 1 for text in files_of(items % "cookies: false")[1].values()
    )


def test_an_inner_for_each_is_sent_again_in_full(findings):
    def server(message):
        last = first_header(message.headers, "Cookie") or b"none"
        return Answer(headers=(("Set-Cookie", b"last=" + message.target[1:]),), body=last)

    items = """
        steps g for each p in ["/a", "/b"] {
          http s for each n in ["1", "2"] { GET p + n  capture seen = body }
        }
        report seen
    """
    assert findings(items, server) == [[""] * 4]


def test_a_row_of_for_each_shows_nothing_of_another(findings):
    items = """
        steps g for each p in ["/1", "/2"] {
          http a { GET p + "a"  match status == 200  capture x = body }
          http b { GET p + "b"  match status == 200 }
          http c { GET p + "c"  match status == 200 }
          condition: (a and b) or c
        }
        http last { GET "/last"  match status == 200 }
        condition: g or last
        report x
    """
    servers = [{"/1a": "x", "/1b": "", "/2c": "", "/last": ""}, {"/1a": "x", "/last": ""}]
    assert findings(items, *servers) == [["", ""], [""]]


LOGIN = """
    steps login for user in ["ann", "bob"], pass in ["a&b", "é"] {
      http page { GET "/form/\\(user)"  capture token = extract(body, `token=([!-~]+)`) }
      http post { POST "/login"  form: { "t": token, "u": user, "p": pass }  match body == "in" }
    }
"""


def login_server(accepted):
    def answer(message):
        if message.method == "GET":
            return Answer(body=b"token=" + message.target[-3:] + b"+")
        return Answer(body=b"in" if message.body == accepted else b"out")

    return answer


def test_a_group_is_repeated_for_each_combination(findings):
    items = LOGIN + 'http after { GET "/form/\\(url_encode(token))" } report user, pass, token'
    servers = map(login_server, (b"t=ann%2B&u=ann&p=a%26b", b"t=bob%2B&u=bob&p=%C3%A9", b""))
    assert findings(items, *servers) == [[""], [""], []]


def test_a_negated_group_needs_every_row_answered(findings):
    items = """
        http home { GET "/" }
        steps g for p in ["/1", "/2"] {
          http a { GET p  match status == 200 }
          http b { GET p + "b"  match status == 200 }
        }
        condition: home and not g
    """
    assert findings(items, {"/1": ""}, {"/2": "", "/2b": ""}, {"/2": None, "/2b": None}) == [[""], [], []]


def test_the_size_of_a_group_is_linear_in_its_rows():
    def size(rows):
        items = LOGIN.replace('["ann", "bob"]', str([f"u{n}" for n in range(rows)]).replace("'", '"'))
        return len(files_of(items + "report user, token")[1]["sample.yml"])

    assert size(40) < 4.2 * size(10)


def test_lets_and_inputs_are_reported(findings):
    items = """
        input key = "k"  let n = length(key)  let long = n > 2  let fixed = "text"  let seven = 7
        http a { GET "/" finding x { report n, bare(fixed) } finding y { report long, seven } }
        report key
    """
    assert findings(items, {}, key=b"secret") == findings(items, {}) == [["x", "y"]]


CLEANUPS = """
    http home { GET "/"  match status == 200 }
    http create { POST "/new"  capture id = extract(body, `id=([0-9]+)`) }
    http look { GET "/look"  match status == 200 }
    http first { DELETE "/session"  cleanup: true }
    http remove { DELETE "/item/\\(id)"  cleanup: true }
    http last { POST "/logout"  cleanup: true }
"""


def test_clean_ups_run_in_order_whatever_the_verdict(findings):
    whole = {"/": "", "/new": "id=7", "/look": ""}
    changes = [{}, {"/session": None, "/item/7": None}, {"/look": None}, {"/new": "no"}, {"/": None}]
    assert findings(CLEANUPS, *(whole | change for change in changes)) == [[""], [""], [], [], []]


def test_no_clean_up_runs_without_the_input(findings):
    assert findings('input key  http a { GET "/\\(hex(key))" } http z { DELETE "/z" cleanup: true }', {}) == [
        []
    ]


@pytest.mark.parametrize("condition", ["a and b", "a or b"])
def test_no_clean_up_runs_if_nothing_could_be_sent(findings, condition):
    items = f"""
        input key = "k"
        http a {{ GET "/a"  header "X-Key": key }}  http b {{ GET "/b"  match status == 200 }}
        http z {{ DELETE "/z"  cleanup: true }}
        condition: {condition}
    """
    assert findings(items, {}, key=b"a\nb") == [[]]
    assert findings(items, {"/b": ""}) == [[""]]


def test_a_large_body_is_not_copied_into_many_files():
    rows = list(range(1000))
    items = f'http a {{ POST "/" body: "{"x" * 60_000}" FINDINGS }}'
    blocks = " ".join(f"finding f{n} {{ }}" for n in rows)
    assert "grows too large" in refusals_of(items.replace("FINDINGS", blocks))


def test_each_file_cleans_up_after_itself(findings):
    items = CLEANUPS.replace('GET "/look" ', f'GET "/look" {TWO_FINDINGS}')
    assert "xray-repeated-request" in files_of(items)[2]
    assert findings(items, {"/": "", "/new": "id=7", "/look": "debug"}) == [["debug"]]


@pytest.mark.parametrize(
    "steps",
    [
        'http a { GET "/" capture id = body } http b { GET "/b" } condition: a or b',
        'http a { GET "/" capture id = body  finding x { match status == 200 } finding y { } }',
        'steps g for p in ["/1", "/2"] { http a { GET p capture id = body } http b { GET "/b" } }',
    ],
)
def test_a_clean_up_is_refused_if_xray_cannot_know_that_it_is_due(steps):
    assert "whether `id` is set" in refusals_of(steps + ' http z { DELETE "/\\(hex(id))" cleanup: true }')


def test_only_a_request_that_several_files_share_draws_a_warning():
    shared = f'http a {{ POST "/" {TWO_FINDINGS} }}'
    apart = 'http a for each p in ["/1", "/2"] { POST p cookies: false }'
    warned = [
        "xray-repeated-request" in files_of(items)[2]
        for items in (shared, shared.replace("POST", "GET"), apart)
    ]
    assert warned == [True, False, False]


@pytest.mark.parametrize(
    "step",
    [f'http a for n in ROWS {{ GET "/\\(n)" {TWO_FINDINGS} }}', 'http a for each n in ROWS { GET "/\\(n)" }'],
)
def test_too_many_requests_are_refused_quickly(step):
    start = time.process_time()
    assert "over 5,000 requests" in refusals_of(step.replace("ROWS", str(list(range(2000)))))
    assert time.process_time() - start < 5


def test_a_caller_that_takes_one_document_is_told_of_the_others():
    report = Report(Source("", "sample.pql"))
    load_target("xray").lower(typed_rule(rule_with(f'http a {{ GET "/" {TWO_FINDINGS} }}')), report)
    assert [found.message for found in report.diagnostics] == ["xray needs 2 files for this rule"]
