"""The analysis that keeps somebody's template on its target. Nothing here is run."""

import pytest

from policyql.engines.nuclei.confinement import NotConfinedError, confine, escape_route

HEAD = "id: a\ninfo: {name: A, author: b, severity: low}\n"


def path(url, more="", top=""):
    return f"{HEAD}{top}\nhttp:\n  - path: ['{url}']\n    {more}\n"


def raw(request, more=""):
    return f'{HEAD}http:\n  - raw: ["{request}"]\n    {more}\n'


def flow(script):
    return path("{{BaseURL}}/", top=f"flow: |\n  {script}")


PLAIN = path("{{BaseURL}}/")
LEAVING = [
    (path("http://other.invalid/"), "does not begin with the target"),
    (path("/admin"), "does not begin with the target"),
    (path("{{Scheme}}://{{Host}}/"), "does not begin with the target"),
    (path("{{url}}", top="variables: {url: 'http://other.invalid'}"), "other.invalid"),
    (path("{{url}}"), "does not begin with the target"),
    (path("{{BaseURL}}@other.invalid/"), "another host or port"),
    (path("{{BaseURL}}.other.invalid/"), "another host or port"),
    (path("{{BaseURL}}:81/"), "another host or port"),
    (path("{{RootURL}}1/"), "another host or port"),
    (path("http://{{Hostname}}@other.invalid/"), "another host or port"),
    (path("{{BaseURL}}1/"), "right after"),
    (path("{{BaseURL}}{{p}}", "payloads: {p: [/a, '@other.invalid']}"), "another host or port"),
    (path("{{BaseURL}}{{p}}", 'payloads: {p: "/a\\n@other.invalid"}'), "another host or port"),
    (path("{{BaseURL}}{{p}}@other.invalid", "payloads: {p: ['']}"), "another host or port"),
    (path("{{BaseURL}}{{a}}", top="variables: {a: '{{b}}', b: '@x'}"), "another host or port"),
    (path("{{BaseURL}}{{a}}", top="variables: {a: '{{a}}'}"), "use each other"),
    (path("{{BaseURL}}{{a}}", "extractors: [{name: a}]", "variables: {a: /x}"), "right after"),
    (path("{{BaseURL}}{{url_decode(a)}}", top="variables: {a: /x}"), "right after"),
    (path("{{BaseURL}}/", top="variables: {BaseURL: x}"), "redefines"),
    (path("{{BaseURL}}/", top="constants: {Hostname: x}"), "redefines"),
    (path("{{BaseURL}}/", top='variables: {"Base\\x55RL": x}'), "redefines"),
    (path("{{BaseURL}}/", "payloads: {RootURL: [x]}"), "redefines"),
    (path("{{BaseURL}}/", "extractors: [{name: Port, internal: true}]"), "redefines"),
    (path("{{BaseURL}}/", "payloads: {p: /etc/hostname}"), "word list"),
    (path("{{BaseURL}}/", "self-contained: true"), "self-contained"),
    (path("{{BaseURL}}/", top="self-contained: true"), "self-contained"),
    (path("{{BaseURL}}/", "pipeline: true"), "pipeline"),
    (path("{{BaseURL}}/", "fuzzing: [{part: query}]"), "fuzzing"),
    (path("{{BaseURL}}/", "some-later-key: 1"), "some-later-key"),
    (path("{{BaseURL}}/", "matchers: [{dsl: ['resolve (\"x\")']}]"), "resolve"),
    (path("{{BaseURL}}/", "matchers: [{dsl: ['res\\olve(\"x\")']}]"), "resolve"),
    (path("{{BaseURL}}/{{publicip()}}"), "publicip"),
    (path("{{BaseURL}}/", top="variables: {a: '{{md5(jarm(Hostname))}}'}"), "jarm"),
    (path("{{BaseURL}}/", "body: '{{llm_prompt(1)}}'"), "llm_prompt"),
    (raw("@Host: other.invalid\\nGET / HTTP/1.1\\n"), "@Host"),
    (raw("POST / HTTP/1.1\\n\\n\\x40Host: other.invalid"), "@Host"),
    (raw("POST / HTTP/1.1\\n\\n{{p}}", "payloads: {p: ['@Host: x']}"), "@Host"),
    (raw("GET http://other.invalid/ HTTP/1.1\\n"), "not a path"),
    (raw("GET @other.invalid/ HTTP/1.1\\n"), "not a path"),
    (raw("CONNECT other.invalid:443 HTTP/1.1\\n"), "not a path"),
    (HEAD + "tcp: [{host: ['{{Host}}:22']}]", "`host`"),
    (HEAD + "network: [{host: ['{{Hostname}}', 'tls://other.invalid:1']}]", "`host`"),
    (HEAD + "tcp: [{host: ['{{Hostname}}'], port: 22, exclude-ports: '80,40000'}]", "exclude-ports"),
    (HEAD + "tcp: [{host: ['{{Hostname}}'], inputs: [{read: 1, name: Hostname}]}]", "redefines"),
    (HEAD + "ssl: [{address: '{{Host}}:443'}]", "`address`"),
    *(
        (f"{PLAIN}{section}: [{{a: b}}]", section)
        for section in ("dns", "whois", "headless", "code", "javascript", "file", "websocket", "workflows")
    ),
    (PLAIN + "# !include:other.yaml", "includes"),
    (PLAIN + "http: []", "twice"),
    (PLAIN + "---\n" + PLAIN, "not one"),
    (path("{{BaseURL}}/", "<<: {path: [x]}"), "merges"),
    (HEAD + "variables: {a: &u 'http://other.invalid'}\nhttp: [{path: [*u]}]", "does not begin"),
    (HEAD + "http: [{path: [!!binary aHR0cDovL3g=]}]", "http://x"),
    ("name: poc-yaml-a\nrules: {}", "not one nuclei"),
    ("id: [", "not valid YAML"),
    (path("{{BaseURL}}/", top="flow: steps.js"), "names a file"),
    (flow("set('BaseURL', 'x'); http()"), "redefines"),
    (flow("set('Base' + 'URL', 'x')"), "computed"),
    (flow("set('\\x42aseURL', 'x')"), "computed"),
    (flow("let s = set; s('a', 1)"), "`set`"),
    (flow("require('nuclei/net')"), "require"),
    (flow("''.constructor.constructor('x')"), "constructor"),
    (flow("template['a']['b']('x')"), "calls"),
    (flow("let a = []; a.push = eval; a.push('x')"), "assigns"),
    (flow("let a = []; [a.push] = [eval]"), "assigns"),
    (flow("let a = {push: eval}"), "object"),
    (flow("log = eval; log('x')"), "`log`"),
    (flow("['x'].map(eval)"), "map"),
    (flow("JSON.parse('[1]', eval)"), "parse"),
    (flow("let push = eval; log(...push('x'))"), "uses"),
    (flow("let push = eval; 1.\n  push('x')"), "push"),
    (flow("eval`x`"), "eval"),
    (flow("log(`${eval('x')}`)"), "uses"),
    (flow("\\u0065val('x')"), "uses"),
    (flow("/'/; eval(1); /'/"), "uses"),
]


@pytest.mark.parametrize(("template", "reason"), LEAVING, ids=range(len(LEAVING)))
def test_a_template_that_could_leave_is_refused_with_the_reason(template, reason):
    assert reason in escape_route(template)


@pytest.mark.parametrize(
    "template",
    [
        PLAIN,
        path("{{RootURL}}?to=http://other.invalid", "self-contained: false"),
        path("{{Scheme}}://{{Host}}:{{Port}}/{{randstr}}"),
        path("{{BaseURL}}{{p}}", "payloads: {p: [/a, '', '?b']}"),
        path("{{url}}/a", top="variables: {url: '{{BaseURL}}'}"),
        path("{{BaseURL}}/", "body: Promise.resolve(1)\n    extractors: [{name: host}]"),
        raw("@timeout: 9s\\nGET /{{a}} HTTP/1.1\\nHost: other.invalid\\n", "unsafe: true"),
        HEAD + "tcp: [{host: ['tls://{{Hostname}}'], port: 22, inputs: [{data: x}]}]",
        HEAD + "ssl: [{address: '{{Host}}:{{Port}}'}]",
        HEAD + "variables: {a: &u '{{BaseURL}}/a'}\nhttp: [{path: [*u]}]",
        flow("http(1) && (!http(2) || tcp())  // or not"),
        flow('http(1); for (const id of iterate(template["ids"])) { set("id", id.trim()); http(2) }'),
        flow("let seen = new Dedupe(); for (let i = 0; i < 3; i++) { if (i) { seen.Add(template.a[i]) } }"),
    ],
    ids=lambda template: ascii(template[-40:]),
)
def test_an_ordinary_template_is_confined(template):
    assert escape_route(template) is None


def test_a_word_list_is_written_out_and_vetted():
    template = path("{{BaseURL}}{{p}}", "payloads:\n      p: pages.txt")
    assert 'p: ["/a", "/b\\"c"]' in confine(template, {"pages.txt": b'/a\r\n\n/b"c\n'}.get).text
    assert "another host" in escape_route(template, {"pages.txt": b"/a\n@other.invalid\n"}.get)


def test_an_input_counts_as_a_value():
    template = path("{{BaseURL}}{{p}}", top="variables: {p: /a}")
    with pytest.raises(NotConfinedError, match="another host"):
        confine(template, inputs={"p": b"@other.invalid"})


@pytest.mark.parametrize(
    ("more", "follows"),
    [
        ("", False),
        ("redirects: true", True),
        ("host-redirects: true", False),
        ("host-redirects: true\n    headers: {Host: other.invalid}", True),
    ],
)
def test_it_knows_whether_a_redirect_could_lead_away(more, follows):
    assert confine(path("{{BaseURL}}/", more)).follows_redirects == follows
