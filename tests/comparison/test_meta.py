"""`diff` compares meta by its exact keys, and excuses only the luck of a race."""

import pytest

from policyql.comparison.announcing import scanned_differences
from policyql.comparison.differences import Run
from policyql.comparison.findings import Printed, from_jsonl
from policyql.comparison.pairs import Pair
from policyql.comparison.requests import Wire
from policyql.comparison.servers import Trial
from policyql.comparison.versions import Origin, Version, read_parts
from policyql.evaluator import Answer, Scan, evaluate
from policyql.testing.solver import FIRES, Playbook
from policyql.testing.solver.playbook import PlaybookLine
from policyql.testing.solver.scenarios import Scenario
from tests.comparison.samples import diff, outcomes
from tests.engines.programs import put_on_path

RULE = r"""rule %s { name: "Acme" severity: high
  http login for user in ["ann", "bob", "cy"] { GET "/\(user)" parallel: true match body contains "Acme" }
  report meta(user, "userName")
}"""
TEMPLATE = """id: %s
info: {name: Acme, author: policyql, severity: high}
http:
  - path: ["{{BaseURL}}/{{userName}}"]
    stop-at-first-match: true
    payloads: {userName: [ann, bob, cy]}
    matchers: [{type: word, words: [Acme]}]
"""
EDITS = {
    "faithful": ("", ""),
    "renamed": ('"userName"', '"user_name"'),
    "as-evidence": ('meta(user, "userName")', "user"),
    "one-more": ("report ", 'let realm = "a" report meta(realm), '),
}


@pytest.mark.parametrize("engine", ["builtin", "nuclei"])
def test_a_key_that_changes_is_a_difference(engine, tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "bin", "nuclei")
    old = {f"{name}.yaml": TEMPLATE % name for name in EDITS}
    new = {f"{name}.pql": (RULE % name).replace(*edit) for name, edit in EDITS.items()}
    _, results = diff(tmp_path, old, new, "--engine", engine, "--jobs", "1")
    assert outcomes(results) == dict.fromkeys(EDITS, "different") | {"faithful": "same"}
    for result in results:
        kinds = [each["kind"] for each in result.get("differences", ()) if "announced_by" not in each]
        assert ("meta" in kinds) == (result["rule"] != "faithful")


def test_parallel_alone_is_no_difference(tmp_path):
    rule = RULE % "acme"
    _, [result] = diff(tmp_path, {"a.pql": rule}, {"a.pql": rule.replace("parallel: true", "")})
    assert result["outcome"] == "same"
    assert result["reason"].endswith("not compared: parallel")


def test_only_empty_entries_are_left_out():
    line = {"info": {}, "meta": {"mdbPaths": "a", "unused": 0, "empty": ""}}
    assert from_jsonl(line) == Printed(meta=('mdbPaths: "a"', "unused: 0"))


@pytest.mark.parametrize(
    ("field", "named", "sent", "kinds"),
    [
        ("parallel: true", "bob", ["cy", "bob"], []),
        ("parallel: true", "cy", ["ann"], ["meta"]),
        ("parallel: true", "ann", ["ann", "dan"], ["request added"]),
        ("", "bob", ["ann", "bob"], ["request added", "meta"]),
    ],
)
def test_a_race_excuses_only_rows_that_match_and_requests_of_rows(field, named, sent, kinds):
    text = (RULE % "acme").replace("parallel: true", field)
    version = Version(tuple(read_parts(text, Origin("a.pql")).parts))
    pair = Pair(version, version)
    first = evaluate(version.rules[0], lambda _: Answer()).requests[0]

    def request(user):
        return first._replace(target=b"/" + user.encode())

    def run(user, users):
        return Run([Printed(severity="high", meta=(f'userName: "{user}"',))], [list(map(request, users))])

    playbook = Playbook([PlaybookLine(request(user), Answer(body=b"Acme")) for user in ("ann", "bob")])
    trial = Trial(Scenario(FIRES, lambda _: playbook), playbook, Scan())
    found = scanned_differences(pair, Wire(pair), trial, run("ann", ["ann"]), run(named, sent))
    assert [each.kind for each in found] == kinds
