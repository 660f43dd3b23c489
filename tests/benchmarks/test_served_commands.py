import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import policyql
from benchmarks.authoring.__main__ import main
from benchmarks.authoring.baseline import EXAMPLE
from benchmarks.authoring.suite import load_tasks
from policyql.llm.batch import read_tasks
from tests.benchmarks.wrong_answers import product_only
from tests.engines.programs import engine
from tests.llm.scripted import completion, scripted
from tests.support import run_cli

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def rows(result):
    return result.stdout.splitlines()[2:]


def test_lists_either_set_or_both(tasks):
    def listed(*options):
        batch, faults = read_tasks(benchmark("tasks", *options).stdout)
        assert not faults
        return [task.id for task in batch]

    written = listed()
    assert listed("--set", "served") == list(tasks)
    assert listed("--set", "all", "--first", len(written) + 1) == [*written, "ashgarth"]


def test_serves_pairs_for_a_batch_whose_rules_are_then_scored(tasks):
    names, batch = ["dunmarrow", "pinnarch"], Path("pairs.jsonl").resolve()
    command = [sys.executable, "-m", "benchmarks.authoring", "serve", *names, "--batch", batch]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as serving:
        try:
            printed = [serving.stdout.readline().strip() for _ in range(4)]
            lines = [json.loads(line) for line in batch.read_text().splitlines()]
            with scripted(*(completion(tasks[name].path.read_text()) for name in names)) as model:
                options = ["--base-url", model.url, "--protocol", "text", "--concurrency", "1"]
                authored = run_cli(
                    "author", "--batch", str(batch), "--target", "nuclei", "-o", "answers", *options
                )
        finally:
            serving.terminate()
    assert (serving.returncode, batch.exists()) == (0, False)
    assert printed[::2] == [f"{name}: {tasks[name].description}" for name in names]
    assert printed[1::2] == [f"--exposed {line['exposed']} --secured {line['secured']}" for line in lines]
    assert authored.exit_code == 0, authored.stderr
    assert rows(benchmark("score", "answers")) == [
        "| PolicyQL (served) | 24 | 2 | - | 2 | 14 of 172 | - | - | - |"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either tasks or --all. The served tasks are ashgarth, "),
        (["ashgarth", "--all"], "Give either tasks or --all"),
        (["env-file"], "`env-file` is no served task"),
        (["--all", "--batch", "."], "exists; name a new file"),
        (["--all", "--batch", "missing/pairs.jsonl"], "there is no folder missing"),
    ],
)
def test_serve_says_what_is_wrong(arguments, message):
    result = benchmark("serve", *arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_scores_the_sets_apart(tasks):
    Path("env-file.pql").write_text(load_tasks()[0].path.read_text())
    Path("ashgarth.pql").write_text(product_only(tasks["ashgarth"]))
    Path("ashgarth.yaml").write_text(policyql.compile(tasks["ashgarth"].path.read_text()))
    result = benchmark(
        "score", ".", "--first", 33, "--nuclei", engine("nuclei"), "--details", "details.jsonl"
    )
    assert rows(result)[0].startswith("| PolicyQL | 32 | 1 | - | 1 | 4 of ")
    assert rows(result)[1:] == [
        "| PolicyQL (served) | 1 | 1 | - | 0 | 4 of 7 | - | - | - |",
        "| nuclei YAML (served) | 1 | 1 | - | 1 | 7 of 7 | - | - | - |",
    ]
    record = json.loads(Path("details.jsonl").read_text().splitlines()[32])
    assert (record["set"], record["wrong_on"]) == (
        "served",
        ["secured", "secured, elsewhere", "secured, release 2"],
    )


def test_ask_gives_the_model_the_pair_and_the_baseline_the_advisory(tasks):
    task = tasks["ashgarth"]
    probe = 'tcp probe { send: "HELP\\r\\nQUIT\\r\\n" }'
    lazy = product_only(task).replace('"Ashgarth"', '"Ashgarth spooler"')
    options = ["--set", "served", "--first", 1, "--nuclei", engine("nuclei"), "--details", "details.jsonl"]
    with scripted(*map(completion, [probe, lazy, task.path.read_text(), EXAMPLE])) as model:
        result = benchmark("ask", "--base-url", model.url, "--protocol", "text", *options)
    assert rows(result) == [
        "| PolicyQL, text (served) | 1 | 1 | 1 | 1 | 7 of 7 | 2 | 300 | 60 |",
        "| nuclei YAML (served, advisory only) | 1 | 1 | 1 | 0 | 4 of 7 | 1 | 100 | 20 |",
    ]
    opening, probed, corrected, baseline = (request["messages"] for request in model.requests)
    assert "GLANCE" not in json.dumps([opening, baseline])
    assert "GLANCE" in probed[-1]["content"]
    assert "fired on secured server 1" in corrected[-1]["content"]
    assert baseline[-1]["content"] == task.description
    assert json.loads(Path("details.jsonl").read_text().splitlines()[0])["probes"] == 1
