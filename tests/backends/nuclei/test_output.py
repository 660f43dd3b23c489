"""What the templates look like, and how large they grow."""

import json
import re

import pytest
import yaml

from policyql.analysis.constructs import all_constructs
from policyql.backends.nuclei import TARGET
from policyql.backends.nuclei.versions import supported_range
from policyql.backends.target import FIRST_CONSTRUCTS
from policyql.backends.validation import schema_faults
from policyql.resources import read_resource, resource_path
from tests.backends.nuclei.support import compiled, template

PAGE = 'http page { GET "/" match status == 200 }'


def matchers(condition):
    return template(f'http page {{ GET "/" match {condition} }}')["http"][0]["matchers"]


def test_one_request_is_an_ordinary_template():
    _, text = compiled("""
        tags: ["git", "exposure"] cwe: ["CWE-538"]
        http config {
          GET "/.git/config"
          match status == 200 and body contains all ["[core]", "repositoryformatversion"]
          match not body icontains "<html"
        }""")
    assert text == """\
id: example
info:
  name: Example
  author: policyql
  severity: info
  classification:
    cwe-id: CWE-538
  metadata:
    max-request: 1
  tags: git,exposure
http:
  - method: GET
    path:
      - "{{BaseURL}}/.git/config"
    matchers-condition: and
    matchers:
      - type: status
        status:
          - 200
      - type: word
        words:
          - "[core]"
          - repositoryformatversion
        condition: and
      - type: word
        words:
          - "<html"
        case-insensitive: true
        negative: true
    extractors:
      # A header or cookie named "error" would hide the finding.
      - {type: regex, name: error, part: error, internal: true, regex: [^]}
"""  # fmt: skip


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("status not in [401, 403]", {"type": "status", "status": [401, 403], "negative": True}),
        ('headers contains "nginx"', {"type": "word", "part": "header", "words": ["nginx"]}),
        ('body contains "\\x00\\xff"', {"type": "binary", "binary": ["00ff"]}),
        ('body contains "{{x}}"', {"type": "binary", "binary": [b"{{x}}".hex()]}),
        ("body matches any [`a+`, `\\d`]", {"type": "regex", "regex": ["a+", "\\d"], "condition": "or"}),
        ("elapsed >= 5500ms", {"type": "dsl", "dsl": ["duration >= 5.5"]}),
        ("elapsed >= 10s", {"type": "dsl", "dsl": ["duration >= 10"]}),
    ],
)
def test_the_plainest_matcher_is_used(condition, expected):
    assert matchers(condition) == [expected]


def test_paths_are_listed_when_nothing_else_varies():
    document = template('http page for p in ["/a", "/b c"] { GET p match status == 200 }')
    [block] = document["http"]
    assert block["path"] == ["{{BaseURL}}/a", "{{BaseURL}}/b%20c"]
    # Without a name, nuclei would merge it with an equal request and report every path.
    assert (block["name"], block["stop-at-first-match"], "flow" in document) == ("page", True, False)


def test_redirects_need_no_flow_when_no_hop_can_match():
    assert "flow" not in template('http page { GET "/" redirects: true match body contains "x" }')


def test_a_harmless_capture_is_inserted_plainly():
    document = template(
        'http a { GET "/" capture id = extract(body, `id=(\\w+)`) } http b { GET "/x/\\(id)" }'
    )
    assert document["flow"].endswith('\nhttp("a") && http("b");\n')
    assert document["http"][1]["path"] == ["{{BaseURL}}/x/{{Id}}"]


def test_intrusive_is_a_tag():
    assert template(f'intrusive: true tags: ["rce"] {PAGE}')["info"]["tags"] == "rce,intrusive"


@pytest.mark.parametrize(
    "text", ["{{randstr}} {{randstr_1}} \\ud800", "a\n# !include:x.yaml\n", "a\n# digest: 00:11"]
)
def test_metadata_holds_nothing_for_the_preprocessors(text):
    written = json.dumps(text)
    _, output = compiled(f'description: {written} metadata: {{ "note": {written} }} {PAGE}')
    assert not re.search("{{randstr|# !include|# digest", output)
    info = yaml.safe_load(output)["info"]
    assert info["description"] == info["metadata"]["note"] == text


@pytest.mark.parametrize("value", ['"word{}"', '"\\(x){}"'])
def test_a_word_list_does_not_repeat_its_step(value):
    values = ", ".join(value.format(number) for number in range(3000))
    _, text = compiled(f'input x http page for w in [{values}] {{ POST "/" body: "{"a" * 5000}\\(w)" }}')
    assert len(text) < 5000 + 3000 * 60


def test_doubling_lets_grow_linearly():
    lets = " ".join(f"let v{i + 1} = md5(v{i} + v{i})" for i in range(500))
    assert len(compiled(f'input v0 {lets} http page {{ GET "/\\(v500)" }}')[1]) < 500 * 400


@pytest.mark.parametrize(
    "change", [{"max-size": 1}, {"method": "BREW"}, {"matchers": []}, {"raw": ["GET /"]}]
)
def test_the_schema_is_strict(change):
    document = template(PAGE)
    assert not schema_faults(document, TARGET)
    document["http"][0] |= change
    assert schema_faults(document, TARGET)


def test_the_newest_supported_version_is_the_one_that_the_tests_build():
    newest = json.loads(read_resource("targets/nuclei/versions.json"))["supported"][-1]
    assert f"nuclei/v3 v{newest}" in resource_path("tests/engines/nuclei/go.mod").read_text()


def test_the_manual_states_the_supported_range():
    assert supported_range() in TARGET.summary
    assert supported_range() in resource_path("docs/nuclei.md").read_text()


def test_the_target_claims_only_constructs_that_exist():
    assert set(TARGET.supported) <= set(all_constructs())


def test_the_target_still_has_all_of_the_first_language():
    assert set(TARGET.supported) >= FIRST_CONSTRUCTS
