"""`policyql import`, and YAML as the input of the other commands."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.importers.nuclei_cases import one
from tests.importers.support import imported_text, with_cel
from tests.support import run_cli

GOOD = one("{type: word, words: [acme_worker_pool]}")
WITH_LIST = GOOD.replace("/a", "/{{page}}") + "    payloads: {page: %s}\n"


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_to_standard_output():
    result = run_cli("import", write("a.yaml", GOOD))
    assert (result.exit_code, result.stdout, result.stderr) == (0, imported_text(GOOD), "")
    assert run_cli("fmt", "--check", write("a.pql", result.stdout)).exit_code == 0


def test_standard_input_is_yaml_whatever_it_looks_like():
    assert run_cli("import", "-", input=json.dumps(yaml.safe_load(GOOD))).stdout == imported_text(GOOD)


def test_a_folder_ends_with_refusals_by_cause():
    write("in/good.yml", with_cel("response.status == 201"))
    write("in/broken.yaml", "id: [")
    for name in "ab":
        write(f"in/{name}.yaml", GOOD + "dns: [{name: x}]\n")
    result = run_cli("import", "in", "-o", "out")
    assert (result.exit_code, result.stdout) == (1, "")
    assert [path.name for path in Path("out").iterdir()] == ["sample.pql"]
    summary = " ".join(result.stderr[result.stderr.index("imported 1 of") :].split())
    assert summary.startswith(
        "imported 1 of 4 files to out 3 refused, by cause: "
        "2 unimportable-protocol 2 `dns` blocks cannot be imported 1 invalid-yaml"
    )


def test_json():
    bad_pattern = one("{type: regex, regex: ['(?=a)']}").replace("sample", "other")
    files = write("a.yaml", GOOD), write("b.yaml", bad_pattern)
    answer = json.loads(run_cli("import", *files, "-o", "out", "--format", "json").stdout)
    assert answer["results"] == [
        {"file": "a.yaml", "imported": True, "output": "out/sample.pql"},
        {"file": "b.yaml", "imported": False},
    ]
    assert [(found["file"], found["line"]) for found in answer["diagnostics"]] == [("b.yaml", 5)]
    [result] = json.loads(run_cli("import", "a.yaml", "--format", "json").stdout)["results"]
    assert result["text"] == imported_text(GOOD)


def test_workers_keep_the_order():
    for number in range(90):
        write(f"in/{number:02}.yaml", GOOD.replace("sample", f"rule-{number}"))
    alone, shared = (run_cli("import", "in", "-j", jobs).stdout for jobs in (1, 2))
    assert (alone, alone.count("\nrule ")) == (shared, 89)


@pytest.mark.parametrize("written", ["../../escape", "/escape", "..\\\\escape", ".escape."])
def test_an_id_cannot_steer_the_output(written):
    run_cli("import", write("a.yaml", GOOD.replace("sample", f'"{written}"')), "-o", "deep/out")
    assert list(map(str, Path().rglob("*.pql"))) == ["deep/out/escape.pql"]


def test_the_first_rule_keeps_an_id():
    files = write("a.yaml", GOOD), write("b.yaml", GOOD.replace("sample", "SAMPLE"))
    result = run_cli("import", *files, "-o", "out")
    assert (result.exit_code, "error[duplicate-id]" in result.stderr) == (1, True)
    assert [path.read_text().partition("\n")[2] for path in Path("out").iterdir()] == [imported_text(GOOD)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "test", ['  test "empty" silent {}\n}', "test`a`fires{}}", 'test # why\n"a"\nsilent {']
)
def test_a_rule_that_has_gained_tests_is_not_overwritten(test, encoding):
    run_cli("import", write("a.yaml", GOOD), "-o", "out")
    path = Path("out/sample.pql")
    edited = (path.read_text()[:-2] + test).encode(encoding)
    path.write_bytes(edited)
    result = run_cli("import", "a.yaml", "-o", "out")
    assert (result.exit_code, "it holds tests" in result.stderr, path.read_bytes()) == (2, True, edited)


def test_an_edited_rule_is_kept_and_an_untouched_one_is_not():
    run_cli("import", write("a.yaml", GOOD), "-o", "out")
    path = Path("out/sample.pql")
    assert path.read_text().startswith("# Imported by policyql from a.yaml (sha256:")
    assert run_cli("fmt", "--check", path).exit_code == 0
    assert run_cli("import", write("a.yaml", GOOD.replace("/a", "/b")), "-o", "out").exit_code == 0
    assert list(Path("out").iterdir()) == [path]
    edited = path.read_text() + '# test "later" fires {\n'
    path.write_text(edited)
    result = run_cli("import", "a.yaml", "-o", "out", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["diagnostics"]) == (0, [])
    assert Path(result.stderr.split()[-1]).read_text() == edited
    assert "later" not in path.read_text()


def test_an_input_is_not_overwritten():
    Path("a.yaml").symlink_to(write("sample.pql", GOOD))
    assert (run_cli("import", "a.yaml", "-o", ".").exit_code, Path("sample.pql").read_text()) == (2, GOOD)


def test_word_lists_come_from_the_template_tree():
    write("tree/helpers/pages.txt", "status\r\n\nhealth")
    result = run_cli("import", write("tree/http/a.yaml", WITH_LIST % "helpers/pages.txt"))
    assert 'for each page in ["status", "health"]' in result.stdout


@pytest.mark.parametrize("name", ["../private.txt", "link.txt", "ABSOLUTE"])
def test_word_lists_come_from_nowhere_else(name):
    private = Path(write("private.txt", "do_not_read")).resolve()
    write("tree/a.yaml", WITH_LIST % name.replace("ABSOLUTE", str(private)))
    Path("tree/link.txt").symlink_to(private)
    result = run_cli("import", "tree")
    assert (result.exit_code, result.stdout, "error[unreadable-helper]" in result.stderr) == (1, "", True)


@pytest.mark.parametrize("path", ["tree", "tree/http/a.yaml"])
@pytest.mark.parametrize(
    ("name", "is_read"),
    [
        ("helpers/lists/../pages.txt", True),
        ("helpers/inside.txt", True),
        ("pages.txt", True),
        ("helpers/../.env", False),
        ("helpers/../private.txt", False),
        ("helpers/lists/../../private.txt", False),
        ("helpers/leaves.txt", False),
        ("helpers/up/private.txt", False),
        ("private.txt", False),
        ("http/../private.txt", False),
        (".env", False),
        ("disguised.txt", False),
        ("helpers/pipe.txt", False),
    ],
)
def test_word_lists_lie_inside_helpers_or_beside_the_template(path, name, is_read):
    for file in (
        "helpers/pages.txt",
        "helpers/lists/x",
        "http/pages.txt",
        ".env",
        "http/.env",
        "private.txt",
    ):
        write(f"tree/{file}", "first_word\nsecond_word")
    links = {"helpers/inside.txt": "pages.txt", "helpers/leaves.txt": "../private.txt", "helpers/up": ".."}
    for link, target in (links | {"http/disguised.txt": ".env"}).items():
        Path("tree", link).symlink_to(target)
    os.mkfifo("tree/helpers/pipe.txt")
    write("tree/http/a.yaml", WITH_LIST % name)
    result = run_cli("import", path)
    assert ("first_word" in result.output, "error[unreadable-helper]" in result.stderr) == (
        is_read,
        not is_read,
    )


def test_a_link_cannot_pose_as_helpers():
    write("tree/private.txt", "do_not_read")
    Path("tree/helpers").symlink_to(".")
    result = run_cli("import", write("tree/http/a.yaml", WITH_LIST % "helpers/private.txt"))
    assert (result.exit_code, result.stdout) == (1, "")


@pytest.mark.parametrize("name", ["absent.yaml", "a.pql"])
def test_wrong_usage(name):
    write("a.pql", imported_text(GOOD))
    assert run_cli("import", name).exit_code == 2


def test_compile_converts():
    result = run_cli("compile", write("a.yaml", GOOD), "--target", "xray", "--validate")
    assert (result.exit_code, yaml.safe_load(result.stdout)["name"]) == (0, "poc-yaml-sample")


def test_test_audits_for_false_positives():
    assert run_cli("test", write("good.yaml", GOOD)).exit_code == 0
    loose = one("{type: word, words: [acme_worker_pool]}, {type: status, status: [200]}")
    assert run_cli("test", write("loose.yaml", loose)).exit_code == 1
