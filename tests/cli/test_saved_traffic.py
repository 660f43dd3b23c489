"""`try --replay` and `new --from`."""

import json
import shlex
import shutil
import socket
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

import policyql
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei import process
from policyql.evaluator import Answer, HttpMessage, Scan, evaluate
from policyql.evaluator.messages import first_header
from policyql.traffic.reading import read_traffic
from tests.engines.programs import engine
from tests.support import rule_with, run_cli, typed_rule

SECRET = "Zq81LmVx02kkP"
LOOSE = 'http a { GET "/.env" match body contains "DB_PASSWORD" }'
MENDED = 'http a { GET "/.env" match body contains "DB_PASSWORD" and content_type not contains "html" }'
ECHO = """let nonce = random_string(12)
  http a { GET "/search?q=\\(nonce)&empty=" match body contains "<b>\\(nonce)</b>" }"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def entry(url, text="", status=200, method="GET", request=None, **response):
    return {
        "request": {"method": method, "url": url, "headers": []} | (request or {}),
        "response": {"status": status, "headers": [], "content": {"text": text}} | response,
    }


def har(*entries):
    return json.dumps({"log": {"version": "1.2", "entries": entries}})


def replay(items, traffic, *options):
    Path("saved").write_text(traffic)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "socket", None)
        patch.setattr(socket, "getaddrinfo", None)
        return run_cli("try", "-", *options, "--replay", "saved", input=rule_with(items))


def site(message):
    if not isinstance(message, HttpMessage):
        return Answer(body=b"+PONG\r\n")
    if b"q=" in message.target:
        return Answer(body=b"<b>%b</b>" % message.target.partition(b"q=")[2].partition(b"&")[0])
    headers = ("Content-Type", b"text/html"), ("Set-Cookie", f"sid={SECRET}".encode())
    return Answer(headers=headers, body=b"<p>Set DB_PASSWORD in your .env</p>")


def nuclei_output(items, monkeypatch, protocol="http", template=None):
    """What the real nuclei writes for the rule, with requests and responses."""
    monkeypatch.setattr(process, "_FLAGS", process._FLAGS.replace(" -or ", " "))
    files = {"rule.yaml": template or policyql.compile(rule_with(items), target="nuclei")}
    with Loopback() as loopback:
        url = loopback.open().play(site, protocol=protocol).url("/shop" if protocol == "http" else "")
        findings, _ = process.run_offline(engine("nuclei"), files, [url], ["-t", "rule.yaml"])
    return "".join(json.dumps(finding) + "\n" for finding in findings)


def test_a_false_positive_of_nuclei_becomes_a_regression_test(monkeypatch):
    output = nuclei_output(LOOSE, monkeypatch)
    assert "sample: fired" in replay(LOOSE, output).stdout
    block = replay(MENDED, output, "--record-whole").stdout
    assert "silent" in block and 'base: "/shop"' in block and SECRET not in block
    assert "tests: 1 passed" in run_cli("test", "-", input=rule_with(MENDED + block)).output
    assert "tests: 1 failed" in run_cli("test", "-", input=rule_with(LOOSE + block)).output


def test_a_random_value_fits_the_one_that_nuclei_drew(monkeypatch):
    assert "sample: fired" in replay(ECHO, nuclei_output(ECHO, monkeypatch)).stdout


def test_a_tcp_finding_replays(monkeypatch):
    block = {
        "host": ["{{Hostname}}"],
        "inputs": [{"data": "PING"}],
        "matchers": [{"type": "word", "words": ["+"]}],
    }
    template = json.dumps(
        {"id": "a", "info": {"name": "A", "author": "a", "severity": "info"}, "tcp": [block]}
    )
    output = nuclei_output("", monkeypatch, "tcp", template)
    assert "sample: fired" in replay('tcp a { send: "PING" match body contains "PONG" }', output).stdout


def test_an_archive_replays_steps_redirects_and_a_base_path():
    items = """http a { GET "/login" redirects: true capture token = extract(body, `t=(\\w+)`) }
      http b { POST "/login" form: { "t": token } match body == "\\xff in" }"""
    traffic = har(
        entry("data:image/png;base64,AA"),
        entry("https://cdn.example/login.js"),
        entry("https://app.example/a/login", status=302, headers=[{"name": "location", "value": "/form"}]),
        entry("https://app.example/form", "t=ab"),
        entry("https://app.example/a/login", "no", method="POST", request={"postData": {"text": "t=zz"}}),
        entry(
            "https://app.example/a/login",
            method="POST",
            request={"postData": {"params": [{"name": "t", "value": "ab"}]}},
            content={"encoding": "base64", "text": b64encode(b"\xff in").decode()},
        ),
    )
    ran = replay(items, traffic)
    assert ran.stdout.endswith("sample: fired\n") and not ran.stderr


def test_several_targets_need_a_choice():
    traffic = har(entry("http://a.example/.env", "DB_PASSWORD"), entry("http://b.example/.env", status=404))
    assert "such as `http://a.example` or `http://b.example`" in replay(LOOSE, traffic).stderr
    assert "sample: fired" in replay(LOOSE, traffic, "http://a.example").stdout
    assert "sample: silent" in replay(LOOSE, traffic, "http://b.example").stdout


def test_a_missing_answer_is_said_and_never_recorded():
    items = LOOSE + ' http b { GET "/more" }'
    traffic = har(entry("http://a.example/.env", "DB_PASSWORD"))
    assert "the file holds no answer to `GET /more`" in replay(items, traffic).stderr
    assert replay(items, traffic, "--record").exit_code == 1
    assert replay('http a { GET "/other" }', traffic).exit_code == 2
    bodiless = har(entry("http://a.example/.env", content={"size": 9}))
    assert "saved without the body" in replay(LOOSE, bodiless).stderr


def test_a_folder_replays():
    Path("rules").mkdir()
    Path("rules/a.pql").write_text(rule_with(LOOSE))
    Path("rules/b.pql").write_text(rule_with('http a { GET "/b" }').replace("sample", "other", 1))
    Path("saved.har").write_text(har(entry("http://a.example/.env", "DB_PASSWORD")), encoding="utf-16")
    ran = run_cli("try", "rules", "--replay", "saved.har")
    assert ran.stdout == "sample: fired\n" and "1 fired, 1 skipped" in ran.stderr


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "this is not a HAR file"),
        ('{"log": 1}', "no list of `entries`"),
        (har(), "holds no http request"),
        (har({"request": 1}), "entry 1 is not"),
        (har(entry("http://a b/")), "entry 1: a URL is malformed"),
        ('{"template-id": "a", "type": "http"}', "-omit-raw"),
        ('{"template-id": "a"}\n{', "line 2 is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[1]", "this JSON is not"),
        ("curl 'http://a", "quote that is not closed"),
        ("curl -d @/etc/passwd http://a", "names a file, which is not read"),
        ("curl --config x http://a", "`config` is not known"),
        ("curl -H", "has no value"),
        ("curl ftp://a/", "not http or https"),
        ("GET / HTTP/1.1\nno header\n", "line 2"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_is_refused_with_its_cause(text, cause):
    Path("saved").write_text(text)
    ran = run_cli("new", "a", "--from", "saved")
    assert ran.exit_code == 2 and cause in ran.stderr and not Path("a.pql").exists()


CURL_OPTIONS = [
    "",
    "-sSkLXPUT -d a=1 -d 'b=two words'",
    "--json '{\"a\": [1, true]}' -H 'X-A: 1' -H 'X-Empty;'",
    "-G --data-urlencode 'q=a&b' -d x=1",
    "-u ann:pw -b 'a=1; b=2' -e http://from.example/ -A agent",
    r"--data-raw $'@a\r\n\x41\'\u00e9'" + " \\\n" + r'-H "X-Q: \"a\""',
]


@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("bash")), reason="needs curl and bash")
@pytest.mark.parametrize("options", CURL_OPTIONS)
def test_a_command_is_read_as_the_real_curl_sends_it(options):
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda _: Answer())
        command = f"curl {shlex.quote(endpoint.url('/a?b=1'))} {options}"
        environment = {"PATH": str(Path(shutil.which("curl")).parent), "LC_ALL": "C.UTF-8", "HOME": "."}
        subprocess.run(
            [shutil.which("bash"), "-c", command], env=environment, capture_output=True, check=True
        )
    [sent], [read] = endpoint.received, read_traffic(command.encode())
    assert (read.request.method, read.request.target, read.request.body) == (
        sent.method,
        sent.target,
        sent.body,
    )
    assert set(read.request.headers) <= set(sent.headers)


def started(text, *options):
    Path("saved").write_text(text)
    ran = run_cli("new", "acme-check", "--from", "saved", *options)
    assert ran.exit_code == 0, ran.output
    rule = Path("acme-check.pql").read_text()
    assert SECRET not in rule + ran.output and "app.example" not in rule
    for command in (("test",), ("fmt", "--check")):
        done = run_cli(*command, "acme-check.pql")
        assert done.exit_code == 0, rule + done.output
    return rule, ran


def sent_by(rule):
    typed = typed_rule(rule)
    inputs = {each.name: SECRET.encode() for each in typed.inputs}
    [request] = evaluate(typed, lambda _: Answer(), Scan("https://app.example", inputs)).requests
    return request


@pytest.mark.parametrize(
    "content_type, body",
    [
        ("application/json", f'{{"user":"a\\"\\\\(b)","n":[-1,0.5,null],"auth":{{"password":"{SECRET}"}}}}'),
        ("application/json", '{"big":1e400}'),
        ("application/x-www-form-urlencoded", f"user=a%20b&tag=1&tag=2&csrf_token={SECRET}"),
        ("text/xml", f"<a>{{{{x}}}} \\(y)<password>{SECRET}</password></a>"),
        (
            "multipart/form-data; boundary=b",
            f'--b\r\nContent-Disposition: form-data; name="pwd"\r\n\r\n{SECRET}\r\n--b--\r\n',
        ),
    ],
)
def test_the_rule_sends_the_request_again_and_holds_none_of_its_secrets(content_type, body):
    headers = {"Content-Type": content_type, "Cookie": SECRET, "Origin": "https://app.example", "X-Mode": "a"}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    rule, ran = started(f"POST https://app.example/api?v=1&api_key={SECRET} HTTP/1.1\r\n{lines}\r\n{body}")
    request = sent_by(rule)
    assert (request.target, request.body) == (f"/api?v=1&api_key={SECRET}".encode(), body.encode())
    assert {name: first_header(request.headers, name).decode() for name in headers} == headers
    assert "have become inputs: `api_key`" in ran.stderr


def test_a_request_that_writes_starts_an_intrusive_rule():
    rule, _ = started(f"curl -X DELETE -u ann:{SECRET} https://app.example/api/notes/1")
    assert "intrusive: true" in rule and b64encode(f"ann:{SECRET}".encode()).decode() not in rule


def test_an_archive_gives_the_first_page_and_markers_from_its_answer():
    document = json.dumps({"acme_build_number": 4, "worker_pool": SECRET, "a": 1})
    traffic = har(
        entry("https://app.example/logo.png"),
        entry("https://app.example/api/status", document),
        entry(f"https://app.example/admin?token={SECRET}", "<title>Acme Console</title>"),
    )
    rule, ran = started(traffic)
    assert "took request 2" in ran.stderr and "3  `GET /admin?…`" in ran.stderr
    assert "acme-check: fired" in run_cli("try", "acme-check.pql", "--replay", "saved").stdout
    assert "acme_build_number" in rule
    Path("acme-check.pql").unlink()
    assert "<title>Acme Console</title>" in started(traffic, "--entry", "3")[0]


def test_a_secret_is_also_known_by_its_form():
    token = f"eyJhbGciOiJub25lIn0.{SECRET}{SECRET}.c2ln"
    body = json.dumps({"pin": 40817, "database": f"postgres://app:{SECRET}@db/app"})
    rule, _ = started(f"curl --tlsv1.2 'https://app.example/?t={token}' -H 'X-Id: {token}' --json '{body}'")
    assert "40817" not in rule


def test_a_request_that_is_named_after_an_action_starts_an_intrusive_rule():
    assert "intrusive: true" in started("curl -X POST https://app.example/manage/restart")[0]


def test_the_chunks_of_a_raw_request_are_joined():
    head = "POST /find HTTP/1.1\r\nHost: app.example\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert sent_by(started(head + "2\r\nab\r\n3\r\nc\nd\r\n0\r\n\r\n")[0]).body == b"abc\nd"


def test_a_browsers_preflights_failed_tries_and_cache_are_seen_through():
    url = "https://app.example/admin"
    asking = {"headers": [{"name": "access-control-request-method", "value": "GET"}]}
    cached = {"headers": [{"name": "If-None-Match", "value": "1"}]}
    traffic = har(
        entry(url, status=204, method="OPTIONS", request=asking),
        entry(url, status=0),
        entry(url, "<title>Acme Console</title>", status=304, request=cached),
    )
    ran = replay('http a { GET "/admin" match status == 200 and body contains "Acme Console" }', traffic)
    assert "sample: fired" in ran.stdout
    assert "browser's cache" in ran.stderr
    assert 'GET "/admin"' in started(traffic)[0]
