"""How a PoC reads, what is refused, and where warnings fall."""

import re
import tomllib

import pytest
import yaml

from policyql.backends import load_target
from policyql.backends.validation import schema_faults
from policyql.evaluator import Answer
from policyql.pipeline import analyse
from tests.backends.xray.compiling import compiled
from tests.engines.xray import READINGS, Job
from tests.support import ROOT, rule_with


@pytest.fixture
def document(xray):
    def load(items):
        _, poc, _ = compiled(items)
        assert xray.check([poc]) == [""]
        return yaml.safe_load(poc)

    return load


def page(lines):
    return f'http page {{ GET "/" {lines} }}'


def test_a_whole_poc():
    source = r"""
        rule CVE-2024-0001_Acme {
          name: "Acme adds" severity: high cve: ["CVE-2024-0001"] references: ["https://example.com/a"]
          intrusive: true
          let left_side = random_int(10000, 20000)
          let unused = random_string(4)
          http sum for prefix in ["", "/v2"] {
            POST "\(prefix)/sum?a=\(left_side)"
            match status == 200 and body contains string(left_side + 1)
            capture unread? = title
          }
        }
    """
    rules = "".join(
        f"""\
  r{number}:
    request:
      cache: false
      method: POST
      path: {prefix}/sum?a={{{{leftSide}}}}
      follow_redirects: false
    expression: response.status == 200 && response.body.bcontains(bytes(string(leftSide + 1)))
"""
        for number, prefix in enumerate(["", "/v2"])
    )
    [output] = analyse(source, targets=["xray"]).outputs
    assert output.file_name == "cve-2024-0001-acme.yml"
    assert (
        output.text
        == f"""\
name: poc-yaml-cve-2024-0001-acme
manual: true
transport: http
set:
  leftSide: randomInt(10000, 20000)
rules:
{rules}expression: r0() || r1()
detail:
  name: Acme adds
  author: policyql
  links:
    - https://example.com/a
  intrusive: true
  warning: "This check is intrusive: it may change the target."
  vulnerability:
    level: high
    cve: CVE-2024-0001
"""
    )


@pytest.mark.parametrize(
    ("condition", "cel"),
    [
        ("status in [200, 401]", "response.status in [200, 401]"),
        ("not status == 200", "response.status != 200"),
        (
            "(status - 1) * 2 > status - (1 - status)",
            "(response.status - 1) * 2 > response.status - (1 - response.status)",
        ),
        ("elapsed >= 5s", "response.latency >= 5000"),
        ('body contains "后台"', 'response.body.bcontains(bytes("后台"))'),
        (r'body startswith "\x89\"\n"', r'response.body.bstartsWith(b"\x89\"\n")'),
        ('not lower(body) contains "html"', '!response.body.ibcontains(b"html")'),
        ('headers contains "text/html"', 'response.raw_header.bcontains(b"text/html")'),
        ('header("content-type") contains "json"', 'response.content_type.contains("json")'),
        (
            'header_values("Via") contains "a"',
            '"via" in response.headers && response.headers["via"].contains("a")',
        ),
        ('extract(body, `id=([0-9]+)`) != ""', '"id=[0-9]+".bmatches(response.body)'),
        ('substr(md5(body), 0, 4) == "abcd"', 'substr(md5(response.body), 0, 4) == "abcd"'),
    ],
)
def test_plain_conditions_stay_plain(document, condition, cel):
    assert document(page(f"match {condition}"))["rules"]["r0"]["expression"] == cel


def test_metadata_stays_text(xray, loopback):
    hostile = "{{seen}}\n- a: 'b\" #"
    written = hostile.replace("\n", r"\n").replace('"', r"\"")
    _, poc, _ = compiled(f"""
        description: "{written}"
        metadata: {{ "author": "{{{{ seen }}}}", "report_seen": 1, "fingerprint": true }}
        {page("capture seen = string(status)")} report seen
    """)
    [result] = xray.run([Job(poc, loopback.open().play(lambda message: Answer()).url())])
    assert result.reported == {"seen": b"200"}
    assert result.detail["description"] == hostile.encode()
    moved = [result.detail[f"metadata_{key}"] for key in ("author", "report_seen", "fingerprint")]
    assert (result.detail["author"], moved) == (b"policyql", [b"{{ seen }}", b"1", b"true"])


def test_a_report_is_under_vulnerability(document):
    detail = document(page("capture release = title") + " report release")["detail"]
    assert detail["vulnerability"]["report_release"] == "{{release}}"
    assert "report_release" not in detail


@pytest.mark.parametrize(
    ("condition", "pausing_rules", "expression"),
    [
        ("a and b and c", ["r1"], "r0() && r1() && r2()"),
        ("(a or not b) and c", ["r0", "r1"], "(r0() || r1()) && r2()"),
        ("a and (c or b)", ["r0"], "r0() && (r1() || r2())"),
        ("a and b or c", [], "r0() && r1() || sleep(2) && r2()"),
        ("c and a and b", [], "sleep(2) && r0() && r1() && r2()"),
    ],
)
def test_a_pause_ends_the_rules_that_lead_to_it(document, condition, pausing_rules, expression):
    steps = {name: f'http {name} {{ GET "/{name}" match status == 200 }}' for name in "ab"}
    steps["c"] = 'http c { GET "/c" wait: 2s }'
    poc = document(
        " ".join(steps[name] for name in re.findall(r"\b[abc]\b", condition)) + f" condition: {condition}"
    )
    pausing = [name for name, rule in poc["rules"].items() if rule["expression"].endswith(" && sleep(2)")]
    assert (pausing, poc["expression"]) == (pausing_rules, expression)


def test_every_tcp_rule_has_a_read_timeout(document):
    rules = document("tcp a { port: 1 } tcp b { port: 1 timeout: 3s }")["rules"]
    assert [rule["request"]["read_timeout"] for rule in rules.values()] == ["10", "3"]


def test_no_named_group_is_given_to_matches(xray, loopback):
    _, poc, _ = compiled(page('match version(body) > version("1") and body matches `(?P<n>v)`'))
    target = loopback.open().play(lambda message: Answer(body=b"v2")).url()
    [result] = xray.run([Job(poc, target, readings=("plain_matches",))])
    assert (result.findings, result.faults) == (1, [])


def doubling(count):
    return "capture c0 = body " + " ".join(f"capture c{n + 1}? = c{n} + c{n}" for n in range(count))


@pytest.mark.parametrize(
    ("items", "underlined"),
    [
        (page('match json(".a") == "b"'), 'json(".a")'),
        (page('match md5(lower(body)) == "b"'), "lower(body)"),
        (page("capture a = extract(body, `(a*)*`) match a == body"), "`(a*)*`"),
        (page('header "Content-Length": "2" body: "a"'), 'header "Content-Length"'),
        (page('header "Transfer-Encoding": "chunked"'), 'header "Transfer-Encoding"'),
        (page("wait: 1500ms"), "wait: 1500ms"),
        (page('header "A": "1" header "a": "2"'), 'header "a": "2"'),
        (page(f'match body contains "{"a" * 100_001}"'), '"aaa'),
        (page(doubling(20) + ' match c20 == "a"'), "c"),
        ('http a { PURGE "/" }', 'PURGE "/"'),
        ('http a { GET "/<" verbatim: true }', "verbatim: true"),
        ('http a { GET "/" } http b { GET "/" verbatim: true }', "verbatim: true"),
        ('http a { GET "/" } tcp b { port: 1 }', "b"),
        ("tcp a { port: 1 tls: true }", "tls: true"),
        ("tcp a { port: 1 timeout: 500ms }", "timeout: 500ms"),
        ("tcp a { port: 1 send: target_host }", "target_host"),
    ],
    ids=lambda value: value[:40],
)
def test_refusals_point_at_the_construct(items, underlined):
    source = rule_with(items)
    analysis = analyse(source, targets=["xray"])
    [error] = [found for found in analysis.diagnostics if found.severity == "error"]
    assert (error.code, "xray" in error.message, analysis.outputs) == ("xray-unsupported", True, [])
    assert source.splitlines()[error.line - 1][error.column - 1 :].startswith(underlined)


def test_every_refusal_in_a_rule_is_reported():
    """What the target lacks altogether is refused first, and then what it cannot do in this place."""
    items = 'let a = lower(target_url + "É") http b {{ PURGE "/" body: a {} }}'
    for clauses, words in [
        ('match json(".a") == "" match json(".b") == ""', "json json"),
        ("", "lower PURGE"),
    ]:
        found = analyse(rule_with(items.format(clauses)), targets=["xray"]).diagnostics
        assert all(f"`{word}`" in each.message for word, each in zip(words.split(), found, strict=True))


@pytest.mark.parametrize(
    ("items", "codes"),
    [
        (
            page('match title contains "后台" and header("Server") == "a" capture v = extract(body, `v(.+)`)')
            + " report v",
            set(),
        ),
        (page("redirects: true max_redirects: 5"), set()),
        (page("redirects: true"), {"xray-redirect-limit"}),
        (page("redirects: same_host max_redirects: 5"), {"xray-redirect-host"}),
        (page("root: true"), {"xray-per-directory"}),
        ('http a { GET "?a" }', {"xray-per-directory"}),
        ('http a { GET "" }', set()),
        (page('header "A": callback_host match called_back("dns")'), set()),
        (page('header "A": callback_host match called_back("http")'), {"xray-callback-protocol"}),
        (page("capture a = extract(body, `a(.+)`)") + ' http b { POST "/" body: a }', {"xray-invalid-utf8"}),
        (page(r"capture a = extract(body, `a(\w+)`)") + r' http b { GET "/\(a)" }', set()),
        (page('capture a = header("A")') + ' http b { POST "/" body: a }', set()),
        (page(r'match title contains "\xff"'), {"xray-invalid-utf8"}),
        (r'input a = "" http b { GET "/\(a)" }', {"xray-path-value"}),
        (r'input a = "" http b { GET "/\(url_encode(a))?\(a)" }', set()),
        ('input a http b { POST "/" body: a }', {"xray-input"}),
    ],
)
def test_warnings_fall_only_where_a_habit_touches(items, codes):
    assert compiled(items)[2] == codes


@pytest.mark.parametrize(
    "damage",
    [
        lambda poc: poc.update(name="a"),
        lambda poc: poc.update(transport="tcp"),
        lambda poc: poc.update(rules={}),
        lambda poc: poc.update(set={"a": 1}),
        lambda poc: poc["rules"]["r0"].update(outputs={"a": "1"}),
        lambda poc: poc["rules"]["r0"]["request"].update(path="/a b"),
        lambda poc: poc["rules"]["r0"]["request"].pop("follow_redirects"),
        lambda poc: poc["detail"]["vulnerability"].update(level="grave"),
    ],
)
def test_the_schema_is_strict(document, damage):
    poc = document(page(""))
    damage(poc)
    assert schema_faults(poc, load_target("xray"))


def test_the_library_loads_on_the_runner(xray):
    paths = sorted((ROOT / "rules").rglob("*.pql"))
    analyses = [analyse(path.read_bytes(), targets=["xray"], validate=True) for path in paths]
    assert "invalid-output" not in {found.code for each in analyses for found in each.diagnostics}
    assert set(xray.check([output.text for each in analyses for output in each.outputs])) == {""}


def test_the_manual_shows_real_output_and_every_code_and_reading():
    manual = (ROOT / "docs/xray.md").read_text(encoding="utf-8")
    source, shown = re.findall(r"(?s)```(?:pql|yaml)\n(.*?)```", manual)
    assert [output.text for output in analyse(source, targets=["xray"]).outputs] == [shown]
    codes = tomllib.loads((ROOT / "policyql/diagnostics/catalog/xray.toml").read_text(encoding="utf-8"))
    assert [name for name in (*codes, *READINGS) if f"`{name}`" not in manual] == []
