import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest
import yaml

from policyql.cli.main import main
from policyql.settings import find_settings
from tests.docs.tables import refreshed
from tests.docs.walkthrough import blocks, follow
from tests.support import ROOT, needs, run_cli

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
ADOPTING = ROOT / "docs/adopting.md"
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "rules", tmp_path / "rules")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@every_page
def test_generated_tables_are_current(page):
    assert read(page) == refreshed(read(page)), "run `python -m tests.docs.tables`"


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if re.search("```(pql|console)", read(p)) and p != ADOPTING],
    ids=lambda p: p.stem,
)
def test_rules_and_commands_do_what_the_page_shows(page, scratch):
    follow(read(page), scratch, Path(sys.executable).parent)


def test_commands_that_need_a_key_or_a_host_have_valid_options(scratch):
    scripts = [content for page in PAGES for info, content in blocks(read(page)) if info == "sh"]
    lines = re.findall(
        r"(?m)^(?:\S+=\S+ )*(?:scripts/)?policyql ([^|>\n]*)", "\n".join(scripts).replace("\\\n", " ")
    )
    assert lines
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        context = click.Context(main)
        main.get_command(context, name).make_parser(context).parse_args(words)


@every_page
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", re.sub("`[^`\n]*`", "", read(page))
    ):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", read(target))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"{page.name})" not in read(PAGES[0])] == []


def test_the_settings_and_python_examples_work(scratch):
    examples = dict(blocks(read(ROOT / "docs/commands.md")))
    (scratch / "policyql.toml").write_text(examples["toml"])
    assert find_settings(scratch).levels == {"unused-name": "error", "exact-json-spacing": None}
    printed = subprocess.run(
        [sys.executable, "-c", examples["python"]], capture_output=True, text=True, check=True
    )
    assert printed.stdout.startswith("id: git-config")
    assert "missing-field" in printed.stdout


def test_the_hooks_pass_a_good_rule_and_stop_a_bad_one(scratch):
    (scratch / "bad.pql").write_text("rule bad {")
    for hook in yaml.safe_load(read(ROOT / ".pre-commit-hooks.yaml")):
        words = hook["entry"].split()[1:]
        assert [
            run_cli(*words, name).exit_code for name in ("rules/exposures/git-config.pql", "bad.pql")
        ] == [0, 1]


@pytest.mark.parametrize(
    ("name", "pattern"), [("examples/ci/rules.yml", r"\.git@(\S+)"), ("docs/commands.md", r"rev: (\S+)")]
)
def test_examples_name_a_revision_that_exists(name, pattern):
    [revision] = re.findall(pattern, read(ROOT / name))
    assert re.fullmatch("[0-9a-f]{40}", revision)
    git = [needs("git"), "-C", ROOT]
    # A shallow clone or an unpacked archive has no history in which to look.
    shallow = subprocess.run([*git, "rev-parse", "--is-shallow-repository"], capture_output=True, text=True)
    has_history = (ROOT / ".git").exists() and shallow.stdout.strip() == "false"
    if has_history:
        subprocess.run([*git, "merge-base", "--is-ancestor", revision, "HEAD"], check=True)


def test_the_example_workflow_passes_after_the_steps_of_adopting(scratch):
    needs("git")
    follow(read(ADOPTING), scratch, Path(sys.executable).parent)
    steps = yaml.safe_load(read(ROOT / "examples/ci/rules.yml"))["jobs"]["rules"]["steps"]
    commands = [step["run"] for step in steps if step.get("run", "").startswith("policyql")]
    subprocess.run(["bash", "-ec", "\n".join(f"{sys.executable} -m {line}" for line in commands)], check=True)
    assert [path.name for path in (scratch / "templates").iterdir()] == ["spf-record.yaml"]
    assert "<testcase" in read(scratch / "junit.xml")
