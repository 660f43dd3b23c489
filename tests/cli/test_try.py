import json
import socket
from contextlib import ExitStack
from urllib.parse import quote, quote_plus

import pytest

import policyql
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Answer
from policyql.evaluator.messages import payload_of
from policyql.functions.codecs import base64, digest
from tests.engines.programs import engine, nginx, redis
from tests.support import rule_with, run_cli

PAGE = 'http a { GET "/a" capture text = body } report text'
GIT = 'http a { GET "/.git/config" match status == 200 and body contains "repositoryformatversion" }'
LISTING = 'http a { GET "/.git" redirects: same_host match title == "Index of /.git/" }'
TRAVERSAL = 'http a { GET "/x/%2e%2e/.git/./config" match body contains "[core]" }'
REDIS = (
    r'tcp a { port: 6379 send: "INFO server\r\nQUIT\r\n" capture v = extract(body, `redis_version:(\d)`) }'
)


@pytest.fixture
def endpoint():
    with Loopback() as loopback:
        answer = Answer(headers=(("Set-Cookie", b"sid=Zq81LmVx02"),), body=b"hello \x1b[2J\x9b\xc2\x9b")
        yield loopback.open().play(lambda _: answer)


def attempt(items, url, *options):
    return run_cli("try", "-", url, *options, input=rule_with(items))


def fired(items, url):
    ran = attempt(items, url, "--format", "json")
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)["fired"]


def test_the_trace_and_verdict_keep_control_characters_off_the_terminal(endpoint):
    ran = attempt(PAGE, endpoint.url("/base"))
    assert ran.exit_code == 0 and "> GET /base/a" in ran.stdout
    assert ran.stdout.endswith("sample: fired\n  text: hello \\x1b[2J\\x9b\\u{9b}\n")
    assert ran.output.replace("\n", "").isprintable()


def test_a_recording_is_alone_on_standard_output_and_passes(endpoint):
    items = 'input password http first { POST "/in" body: password } ' + PAGE
    ran = attempt(items, endpoint.url(), "--record", "--input", "password=hunter2=x")
    assert ran.exit_code == 0 and endpoint.received[0].body == b"hunter2=x"
    assert "hunter2" not in ran.output and "Zq81" not in ran.output
    results = json.loads(run_cli("test", "-", "--format", "json", input=rule_with(items + ran.stdout)).stdout)
    assert [(r["name"], r["passed"]) for r in results["results"] if r["kind"] == "test"] == [
        ("recorded", True)
    ]


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("flags", [(), ("--record",), ("--record-whole",)])
def test_an_input_is_printed_in_no_form(endpoint, flags, form):
    word = 'Zk8#wq <Tv"7/Jx&é'
    items = r"""input word let signed = md5("salt" + word)
    http a {
      POST "/in/\(word)?password=\(url_encode(word))" header "X-A": base64("ann:" + word) header "X-B": signed
      body: upper(word) + hex(word)
      capture text = body match body contains url_encode(word)
    } report text"""
    echoes = [quote_plus(word), json.dumps(word), word.replace("<", "&lt;").replace('"', "&quot;")]
    endpoint.play(lambda message: Answer(body=payload_of(message) + " ".join(echoes).encode()))
    ran = attempt(items, endpoint.url(), "--input", f"word={word}", "--format", form, *flags)
    assert (
        ran.exit_code == 0
        and "fired" in ran.output
        and quote(word, "") in endpoint.received[0].target.decode()
    )
    data = word.encode()
    encoded = [
        base64(b"ann:" + data)[6:14].decode(),
        digest("md5", b"salt" + data)[:8].decode(),
        data.hex()[:8],
    ]
    assert [text for text in ("Zk8", "ZK8", "Jx", *encoded) if text in ran.output] == []


def test_an_input_that_is_read_as_a_number_is_hidden(endpoint):
    ran = attempt(
        'input pin http a { GET "/" match status != int(pin) }', endpoint.url(), "--input", "pin=0918273"
    )
    assert "int(pin) = " in ran.stdout and "918273" not in ran.output


def test_a_secret_that_the_rule_finds_is_in_neither_the_trace_nor_the_report(endpoint):
    endpoint.play(lambda _: Answer(body=b"unusual_name Tr0ub4dor"))
    for form in ("text", "json"):
        ran = attempt(PAGE, endpoint.url(), "--record", "--format", form)
        assert ran.exit_code == 0 and "x" * 22 in ran.output and "Tr0ub" not in ran.output
    whole = attempt(PAGE, endpoint.url(), "--record-whole")
    assert "unusual_name" in whole.stdout and "read the test before" in whole.stderr


def test_a_hash_of_the_body_is_recorded_only_on_request(endpoint):
    endpoint.play(lambda _: Answer(body=b"Tr0ub4dor"))
    items = f'http a {{ GET "/" match md5(body) == "{digest("md5", b"Tr0ub4dor").decode()}" }}'
    ran = attempt(items, endpoint.url(), "--record")
    assert (ran.exit_code, ran.stdout) == (1, "") and "Tr0ub" not in ran.output
    assert "has this hash" in ran.stderr and "--record-whole" in ran.stderr
    assert attempt(items, endpoint.url(), "--record-whole").exit_code == 0


@pytest.mark.parametrize("flag", ["--record", "--record-whole"])
def test_silence_for_want_of_an_answer_is_not_recorded(flag):
    two_steps = 'http first { GET "/" } ' + PAGE
    with Loopback() as loopback:
        cases = [
            (PAGE, loopback.open().play(lambda _: None)),
            (two_steps, loopback.open().play(lambda message: Answer() if message.target == b"/" else None)),
            (PAGE, loopback.refusing()),
            (REDIS, loopback.refusing()),
            (REDIS, loopback.open().play(lambda _: Answer(), protocol="tcp")),
        ]
        for items, server in cases:
            ran = attempt(items, server.url(), flag)
            assert (ran.exit_code, ran.stdout) == (1, "") and "nothing was recorded" in ran.stderr


@pytest.mark.parametrize(
    "name",
    ["found.jsonl", "HOSTS.TXT", "targets", "out/scan.json", "./hosts", "/no/such", "-", "~/x", "lists/a"],
)
def test_a_file_is_not_looked_up_as_a_host(tmp_path, monkeypatch, name):
    looked_up = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: looked_up.append(address) or [])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "targets").touch()
    (tmp_path / "lists").mkdir()
    ran = attempt(PAGE, name)
    assert (ran.exit_code, looked_up) == (2, []) and "looks like a file" in ran.stderr


@pytest.mark.parametrize(
    ("base", "left_out"),
    [("/app/#/login", "fragment"), ("/app?key=Tr0ub4dor", "query"), ("/app/#/in?to=http://a@b/", "fragment")],
)
def test_paths_are_added_to_the_base_path_alone(endpoint, base, left_out):
    ran = attempt(PAGE, f"127.0.0.1:{endpoint.port}{base}")
    assert [request.target for request in endpoint.received] == [b"/app/a"]
    assert f"{left_out} is no part" in ran.stderr and "Tr0ub" not in ran.output


@pytest.mark.parametrize(
    "flags", [(), ("--record",), ("--record-whole",), ("--rule", "\x1b[2J"), ("--input", "\x9b=")]
)
def test_no_control_character_of_a_server_or_a_name_is_printed(endpoint, flags):
    odd = "\x1b]0;\x07\x9b\u202e".encode()
    headers = (("Content-Type", odd[-5:]), ("Location", b"/" + odd[-5:]), ("Set-Cookie", b"a=" + odd[-5:]))
    endpoint.play(lambda message: Answer(302 if message.target == b"/a" else 200, headers, odd))
    items = 'http a { GET "/a" redirects: true capture text = body + content_type } report text'
    ran = attempt(items, endpoint.url(), *flags)
    assert ran.output.replace("\n", "").isprintable() and "Traceback" not in ran.output
    assert "fired" in ran.output or ran.exit_code == 2


def test_an_intrusive_rule_needs_the_flag(endpoint):
    ran = attempt("intrusive: true " + PAGE, endpoint.url())
    assert (ran.exit_code, endpoint.received) == (2, []) and "--allow-intrusive" in ran.stderr
    assert "fired" in attempt("intrusive: true " + PAGE, endpoint.url(), "--allow-intrusive").stdout


def test_callbacks_are_said_to_be_unobservable(endpoint):
    ran = attempt('http a { POST "/" body: callback_url match called_back() }', endpoint.url())
    assert "callbacks cannot be observed" in ran.stderr and "sample: silent" in ran.stdout


@pytest.mark.parametrize(
    ("items", "url", "options", "status", "said"),
    [
        (PAGE, "ftp://{}", (), 2, "must start with http"),
        (PAGE, "http://{}x", (), 2, "malformed"),
        (PAGE, "http://ann:pw@{}", (), 2, "credentials"),
        (PAGE, "http://127.0.0.1:1#pw@{}", (), 2, "credentials"),
        (PAGE, "{}", ("--input", "x=1"), 2, "no input `x`"),
        (PAGE, "{}", ("--rule", "other"), 2, "`sample`"),
        ("input key " + PAGE, "{}", (), 2, "--input key=VALUE"),
        ('http a { GET "/" match nope }', "{}", (), 1, "error["),
    ],
)
def test_bad_usage_sends_nothing(endpoint, items, url, options, status, said):
    ran = attempt(items, url.format(f"127.0.0.1:{endpoint.port}"), *options)
    assert (ran.exit_code, endpoint.received) == (status, []) and said in ran.stderr


def test_verdicts_agree_with_nuclei_on_real_nginx_and_redis(tmp_path):
    nuclei = engine("nuclei")
    (tmp_path / "site/.git").mkdir(parents=True)
    (tmp_path / "site/.git/config").write_text("[core]\n\trepositoryformatversion = 0\n")
    site = f'root "{tmp_path}/site"; autoindex on; gzip on; gzip_types *; gzip_min_length 1;'
    with ExitStack() as stack:
        exposed = stack.enter_context(nginx(tmp_path, site))
        denied = stack.enter_context(nginx(tmp_path, site + " location /.git { deny all; }"))
        cases = [(items, url) for items in (GIT, LISTING, TRAVERSAL) for url in (exposed, denied)]
        cases += [(REDIS, stack.enter_context(redis(*options))) for options in ((), ("--requirepass", "x"))]
        tried = [fired(items, url) for items, url in cases]
        scanned = run_nuclei(nuclei, [Job(policyql.compile(rule_with(items)), url) for items, url in cases])
    assert tried == [True, False] * 4
    assert [(len(result.findings), result.error) for result in scanned] == [(int(t), None) for t in tried]
