"""Names and rules are other people's text: none of it may steer a terminal or a CI log."""

import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from tests.support import POLICYQL, rule_with, run_cli

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

NAME = "a\x1b]0;title\x07\x9b\u202e\r\n::error::forged"
SPELT = r"a\x1b]0;title\x07\x9b\u202e"
STEP = 'http page { GET "/a" match body contains "acme_worker_pool" }'
FAILING = rule_with(f'# \x1b]0;comment\x07\n{STEP} test "\\x1b]0;name\\x07" fires {{ }}')
TEMPLATE = json.dumps(
    {
        "id": "sample",
        "info": {"name": "S", "author": "a", "severity": "info", "description": "\x1b]0;x\x07\n\x9b"},
        "http": [{"path": ["{{BaseURL}}/a"], "matchers": [{"type": "word", "words": ["\x1b]0;word\x07"]}]}],
    }
)


def assert_harmless(printed):
    assert re.findall("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", printed) == []
    assert "\n::error::forged" not in printed


@pytest.mark.parametrize(
    ("words", "content"),
    [
        ("fmt --check NAME.pql", FAILING),
        ("fmt --diff NAME.pql", FAILING),
        ("check --fix NAME.pql", FAILING.replace("info", "info;")),
        ("check --format github NAME.pql", "rule \x1b"),
        ("test -v NAME.pql", FAILING),
        ("test --format junit NAME.pql", FAILING),
        ("compile NAME.pql -t nuclei -o NAME", FAILING),
        ("import NAME.yaml -o NAME", TEMPLATE),
        ("import NAME.pql", FAILING),
        ("check NAME.absent", ""),
        ("new NAME", ""),
        ("new a -o NAME", ""),
        ("new a -o NAME.pql/below", ""),
        ("explain NAME", ""),
        ("targets NAME", ""),
        ("check --NAME", ""),
        ("--NAME", ""),
        ("NAME", ""),
    ],
    ids=lambda value: value[:30].encode("unicode_escape").decode(),
)
def test_control_characters_are_spelt_out(words, content):
    for suffix in (".pql", ".yaml"):
        Path(NAME + suffix).write_text(content, encoding="utf-8")
    result = run_cli(*(word.replace("NAME", NAME) for word in words.split()))
    printed = (result.stdout_bytes + result.stderr_bytes).decode()
    assert_harmless(printed)
    assert SPELT in printed


@pytest.mark.parametrize("words", ["import -", "compile - -t nuclei", "compile - -t xray"])
def test_converted_text_holds_no_control_character(words):
    result = run_cli(*words.split(), input=f"---\n{TEMPLATE}")
    assert result.exit_code == 0, result.stderr
    assert_harmless(result.stdout_bytes.decode())


def test_other_characters_are_printed_as_they_are():
    name = "検査\u3000é\u200c.pql"
    Path(name).write_text(rule_with(f"\t# a\u00a0b\n{STEP}"), encoding="utf-8")
    assert run_cli("fmt", "--check", name).stdout == f"{name}\n"
    assert "-\t# a\u00a0b\n" in run_cli("fmt", "--diff", name).stdout


def test_a_formatted_rule_is_exact_in_a_pipe_and_harmless_on_a_terminal():
    assert "# \x1b]0;comment\x07" in run_cli("fmt", "-", input=FAILING).stdout
    screen, terminal = pty.openpty()
    subprocess.run([*POLICYQL, "fmt", "-"], input=FAILING.encode(), stdout=terminal, check=True)
    assert rb"# \x1b]0;comment\x07" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_the_help_page_keeps_its_lines():
    assert "\nCommands:\n" in run_cli().output


def test_sarif_doubles_braces():
    Path("a.pql").write_text("rule a {")
    [run] = json.loads(run_cli("check", "a.pql", "--format", "sarif").stdout)["runs"]
    assert run["results"][0]["message"]["text"] == "this `{{` is never closed\nhelp: add the missing `}}`"
    texts = [part["text"] for part in run["tool"]["driver"]["rules"][0].values() if isinstance(part, dict)]
    assert not re.search("[{}]", re.sub("{{|}}", "", "".join(texts)))
