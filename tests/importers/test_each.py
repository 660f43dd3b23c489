"""Unlike requests that can each report become `each(…)`, and print what the template prints."""

import pytest

from policyql.pipeline import analyse
from tests.importers.side_by_side import Trial, faults_in
from tests.importers.support import imported_text, template

ACME = "matchers: [{type: word, words: [acme]}]"
POST = '"POST /a HTTP/1.1\\nHost: {{Hostname}}\\n\\nx"'
GET = '"GET /b HTTP/1.1\\nHost: {{Hostname}}\\n\\n"'
RELEASE = r"extractors: [{type: regex, group: 1, regex: ['v(\d+)']}]"


def block(*paths, more=""):
    listed = ", ".join(f'"{{{{BaseURL}}}}{path}"' for path in paths)
    return f"{{path: [{listed}], {ACME}, {more}}}"


UNLIKE = template(f"http: [{{raw: [{POST}, {GET}], {ACME}, {RELEASE}}}]")
STOPPING = template(f"http: [{{raw: [{POST}, {GET}], stop-at-first-match: true, {ACME}}}]")
BLOCKS = template(f"http: [{block('/a', '/b', more='stop-at-first-match: true')}, {block('/c', '/d')}]")
SCRIPTED = template(f"flow: http(1); http(2)\nhttp: [{block('/a')}, {block('/b')}]")

GATED = template(f"flow: http(1) && http(2)\nhttp: [{block('/a', more=RELEASE)}, {block('/b')}]")


def test_a_gate_that_reports_keeps_the_findings_behind_it():
    trials = {
        "both": Trial(GATED, {"/a": "acme v1", "/b": "acme v2"}, ["1", ""], same_requests=False),
        "only the gate": Trial(GATED, {"/a": "acme v1"}, ["1"], same_requests=False),
        "a closed gate": Trial(GATED, {"/b": "acme"}, []),
    }
    assert faults_in(trials) == []


@pytest.mark.parametrize(
    "text",
    [
        GATED.replace("[{path", "[{method: POST, path"),
        GATED.replace("{{BaseURL}}/b", "{{BaseURL}}/{{unix_time()}}"),
    ],
)
def test_blocks_behind_a_gate_are_left_out_if_it_cannot_be_repeated_or_they_cannot_be_imported(text):
    assert "each(" not in imported_text(text)
    assert any("blocks after this one" in note.message for note in analyse(text).diagnostics)


def test_findings_are_those_of_the_original():
    trials = {
        "unlike requests": Trial(UNLIKE, {"/a": "acme v1", "/b": "acme v2"}, ["1", "2"]),
        "only the second": Trial(UNLIKE, {"/a": "v1", "/b": "acme v2"}, ["2"]),
        "told to stop": Trial(STOPPING, {"*": "acme"}, [""]),
        "a block that stops, and one that does not": Trial(BLOCKS, {"*": "acme"}, ["", "", ""]),
        "statements of a flow": Trial(SCRIPTED, {"*": "acme"}, ["", ""]),
    }
    assert faults_in(trials) == []


@pytest.mark.parametrize(("text", "is_used"), [(UNLIKE, True), (SCRIPTED, True), (STOPPING, False)])
def test_each_is_written_only_where_several_can_report(text, is_used):
    assert ("each(" in imported_text(text)) == is_used
    assert not any("finding can change" in note.help for note in analyse(text).diagnostics)


def test_a_request_that_follows_draws_a_note():
    text = template(f"http: [{block('/a')}, {block('/b')}, {{raw: [{POST}]}}]")
    assert "each(" not in imported_text(text)
    assert any("no finding of its own" in note.message for note in analyse(text).diagnostics)


def test_a_shared_test_that_skips_the_alternatives_draws_a_note():
    home = "{type: word, part: body_1, words: [home]}"
    later = """{type: dsl, dsl: ['body_2 == "a"', 'body_3 == "b"']}"""
    operators = f"matchers-condition: and, matchers: [{home}, {later}]"
    text = template(f"http: [{{raw: [{GET}, {POST}, {GET}], {operators}}}]")
    assert any("rules out a match" in note.message for note in analyse(text).diagnostics)
