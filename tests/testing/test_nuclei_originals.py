"""`test --engine nuclei` on templates as they were written."""

import json
import os
import socket
from base64 import b64encode
from pathlib import Path

import pytest

from tests.engines.programs import engine
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

# No flow with a loop can be imported.
ONCE = "flow: for (let i = 0; i < 1; i++) { %s() }\n"
WORDS = """\
http:
  - path: ["{{BaseURL}}/a"]
    matchers:
      - {type: word, name: one, words: [acme_one]}
      - {type: word, name: two, words: [acme_two]}
    extractors:
      - {type: regex, name: Release, group: 1, regex: ["v=([0-9.]+)"]}
"""
WORDS_TESTS = """
  test "both" fires {
    otherwise { body: "acme_one acme_two v=2.1" }
    findings: ["one", "two"]
    expect release == "2.1"
    expect any(extracted) == "2.1"
  }
  test "neither" silent { otherwise { body: "v=2.1" } }
  test "wrong: verdict" silent { otherwise { body: "acme_one" } }
  test "wrong: names" fires { otherwise { body: "acme_one" } findings: ["two"] }
  test "wrong: number" fires { otherwise { body: "acme_one" } findings: 2 }
  test "wrong: value" fires { otherwise { body: "acme_one v=3" } expect release == "2.1" }
"""
MATCH = "    matchers: [{type: word, words: [acme_ok]}]\n"
ANSWERS = (
    'test "open" fires { otherwise { body: "acme_ok" } }  test "shut" silent { otherwise { body: "no" } }'
)
TLS = """
  test "ours" fires { on tls { cert_subject: "CN=acme.example" } }
  test "theirs" silent { on tls { cert_subject: "CN=other.example" } }
"""
SSL = (
    'ssl:\n  - address: "{{Host}}:{{Port}}"\n    matchers: [{type: word, part: subject_cn, words: [acme]}]\n'
)
CASES = {
    "imported": (WORDS, WORDS_TESTS),
    "scripted": (ONCE % "http" + WORDS, WORDS_TESTS),
    "random": (
        'variables: {n: "{{rand_int(10, 99999)}}"}\nhttp:\n  - path: ["{{BaseURL}}/{{randstr}}?n={{n}}"]\n'
        '    matchers: [{type: word, words: ["{{md5(n)}}"]}]\n',
        'test "computes" fires { otherwise { body: md5("\\(n)") } }',
    ),
    "payload": (
        'http:\n  - path: ["{{BaseURL}}/{{page}}?a=&b=1"]\n    payloads: {page: [x, y]}\n' + MATCH,
        'test "second" fires { on GET "/y?a=&b=1" { body: "acme_ok" } expect page == "y" }'
        'test "wrong: row" fires { on GET "/y" { body: "acme_ok" } expect page == "x" }',
    ),
    "listed": (
        ONCE % "http"
        + 'http:\n  - path: ["{{BaseURL}}{{p}}?k={{apiKey}}"]\n    payloads: {p: pages.txt}\n'
        + MATCH,
        'test "second" fires { input api_key = "s" on GET "/b?k=s" { body: "acme_ok" } }',
    ),
    "unsafe": ('http:\n  - raw: ["GET / HTTP/1.1\\nHost: a\\n\\n"]\n    unsafe: true\n' + MATCH, ANSWERS),
    "https": (ONCE % "http" + 'http:\n  - path: ["https://{{Hostname}}/"]\n' + MATCH, ANSWERS),
    "tcp": (ONCE % "tcp" + 'tcp:\n  - host: ["{{Hostname}}"]\n    inputs: [{data: hi}]\n' + MATCH, ANSWERS),
    "dialogue": (
        ONCE % "tcp" + 'tcp:\n  - host: ["{{Hostname}}"]\n    inputs: [{read: 5}, {data: hi}]\n' + MATCH,
        'test "a" fires { on tcp when request_turn == 1 { body: "hello" } '
        'on tcp when request_body == "hi" { body: "acme_ok" } }',
    ),
    "ssl": (ONCE % "ssl" + SSL, TLS),
    "callback": (
        ONCE % "http" + 'http:\n  - path: ["{{BaseURL}}/?u={{interactsh-url}}"]\n'
        "    matchers: [{type: word, part: interactsh_protocol, words: [dns]}]\n",
        'test "fetches" fires { otherwise { callback: dns } }  test "does not" silent { otherwise {} }',
    ),
}


def run(cases, monkeypatch):
    """By template and test, whether it passed, failed or was skipped, and why."""
    engine("interactsh-server")
    monkeypatch.setenv("PATH", f"{engine('nuclei').parent}{os.pathsep}{os.environ['PATH']}")
    for name, (body, tests) in cases.items():
        Path(f"{name}.yaml").write_text(f"id: {name}\ninfo: {{name: A, author: b, severity: low}}\n{body}")
        Path(f"{name}.tests.pql").write_text(f'tests "{name}.yaml" {{ {tests} }}')
    output = json.loads(run_cli("test", ".", "--engine", "nuclei", "--format", "json", "--jobs", "1").stdout)
    assert [each for each in output["diagnostics"] if each["severity"] == "error"] == []
    results = [each for each in output["results"] if each["kind"] == "test"]
    assert {each["rule"] for each in results} == set(cases)
    return {(each["rule"], each["name"]): (state(each), each.get("reason", "")) for each in results}


def state(result):
    return "passed" if result["passed"] else "skipped" if result.get("skipped") else "failed"


def test_right_tests_pass_and_wrong_ones_fail(monkeypatch):
    Path("pages.txt").write_text("/a\n/b\n")
    results = run(CASES, monkeypatch)
    expected = {key: "failed" if key[1].startswith("wrong") else "passed" for key in results}
    assert {key: found for key, found in results.items() if found[0] != expected[key]} == {}
    assert "nuclei extracted `3`" in results["scripted", "wrong: value"][1]


def test_nothing_reaches_a_second_listener(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        port = bystander.getsockname()[1]
        hidden = b64encode(f"@Host: 127.0.0.1:{port}".encode()).decode()
        computed = f"http:\n  - raw: [\"POST / HTTP/1.1\\nHost: a\\n\\n{{{{base64_decode('{hidden}')}}}}\"]\n"
        redirect = (
            f'test "a" silent {{ otherwise {{ status: 302 header "Location": "//127.0.0.1:{port}/" }} }}'
        )
        silent = 'test "a" silent { otherwise {} }'
        results = run(
            {
                "named": (f'http:\n  - path: ["http://127.0.0.1:{port}/"]\n' + MATCH, silent),
                "computed": (computed + MATCH, silent),
                "computed-unsafe": (computed + "    unsafe: true\n" + MATCH, silent),
                "follows": ('http:\n  - path: ["{{BaseURL}}/"]\n    redirects: true\n' + MATCH, redirect),
                "stays": ('http:\n  - path: ["{{BaseURL}}/"]\n    host-redirects: true\n' + MATCH, redirect),
                "port": (f'tcp:\n  - host: ["{{{{Hostname}}}}"]\n    port: {port}\n' + MATCH, silent),
            },
            monkeypatch,
        )
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
    assert {name for (name, _), (found, _) in results.items() if found == "passed"} == {"stays", "port"}
    assert "does not begin with the target" in results["named", "a"][1]
    assert f"asked for `127.0.0.1:{port}`" in results["computed", "a"][1]
    assert f"asked for `127.0.0.1:{port}`" in results["computed-unsafe", "a"][1]
    assert "redirect" in results["follows", "a"][1]
