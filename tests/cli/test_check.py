import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import POLICYQL, needs, run_cli

CLEAN = """rule acme {
  name: "Acme"
  severity: low
  http page {
    GET "/status"
    match status == 200 and body matches `acme_worker_pool=\\d+`
  }
}
"""
WARNED = CLEAN.replace("  http", "  let spare = 1\n  http")
MISTYPED = CLEAN.replace("== 200", '== "200"')


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def check(text, *options, name="a.pql"):
    Path(name).write_text(text, encoding="utf-8")
    return run_cli("check", name, *options)


def test_warnings_fail_only_when_strict():
    assert [
        check(WARNED).exit_code,
        check(WARNED, "--strict").exit_code,
        check(CLEAN, "--strict").exit_code,
    ] == [0, 1, 0]


def test_allow_silences_a_warning_in_its_own_rule_only_and_never_an_error():
    allowing = WARNED.replace("acme {", 'other { allow: ["unused-name", "type-mismatch"]')
    found = json.loads(check(WARNED + allowing + WARNED.replace("acme", "third"), "--format", "json").stdout)
    assert [d["line"] for d in found["diagnostics"] if d["code"] == "unused-name"] == [4, 22]
    assert check(allowing.replace("== 200", '== "200"')).exit_code == 1


def test_json_counts_characters_from_1():
    result = check(MISTYPED.replace("match status", 'match title != "中文" and status'), "--format", "json")
    assert result.stderr == ""
    assert json.loads(result.stdout) == {
        "diagnostics": [
            {
                "code": "type-mismatch", "severity": "error", "message": "cannot compare `int` with `string`",
                "help": "remove the quotes: `200`", "file": "a.pql",
                "line": 6, "column": 39, "end_line": 6, "end_column": 44,
            }
        ]
    }  # fmt: skip


def test_sarif():
    log = json.loads(check(MISTYPED, "--format", "sarif", name="a b.pql").stdout)
    [run] = log["runs"]
    [result] = run["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "type-mismatch"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b.pql"},
        "region": {"startLine": 6, "startColumn": 21, "endLine": 6, "endColumn": 26},
    }


def test_github_annotations_keep_text_as_text():
    assert check(MISTYPED, "--format", "github", name="a,b:%.pql").stdout == (
        "::error file=a%2Cb%3A%25.pql,line=6,endLine=6,col=21,endColumn=26,title=type-mismatch"
        "::cannot compare `int` with `string`%0Ahelp: remove the quotes: `200`\n"
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_fix_repairs_a_pasted_rule_and_keeps_how_it_was_saved(encoding):
    pasted = (
        MISTYPED.replace(" and ", " && ").replace('"Acme"', "“Acme”").replace("`", '"').replace("GET", "get")
    ).replace("low", '"Low";')
    Path("a.pql").write_bytes(f"```pql\n{pasted}```\n".replace("\n", "\r\n").encode(encoding))
    result = run_cli("check", "a.pql", "--fix")
    assert result.exit_code == 0, result.stderr
    assert Path("a.pql").read_bytes() == CLEAN.replace("\n", "\r\n").encode(encoding)


@pytest.mark.parametrize("guess", ["elapsed > 5", "staus == 200", r'body contains "C:\new\data"'])
def test_fix_leaves_guesses_to_the_author(guess):
    text = CLEAN.replace("status == 200", guess)
    assert check(text, "--fix").exit_code == 1
    assert Path("a.pql").read_text() == text


@pytest.mark.parametrize(("name", "prefix"), [("policyql.toml", ""), ("pyproject.toml", "tool.policyql")])
def test_settings_give_targets_author_and_levels(name, prefix, monkeypatch):
    table = f"[{prefix}]\n" * bool(prefix)
    Path(name).write_text(f'{table}targets = ["nuclei"]\nauthor = "blue team"\nlints.unused-name = "error"\n')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert "error[unused-name]" in check(WARNED).stderr
    assert "author: blue team" in run_cli("compile", "a.pql").stdout


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("targets = [", "policyql.toml"),
        ('target = ["nuclei"]', "unknown setting `target`"),
        ('targets = "nuclei"', "must be a list"),
        ('lints.unused-nam = "off"', "did you mean `unused-name`?"),
        ('lints.type-mismatch = "off"', "no lint is called"),
        ("lints.unused-name = []", "must be `error`"),
    ],
)
def test_faulty_settings_are_a_usage_error(settings, said):
    Path("policyql.toml").write_text(settings)
    result = check(CLEAN)
    assert result.exit_code == 2
    assert said in result.stderr


def on_terminal(*words, **environment):
    leader, follower = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    process = subprocess.Popen([*words], stderr=follower, env=environment)
    os.close(follower)
    shown = b""
    try:
        while chunk := os.read(leader, 65536):
            shown += chunk
    except OSError:
        pass
    process.wait()
    os.close(leader)
    return shown


def test_colour_only_on_a_terminal_that_wants_it():
    assert "\x1b" not in check(MISTYPED.replace('"200"', '"200" # \x1b[2J')).stderr
    assert b"\x1b[1;31merror" in on_terminal(*POLICYQL, "check", "a.pql")
    assert b"\x1b" not in on_terminal(*POLICYQL, "check", "a.pql", NO_COLOR="1")


def test_a_long_run_shows_a_bar_and_loses_no_result():
    script = """if True:
        import sys, time
        from policyql.cli.console import with_progress
        slow = (time.sleep(0.1) or n for n in range(9))
        print(list(with_progress(slow, range(9), "working")), file=sys.stderr)"""
    shown = on_terminal(POLICYQL[0], "-c", script)
    assert b"working" in shown
    assert b"[0, 1, 2, 3, 4, 5, 6, 7, 8]" in shown


def test_new_writes_a_rule_that_passes_everything_and_never_overwrites():
    Path("policyql.toml").write_text("author = 'the \"blue\" team'")
    assert run_cli("new", "my-check").exit_code == 0
    for words in ("check --strict -t nuclei -t xray", "fmt --check", "test"):
        assert run_cli(*words.split(), "my-check.pql").exit_code == 0, words
    assert [run_cli("new", rule_id).exit_code for rule_id in ("my-check", "../up", "a b")] == [2, 2, 2]


def test_bash_completes_commands_and_targets():
    program = shutil.which("policyql", path=str(Path(POLICYQL[0]).parent))
    script = f"""eval "$({program} completion bash)"
      COMP_WORDS=(policyql comp) COMP_CWORD=1; _policyql_completion {program}; echo "${{COMPREPLY[@]}}"
      COMPREPLY=() COMP_WORDS=(policyql check --target x) COMP_CWORD=3
      _policyql_completion {program}; echo "${{COMPREPLY[@]}}" """
    done = subprocess.run([needs("bash"), "-c", script], capture_output=True, text=True)
    assert done.stdout == "compile completion\nxray\n"


def test_version_and_targets():
    assert run_cli("--version").stdout.startswith("policyql 0.")
    listing = run_cli("targets").stdout
    assert listing.startswith("nuclei: ")
    assert "json" in listing.partition("xray: ")[2]


def test_a_flood_of_errors_is_cut_short_but_counted():
    shown = check(CLEAN.replace("GET", "match status == true\n" * 250 + "GET")).stderr
    assert shown.count("error[type-mismatch]") == 200
    assert shown.endswith("and 50 more in a.pql; `check --format json` lists all\n\n250 errors\n")


def test_closed_streams_cause_no_traceback():
    done = subprocess.run(["sh", "-c", '"$@" <&- >&-', "sh", *POLICYQL, "check", "-"], capture_output=True)
    assert (done.returncode, done.stderr.partition(b":")[0]) == (1, b"error[no-rules]")
