"""A PoC's findings keep their names, and a compiled rule is read back as it was."""

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.importers.xray.lookahead import split_lookaheads, without_comments
from policyql.pipeline import analyse
from tests.importers.support import imported_rule, on_the_wire, page, poc, site
from tests.support import typed_rule

FINGERPRINT = """
name: fingerprint-yaml-acme
transport: http
rules:
  r0: {request: {method: GET, path: /}, expression: response.body_string.contains("acme")}
  r1: {request: {method: GET, path: /}, expression: response.title_string.contains("Portal")}
  r2:
    request: {method: GET, path: /about}
    expression: response.status == 200
    output: {build: '"v(?P<v>[0-9.]+)".bsubmatch(response.body)["v"]'}
expression: EXPRESSION
detail:
  fingerprint:
    infos: [{name: Acme Portal, version: "{{build}}"}, {name: acme-httpd, version: "2"}]
    host_info: {hostname: portal}
"""


def found(rule, routes):
    return [(each.name, dict(each.reported)) for each in evaluate(rule, site(routes), Scan()).findings]


def read_back(items):
    source = f'rule acme {{ name: "Acme" severity: low {items} }}'
    return typed_rule(source), [output.text for output in analyse(source, targets=["xray"]).outputs]


def test_products_are_findings_and_versions_are_evidence():
    rule = imported_rule(FINGERPRINT.replace("EXPRESSION", "(r0() || r1()) && (r2() || true)"))
    assert found(rule, {"/": "acme", "/about": "v1.4"}) == [
        ("Acme Portal", {"build": b"1.4"}),
        ("acme-httpd", {"build": b"1.4", "release": b"2"}),
    ]
    assert found(rule, {"/about": "v1.4"}) == []
    assert rule.info.severity == "info"
    assert dict(rule.info.metadata)["xray.fingerprint.host_info.hostname"] == "portal"


@pytest.mark.parametrize("body", ["acme", "<title>Portal</title>"])
@pytest.mark.parametrize("target", ["nuclei", "xray"])
def test_every_alternative_names_the_products(body, target):
    text = FINGERPRINT.replace("EXPRESSION", "r0() || r1()")
    assert [name for name, _ in found(imported_rule(text), {"/": body})] == ["Acme Portal", "acme-httpd"]
    assert analyse(text, "acme.yml", targets=[target]).outputs


def test_a_vulnerability_is_not_named_after_its_product():
    text = FINGERPRINT.replace("EXPRESSION", "r0()") + "  vulnerability: {level: high}\n"
    assert found(imported_rule(text), {"/": "acme"}) == [(None, {})]


def test_compiled_findings_and_scores_are_read_back():
    _, pocs = read_back(
        'cvss_score: 7.5 epss_score: 0.25 http a { GET "/" finding "Old one" { severity: high'
        ' match body contains "old" } finding open { match status == 200 } }'
    )
    rules = list(map(imported_rule, pocs))
    assert [found(rule, {"/": "old"}) for rule in rules] == [[("Old one", {})], [("open", {})]]
    assert [rule.info.severity for rule in rules] == ["high", "low"]
    assert {(str(r.info.cvss_score), str(r.info.epss_score), r.info.metadata) for r in rules} == {
        ("7.5", "0.25", ())
    }


def test_compiled_version_ranges_are_read_back():
    ranges = " or ".join(
        f'(version(v) >= version("{n}.1") and version(v) < version("{n}.4.7"))' for n in range(1, 7)
    )
    capture = r"capture v = extract(body, `Acme Portal release (\d+\.\d+(?:\.\d+)?)`)"
    rule, [compiled] = read_back(f'http a {{ GET "/" {capture} match {ranges} }}')
    assert "(?#" in compiled
    versions = ["1.0", "1.1", "2.4.6", "2.4.7", "3.04", "6.10", "7.2", "1.2." + "9" * 19, "x"]
    servers = [site({"/": f"Acme Portal release {version}"}) for version in versions]
    verdicts = [
        [evaluate(each, server, Scan()).fired for server in servers]
        for each in (rule, imported_rule(compiled))
    ]
    assert verdicts[0] == verdicts[1] == [False, True, True, False, True, False, False, False, False]


@pytest.mark.parametrize(
    ("pattern", "parts"),
    [
        (r"(?#a|b)^(?!(x)[)])(?=y)z", [(r"^(?:(x)[)])", False), ("^(?:y)", True), ("^z", True)]),
        ("^(?=a)b|c", [("^(?=a)b|c", True)]),
        ("^(?!a)?b", [("^(?!a)?b", True)]),
        (r"(?=a)\(?#)", [(r"(?=a)\(?#)", True)]),
    ],
)
def test_only_leading_lookaheads_are_split_off(pattern, parts):
    assert split_lookaheads(without_comments(pattern)) == parts


def test_no_cookie():
    text = poc("""
        rules:
          r0: {request: {method: GET, path: /a}, expression: "true"}
          r1: {request: {method: GET, path: /b, no_cookie: true}, expression: "true"}
          r2: {request: {method: GET, path: /c}, expression: "true"}
        expression: r0() && r1() && r2()
        """)
    requests = evaluate(imported_rule(text), site({"*": page(Set_Cookie="s=1")}), Scan()).requests
    assert [on_the_wire(request)[2] for request in requests] == [[], [], [("cookie", b"s=1")]]
