"""Rules of one request: the form of their templates, and how those behave when nuclei shares a request."""

import json
from collections import Counter

import pytest
import yaml

import policyql
from policyql.settings import SettingsError, find_settings
from tests.backends.nuclei.support import analysed, codes, moved, reply, scan_server, template

VERSIONS = "extract_all(body, `v([0-9]+)`)"
VERSIONS_SHOWN = {"type": "regex", "group": 1, "regex": ["v([0-9]+)"]}
RELEASE = "capture release = extract(body, `v([0-9]+)`) } report release"


def files(items, name="example", **settings):
    source = f'rule {name} {{ name: "Example" severity: info {items} }}'
    return policyql.compile_files(source, settings={key.replace("_", "-"): settings[key] for key in settings})


def block(clauses, after=""):
    [output] = analysed(f'http page {{ GET "/" {clauses} }} {after}').outputs
    document = yaml.safe_load(output.text)
    assert "flow" not in document
    [only] = document["http"]
    assert "name" not in only
    return only


def scan(templates, pages):
    """The findings as (id, name, values), and the paths asked for. The first template leads."""
    lines, received = scan_server(templates, lambda sent: pages.get(sent.target.decode(), reply(status=404)))
    found = Counter(
        (
            line["template-id"],
            line.get("matcher-name") or line.get("extractor-name"),
            *sorted(line.get("extracted-results", ())),
        )
        for line in lines
    )
    return found, sorted(message.target.decode() for message in received)


def stranger(**fields):
    request = {"method": "GET", "path": ["{{BaseURL}}/"], "matchers": [{"type": "status", "status": [418]}]}
    info = {"name": "Theirs", "author": "someone", "severity": "info"}
    return json.dumps({"id": "theirs", "info": info, "http": [request | fields]})


@pytest.mark.parametrize(
    ("value", "extractor"),
    [
        (VERSIONS, VERSIONS_SHOWN),
        ("extract(body, `v([0-9]+)`)", VERSIONS_SHOWN | {"regex": ["v([0-9]+)(?s:.*)"]}),
        ("extract(body, `^v([0-9]+)`)", VERSIONS_SHOWN | {"regex": ["^v([0-9]+)"]}),
        ("extract_all(headers, `v[0-9]`)", {"type": "regex", "part": "header", "regex": ["v[0-9]"]}),
        ('json(".a")', {"type": "json", "json": ['.a? | values | tostring | select(. != "")']}),
    ],
)
def test_bare_evidence_is_the_customary_extractor(value, extractor):
    only = block(f"capture v = {value}", "report bare(v)")
    assert only == {"method": "GET", "path": ["{{BaseURL}}/"], "extractors": [extractor]}


def test_lists_share_an_extractor():
    only = block(
        f"capture v? = {VERSIONS} capture w? = {VERSIONS.replace('v(', 'w(')}", "report bare(v), bare(w)"
    )
    assert only["extractors"] == [VERSIONS_SHOWN | {"regex": ["v([0-9]+)", "w([0-9]+)"]}]


def test_a_label_alone_is_no_finding():
    rule = 'http page { GET "/" capture v = extract(header("Server"), `/(.+)`) } report v'
    assert scan(files(rule).values(), {"/": reply()}) == ({}, ["/"])


def test_a_named_extractor_stands_beside_the_matchers():
    only = block(f'match status == 200 finding v {{ capture v = {VERSIONS} report bare(v) }} finding "" {{}}')
    assert only["matchers"] == [{"type": "status", "status": [200]}]
    assert only["extractors"] == [{"name": "v"} | VERSIONS_SHOWN]


def test_named_matchers_and_an_extractor_that_yields_to_them_are_one_template():
    findings = """finding old { match body contains "v1" }
        finding release { match not body contains "v1" report bare(v) }"""
    rule = f'http page {{ GET "/" capture v = {VERSIONS} {findings} }} report bare(v)'
    [text] = files(rule).values()
    assert scan([text], {"/": reply("v1 v3")})[0] == {("example", "old", "1", "3"): 1}
    assert scan([text], {"/": reply("v2 v3")})[0] == {("example", "release", "2", "3"): 1}


def test_findings_that_report_the_same_are_one_template():
    findings = " ".join(f'finding {name} {{ match body contains "{name}" report v }}' for name in "ab")
    only = block(f"capture v? = {VERSIONS} {findings}")
    assert [matcher["name"] for matcher in only["matchers"]] == ["a", "b"]


def test_the_templates_of_a_policy_share_one_request():
    rule = """http page { GET "/" redirects: same_host
        finding no-csp { severity: medium match not has_header("Content-Security-Policy") }
        finding no-hsts { match not has_header("Strict-Transport-Security") }
        finding shown { capture server = header("Server") report server } }"""
    pages = {
        "/": moved("/end", "Server: proxy"),
        "/end": reply("", "Server: app", "Strict-Transport-Security: 1"),
    }
    assert scan(files(rule).values(), pages) == (
        {("example_no-csp", "no-csp"): 1, ("example_shown", "shown", "server=app"): 1},
        ["/", "/end"],
    )


def test_a_number_after_an_underscore_does_not_keep_a_request_apart():
    ours = files('http page { GET "/" match body startswith "a_1" }')
    assert scan([stranger(), *ours.values()], {"/": reply("a_1")}) == ({("example", None): 1}, ["/"])


def test_rules_that_stop_at_different_paths_do_not_share():
    rule = 'http page for p in ["/a", "/b"] { GET p match body contains "%s" }'
    templates = [*files(rule % "a", "first").values(), *files(rule % "b", "second").values()]
    assert scan(templates, {"/a": reply("a"), "/b": reply("b")})[0] == {
        ("first", None): 1,
        ("second", None): 1,
    }


def test_a_field_is_not_taken_from_the_leader():
    leader = files('http page { GET "/" match json(".a") != "x" capture v = body } report v', "leader")
    follower = files('http page { GET "/" match status == 200 and json(".b") != "" }')
    found, _ = scan([*leader.values(), *follower.values()], {"/": reply("text")})
    assert found == {("leader", None, "v=text"): 1}


def test_a_field_does_not_outlive_its_path():
    rule = 'http page for each p in ["/a", "/b"] { GET p match status == 200 and json(".a") == "x" }'
    assert scan(files(rule).values(), {"/a": reply('{"a": "x"}', status=500), "/b": reply("text")})[0] == {}


@pytest.mark.parametrize(
    ("sharers", "fires", "requests"), [("all", True, 2), ("ours", False, 3), ("none", False, 4)]
)
def test_a_stranger_that_follows_redirects_can_be_kept_out(sharers, fires, requests):
    rule = 'http page { GET "/" match body contains "end" }'
    ours = [text for name in ("one", "two") for text in files(rule, name, share_requests=sharers).values()]
    found, asked = scan(
        [stranger(**{"host-redirects": True}), *ours], {"/": moved("/end"), "/end": reply("end")}
    )
    assert (bool(found), len(asked)) == (fires, requests)


@pytest.mark.parametrize("header", ["Error: x", "Set-Cookie: error=x"])
@pytest.mark.parametrize(
    ("items", "settings", "is_found"),
    [
        ("}", {}, True),
        (RELEASE, {}, False),
        (RELEASE, {"guard_error_header": True}, True),
        ('match not header("Error") == "y" ' + RELEASE, {}, True),
        ('match not header_values("Set-Cookie") contains "error=y" ' + RELEASE, {}, True),
        (RELEASE + ' test "t" fires { otherwise { header "error": "x" body: "v1" } }', {}, True),
        (RELEASE + ' test "t" fires { otherwise { header "Set-Cookie": "error=1" body: "v1" } }', {}, True),
    ],
)
def test_an_error_header_hides_only_a_finding_with_evidence_and_no_guard(header, items, settings, is_found):
    templates = files(f'http page {{ GET "/" {items}', **settings).values()
    assert bool(scan(templates, {"/": reply("v1", header)})[0]) == is_found


def test_the_word_error_in_a_body_costs_no_flow():
    block('match body contains "error" and has_header("X-Error-Id") capture v = body', "report v")


def test_tests_that_come_back_to_a_url_keep_the_exact_count_of_redirects():
    step = 'http page { GET "/" redirects: true match has_header("X-A") }'
    test = 'test "t" silent { on GET "/" { status: 302 header "Location": "%s" } }'
    assert "flow" in template(step + test % "/")
    assert "flow" not in template(step + test % "/end")


def every_hop(test='headers contains "acme"', on_redirect=None, limit=2):
    on_redirect = on_redirect or test
    return f"""http home {{ GET "/" redirects: true max_redirects: {limit} match {test} }}
        http first {{ GET "/" match {on_redirect} }}
        http second {{ GET "/" redirects: true max_redirects: 1 match {on_redirect} }}
        condition: home or first or second"""


def test_a_rule_that_judges_every_redirect_sends_its_request_once():
    pages = {"/": moved("/next"), "/next": moved("/end", "Server: acme"), "/end": reply()}
    assert scan(files(every_hop()).values(), pages) == ({("example", None): 1}, ["/", "/end", "/next"])
    assert "nuclei-redirect-lines" in codes(every_hop())


@pytest.mark.parametrize(
    "condition", ["(home or first or second) and other", "other and (home or first or second)"]
)
@pytest.mark.parametrize("marked", [["/"], ["/next"], ["/end"], ["/", "/next", "/end"], []])
def test_in_a_flow_too_one_request_stands_for_its_repeats(condition, marked):
    steps = every_hop().partition("condition:")[0]
    rule = f'{steps} http other {{ GET "/other" match status == 404 }} condition: {condition}'
    server = {path: "Server: acme" if path in marked else "Server: plain" for path in ("/", "/next", "/end")}
    pages = {"/": moved("/next", server["/"]), "/next": moved("/end", server["/next"])}
    found, asked = scan(files(rule).values(), pages | {"/end": reply("", server["/end"])})
    assert found == ({("example", None): 1} if marked else {})
    assert [path for path in asked if path != "/other"] == ["/", "/end", "/next"]
    assert "nuclei-redirect-lines" in codes(rule)


@pytest.mark.parametrize(
    "items",
    [
        every_hop(limit=3),
        every_hop('body contains "acme"'),
        every_hop(on_redirect='headers contains "other"'),
        every_hop('headers contains "acme" and status > 300', 'headers contains "acme"'),
        every_hop() + ' test "t" silent { on GET "/" { status: 302 header "Location": "/end" } }',
    ],
)
def test_steps_that_only_resemble_that_are_all_sent(items):
    assert len(template(items)["http"]) == 3


def test_a_generated_test_never_changes_a_template():
    test = 'test "generated: t" silent { on GET "/" { status: 302 header "Location": "/end" } }'
    assert template(f"{every_hop()} {test}") == template(every_hop())


def test_a_long_capture_is_computed_once():
    value = 'extract(replace(body, extract(body, `v=(?:[0-9.]+)`), header("X-Mark")), `v=([0-9.]+)`)'
    rule = f'http page {{ GET "/" capture other? = {value} match other == "" or other startswith "2" }}'
    [text] = files(rule).values()
    assert "flow:" not in text
    assert text.count("X-Mark") == 1
    fired = [bool(scan([text], {"/": reply(body)})[0]) for body in ("v=1", "v=1 v=2", "v=1 v=3")]
    assert fired == [True, True, False]


def test_the_line_with_no_name_shares_a_template_with_matchers_and_extractors():
    rule = f"""http page {{ GET "/" match status == 200 capture v? = {VERSIONS} capture s? = header("Server")
        finding old {{ match body contains "old" report bare(v), bare(s) }}
        finding release {{ match not body contains "old" match count(v) > 0 report bare(v) }}
        finding "" {{ report bare(s) }} }}"""
    [text] = files(rule).values()
    found = [scan([text], {"/": reply(body, "Server: x")})[0] for body in ("old v1", "v2", "")]
    assert found == [
        {("example", "old", "1", "x"): 1},
        {("example", "release", "2"): 1},
        {("example", None, "x"): 1},
    ]


def test_a_rules_text_never_becomes_a_comment():
    [text] = files(
        'metadata: { "type": "dsl", "name": "x", "max-redirects": 10 }'
        ' http page { GET "/" header "type": "dsl" header "name": "a" match body contains "x" }'
    ).values()
    comments = [line.strip() for line in text.splitlines() if line.strip().startswith("#")]
    assert comments == ['# A header or cookie named "error" would hide the finding.']


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[nuclei]\nshare-requests = "some"', "`share-requests` must be"),
        ("[nuclei]\nguard-error-header = 1", "true or false"),
        ("[nuclei]\ncluster = true", "unknown setting `cluster`"),
        ("nuclei = 1", "must be a table"),
        ('exclude = "drafts"', "list of patterns"),
    ],
)
def test_a_faulty_setting_is_named(text, said, tmp_path):
    (tmp_path / "policyql.toml").write_text(text)
    with pytest.raises(SettingsError, match=said):
        find_settings(tmp_path)


@pytest.mark.parametrize(("body", "values"), [("release 1.2", ["1.2"]), ("no release", [])])
def test_a_version_that_may_be_empty_does_not_decide_the_match(body, values):
    [text] = files('http page { GET "/" capture found? = version(body) } report bare(found)').values()
    findings, _ = scan([text], {"/": reply(body)})
    assert findings == {("example", None, *values): 1}
