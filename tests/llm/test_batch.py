import json
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from policyql.llm import cache
from tests.llm.scripted import GOOD, MISTYPED, custom_call, failure, scripted
from tests.support import POLICYQL, run_cli


def write_tasks(*lines):
    Path("tasks.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def run_batch(server, *options):
    result = run_cli("author", "--batch", "tasks.jsonl", "--base-url", server.url, "-o", "out", *options)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def repairing(request):
    return custom_call(MISTYPED if len(request["input"]) == 1 else GOOD)


def task_of(request):
    return request["input"][0]["content"]


def test_results_keep_the_order_and_every_rule_gets_an_id_of_its_own():
    write_tasks(
        {"description": "a"}, "b", {"id": "git-config-2", "description": "c"}, {"id": 7, "description": "d"}
    )
    with scripted(
        lambda request: time.sleep(0.2 * (task_of(request) == "a")) or repairing(request)
    ) as server:
        result, records = run_batch(server)
    assert result.exit_code == 0
    assert [Path(record["output"]).stem for record in records] == [
        "git-config",
        "git-config-3",
        "git-config-2",
        "7",
    ]
    assert records[0] == {
        "line": 1, "id": None, "status": "accepted", "reason": "", "rule": GOOD,
        "output": "out/git-config.pql",
        "turns": 2, "input_tokens": 200, "output_tokens": 40, "evidence": "own-tests", "probes": 0,
    }  # fmt: skip
    assert run_cli("check", "--strict", "out").exit_code == 0


def test_concurrency_is_used_and_bounded():
    write_tasks(*"abcdef")
    together, inside, peak = threading.Barrier(3, timeout=30), [], []

    def answer(request):
        inside.append(request)
        together.wait()
        time.sleep(0.05)
        peak.append(len(inside))
        inside.remove(request)
        return custom_call(GOOD)

    with scripted(answer) as server:
        assert run_batch(server, "--concurrency", 3)[0].exit_code == 0
    assert max(peak) == 3


def test_a_bad_line_or_a_refusal_does_not_stop_the_others():
    write_tasks(
        "refused", {"id": "../up", "description": "x"}, {}, *[{"id": i, "description": "y"} for i in "aA"]
    )
    Path("tasks.jsonl").write_text(Path("tasks.jsonl").read_text() + "\n{oops\n")
    refusal = failure(400, "Flagged.", "cyber_policy")
    with scripted(lambda request: refusal if task_of(request) == "refused" else custom_call(GOOD)) as server:
        for _ in range(2):
            result, records = run_batch(server)
            assert result.exit_code == 1
            assert [record["status"] for record in records] == ["refused", "accepted"]
    assert [line.split(":")[1] for line in result.stderr.splitlines() if "tasks.jsonl" in line] == list(
        "2357"
    )
    assert len(server.requests) == 2, "a refusal is not sent again by a second run"


def test_stops_when_the_account_is_empty_and_resumes_without_paying_twice():
    write_tasks(*"abc")
    script = [custom_call(text) for text in (MISTYPED, GOOD, MISTYPED)]
    with scripted(*script, failure(429, "Pay up.", "insufficient_quota"), repairing) as server:
        result, records = run_batch(server, "--concurrency", 1)
        assert [record["status"] for record in records] == ["accepted", "stopped", "stopped"]
        assert "2 tasks unfinished" in result.stderr
        result, records = run_batch(server, "--concurrency", 1)
    assert result.exit_code == 0
    assert "6 turns (3 from the cache)" in result.stderr
    assert [task_of(request) for request in server.requests] == list("aabbbcc")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        f"git-config{n}.pql" for n in ("-2", "-3", "")
    ]


def test_ctrl_c_ends_at_once_and_loses_no_reply():
    write_tasks("a", "b")
    reached, released = threading.Event(), threading.Event()

    def answer(request):
        if task_of(request) == "b" and len(request["input"]) > 1 and not reached.is_set():
            reached.set()
            released.wait(60)
        return repairing(request)

    with scripted(answer) as server:
        command = [
            *POLICYQL,
            "author",
            "--batch",
            "tasks.jsonl",
            "--base-url",
            server.url,
            "--concurrency",
            "1",
        ]
        # A test runner in the background passes on an ignored SIGINT.
        heed = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **heed
        ) as process:
            assert reached.wait(60)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        released.set()
        assert process.returncode == 130
        assert run_batch(server)[0].exit_code == 0
    assert [task_of(request) for request in server.requests] == list("aabbb")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:50],
        lambda data: b"\xff\x00",
        lambda data: b"[]",
        lambda data: data.replace(b"medium", b"low"),
        lambda data: data.replace(b'"format": %d' % cache.FORMAT, b'"format": 0'),
    ],
)
def test_a_damaged_entry_is_asked_for_again_and_mended(damage):
    write_tasks("a")
    with scripted(lambda request: custom_call(GOOD)) as server:
        run_batch(server, "--cache", "kept")
        [entry] = Path("kept").iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        for _ in range(2):
            assert run_batch(server, "--cache", "kept")[1][0]["rule"] == GOOD
    assert len(server.requests) == 2


def test_the_cache_is_for_the_same_request_only_and_holds_no_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-123456")
    write_tasks("a")
    with scripted(lambda request: custom_call(GOOD)) as server:
        for options in ([], [], ["--model", "other"], ["--target", "xray"], ["--no-cache"]):
            run_batch(server, *options)
    assert len(server.requests) == 4
    assert [b"sk-test" in path.read_bytes() for path in cache.default_folder().iterdir()] == [False] * 3


def test_an_unwritable_cache_costs_one_warning():
    write_tasks("a")
    Path("file").write_text("")
    with scripted(repairing) as server:
        result, _ = run_batch(server, "--cache", "file/cache")
    assert result.exit_code == 0
    assert result.stderr.count("replies are not being kept") == 1
