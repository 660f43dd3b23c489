"""What is refused, noted and linted, and where."""

import json

import pytest

from policyql.diagnostics import has_errors
from policyql.pipeline import analyse
from tests.importers.nuclei_cases import flow, one
from tests.importers.support import findings, poc, steps_text, template, with_cel, with_dsl

WORD = "{type: word, words: [acme]}"


def raw(request, more=""):
    return template(f'http:\n  - raw: ["{request}"]\n{more}    matchers: [{WORD}]\n')


def tcp(fields):
    return template(f"tcp:\n  - {{{fields}, matchers: [{WORD}]}}\n")


def two_requests(second, operators):
    return template(f'http:\n  - path: ["{{{{BaseURL}}}}/a", "{{{{BaseURL}}}}{second}"]\n    {operators}\n')


REFUSALS = [
    (raw("NOT / HTTP/1.1\\n"), "unimportable-request", "NOT"),
    (one(WORD).replace("severity: info", "severity: high."), "malformed-template", "high."),
    (
        flow("http(1) && http(2)", "internal", "shown")
        .replace("/1']", "/{{p}}']\n    payloads: {p: [a, b]}")
        .replace("/2", "/{{b1_p}}"),
        "unimportable-expression",
        "{{b1_p}}",
    ),
    (one(WORD) + "dns: [{name: x}]\n", "unimportable-protocol", "dns"),
    (one(WORD) + "self-contained: true\n", "unimportable-request", "self-contained"),
    (one(WORD) + "extra: 1\n", "unknown-key", "extra"),
    (one(WORD, "    # !include:more.yaml\n"), "unreadable-helper", "# !include"),
    (one(WORD, "    fuzzing: [{part: query}]\n"), "unimportable-request", "fuzzing"),
    (one("{type: word, word: [a]}"), "unknown-key", "word"),
    (one("{type: word, regex: [a]}"), "malformed-template", "regex"),
    (one("{type: status, status: [ok]}"), "malformed-template", "ok"),
    (one("{type: word, words: [a], internal: true}"), "template-never-fires", "matchers"),
    (one("{type: word, words: ['{{md5({{n}})}}']}"), "template-never-fires", "{{md5({{n}})}}"),
    (
        one("{type: word, part: interactsh_response, words: [a]}"),
        "unimportable-expression",
        "interactsh_response",
    ),
    (one(WORD, "    body: '{{a.b()}}'\n"), "template-never-fires", "'{{a.b()}}'"),
    (one(WORD, "    body: '{{unix_time()}}'\n"), "unimportable-expression", "unix_time()"),
    (one(WORD, "    body: '{{a}}{{b}}'\n    payloads: {a: [1], b: [2]}\n"), "malformed-template", "payloads"),
    (one(WORD).replace("{{BaseURL}}", "http://127.0.0.2"), "other-host", '"http://127.0.0.2/a"'),
    (
        one(WORD).replace("/a", "{{p}}") + "    payloads: {p: [/a, '@b']}\n",
        "other-host",
        '"{{BaseURL}}{{p}}"',
    ),
    (raw("@Host: 127.0.0.2\\nGET / HTTP/1.1\\n"), "other-host", "127.0.0.2"),
    (raw("POST / HTTP/1.1\\nA: b\\nbody\\n"), "unimportable-request", "body"),
    (raw("GET / HTTP/1.1\\nX-A : b\\n", "    unsafe: true\n"), "unimportable-request", "X-A "),
    (one(WORD, "    body: '{{md5({{n}})}}'\n"), "unimportable-expression", "{{md5({{n}})}}"),
    (one(WORD, "    body: '{{n}}'\n") + "variables: {n: [a]}\n", "unimportable-expression", "[a]"),
    (one(WORD, "    body: '{{p}}'\n    payloads: {p: {low: [a]}}\n"), "unimportable-request", "p"),
    (one(WORD).replace("/a", "{{p}}") + "variables: {p: ':81/'}\n", "other-host", '"{{BaseURL}}{{p}}"'),
    (raw("POST / HTTP/1.1\\nTransfer-Encoding: chunked\\n"), "unimportable-request", "Transfer-Encoding"),
    (
        raw("POST / HTTP/1.1\\n\\nab", "    unsafe: true\n"),
        "unimportable-request",
        '"POST / HTTP/1.1\\n\\nab"',
    ),
    (with_dsl('contains(body, "2024-01-02")'), "unimportable-expression", '"2024-01-02"'),
    (with_dsl('containz(body, "a")'), "malformed-template", 'containz(body, "a")'),
    (with_dsl("len(body) / 2 > 1"), "unimportable-expression", "len(body) / 2"),
    (
        with_dsl('compare_versions(body, "<1.0-rc1")'),
        "unimportable-expression",
        'compare_versions(body, "<1.0-rc1")',
    ),
    (with_dsl('body_2 == "a"'), "template-never-fires", "matchers"),
    (
        two_requests("/{{p}}", "payloads: {p: [a]}\n    matchers: [{type: word, part: body_2, words: [a]}]"),
        "template-never-fires",
        "body_2",
    ),
    (
        two_requests(
            "/b", "redirects: true\n    matchers: [{type: dsl, dsl: ['body_1 == \"a\"', 'body_1 != body_2']}]"
        ),
        "unimportable-redirects",
        "body_1",
    ),
    (flow("http(1) && http(3)", "internal", "shown"), "template-never-fires", "3"),
    (flow("http(1) && template.x", "shown"), "unimportable-flow", "template.x"),
    (tcp('host: ["{{Host}}:23"]'), "other-host", '"{{Host}}:23"'),
    (poc("transport: udp\nrules: {}\nexpression: r0()\n"), "unimportable-protocol", "transport"),
    (with_cel("true").replace("r0()", "r1()"), "malformed-template", "r1()"),
    (with_cel("true").replace("r0()", "r0() == true"), "unimportable-flow", "r0() == true"),
    (with_cel('response.status == "200"'), "malformed-template", 'response.status == "200"'),
    (with_cel(r'"\d".bmatches(response.body)'), "malformed-template", r'"\d"'),
    (with_cel("size(response.getIconContent()) > 0"), "unimportable-expression", "response.getIconContent()"),
    (with_cel("true", "set: {a: text}\n"), "malformed-template", "text"),
]


@pytest.mark.parametrize(("text", "code", "construct"), REFUSALS, ids=[f"{c}:{at}" for _, c, at in REFUSALS])
def test_a_refusal_points_at_the_construct(text, code, construct):
    assert [found[:2] for found in findings(text, "error")] == [(code, construct)]


NOTES = [
    (two_requests("/b", 'matchers: [{type: dsl, dsl: [\'body_1 == "a" && body_2 == "b"\']}]'), "rules out"),
    (two_requests("/b", "matchers: [{type: word, part: body_2, words: [a]}]"), "gets no answer"),
    (one(WORD, "    extractors: [{type: xpath, xpath: [//a]}]\n"), "evidence is left out"),
    (one(WORD, "    payloads: {spare: [a]}\n"), "payload `spare` is left out"),
    (one(WORD, "    body: '{{rand_base(5)}}'\n"), "lower-case letters only"),
    (one(WORD) + "variables: {spare: a}\n", "variable `spare` is left out"),
    (one(WORD).replace("id: sample", "id: ../a.b"), "the id becomes `a-b`"),
    (one(WORD).replace("id: sample", "id: kiln-松风"), "the id becomes `kiln-154bf8aef141`"),
    (flow("http(1)", "shown", "shown"), "the flow never runs it"),
    (flow("http(1) && http(2)", "shown", "shown"), "repeated to give its own finding"),
    (flow("http(1) || http(2)", "shown", "internal"), "the result is known before it"),
    (tcp('host: ["{{Hostname}}", "{{Host}}:23"]'), "port 23 is tried only"),
    (with_cel("sleep(1)"), "pause is left out"),
    (with_cel("true", "set: {spare: '1'}\n"), "variable `spare` is left out"),
]


@pytest.mark.parametrize(("text", "phrase"), NOTES, ids=[phrase for _, phrase in NOTES])
def test_a_change_is_noted_unless_the_file_is_only_audited(text, phrase):
    assert findings(text, "error") == []
    assert any(phrase in message for code, _, message in findings(text, "note") if code == "import-change")
    assert "import-change" not in [code for code, _, _ in findings(text, "note", lint=True)]


def fetching(second, extractor, entries="path"):
    """The second request uses what the first one found."""
    requests = ["{{BaseURL}}/a", "{{BaseURL}}" + second]
    if entries == "raw":
        requests = [f"GET {path} HTTP/1.1\n\n" for path in ("/a", second)]
    block = (
        f"  - {entries}: {json.dumps(requests)}\n    extractors: [{{name: t, internal: true, {extractor}}}]\n"
    )
    return template(f"http:\n{block}    matchers: [{{type: word, part: body_2, words: [a]}}]\n")


RISKS = [
    (tcp('host: ["{{Hostname}}"]'), "reads one packet"),
    (tcp('host: ["{{Hostname}}", "{{Host}}:23"]'), "port 23"),
    (fetching("/{{t}}", "type: regex, regex: [k.]"), "first text that is found"),
    (fetching("/{{t}}", "type: regex, regex: [k.]", "raw"), "a space in this value"),
    (
        fetching("/{{t}}", "type: regex, regex: [k.]")
        .replace("/a", "/{{interactsh-url}}")
        .replace("body_2, words: [a]", "interactsh_protocol, words: [dns]"),
        "may already cause the callback",
    ),
    (fetching("/{{t}}{{p}}", "type: regex, regex: [k.]") + "    payloads: {p: [a, b]}\n", "earlier row's"),
    (flow("http(1) && http(2)", "internal", "shown").replace("/1", "/{{interactsh-url}}"), "overlooks"),
    (with_dsl('x_acme_role == "a"'), "`-` for each `_`"),
    (with_dsl("to_number(body) > 1"), "counts as no number"),
    (one("{type: word, part: header, words: [a]}", "    redirects: true\n"), "is repeated"),
    (one(WORD, "    body: '{{apiKey}}'\n") + "variables: {apiKey: a}\n", "becomes `input api_key`"),
    (one(WORD, "    body: '{{raw}}'\n") + "variables: {raw: a}\n", "becomes `input raw_value`"),
    (with_dsl("regex(shape, body)") + "variables: {shape: a}\n", "`shape` is no input"),
    (one(WORD, "    body: '{{a}}'\n") + "variables: {a: '{{b}}', b: c}\n", "declared after"),
]


@pytest.mark.parametrize(("text", "phrase"), RISKS, ids=[phrase for _, phrase in RISKS])
def test_a_note_says_when_the_verdict_can_change(text, phrase):
    diagnostics = analyse(text, "sample.yaml").diagnostics
    assert not has_errors(diagnostics)
    helps = {
        found.help.startswith("the verdict can change ") for found in diagnostics if phrase in found.message
    }
    assert helps == {True}


def test_an_exact_import_says_nothing():
    assert findings(one(WORD), "note") == findings(one(WORD), "warning") == []


def test_an_undefined_placeholder_becomes_an_input():
    text = one(WORD).replace("/a", "/{{apiKey}}/{{url_encode(apiKey)}}")
    assert [found[:2] for found in findings(text, "warning")] == [("undefined-placeholder", "{{apiKey}}")]
    assert steps_text(text).startswith('input api_key http page { GET "/\\(api_key)/\\(url_encode(api_key))"')


FEEDER = "extractors: [{type: regex, name: token, regex: [k]%s}]"
LINTS = [
    ("unstated-or", one(f"{WORD}, {WORD}"), one(f"{WORD}, {WORD}", "    matchers-condition: or\n")),
    ("unstated-or", one("{type: word, words: [a, b]}"), one("{type: word, words: [a, b], condition: or}")),
    ("unstated-or", with_dsl("true", 'body == "a"'), one("{type: status, status: [200, 201]}")),
    (
        "unknown-part",
        one("{type: word, part: bodyy, words: [a]}"),
        one("{type: word, part: x_a, words: [a]}"),
    ),
    (
        "unknown-part",
        one("{type: word, part: Server, words: [a]}"),
        one("{type: word, part: server, words: [a]}"),
    ),
    ("unknown-part", with_dsl("status_1 == 200"), with_dsl("status_code_1 == 200")),
    ("unknown-part", with_dsl('body_2 == "a"'), with_dsl('body_1 == "a"')),
    (
        "setup-step-reports",
        flow("http(1) && http(2)", "shown", "shown"),
        flow("http(1) || http(2)", "shown", "shown"),
    ),
    ("setup-step-reports", flow("", "shown", "shown"), flow("", "internal", "shown")),
    ("setup-step-reports", two_requests("/{{token}}", FEEDER % ""), two_requests("/b", FEEDER % "")),
]


@pytest.mark.parametrize(("code", "faulty", "sound"), LINTS)
def test_yaml_lints(code, faulty, sound):
    assert code in [found[0] for found in findings(faulty, "warning", lint=True)]
    assert code not in [found[0] for found in findings(sound, "warning", lint=True)]
