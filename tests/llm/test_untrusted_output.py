"""A model's or a server's text stays text, and nothing of the user's is written over."""

import json
import os
from pathlib import Path

import pytest

import policyql
from policyql.llm import handle_call
from tests.llm.scripted import GOOD, UNTESTED, completion, custom_call, failure, response, scripted
from tests.llm.test_author import author
from tests.llm.test_batch import run_batch, write_tasks
from tests.llm.test_mcp import talk
from tests.support import run_cli

HIDDEN = "\x1b\x07\x7f\x9b\u202e\u2066\u200f\u2028"
SPELT = r"\x1b\x07\x7f\u{9b}\u{202e}\u{2066}\u{200f}\u{2028}"


def is_harmless(text):
    return not set(HIDDEN) & set(text)


def excluding(literal):
    return GOOD.replace("status == 200", f"status == 200\n    match not body contains {literal}")


def test_a_comment_is_spelt_out_wherever_the_rule_goes():
    reply = custom_call(f"# a{HIDDEN} 配置\u3000é\n{GOOD}")
    wanted = f"# a{SPELT} 配置\u3000é\n{GOOD}"
    assert author([reply])[0].stdout == wanted
    write_tasks("a")
    with scripted(reply) as server:
        _, [record] = run_batch(server)
    assert record["rule"] == Path(record["output"]).read_text() == wanted


@pytest.mark.parametrize(
    "rule",
    [
        excluding(f'"a{HIDDEN}b"'),
        excluding(f'`a\\d"{HIDDEN}\\(b)`'),
        excluding(f'"""\n      a{HIDDEN}\n      b\n      """'),
        GOOD.replace("status == 200", f"status == 200\n    match not body matches `a\\d{HIDDEN}`"),
        GOOD.replace('test "', f'test "{HIDDEN}'),
    ],
    ids=["quoted", "raw", "block", "regex", "test names"],
)
def test_a_string_is_spelt_out_and_means_the_same(rule):
    result, _ = author([custom_call(rule)])
    assert result.exit_code == 0, result.stderr
    assert SPELT in result.stdout
    assert is_harmless(result.output)
    assert policyql.compile(result.stdout) == policyql.compile(rule)


def test_a_rule_that_cannot_be_spelt_out_is_sent_back():
    rule = GOOD.replace("severity: ", "severity:\f")
    assert handle_call(rule).ok
    result, requests = author([custom_call(rule), custom_call(GOOD)])
    assert result.stdout == GOOD
    assert "invisible character" in requests[1]["input"][-1]["output"]


@pytest.mark.parametrize(
    "reply",
    [
        custom_call(f"# {HIDDEN}\n{UNTESTED}"),
        custom_call(f"rule {HIDDEN} {{ `{HIDDEN}"),
        failure(400, HIDDEN),
        failure(403, HIDDEN, "bio_policy"),
        response(status="incomplete", incomplete_details={"reason": HIDDEN}),
        response({"type": "message", "content": [{"type": "refusal", "refusal": HIDDEN}]}),
    ],
)
def test_drafts_and_failures_are_harmless(reply):
    result, _ = author([reply], "--turns", 1, "--model", HIDDEN)
    assert result.exit_code == 1
    assert is_harmless(result.output)
    with scripted(reply) as server:
        assert is_harmless(run_cli("tool", "--probe", "--base-url", server.url, "--model", HIDDEN).output)


def test_the_names_of_files_and_tasks_are_harmless():
    tasks = Path(f"{HIDDEN}.jsonl")
    tasks.write_text(f'"a"\n{json.dumps({"id": HIDDEN, "description": "b"})}\n')
    with scripted(completion(GOOD)) as server:
        options = ["--base-url", server.url, "--protocol", "text", "-o", HIDDEN]
        result = run_cli("author", "--batch", tasks, *options)
    assert "wrote" in result.stderr
    assert ":2: error" in result.stderr
    assert is_harmless(result.output)


def test_mcp_results_are_harmless():
    async def conversation(client, call):
        for tool in ("check", "test", "compile"):
            for rule in (excluding(f"'{HIDDEN}'"), excluding(f'"{HIDDEN}"') + f"# {HIDDEN}"):
                result = await call(tool, rule)
                fields = [*result.values(), *(v for d in result.get("diagnostics", ()) for v in d.values())]
                assert is_harmless("".join(field for field in fields if isinstance(field, str)))

    talk(conversation)


OCCUPANTS = {
    "FIFO": os.mkfifo,
    "dangling link": lambda path: path.symlink_to("absent"),
    "link to the same rule": lambda path: (Path("mine").write_text(GOOD), path.symlink_to("../mine")),
    "folder": Path.mkdir,
}


@pytest.mark.parametrize("occupy", OCCUPANTS.values(), ids=OCCUPANTS)
@pytest.mark.parametrize(
    ("rule", "suffix"), [(GOOD, ".pql"), (UNTESTED, ".pql.draft")], ids=["rule", "draft"]
)
def test_whatever_has_the_rules_name_stays(occupy, rule, suffix):
    taken = Path(f"out/git-config{suffix}")
    taken.parent.mkdir()
    occupy(taken)
    before = taken.lstat()[:2]
    author([custom_call(rule)], "--turns", 1, "-o", "out")
    assert taken.lstat()[:2] == before
    assert sorted(path.name for path in taken.parent.iterdir()) == [f"git-config-2{suffix}", taken.name]


@pytest.mark.parametrize("occupy", OCCUPANTS.values(), ids=OCCUPANTS)
def test_whatever_has_a_cache_entrys_name_stays(occupy):
    write_tasks("a")
    with scripted(lambda request: custom_call(GOOD)) as server:
        run_batch(server, "--cache", "kept")
        [entry] = Path("kept").iterdir()
        entry.unlink()
        occupy(entry)
        before = entry.lstat()[:2]
        result, _ = run_batch(server, "--cache", "kept")
    assert (result.exit_code, entry.lstat()[:2], list(Path("kept").iterdir())) == (0, before, [entry])
    assert "is not a regular file" in result.stderr


def test_an_edited_cache_entry_is_set_aside():
    write_tasks("a")
    with scripted(lambda request: custom_call(GOOD)) as server:
        run_batch(server, "--cache", "kept")
        [entry] = Path("kept").iterdir()
        entry.write_text("my notes")
        run_batch(server, "--cache", "kept")
    assert [path.read_text() for path in Path("kept").glob("*.damaged")] == ["my notes"]


def test_the_benchmark_writes_its_details_only_to_a_new_file():
    from click.testing import CliRunner

    from benchmarks.authoring.__main__ import main

    Path("git-config.pql").write_text("mine")
    result = CliRunner().invoke(main, ["score", ".", "--details", "git-config.pql"])
    assert (result.exit_code, Path("git-config.pql").read_text()) == (2, "mine")
    assert "name a new file" in result.stderr
