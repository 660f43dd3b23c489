"""An imported rule reads as if written by hand, and keeps all that described the original."""

import re

import pytest

from policyql.importers.patterns import always_yields_text, from_dotnet, select_group
from tests.importers.support import (
    imported_rule,
    imported_text,
    poc,
    steps_text,
    template,
    with_cel,
    with_dsl,
)
from tests.support import ROOT


def test_a_whole_template():
    text = r"""
id: acme-console
info:
  name: Acme console
  author: alice,bob
  severity: HIGH
  description: |
    The console is open.
  reference: https://example.com/a,b
  tags: acme, Panel
variables:
  probeId: "{{rand_int(1000, 9999)}}"
http:
  - method: POST
    path:
      - "{{BaseURL}}/console.php?id={{probeId}}"
      - "{{BaseURL}}/admin/console.php?id={{probeId}}"
    body: |
      {
        "user": "{{username}}"
      }
    matchers-condition: and
    matchers:
      - type: status
        status: [200, 201]
      - type: word
        words: [Acme, '"workers"']
        condition: and
      - type: dsl
        dsl: ['contains(content_type, "json") && !contains(to_lower(body), "denied")']
    extractors:
      - type: regex
        name: ServerVersion
        group: 1
        regex: ['"v":"(\d+)"']
"""
    expected = r'''rule acme-console {
  name: "Acme console"
  severity: high
  author: "alice, bob"
  description: "The console is open."
  tags: ["acme", "panel"]
  references: ["https://example.com/a,b"]

  input username
  let probe_id = random_int(1000, 9999)

  http console for each path in [
    "/console.php?id=\(probe_id)",
    "/admin/console.php?id=\(probe_id)",
  ] {
    POST path
    body: """
      {\r
        "user": "\(username)"\r
      }\r

      """
    match status in [200, 201]
    match body contains all ["Acme", `"workers"`]
    match content_type contains "json"
    match body not icontains "denied"
    finding ServerVersion {
      capture server_version = extract_all(body, `"v":"(\d+)"`)
      report bare(server_version)
    }
    finding "" {
    }
  }
}
'''
    assert imported_text(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (with_dsl("status_code != 404 && status_code != 500"), "match status not in [404, 500]"),
        (with_dsl('!contains(body, "a") && !contains(body, "b")'), 'match body not contains any ["a", "b"]'),
        (with_dsl('location == "/home"'), 'match header("Location") == "/home"'),
        (with_dsl('mmh3(base64_py(body)) == "-5"'), "match favicon_hash(body) == -5"),
        (with_dsl("duration >= 6"), "match elapsed >= 6s"),
        (with_dsl('contains(body, base64("a:b"))'), 'match body contains base64("a:b")'),
        (with_cel("response.latency > 1500"), "match elapsed > 1500ms"),
        (
            with_cel('"(?i)a".bmatches(bytes(response.headers["set-cookie"]))'),
            'match header_values("Set-Cookie") matches `(?i)a`',
        ),
        (
            with_cel("r.wait(5)", "set: {r: newReverse(), status: r.domain}\n").replace(
                "/a", "'/?u={{status}}'"
            ),
            'let status_value = callback_host http home { GET "/?u=\\(status_value)" match called_back() }',
        ),
        (
            template("""
                http:
                  - raw: ["POST /a HTTP/1.1\\n\\none\\n{{randstr}}\\n"]
                    matchers: [{type: status, status: [200]}]
                """),
            'body: crlf(""" one \\(randstr) """)',
        ),
    ],
)
def test_idioms(text, expected):
    assert expected in steps_text(text)


def test_the_example_in_the_manual():
    written, rule = re.findall(r"(?s)```(?:yaml|pql)\n(.*?)```", (ROOT / "docs/importing.md").read_text())
    assert imported_text(written) == rule


def test_a_sleep_delays_the_next_request():
    text = poc("""
        rules:
          upload: {request: {method: PUT, path: /a}, expression: sleep(2) && response.status == 201}
          fetch: {request: {method: POST, path: /a}, expression: response.status == 200}
        expression: upload() && fetch()
        """)
    assert [(step.name, step.request.wait) for step in imported_rule(text).steps] == [
        ("upload", 0),
        ("fetch", 2000),
    ]


def test_the_alternative_that_awaits_a_callback_comes_last():
    text = poc("""
        set: {reverse: newReverse(), host: reverse.domain}
        rules:
          login: {request: {method: POST, path: /a}, expression: response.status == 200}
          blind: {request: {method: POST, path: "/{{host}}"}, expression: reverse.wait(5)}
          direct: {request: {method: POST, path: /b}, expression: response.status == 201}
        expression: blind() && login() || direct()
        """)
    assert steps_text(text).endswith("match called_back() } condition: direct or (blind and login)")


def test_a_template_keeps_all_its_metadata():
    info = """
id: a
info:
  name: "Two\\nlines {{x}}"
  author: [alice, "鲍勃"]
  impact: Much.
  remediation: Update.
  owner: team
  tags: [intrusive, two words]
  reference: [https://example.com, "see the manual", null]
  classification: {cve-id: "cve-2024-0001,CVE-X", cwe-id: [CWE-79], cvss-metrics: odd, cvss-score: 6.10}
  metadata: {verified: true, max-request: 2, query: [a, b], nested: {deep: "007"}}
http: [{path: ["{{BaseURL}}"], matchers: [{type: status, status: [200]}]}]
"""
    kept = imported_rule(info).info
    assert (kept.name, kept.author, kept.severity) == ("Two lines {{x}}", "alice, 鲍勃", "unknown")
    assert (kept.impact, kept.remediation, kept.intrusive) == ("Much.", "Update.", True)
    assert (kept.references, kept.cve, kept.cwe) == (
        ("https://example.com",),
        (),
        ("CWE-79",),
    )
    assert kept.cvss_score == 6.1
    assert dict(kept.metadata) == {
        "owner": "team",
        "tags": "two words",
        "references": "see the manual",
        "nuclei.cve-id": "CVE-2024-0001,CVE-X",
        "nuclei.cvss-metrics": "odd",
        "verified": True,
        "max-request": 2,
        "query": ("a", "b"),
        "nested.deep": "007",
    }


def test_a_poc_keeps_all_its_detail():
    text = with_cel("true").replace("sample", "acme-cve-2024-0001").replace("expression: r0()", "")
    text += """    output: {user: response.body_string}
expression: r0()
detail:
  author: alice(https://example.com/alice)
  links: [https://example.com/advisory]
  warning: Leaves a file.
  Affected Version: "< 2"
  vulnerability: {level: high, id: CT-1, match: "{{user}}"}
"""
    rule = imported_rule(text)
    kept = rule.info
    assert (rule.id, kept.cve, kept.severity) == ("acme-cve-2024-0001", ("CVE-2024-0001",), "high")
    assert (kept.author, kept.references) == (
        "alice(https://example.com/alice)",
        ("https://example.com/advisory",),
    )
    assert (kept.intrusive, [shown.name for shown in rule.reported]) == (True, ["user"])
    assert dict(kept.metadata) == {
        "warning": "Leaves a file.",
        "Affected Version": "< 2",
        "xray.vulnerability.id": "CT-1",
        "xray.vulnerability.match": "{{user}}",
    }


@pytest.mark.parametrize(
    ("pattern", "group", "selected"),
    [
        (rb"(a)(b)", 2, rb"(?:a)(b)"),
        (rb"(a)\([(]\Q(\E", 0, rb"(?:a)\([(]\Q(\E"),
        (rb"(?i)(?:x)([])]|(?P<n>c))", "n", rb"(?i)(?:x)(?:[])]|(c))"),
        (rb"(a)", 2, None),
    ],
)
def test_select_group(pattern, group, selected):
    assert select_group(pattern, group) == selected


@pytest.mark.parametrize(
    ("pattern", "always"),
    [
        *[(each, True) for each in (rb"a", rb"x(a+?)", rb"(a*b|c)", rb"(?i)(?:x(a{1,2}))+", rb"([*?])")],
        *[
            (each, False)
            for each in (rb"a?", rb"x(.*)", rb"x(a)?", rb"x|(a)", rb"(a|)", rb"x(\x41*\b$)", rb"(a{0,2})")
        ],
    ],
)
def test_always_yields_text(pattern, always):
    assert always_yields_text(pattern) is always


def test_dotnet_patterns_are_respelt():
    assert from_dotnet(rb"(?<n>[\u4e00-\u9fa5])\\u0041\Z") == rb"(?P<n>[\x{4e00}-\x{9fa5}])\\u0041\n?\z"
