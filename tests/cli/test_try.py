import json
from contextlib import ExitStack

import pytest

import policyql
from policyql.evaluator import Answer
from policyql.testing.loopback import Loopback
from policyql.testing.nuclei_batch import Job, run_nuclei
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
        (PAGE, "{}/?q", (), 2, "query"),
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
