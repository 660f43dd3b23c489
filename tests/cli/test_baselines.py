import json
from pathlib import Path

import pytest

from tests.cli.samples import TEMPLATE, rule, write
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

UNUSED = "  let spare = 1\n"
BROKEN = rule("a").replace("body", "bdy")
FAILING = '  test "%s" fires { otherwise { body: "other" } }\n'
FOOLED = rule("fooled").replace('body contains "acme_worker_pool"', "status == 200")


def record(command="check", path="rules"):
    result = run_cli(command, path, "--write-baseline", "known.json")
    assert result.exit_code == 0, result.stderr
    return Path("known.json").read_text()


def check(*more, path="rules", baseline="known.json"):
    return run_cli("check", path, "--strict", "--baseline", baseline, *more)


def new_problems():
    result = check("--format", "json")
    diagnostics = json.loads(result.stdout)["diagnostics"]
    assert result.exit_code == (1 if diagnostics else 0)
    return [(each["code"], each["line"]) for each in diagnostics]


def test_moving_and_formatting_change_nothing(monkeypatch):
    write("rules/a.pql", rule("a", UNUSED) + FOOLED.replace(" == ", "=="))
    write("rules/b.pql", BROKEN)
    write("rules/c.yaml", TEMPLATE + "htpp: []\n")
    before = record()
    assert "already used in" in before
    write("rules/a.pql", "# moved\n\n" + FOOLED.replace(" == ", "==") + rule("a", UNUSED))
    write("rules/c.yaml", "htpp: []\n" + TEMPLATE)
    run_cli("fmt", "rules")
    assert (new_problems(), record()) == ([], before)
    monkeypatch.chdir("rules")
    for path in (".", Path.cwd()):
        result = check(path=path, baseline="../known.json")
        assert (result.exit_code, "fixed" in result.stderr) == (0, False)


def test_a_made_up_value_in_a_message_does_not_make_it_new():
    template = TEMPLATE.replace("/status", "/?to={{randstr}}.tld")
    template = template.replace("[acme_worker_pool]", "['{{randstr}}.tld'], part: location")
    write("rules/a.yaml", template)
    before = record()
    assert "unanchored-redirect" in before
    write("rules/a.yaml", "# moved\n" + template)
    assert (new_problems(), record()) == ([], before)


def test_another_name_is_another_problem():
    write("rules/a.pql", rule("a", UNUSED))
    record()
    write("rules/a.pql", rule("a", UNUSED.replace("spare", "other")))
    assert new_problems() == [("unused-name", 5)]


def test_a_second_instance_is_new():
    write("rules/a.pql", rule("a", "  let x = bdy\n  report x\n"))
    record()
    write("rules/a.pql", rule("a", "  let x = bdy\n  let y = bdy\n  report x, y\n"))
    assert new_problems() == [("unknown-name", 6)]


def test_of_equal_problems_the_one_at_other_words_is_new():
    write("rules/a.pql", FOOLED)
    [entry] = json.loads(record())["check"]
    entries = [entry | {"near": "status 404"}, entry]
    write("known.json", json.dumps({"policyql-baseline": 1, "check": entries}))
    assert json.loads(check("--format", "json").stdout)["baseline"] == {"known": 1, "fixed": entries[:1]}


@pytest.mark.parametrize("name", ["rules/a.pql", "rules/b.pql"])
def test_the_same_problem_in_another_rule_is_new(name):
    write("rules/a.pql", rule("a", UNUSED))
    record()
    write("rules/a.pql", rule("a"))
    write(name, rule("b", UNUSED))
    assert new_problems() == [("unused-name", 5)]
    assert check().exit_code == 1
    assert run_cli("check", "rules", "--baseline", "known.json").exit_code == 0


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_every_format_shows_only_what_is_new(form):
    write("rules/a.pql", BROKEN)
    record()
    assert check("--format", form).exit_code == 0
    write("rules/b.pql", rule("b", UNUSED))
    result = check("--format", form)
    shown = result.stdout + result.stderr
    assert (result.exit_code, "unused-name" in shown, "unknown-name" in shown) == (1, True, False)


def test_fixed_problems_are_mentioned_but_only_for_files_that_the_run_covers():
    for name in "abc":
        write(f"rules/{name}.pql", rule(name, UNUSED))
    record()
    write("rules/a.pql", rule("a"))
    Path("rules/b.pql").unlink()
    result = check(path="rules/a.pql")
    assert (result.exit_code, "2 problems fixed" in result.stderr) == (0, True)
    assert "rules/a.pql: unused-name: `spare` is never used" in result.stderr
    assert [entry["file"] for entry in json.loads(record(path="rules/a.pql"))["check"]] == ["rules/c.pql"]


def test_an_unreadable_path_is_never_excused():
    write("rules/a.pql", rule("a"))
    Path("rules/b.pql").symlink_to("absent")
    assert run_cli("check", "rules", "--write-baseline", "known.json").exit_code == 2
    assert check().exit_code == 2


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("<<<<<<<", "it is not JSON"),
        (b"\xff\xfe\xfd", "it is not JSON"),
        ('{"name": "mine"}', "it was not written by --write-baseline"),
        ('{"policyql-baseline": 2}', "it has version 2"),
        ('{"policyql-baseline": 1, "check": [{"file": 1}]}', "each problem must have"),
    ],
)
@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
def test_another_file_is_neither_used_nor_replaced(flag, content, reason):
    before = Path(write("known.json", content)).read_bytes()
    result = run_cli("check", write("a.pql", BROKEN), flag, "known.json")
    assert (result.exit_code, reason in result.stderr, Path("known.json").read_bytes()) == (2, True, before)


@pytest.mark.parametrize(
    "flags",
    ["--baseline absent.json", "--write-baseline new.pql", "--baseline a.json --write-baseline b.json"],
)
def test_wrong_usage(flags):
    assert run_cli("check", write("a.pql", rule("a")), *flags.split()).exit_code == 2


@pytest.mark.parametrize("form", ["text", "json", "junit"])
def test_failed_tests_and_decoys_are_problems(form):
    write("rules/a.pql", rule("a", FAILING % "old") + FOOLED)
    write("rules/b.pql", BROKEN.replace("rule a", "rule b"))
    assert {"test", "decoy", "unknown-name"} <= {
        entry["code"] for entry in json.loads(record("test"))["test"]
    }
    command = ("test", "rules", "--baseline", "known.json", "--format", form)
    write("rules/a.pql", FOOLED + rule("a", FAILING % "old"))
    result = run_cli(*command)
    assert (result.exit_code, "<failure" in result.stdout, "<error" in result.stdout) == (0, False, False)
    write("rules/a.pql", FOOLED + rule("a", FAILING % "old" + FAILING % "new"))
    assert run_cli(*command).exit_code == 1


def test_a_listed_test_that_is_skipped_is_not_fixed():
    head = "id: a\ninfo: {name: A, author: b, severity: low}\n"
    block = 'http: [{path: ["{{BaseURL}}"], matchers: [{type: %s}]}]\n'
    write("rules/a.yaml", head + block % "word, words: [acme_pool]")
    write("rules/a.tests.pql", 'tests "a.yaml" { test "old" fires {} }')
    assert '"old"' in record("test")
    write("rules/a.yaml", head + block % 'xpath, xpath: ["//a/following-sibling::b[2]"]')
    result = run_cli("test", "rules", "--baseline", "known.json", "--format", "json")
    assert "old" not in [each["message"] for each in json.loads(result.stdout)["baseline"]["fixed"]]
    assert '"old"' in record("test")


def test_one_file_serves_both_commands():
    write("rules/a.pql", FOOLED)
    record("check")
    record("test")
    for result in (check(), run_cli("test", "rules", "--baseline", "known.json")):
        assert (result.exit_code, "fixed" in result.stderr) == (0, False)
