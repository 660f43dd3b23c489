from base64 import b64encode

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.process import NucleiError
from policyql.evaluator import Answer
from policyql.evaluator.messages import first_header
from tests.engines.programs import engine, interactsh

HEAD = "id: same\ninfo: {name: Same, author: policyql, severity: info}\n"


def template(path, operators="extractors: [{type: dsl, dsl: [body]}]"):
    return f'{HEAD}http:\n- method: GET\n  path: ["{{{{BaseURL}}}}{path}"]\n  {operators}\n'


def echo(message):
    return Answer(body=message.target)


def test_each_template_meets_only_its_own_target():
    with Loopback() as loopback:
        endpoints = [loopback.open().play(echo) for _ in range(30)]
        jobs = [Job(template(f"/{n}"), endpoint.url(f"/base{n}")) for n, endpoint in enumerate(endpoints)]
        results = run_nuclei(engine("nuclei"), jobs)
    for n, (endpoint, result) in enumerate(zip(endpoints, results, strict=True)):
        assert [message.target.decode() for message in endpoint.received] == [f"/base{n}/{n}"]
        assert (len(result.findings), result.extracted) == (1, [f"/base{n}/{n}"])


def test_inputs_and_base_paths_do_not_leak_between_jobs():
    with Loopback() as loopback:
        endpoint = loopback.open().play(echo)
        asks = template("/{{who}}")
        jobs = [
            Job(asks, endpoint.url(), (("who", b"a,b=c"),)),
            Job(asks, endpoint.url(), (("who", b"d"),)),
            Job(asks, endpoint.url()),
            Job(template("/e"), endpoint.url("/base")),
        ]
        results = run_nuclei(engine("nuclei"), jobs)
    assert [result.extracted for result in results] == [["/a,b=c"], ["/d"], [], ["/base/e"]]


def test_jobs_on_one_target_share_no_cookies():
    def sets_cookie(message):
        return Answer(headers=(("Set-Cookie", b"a=1"),))

    twice = template('/", "{{BaseURL}}/again')
    with Loopback() as loopback:
        endpoint = loopback.open().play(sets_cookie)
        run_nuclei(engine("nuclei"), [Job(twice, endpoint.url())] * 4)
    assert [first_header(message.headers, "Cookie") for message in endpoint.received] == [b"", b"a=1"] * 4


def test_a_template_that_does_not_load_is_not_called_silent():
    broken = {
        template("/", "matchers: [{type: dsl, dsl: ['a((']}]"): "Unbalanced parenthesis",
        template("/", "bogus: 1"): "field bogus not found",
        "{{{": "yaml: line 1",
        HEAD: "no requests",
    }
    with Loopback() as loopback:
        jobs = [Job(text, loopback.open().play(echo).url()) for text in [*broken, template("/")]]
        *results, sound = run_nuclei(engine("nuclei"), jobs)
    for result, reason in zip(results, broken.values(), strict=True):
        assert reason in result.error
    assert (sound.error, sound.extracted) == (None, ["/"])


def test_callbacks_reach_the_local_server_through_encodings():
    def calls_back(protocol):
        return lambda message: Answer(callbacks=(protocol,))

    def asks(protocol):
        return template(
            "/?u={{interactsh-url}}",
            f"matchers: [{{type: word, part: interactsh_protocol, words: [{protocol}]}}]",
        )

    with interactsh() as listener, Loopback() as loopback:

        def encoded(message, protocol):
            listener.call_back(
                message._replace(target=b"/" + b64encode(message.target).hex().encode()), protocol
            )

        cases = [("dns", "dns", listener.call_back), ("http", "http", encoded), ("http", "dns", encoded)]
        jobs = [
            Job(asks(wanted), loopback.open().play(calls_back(made), call_back=call_back).url())
            for wanted, made, call_back in cases
        ]
        results = run_nuclei(engine("nuclei"), jobs, callback_server=listener.url)
    assert [len(result.findings) for result in results] == [1, 1, 0]


@pytest.mark.parametrize(
    "options", [{"target": "http://scanned.invalid"}, {"callbacks": "https://oob.invalid"}]
)
def test_only_loopback_is_accepted(options, tmp_path):
    job = Job(template("/"), options.get("target", "127.0.0.1:1"))
    with pytest.raises(ValueError, match=r"not on 127\.0\.0\.1"):
        run_nuclei(tmp_path / "never-run", [job], callback_server=options.get("callbacks"))


@pytest.mark.parametrize(
    ("script", "message"), [("echo no good >&2; exit 3", "status 3: no good"), ("", "loaded 0 of 1")]
)
def test_a_nuclei_that_does_not_scan_is_an_error(script, message, tmp_path):
    program = tmp_path / "nuclei"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    with pytest.raises(NucleiError, match=message):
        run_nuclei(program, [Job(template("/"), "127.0.0.1:1")])
