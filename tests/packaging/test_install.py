"""Installs the project as users do, into empty environments, and uses it from another folder."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.docs.walkthrough import follow
from tests.support import ROOT, needs

pytestmark = pytest.mark.xdist_group("packaging")
RULE = ROOT / "rules/exposures/git-config.pql"


def run(*command, cwd=None, status=0):
    done = subprocess.run([str(word) for word in command], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def uv(*words):
    return run(sys.executable, "-m", "uv", "--quiet", *words)


def environment_with(folder, *requirements):
    uv("venv", "--no-project", "--python", sys.executable, folder)
    uv("pip", "install", "--compile-bytecode", "--python", folder / "bin/python", *requirements)
    return folder / "bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return environment_with(tmp_path_factory.mktemp("wheel") / "env", wheel)


def test_the_wheel_holds_the_grammars_schemas_and_rules(wheel):
    shipped = [
        path
        for name in ("grammar", "targets", "rules")
        for path in (ROOT / name).rglob("*")
        if path.is_file()
    ]
    assert {f"policyql/data/{path.relative_to(ROOT)}" for path in shipped} <= set(
        zipfile.ZipFile(wheel).namelist()
    )


def test_the_wheel_compiles_and_validates_from_another_folder(programs, tmp_path):
    run(
        programs / "policyql",
        "compile",
        RULE,
        "-t",
        "nuclei",
        "-t",
        "xray",
        "--validate",
        "-o",
        "out",
        cwd=tmp_path,
    )
    assert "/.git/config" in (tmp_path / "out/xray/git-config.yml").read_text()
    assert "git-config" in run(programs / "policyql", "import", "out/nuclei", cwd=tmp_path)


def test_the_tutorial_works_from_the_wheel(programs, tmp_path):
    follow((ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), tmp_path, programs)
    assert (tmp_path / "out/nuclei/env-file.yaml").exists()


def test_without_the_extras_only_their_commands_are_missing(programs, tmp_path):
    assert "author" in run(programs / "policyql", "--help", cwd=tmp_path)
    assert '"custom"' in run(programs / "policyql", "tool", cwd=tmp_path)
    for words in (["lsp"], ["mcp"], ["author", "a check", "--base-url", "http://127.0.0.1:9/v1"]):
        assert "install" in run(programs / "policyql", *words, cwd=tmp_path, status=2)


def test_a_third_target_needs_no_change_here(wheel, tmp_path):
    policyql = environment_with(tmp_path / "env", wheel, ROOT / "examples/target") / "policyql"
    assert run(policyql, "compile", RULE, "--target", "paths", cwd=tmp_path) == "GET /.git/config\n"
    assert "paths: " in run(policyql, "targets", cwd=tmp_path)
    refusal = run(
        policyql, "compile", ROOT / "rules/services/redis-open.pql", "-t", "paths", cwd=tmp_path, status=1
    )
    assert "error[paths-unsupported]" in refusal


def test_a_git_url_installs_with_all_extras(tmp_path):
    git, repository = needs("git"), tmp_path / "repository"
    for name in ("policyql", "grammar", "targets", "rules"):
        shutil.copytree(ROOT / name, repository / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m test"):
        run(git, *words.split(), cwd=repository)
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    [requirement] = re.findall(r'pip install "(.* git\+)https://HOST/policyql.git"', tutorial)
    programs = environment_with(tmp_path / "env", requirement + Path(repository).as_uri())
    assert "id: git-config" in run(programs / "policyql", "compile", RULE, "-t", "nuclei", cwd=tmp_path)
    run(programs / "python", "-c", "import openai, mcp, pygls", cwd=tmp_path)
