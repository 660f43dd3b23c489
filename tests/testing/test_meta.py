"""Meta and racing rows in tests, in `try` and in `add-tests`."""

import json
from pathlib import Path

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.evaluator import Answer, Scan, evaluate
from policyql.evaluator.racing import rows_run_alone
from tests.engines.programs import put_on_path
from tests.support import rule_with, run_cli, typed_rule

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

LOGIN = r"""http login for user, pin in [["ann", "bob"], ["bob", "ann"], ["cy", "1"]] {
    GET "/\(user)/\(pin)" %s capture role = extract(body, `acme_role=(\w+)`)
  }
  report meta(user, "userName"), meta(pin), bare(role)"""
TEMPLATE = """id: sample
info: {name: A, author: b, severity: low}
http:
  - path: ["{{BaseURL}}/{{userName}}/{{pin}}"]
    attack: pitchfork
    stop-at-first-match: true
    payloads: {userName: [ann, bob, cy], pin: [bob, ann, "1"]}
    matchers: [{type: word, words: [acme_role]}]
"""
SECOND = 'on GET "/bob/ann" { body: "acme_role=admin" }'
# The first row matches too, but the second answers sooner.
SLOW_FIRST = 'on GET "/ann/bob" { body: "acme_role=guest" delay: 1s } ' + SECOND


def verdicts(path, *options):
    results = json.loads(run_cli("test", path, "--format", "json", *options).stdout)["results"]
    return {each["name"]: each["passed"] for each in results if each["kind"] == "test"}


@pytest.mark.parametrize("engine", ["builtin", "nuclei"])
def test_expect_reads_meta_by_its_name_and_extracted_leaves_it_out(engine, monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    Path("a.yaml").write_text(TEMPLATE)
    for name, user, text in [
        ("a.pql", "user", lambda tests: rule_with(LOGIN % "parallel: true" + tests)),
        ("a.tests.pql", "user_name", lambda tests: f'tests "a.yaml" {{ {tests} }}'),
    ]:
        tests = f"""
          test "row" fires {{ {SECOND} expect {user} == "bob" and pin == "ann" }}
          test "swapped" fires {{ {SECOND} expect {user} == "ann" }}
          test "race" fires {{ {SLOW_FIRST} expect {user} == "ann" }}
          test "race for no row" fires {{ {SLOW_FIRST} expect {user} == "cy" }}"""
        wanted = {"row": True, "swapped": False, "race": True, "race for no row": False}
        if name == "a.tests.pql":
            tests += f'test "apart" fires {{ {SECOND} expect count(extracted) == 0 }}'
            wanted["apart"] = True
        Path(name).write_text(text(tests))
        assert verdicts(name, "--engine", engine) == wanted


def test_a_finding_has_its_meta_apart_from_its_evidence():
    rule = typed_rule(rule_with(f'let blank = "" {LOGIN % ""}, meta(blank)'))
    [found] = evaluate(rule, lambda _: Answer(body=b"acme_role=admin")).findings
    assert (found.meta, found.evidence) == ({"userName": b"ann", "pin": b"bob"}, [b"admin"])


@pytest.mark.parametrize(("field", "users"), [("parallel: true", [b"bob", b"cy"]), ("", [])])
def test_only_a_parallel_loop_may_name_any_row_that_matches(field, users):
    def server(message):
        return Answer(body=b"" if message.target.startswith(b"/ann") else b"acme_role=admin")

    alone = rows_run_alone(typed_rule(rule_with(LOGIN % field)), lambda: server, Scan())
    assert [found.meta["userName"] for outcome in alone for found in outcome.findings] == users


@pytest.mark.parametrize("options", [(), ("--record",)])
def test_try_shows_meta_under_its_name_and_hides_an_input(options):
    items = f"input secret {LOGIN % ''}, meta(secret)"
    with Loopback() as loopback:
        url = loopback.open().play(lambda _: Answer(body=b"acme_role=admin")).url()
        given = ("--input", "secret=Zq81LmVx02", "--format", "json", *options)
        ran = run_cli("try", "-", url, *given, input=rule_with(items))
    reported = json.loads(ran.stdout)["reported"]
    assert (reported["user"], reported["pin"]) == ("ann", "bob")
    assert "secret" in reported and "Zq81LmVx02" not in ran.output


def test_added_tests_expect_the_row_and_pass_on_nuclei(monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    Path("a.pql").write_text(rule_with(LOGIN % "parallel: true"))
    assert run_cli("add-tests", "a.pql").exit_code == 0
    assert "expect user ==" in Path("a.pql").read_text()
    assert set(verdicts("a.pql", "--engine", "nuclei").values()) == {True}
