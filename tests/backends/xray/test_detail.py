"""Nested `detail`, names and compiled forms survive the way from xray through a rule and back."""

import pytest
import yaml

from policyql.backends.xray_metadata import key_of, path_of
from policyql.engines.nuclei import batch as nuclei_batch
from policyql.evaluator import Answer, Scan, evaluate
from policyql.importers.rules.naming import legal_id
from policyql.pipeline import analyse
from tests.backends.xray.compiling import compiled
from tests.engines.programs import engine
from tests.engines.xray import Job
from tests.importers.support import findings, imported_rule, imported_text, site, with_cel

BANNER = """
name: poc-yaml-kiln
transport: http
set: {product: '"Kiln"', probeName: randomLowercase(6)}
rules:
  r0:
    request: {method: GET, path: "/{{probeName}}", follow_redirects: false}
    expression: response.body.bcontains(b"Kiln/")
    output:
      found: '"Kiln/(?P<v>[0-9.]+) (?P<b>[a-z]+)".bsubmatch(response.body)'
      version: found["v"]
      buildName: found["b"]
expression: r0()
"""
PAYLOADS = """
name: poc-yaml-kiln
transport: http
payloads: {payloads: {a: {folder: '"old"'}, b: {folder: '"new"'}}}
rules:
  r0:
    request: {method: GET, path: "/{{folder}}", follow_redirects: false}
    expression: response.status == 200
expression: r0()
"""


def to_xray(source):
    analysis = analyse(source, targets=["xray"], validate=True)
    assert [found for found in analysis.diagnostics if found.severity == "error"] == []
    return analysis.outputs[0].text


def shown_by_both(xray, loopback, original, routes):
    """What the original and its import, compiled again, show of the original's `detail`."""
    target = loopback.open().play(site(routes)).url()
    before, after = xray.run([Job(original, target), Job(to_xray(imported_text(original)), target)])
    assert (before.findings, after.findings) == (1, 1)
    return before.detail, {path: after.detail.get(path) for path in before.detail}


@pytest.mark.parametrize(
    "detail",
    [
        {"fingerprint": {"infos": [{"name": "{{product}}", "version": "{{version}}"}, {"confidence": 70}]}},
        {"fingerprint": {"version": "{{version}}-{{buildName}}", "host_info": {"hostname": "{{other}}"}}},
        {"vulnerability": {"id": "K-1", "level": "high", "match": "{{{version}}}"}},
        {"a.b": {"c[0]": [["x", True], ["{{buildName}}"]], "0": "y", " d  e%41": "z", "版本": "{{version}}"}},
        {"description": "Kiln {{version}}", "probe": "{{probeName}}", "xray.note": "text", "plain": "text"},
    ],
)
def test_detail_shows_the_same_from_xray_to_xray(xray, loopback, detail):
    original = BANNER + yaml.safe_dump({"detail": detail})
    before, after = shown_by_both(xray, loopback, original, {"*": "Kiln/4.2 amber"})
    assert after == before


def test_a_payload_is_shown(xray, loopback):
    original = PAYLOADS + 'detail: {vulnerability: {match: "/{{folder}}"}}'
    assert shown_by_both(xray, loopback, original, {"/new": ""}) == ({"vulnerability.match": b"/new"},) * 2


def test_a_fingerprint_keeps_its_shape_and_its_variable():
    fingerprint = {"infos": [{"id": "kiln", "version": "{{version}}", "confidence": 70}]}
    source = imported_text(BANNER + yaml.safe_dump({"detail": {"fingerprint": fingerprint}}))
    assert yaml.safe_load(to_xray(source))["detail"]["fingerprint"] == fingerprint


def test_nuclei_runs_a_rule_with_nested_detail(loopback):
    source = imported_text(BANNER + 'detail: {fingerprint: {infos: [{version: "{{version}}"}]}}')
    [template] = analyse(source, targets=["nuclei"], validate=True).outputs
    target = loopback.open().play(site({"*": "Kiln/4.2 amber"})).url()
    [result] = nuclei_batch.run_nuclei(engine("nuclei"), [nuclei_batch.Job(template.text, target)])
    assert (result.error, len(result.findings)) == (None, 1)


def test_a_placeholder_that_the_rule_cannot_fill_draws_a_note():
    notes = findings(BANNER + 'detail: {groups: "{{found}}"}', "note")
    assert "`{{found}}` becomes plain text: the rule has no such value" in [message for *_, message in notes]


def test_only_a_key_that_spells_a_free_place_is_filled_in(xray, loopback):
    keys = [
        "xray.a.b",
        "a.b",
        "xray.a",
        "xray.a.b.c",
        "xray.a[0]",
        "xray.links[0]",
        "xray.vulnerability.level",
    ]
    entries = ", ".join(f'"{key}": "{{{{seen}}}}"' for key in keys)
    _, poc, _ = compiled(f'metadata: {{ {entries} }} http a {{ GET "/" capture seen = status }} report seen')
    [result] = xray.run([Job(poc, loopback.open().play(lambda message: Answer()).url())])
    detail = yaml.safe_load(poc)["detail"]
    variable = detail["vulnerability"]["report_seen"]
    assert (detail["a"], result.reported) == ({"b": variable}, {"seen": b"200"})
    assert [detail[key] for key in keys[1:]] == ["{{seen}}"] * 6
    assert result.detail["xray.a"] == b"{{seen}}"


@pytest.mark.parametrize("path", [("a", 0, "0"), ("a.b", "%2E", "[1]"), (" a\tb  c\u3000", "名")])
def test_a_key_gives_back_its_path(path):
    assert path_of(key_of(path), "") == path


def test_names_outside_ascii_are_kept_and_their_ids_differ():
    names = ["fingerprint-yaml-白鹭网关", "fingerprint-yaml-松风网关", "松风", "白鹭", "kiln-é", "kiln-è"]
    sources = [imported_text(with_cel("true").replace("sample", name)) for name in names]
    pocs = [yaml.safe_load(to_xray(source)) for source in sources]
    assert [poc["detail"]["name"] for poc in pocs] == names
    assert len({poc["name"] for poc in pocs}) == len(names)


def test_an_id_depends_only_on_the_name():
    assert legal_id("kiln-松风") == "kiln-154bf8aef141"
    assert legal_id("../a.b_c") == "a-b_c"
    long_ids = {legal_id("a" * 200 + end) for end in "bc"}
    assert [len(each) for each in long_ids] == [200, 200]


@pytest.mark.parametrize(
    ("condition", "waits"),
    [("(a or b) and c", [0, 0, 2000]), ("a and b and c", [0, 0, 2000]), ("a and b or c", [0, 0, 2000])],
)
def test_a_compiled_pause_is_imported_as_the_same_wait(condition, waits):
    steps = 'http a { GET "/a" match status == 200 } http b { GET "/b" match status == 201 }'
    _, poc, _ = compiled(f'{steps} http c {{ GET "/c" wait: 2s }} condition: {condition}')
    assert [step.request.wait for step in imported_rule(poc).steps] == waits


def test_a_compiled_input_is_imported_as_one():
    _, poc, _ = compiled('input api_key http a { GET "/" header "X-Key": api_key wait: 1s }')
    rule = imported_rule(poc)
    assert [(given.name, given.default) for given in rule.inputs] == [("api_key", None)]
    assert rule.steps[0].request.wait == 1000


@pytest.mark.parametrize("pattern", [r"v=(\d+)", r"v=(\d+)|none"])
@pytest.mark.parametrize("under_vulnerability", [True, False])
def test_a_compiled_report_is_imported_as_one(pattern, under_vulnerability):
    _, poc, _ = compiled(
        f'http a {{ GET "/" capture build_id = extract(body, `{pattern}`) }} report build_id'
    )
    rule = imported_rule(poc if under_vulnerability else poc.replace("    report_", "  report_"))
    assert (evaluate(rule, site({"*": "v=7"}), Scan()).reported, rule.info.metadata) == (
        {"build_id": b"7"},
        (),
    )


@pytest.mark.parametrize(
    ("icon", "is_noted"), [("response.body", True), (f'"{"a" * 56}"', True), ('"icon"', False)]
)
def test_an_imported_favicon_hash_says_where_it_differs(icon, is_noted):
    notes = findings(with_cel(f"faviconHash({icon}) == response.status"), "note")
    assert any("divided by 57" in message for *_, message in notes) == is_noted
