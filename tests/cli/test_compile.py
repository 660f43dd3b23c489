import codecs
import json
import os
import pickle
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

import policyql
from tests.support import POLICYQL, run_cli

RULE = '''rule {id} {{
  name: "Café console"
  severity: low
  http page {{
    POST "/status"
    body: """
      one
      two
      """
    match body contains "acme_worker_pool"
  }}
}}
'''
GOOD = RULE.format(id="good")
BAD = RULE.format(id="bad").replace("body contains", "bdy contains")


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def write(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_several_rules_go_to_standard_output_as_documents():
    result = run_cli("compile", "-", "--target", "nuclei", input=GOOD + RULE.format(id="other"))
    assert (result.exit_code, result.stderr) == (0, "")
    assert [document["id"] for document in yaml.safe_load_all(result.stdout)] == ["good", "other"]


def test_files_are_named_as_each_scanner_expects():
    write("rules/deep/a.pql", RULE.format(id="CVE_2024-1"))
    write("rules/.hidden/b.pql", BAD)
    result = run_cli("compile", "rules", "-t", "nuclei", "-t", "xray", "-o", "out", "--validate")
    assert result.exit_code == 0, result.stderr
    assert files_in("out") == ["nuclei/CVE_2024-1.yaml", "xray/cve-2024-1.yml"]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + GOOD.encode(),
        GOOD.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + GOOD.encode("utf-16-be"),
        GOOD.encode("utf-16-le"),
        GOOD.encode("utf-16-be"),
        GOOD.encode("utf-32"),
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "\r"),
        GOOD.replace("  ", "\t"),
        GOOD.rstrip(),
    ],
    ids=range(10),
)
def test_files_as_people_save_them_compile_to_the_same_bytes(saved):
    assert run_cli("compile", write("a.pql", saved), "-t", "nuclei").stdout == policyql.compile(GOOD)


def test_a_failed_rule_keeps_its_old_output_and_does_not_stop_the_others():
    write("out/bad.yaml", "old")
    result = run_cli("compile", write("a.pql", BAD), write("b.pql", GOOD), "-t", "nuclei", "-o", "out")
    assert result.exit_code == 1
    assert files_in("out") == ["bad.yaml", "good.yaml"]
    assert Path("out/bad.yaml").read_text() == "old"


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    write("out/good.yaml", "old")
    monkeypatch.setattr(Path, "replace", refuse)
    result = run_cli("compile", write("a.pql", GOOD), "-t", "nuclei", "-o", "out")
    assert (result.exit_code, files_in("out"), Path("out/good.yaml").read_text()) == (2, ["good.yaml"], "old")
    assert "no space left" in result.stderr


@pytest.mark.parametrize(
    ("ids", "target"), [(("a", "a"), "nuclei"), (("a_b", "a-b"), "xray"), (("a", "A"), "nuclei")]
)
def test_rules_that_would_overwrite_each_other_are_refused(ids, target):
    paths = [write(f"{n}.pql", RULE.format(id=rule_id)) for n, rule_id in enumerate(ids)]
    result = run_cli("compile", *paths, "-t", target, "-o", "out")
    assert (result.exit_code, result.stderr.count("error[duplicate-id]"), files_in("out")) == (1, 1, [])


def test_a_file_named_twice_is_compiled_once():
    assert (
        run_cli("compile", write("r/a.pql", GOOD), "r", "./r/a.pql", "-t", "nuclei").stdout.count("id:") == 1
    )


def test_earlier_output_below_the_input_folder_is_not_input():
    write("a.pql", GOOD)
    assert [run_cli("compile", ".", "-t", "nuclei", "-o", "out").exit_code for _ in range(2)] == [0, 0]


def test_converting_never_overwrites_the_original():
    original = "# kept\n" + policyql.compile(GOOD)
    result = run_cli("compile", write("good.yaml", original), "-t", "nuclei", "-o", ".")
    assert (result.exit_code, Path("good.yaml").read_text()) == (2, original)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("compile a.pql", "--target"),
        ("compile a.pql -t nucli", "choose from nuclei, xray"),
        ("compile a.pql -t nuclei -t xray", "-o DIR"),
        ("compile absent.pql a.pql -t nuclei", "no such file"),
        ("compile empty -t nuclei", "holds no .pql"),
        ("compil a.pql", "Did you mean 'compile'?"),
        ("explain type-mismach", "Did you mean 'type-mismatch'?"),
    ],
)
def test_wrong_usage_exits_with_2(words, said):
    write("a.pql", GOOD)
    Path("empty").mkdir()
    result = run_cli(*words.split())
    assert result.exit_code == 2
    assert said in result.stderr


def test_processes_do_not_change_the_order_of_output_or_diagnostics():
    for n in range(150):
        write(f"r/{n:03}.pql", (BAD if n % 10 == 0 else GOOD).replace("rule ", f"rule r{n}-"))
    one, two = (
        subprocess.run([*POLICYQL, "compile", "r", "-t", "xray", "-j", jobs], capture_output=True)
        for jobs in "12"
    )
    assert (one.returncode, one.stdout, one.stderr) == (two.returncode, two.stdout, two.stderr)
    assert one.stdout.count(b"name: poc-yaml-") == 135


def test_output_is_utf8_and_the_same_in_any_environment():
    write("a.pql", GOOD)
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed, "LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
        done = subprocess.run(
            [*POLICYQL, "compile", "a.pql", "-t", "nuclei"], capture_output=True, env=environment
        )
        assert done.stdout == policyql.compile(GOOD).encode()


def test_compiling_imports_nothing_heavy():
    write("a.pql", GOOD)
    command = [POLICYQL[0], "-X", "importtime", *POLICYQL[1:], "compile", "a.pql", "-t", "nuclei"]
    loaded = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "policyql.pipeline" in loaded
    heavy = {
        "lark",
        "yaml",
        "rich",
        "jsonschema",
        "urllib3",
        "importlib.metadata",
        "policyql.backends.xray.expressions.text",
        "hashlib",
        "policyql.backends.nuclei.flow.draft",
        "policyql.backends.nuclei.flow.script",
        "policyql.cli.outputs",
        "policyql.evaluator",
        "policyql.functions.pattern_costs",
        "policyql.importers",
        "policyql.lints",
        "policyql.optimiser.captures",
        "policyql.optimiser.ranges",
        "policyql.regex.tree",
    }
    assert loaded & heavy == set()


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*POLICYQL, "compile", write("a.pql", GOOD), "-t", "nuclei"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_ends_quietly():
    os.mkfifo("slow.pql")
    process = subprocess.Popen(
        [*POLICYQL, "check", "slow.pql"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # Opening returns once the command has started to read.
    with Path("slow.pql").open("w"):
        process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=30)[1], process.returncode) == (b"", 130)


def test_the_python_api_reports_what_the_command_does():
    with pytest.raises(policyql.CompileError) as refusal:
        policyql.compile(BAD, target="xray", filename="a.pql")
    printed = json.loads(run_cli("check", write("a.pql", BAD), "--format", "json").stdout)
    assert [found.to_json() for found in refusal.value.diagnostics] == printed["diagnostics"]
    assert pickle.loads(pickle.dumps(refusal.value)).diagnostics == policyql.check(BAD, filename="a.pql")
    with pytest.raises(ValueError, match="unknown target"):
        policyql.compile(GOOD, target="nope")


@pytest.mark.parametrize("junk", ["", "\0", "\ud800", b"\x89PNG\0\xff", "id: x", "rule", "}", "```"])
def test_check_never_raises(junk):
    assert "error" in {found.severity for found in policyql.check(junk)}
