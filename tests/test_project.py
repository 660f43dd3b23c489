"""What a rule may read, on real folders."""

import os
from pathlib import Path

import pytest

from policyql import limits
from policyql.pipeline import analyse
from policyql.project import loader_for, project_root


def make(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("files", "working", "root"),
    [
        ({"a/policyql.toml": "", "a/b/.git": ""}, ".", "a"),
        ({"a/policyql.toml": "", "a/b/policyql.toml": ""}, ".", "a/b"),
        ({"a/policyql.toml": "", "a/b/policyql.toml": "broken ="}, ".", "a/b"),
        ({"a/b/pyproject.toml": "[tool.policyql]", ".git/HEAD": ""}, ".", "a/b"),
        ({"a/b/pyproject.toml": "[tool.other]", "a/.git/HEAD": ""}, ".", "a"),
        ({}, "a", "a"),
        ({"elsewhere/x": ""}, "elsewhere", "a/b/c"),
    ],
)
def test_the_project_is_the_nearest_marked_folder(tmp_path, monkeypatch, files, working, root):
    make(tmp_path, {"a/b/c/rule.pql": "", **files})
    monkeypatch.chdir(tmp_path / working)
    assert project_root(tmp_path / "a/b/c/rule.pql") == tmp_path / root
    assert project_root(Path(os.path.relpath(tmp_path / "a/b/c/rule.pql"))) == tmp_path / root


@pytest.fixture
def project(tmp_path):
    """It lies in a hidden folder, which does not make its own files hidden."""
    root = tmp_path / ".cache" / "project"
    make(root, {"policyql.toml": "", "lib/a.pql": "let a = 1", ".env": "x", ".private/b.pql": "x"})
    make(root.parent, {"outside.pql": "x", "project-2/c.pql": "x"})
    links = {"near": "lib/a.pql", "far": "../outside.pql", "up": "..", "env": ".env", "loop": "loop"}
    for name, to in {**links, ".alias": "lib/a.pql"}.items():
        (root / name).symlink_to(to)
    os.mkfifo(root / "pipe")
    with (root / "large").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    return root


@pytest.mark.parametrize("name", ["lib/a.pql", "near", "rules/../lib/a.pql"])
def test_files_of_the_project_are_read(project, name):
    assert loader_for(project / "rules/r.pql")(f"{project}/{name}") == b"let a = 1"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("../outside.pql", "it is outside the project"),
        ("../absent.pql", "it is outside the project"),
        ("../project-2/c.pql", "it is outside the project"),
        ("far", "a link leads out of the project"),
        ("up/outside.pql", "a link leads out of the project"),
        (".env", "it is hidden"),
        (".private/b.pql", "it is hidden"),
        (".alias", "it is hidden"),
        ("env", "it is hidden"),
        ("pipe", "it is not a regular file"),
        ("lib", "it is a folder"),
        ("large", "it is larger than"),
        ("absent", "there is no such file"),
        ("lib/a.pql/b", "there is no such file"),
        ("loop", "too many levels"),
    ],
)
def test_all_else_is_refused_with_a_reason(project, name, reason):
    with pytest.raises(OSError, match=f"^{reason}"):
        loader_for(project / "rules/r.pql")(f"{project}/{name}")


def test_a_project_that_is_reached_through_a_link(project, tmp_path):
    (tmp_path / "door").symlink_to(project)
    assert loader_for(tmp_path / "door/r.pql")(f"{tmp_path}/door/lib/a.pql") == b"let a = 1"


def test_the_compiler_reads_through_it(project, monkeypatch):
    monkeypatch.chdir(project / "lib")
    text = 'use "lib/a.pql" as good\nuse "../outside.pql" as bad\n'
    (found,) = analyse(text, "../r.pql", loader=loader_for(Path("../r.pql"))).diagnostics
    assert (found.line, found.message) == (2, "cannot read `../outside.pql`: it is outside the project")
