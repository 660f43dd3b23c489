"""The runner is a judge, so it has to be able to say no."""

import json

import pytest

from policyql.evaluator import Answer
from tests.engines.xray import Job
from tests.support import CORPUS


def poc(condition="true", request=None, output=None, **top):
    rule = {"request": {"method": "GET", "path": "/"} | (request or {}), "expression": condition}
    rules = {"r0": rule | {"output": output or {}}}
    return json.dumps({"name": "poc-yaml-a", "transport": "http", "rules": rules, "expression": "r0()"} | top)


@pytest.mark.skipif(not CORPUS.is_dir(), reason="the corpus of official PoCs is not beside the checkout")
def test_official_pocs_load(xray):
    paths = sorted(CORPUS.glob("xray/*.yml"))
    errors = xray.check([path.read_text(encoding="utf-8") for path in paths])
    assert paths
    assert {path.name: error for path, error in zip(paths, errors, strict=True) if error} == {}


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (poc("response.code == 200"), "undefined field"),
        (poc('response.status == "200"'), "no matching overload"),
        (poc('response.body.contains("a")'), "no matching overload"),
        (poc("response.status"), "expected bool"),
        (poc('lower("A") == "a"'), "undeclared reference"),
        (poc(r'"\d".bmatches(response.body)'), "Syntax error"),
        (poc('"(".bmatches(response.body)'), "error parsing regexp"),
        (poc('own == "a"', output={"own": '"a"'}), "undeclared reference"),
        (poc(output={"a": "1"}, set={"a": '""'}), "both string and int"),
        (poc(set={"a": "response.status"}), "undeclared reference"),
        (poc(set={"a": 1}), "expected a string"),
        (poc(expression="r1()"), "undeclared reference"),
        (poc(request={"path": "a"}), "not a valid http request"),
        (poc(request={"method": "get"}), "not a valid http request"),
        (poc(request={"follow": True}), "not found"),
        (poc(transport="tcp"), "not a valid tcp request"),
        (poc(name="a"), "malformed name"),
        (poc(rules={}), "no rules"),
        ("name: a\nname: b\n", "already defined"),
    ],
)
def test_broken_pocs_do_not_load(xray, broken, reason):
    sound, error = xray.check([poc(), broken])
    assert sound == ""
    assert reason in error


def test_favicon_hash_breaks_the_line_twice_after_a_full_one(xray, loopback):
    """The values are the mmh3 package's, for the base64 with its line breaks written out by hand."""
    hashes = {"full": f'faviconHash("{"a" * 57}")', "short": 'faviconHash("icon")'}
    [result] = xray.run([Job(poc(set=hashes), loopback.refusing().url())])
    assert result.variables == {"full": b"-1576910110", "short": b"1355950459"}


def test_matches_can_be_made_to_refuse_a_named_group(xray, loopback):
    text, target = poc(set={"found": '"(?P<n>a)".matches("a")'}), loopback.refusing().url()
    results = xray.run([Job(text, target), Job(text, target, readings=("plain_matches",))])
    assert [len(result.faults) for result in results] == [0, 1]


@pytest.mark.parametrize("host", ["0.0.0.0", "localhost"])
def test_only_a_loopback_address_is_contacted(xray, loopback, host):
    """Both spellings would lead to this test's own server, were they let through."""
    forbidden = loopback.open().play(lambda message: Answer())
    address = f"{host}:{forbidden.port}"
    redirecting = loopback.open().play(
        lambda message: Answer(302, (("Location", f"http://{address}/".encode()),))
    )
    over_tcp = poc(transport="tcp", rules={"r0": {"request": {"content": "a"}, "expression": "true"}})
    results = xray.run(
        [Job(poc(), f"http://{address}"), Job(poc(), redirecting.url()), Job(over_tcp, address)]
    )
    assert ["not a loopback address" in result.unanswered[0] for result in results] == [True] * 3
    assert (len(redirecting.received), forbidden.received) == (1, [])


@pytest.mark.parametrize(
    ("path", "sent"), [("/x/../%2e", b"/app/x/../%2e"), ("^//x", b"//x"), ("", b"/app/page")]
)
def test_paths_go_by_the_directory(xray, loopback, path, sent):
    endpoint = loopback.open().play(lambda message: Answer())
    [result] = xray.run([Job(poc(request={"path": path}), endpoint.url("/app/page"))])
    assert (result.findings, [message.target for message in endpoint.received]) == (1, [sent])


def test_random_values_follow_the_seed_and_the_pins(xray, loopback):
    random, target = poc(set={"a": "randomLowercase(12)"}, expression="false"), loopback.refusing().url()
    jobs = [
        Job(random, target, 1),
        Job(random, target, 1),
        Job(random, target, 2),
        Job(random, target, pins=(("a", b"\xff"),)),
    ]
    first, again, other, pinned = (result.variables["a"] for result in xray.run(jobs))
    assert first == again != other
    assert pinned == b"\xff"


@pytest.mark.parametrize(("keeps_going", "findings"), [(False, 1), (True, 2)])
def test_payloads_run_the_script_again(xray, loopback, keeps_going, findings):
    payloads = {"continue": keeps_going, "payloads": {name: {"n": name[1]} for name in ("p1", "p2", "p3")}}
    [result] = xray.run(
        [Job(poc("n > 1", payloads=payloads), loopback.open().play(lambda message: Answer()).url())]
    )
    assert result.findings == findings


@pytest.mark.parametrize(
    ("reading", "script"),
    [
        ("output_when_false", poc("false", output={"a": "1"})),
        ("errors_propagate", poc(request={"path": "/drop"}, expression="!r0()")),
        ("empty_groups", poc('"a" in "(?P<a>x)?".submatch("")')),
        ("dotnet_patterns", poc(r'"a$".matches("a\n")')),
        ("repeated_insertion", poc(set={"a": '"{{b}}"', "b": "1"}, request={"body": "{{a}}"})),
        ("drop_undeclared", poc(request={"body": "{{a}}"})),
        ("parsed_paths", poc(request={"path": "/a|b"})),
        ("lower_case_names", poc('response.raw_header.bcontains(b"Server")')),
        ("byte_offsets", poc('substr("éa", 1, 1) == "a"')),
        ("percent_space", poc('urlencode(" ") == "+"')),
    ],
)
def test_each_reading_changes_something(xray, loopback, reading, script):
    def observe(*readings):
        endpoint = loopback.open().play(
            lambda message: None if message.target == b"/drop" else Answer(200, (("Server", b"a"),))
        )
        [result] = xray.run([Job(script, endpoint.url(), readings=readings)])
        return (
            result.findings,
            result.variables,
            [(message.target, message.body) for message in endpoint.received],
        )

    assert observe() != observe(reading)
