"""Rare forms whose import is exact, or draws a note just where it is not."""

import json

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator.messages import Answer
from policyql.pipeline import analyse, compile_outputs
from tests.engines.programs import engine, interactsh
from tests.importers.side_by_side import Trial, faults_in
from tests.importers.support import imported_text, page, site, steps_text, template

ACME = "matchers: [{type: word, words: [acme]}]"
SEEN = r"{type: regex, name: seen, internal: true, regex: ['v\d']}"


def get(path="{{BaseURL}}/a", *more):
    return template(f"http: [{{path: [{json.dumps(path)}], {', '.join([ACME, *more])}}}]")


def raw(request, *more):
    return template(f"http: [{{raw: [{json.dumps(request)}], {', '.join([ACME, *more])}}}]")


def showing(*extractors):
    return get("{{BaseURL}}/a", f"extractors: [{', '.join(extractors)}]")


def passing_on(placeholder):
    requests = json.dumps(["GET /a HTTP/1.1\nHost: a\n\n", f"GET /b HTTP/1.1\nX-A: {placeholder}\n\n"])
    return template(f"http: [{{raw: {requests}, extractors: [{SEEN}], {ACME}}}]")


def notes(text):
    found = analyse(text, "sample.yaml").diagnostics
    return [f"{each.message}; {each.help}" for each in found if each.code == "import-change"]


def compiled(text):
    return [each.text for each in compile_outputs(imported_text(text), "a.pql", "nuclei")]


def test_nuclei_prints_the_same_info():
    text = get().replace(
        "info: {name: Sample, author: tester, severity: info}",
        """info:
  name: Sample
  author: tester
  severity: info
  classification: {cvss-metrics: "CVSS:3.1/AV:Q", cve-id: [CVE-2031-0001, CVE-soon], cwe-id: CWE-x}
  metadata:
    max-request: 1
    steps: |
      one
      two
    line: >
      folded
    day: 2031-04-05
    quoted-day: "2031-04-05"
    moment: 2031-04-05T06:07:08Z
    values: [True, -4, 0x10, 017, 1_000, 2.0, 1e3, "7", yes, 1.2.3]""",
    )
    with Loopback() as loopback:
        url = loopback.open().play(site({"*": "acme"})).url()
        results = run_nuclei(engine("nuclei"), [Job(text, url), Job(compiled(text), url)])
    original, imported = (result.findings[0]["info"] for result in results)
    assert original["metadata"]["day"] == "2031-04-05T00:00:00Z"
    for section in ("metadata", "classification"):
        assert json.dumps(imported[section], sort_keys=True) == json.dumps(original[section], sort_keys=True)
    assert notes(text) == []


def test_a_random_marker_is_no_variable_of_that_name():
    text = "variables: {randstr: abc}\n" + get("{{BaseURL}}/{{randstr}}")
    long_path = lambda request: page("acme" if len(request.target) == 28 else "no")  # noqa: E731
    assert not faults_in({"marker": Trial(text, long_path, [""], same_requests=False)})


def test_an_extractor_with_a_capital_stays_an_extractor():
    text = showing(r"{type: regex, name: Release, regex: ['v\d']}")
    assert len(compiled(text)) == 1
    assert notes(text) == []
    assert not faults_in({"capital": Trial(text, {"*": "acme v1"}, ["extractor:Release v1"])})


def test_a_name_stays_an_extractors_whatever_it_shows():
    shown = {
        """{type: dsl, name: way, dsl: ['"fixed"']}""": "fixed",
        f"""{SEEN}, {{type: dsl, name: way, dsl: ['"is " + seen']}}""": "is v1",
        "{type: dsl, name: way, dsl: [status_code, server]}": "200",
        r"{type: regex, name: way, regex: ['v\d', 'w\d']}": "v1",
    }
    trials = {
        text: Trial(text, {"*": "acme v1"}, [f"extractor:way {value}"])
        for extractors, value in shown.items()
        for text in (showing(extractors), showing(extractors).replace(f"{ACME}, ", ""))
    }
    assert all(len(compiled(text)) == 1 for text in trials)
    assert not (faults := faults_in(trials)), "\n".join(faults)


def calling_back(matcher, extractor):
    return template(f"""
        http:
          - path: ["{{{{BaseURL}}}}/a?u=http://{{{{interactsh-url}}}}"]
            matchers: [{matcher}]
            extractors: [{extractor}]
    """)


def test_the_protocol_of_a_callback_is_shown():
    by_http = "{type: word, part: interactsh_protocol, words: [http]}"
    lines = {
        "{type: kval, kval: [interactsh_protocol]}": "http",
        """{type: dsl, name: way, dsl: ['"by " + interactsh_protocol']}""": "extractor:way by http",
    }
    server = {"*": Answer(callbacks=("dns", "http"))}
    trials = {
        line: Trial(calling_back(by_http, extractor), server, [line], same_requests=False)
        for extractor, line in lines.items()
    }
    with interactsh() as listener:
        assert not (faults := faults_in(trials, listener)), "\n".join(faults)
    assert [notes(trial.text) for trial in trials.values()] == [[], []]


def test_the_patterns_of_a_gate_are_written_once():
    text = template("""
        flow: http(1) && http(2)
        http:
          - path: ["{{BaseURL}}/a"]
            extractors: [{type: regex, name: key, internal: true, regex: ['k\\d', 'q\\d']}]
          - {path: ["{{BaseURL}}/{{key}}"], matchers: [{type: word, words: [acme]}]}
    """)
    assert steps_text(text).count("extract(") == 2
    trials = {
        "second pattern": Trial(text, {"/a": "q1", "/q1": "acme"}, [""]),
        "neither": Trial(text, {"*": "acme"}, []),
    }
    assert not faults_in(trials)


def test_a_version_check_looks_for_another_version_once():
    text = template("""
        http:
          - path: ["{{BaseURL}}/a"]
            matchers: [{type: dsl, dsl: ['compare_versions(seen, "< 5")']}]
            extractors: [{type: regex, name: seen, internal: true, group: 1, regex: ['v.(\\d+)']}]
    """)
    assert 'match other_seen in ["", seen]' in steps_text(text)
    bodies = {"v=3": [""], "v=3 v=3": [""], "v=3 v:3": [""], "v=3 v=4": [], "v=7": []}
    assert not faults_in({body: Trial(text, {"*": body}, lines) for body, lines in bodies.items()})


def finding_a_form(target):
    return template(f"""
        flow: http(1) && http(2)
        http:
          - path: ["{{{{BaseURL}}}}/a", "{{{{BaseURL}}}}/b"]
            stop-at-first-match: true
            matchers: [{{type: word, words: [form], internal: true}}]
            extractors: [{{type: regex, name: key, internal: true, regex: ['^k\\d']}}]
          - {{path: ["{{{{BaseURL}}}}{target}"], {ACME}}}
    """)


def posting(body):
    return raw(f"POST /a HTTP/1.1\nHost: {{{{Hostname}}}}\nContent-Length: 2\n\n{body}", "unsafe: true")


def with_metadata(entry):
    return get().replace("severity: info", f"severity: info, metadata: {{{entry}}}")


# A phrase, a template that draws a note with it, and a similar one that does not.
NOTED = [
    ("later rows are sent even if", finding_a_form("/{{key}}"), finding_a_form("/c")),
    ("line breaks after the body", posting("ab\n\n"), posting("ab")),
    ("the null in", with_metadata("owner: ~"), with_metadata("owner: '~'")),
    ("the null in", with_metadata("owners: [ann, null]"), with_metadata("owners: [ann]")),
    ("becomes text", with_metadata("weights: [1e-3]"), with_metadata("weights: [1e3]")),
    (
        "where nuclei sends two",
        get("{{BaseURL}}{{file}}", "payloads: {file: ['?a', /b]}"),
        get("{{BaseURL}}{{file}}", "payloads: {file: ['?a', '?b']}"),
    ),
    (
        "where nuclei sends two",
        "variables: {file: /a}\n" + get("{{BaseURL}}{{file}}"),
        "variables: {file: a}\n" + get("{{BaseURL}}/{{file}}"),
    ),
    (
        "drops one slash",
        raw("GET /{{file}} HTTP/1.1\n\n", "payloads: {file: [a, /b]}"),
        raw("GET /{{file}} HTTP/1.1\n\n", "payloads: {file: [a, b//c]}"),
    ),
    (
        "a value that is empty",
        showing("{type: regex, group: 1, regex: ['v(.*)']}"),
        showing("{type: regex, group: 1, regex: ['v(.+)']}"),
    ),
    ("in an object", showing("{type: json, json: [.a, .b]}"), showing("{type: dsl, dsl: [body]}")),
    ("first value", showing("{type: kval, kval: [server]}"), showing("{type: kval, kval: [set_cookie]}")),
    (
        "to `matcher-name`",
        showing("{type: regex, name: host, regex: [h.]}"),
        showing("{type: regex, name: hosts, regex: [h.]}"),
    ),
    (
        "the finding can change if a response has several",
        showing(SEEN, """{type: dsl, dsl: ['"is " + seen']}"""),
        showing(SEEN, """{type: dsl, dsl: ['"is " + seen']}""").replace("[acme]", "['{{seen}}']"),
    ),
    ("unfilled placeholder", passing_on('{{base64("{{seen}}")}}'), passing_on("{{base64(seen)}}")),
    (
        "which callback",
        calling_back(
            "{type: word, part: interactsh_protocol, words: [dns, http]}",
            "{type: kval, kval: [interactsh_protocol]}",
        ),
        calling_back(
            "{type: word, part: interactsh_protocol, words: [dns]}",
            "{type: kval, kval: [interactsh_protocol]}",
        ),
    ),
]


@pytest.mark.parametrize(("phrase", "differing", "exact"), NOTED, ids=[each[0] for each in NOTED])
def test_a_note_is_drawn_only_where_it_applies(phrase, differing, exact):
    assert sum(phrase in note for note in notes(differing)) == 1
    assert not any(phrase in note for note in notes(exact))


def test_nuclei_does_with_a_final_slash_what_the_notes_say():
    texts = [get("{{BaseURL}}{{file}}", "payloads: {file: [/b]}"), raw("GET //b HTTP/1.1\nHost: a\n\n")]
    with Loopback() as loopback:
        runs = [(version, loopback.open().play(site({}))) for t in texts for version in (t, compiled(t))]
        run_nuclei(engine("nuclei"), [Job(version, endpoint.url("/app/")) for version, endpoint in runs])
    sent = [endpoint.received[0].target for _, endpoint in runs]
    assert sent == [b"/app//b", b"/app/b", b"/app/b", b"/app//b"]


def test_nuclei_encodes_an_unfilled_placeholder_only_inside_a_string():
    texts = [passing_on('{{base64("{{seen}}")}}'), passing_on("{{base64(seen)}}")]
    with Loopback() as loopback:
        runs = [(text, loopback.open().play(site({}))) for text in texts]
        run_nuclei(engine("nuclei"), [Job(text, endpoint.url()) for text, endpoint in runs])
    assert [[each.target for each in endpoint.received] for _, endpoint in runs] == [[b"/a", b"/b"], [b"/a"]]
