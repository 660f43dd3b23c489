"""`policyql author` on the real `openai` SDK, against a scripted loopback server."""

import json
import time
from pathlib import Path

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.llm import DEFAULT_MODEL, custom_tool, endpoint, grammars, handle_call
from policyql.llm.protocols import PROTOCOLS
from tests.llm.scripted import (
    GOOD,
    MISTYPED,
    SLOPPY,
    UNTESTED,
    Raw,
    completion,
    custom_call,
    failure,
    function_call,
    response,
    scripted,
    submitting,
)
from tests.support import run_cli

# The fragments for a task whose words ask for none.
OFFERED = frozenset({"loops"})


def author(script, *options, env=None):
    with scripted(*script) as server:
        result = run_cli("author", "a published .git folder", "--base-url", server.url, *options, env=env)
    return result, server.requests


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(endpoint, "sleep", asked.append)
    return asked


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_repairs_a_rule_on_each_protocol(protocol):
    script = [submitting(protocol, text) for text in (MISTYPED, UNTESTED, GOOD)]
    result, requests = author(script, "--protocol", protocol)
    assert (result.exit_code, result.stdout) == (0, GOOD)
    assert "turn 1 of 5 (100 tokens in, 20 out): line 7: error[" in result.stderr
    assert "1 of 1 accepted; 3 turns; 300 tokens in, 60 out" in result.stderr
    last = requests[2]["input" if protocol == "responses" else "messages"]
    answers = [turn.get("output") or turn.get("content") or "" for turn in last]
    for draft in (MISTYPED, UNTESTED):
        assert any(handle_call(draft).text in answer for answer in answers)
    assert "Built-in names" in json.dumps(requests[0])
    assert {
        request.get("max_output_tokens", request.get("max_completion_tokens")) for request in requests
    } == {16_000}
    assert not {"max_tokens", "temperature"} & requests[0].keys()


def test_responses_is_the_default_and_is_stateless():
    _, (first, second) = author([custom_call(MISTYPED), custom_call(GOOD)], "--reasoning-effort", "low")
    assert (first["model"], first["tools"], first["store"]) == (
        DEFAULT_MODEL,
        [custom_tool(fragments=OFFERED)],
        False,
    )
    assert first["tool_choice"] == {"type": "custom", "name": "submit_rule"}
    assert (first["parallel_tool_calls"], first["reasoning"]) == (False, {"effort": "low"})
    answer = {"type": "custom_tool_call_output", "call_id": "call_1", "output": handle_call(MISTYPED).text}
    assert second["input"] == [*first["input"], *custom_call(MISTYPED)["output"], answer]
    assert second["instructions"] == first["instructions"]


def test_reasoning_that_cannot_be_replayed_takes_the_calls_id_with_it():
    reply = custom_call(MISTYPED)
    del reply["output"][0]["encrypted_content"]
    _, requests = author([reply, custom_call(GOOD)])
    call = {"type": "custom_tool_call", "call_id": "call_1", "name": "submit_rule", "input": MISTYPED}
    assert requests[1]["input"][1:-1] == [call]


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("chat", {"tools": [custom_tool(api="chat", fragments=OFFERED)]}),
        ("vllm", {"structured_outputs": {"grammar": grammars.definition("lark", OFFERED)}}),
        ("vllm --grammar regex", {"structured_outputs": {"regex": grammars.definition("regex")}}),
        ("llamacpp", {"grammar": grammars.gbnf("lark", OFFERED)}),
        ("llamacpp --grammar none", {}),
        ("xml", {}),
        ('text --extra-body {"seed":1}', {"seed": 1}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_server_gets_its_own_dialect(options, fields):
    _, [request] = author([completion(GOOD)], "--protocol", *options.split())
    assert {
        key: request[key] for key in request.keys() & {"tools", "structured_outputs", "grammar", "seed"}
    } == fields


@pytest.mark.parametrize(
    "reply",
    [
        function_call(json.dumps({"rule": MISTYPED})[:-1]),
        function_call({"source": MISTYPED, "confidence": 1}),
        completion("", reasoning_content=f"<tool_call>{json.dumps({'arguments': {'rule': MISTYPED}})}"),
        completion(f"Sure!\n```pql\n{MISTYPED}```"),
        completion([{"type": "text", "text": f"<submit_rule>{MISTYPED}"}]),
        function_call(json.dumps({"rule": MISTYPED + "# \ud83d"})),
    ],
    ids=["broken JSON", "unknown arguments", "reasoning", "fence", "parts", "half a surrogate"],
)
def test_copes_with_untidy_calls_and_replays_them_tidily(reply):
    result, requests = author([reply, submitting("function", GOOD)], "--protocol", "function")
    assert (result.exit_code, result.stdout) == (0, GOOD)
    said, answer = requests[1]["messages"][2:]
    assert "error[" in answer["content"]
    for call in said.get("tool_calls", ()):
        assert json.loads(call["function"]["arguments"])["rule"].startswith(MISTYPED)
        assert answer["tool_call_id"] == call["id"]


@pytest.mark.parametrize(
    "reply",
    [completion("Which product?"), completion(), {"choices": []}, {"choices": [7]}, function_call("{}")],
)
def test_a_reply_with_no_rule_costs_a_turn(reply):
    result, requests = author([reply, completion(GOOD)], "--protocol", "function")
    assert (result.exit_code, len(requests)) == (0, 2)
    assert "held no rule" in result.stderr


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        (
            "responses",
            custom_call(GOOD)
            | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
        ),
        ("text", completion(GOOD, "length")),
    ],
)
def test_a_cut_off_reply_is_never_accepted(protocol, reply):
    result, requests = author([reply, reply], "--protocol", protocol, "--turns", 2)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "--max-output-tokens" in result.stderr
    assert "output limit" in json.dumps(requests[1])


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("responses", failure(400, "Flagged.", "cyber_policy")),
        ("responses", failure(500, "Flagged.", "cyber_policy")),
        ("responses", response(status="failed", error={"code": "cyber_policy", "message": "Flagged."})),
        (
            "responses",
            response({"type": "message", "content": [{"type": "refusal", "refusal": "No.\x1b[2J"}]}),
        ),
        ("responses", response(status="incomplete", incomplete_details={"reason": "content_filter"})),
        ("chat", failure(400, "Flagged.", "invalid_prompt")),
        ("chat", completion(refusal="No.")),
        ("chat", completion(GOOD, "content_filter")),
    ],
)
def test_a_refusal_is_reported_and_never_retried(protocol, reply):
    result, requests = author([reply, submitting(protocol, GOOD)], "--protocol", protocol)
    assert (result.exit_code, result.stdout, len(requests)) == (1, "", 1)
    assert "was refused" in result.stderr
    assert "\x1b" not in result.stderr


def test_a_rejected_grammar_is_dropped_with_a_warning():
    rejection = failure(400, "Invalid lark grammar. regex construction fuel exhausted")
    result, requests = author([rejection, custom_call(MISTYPED), custom_call(GOOD)])
    assert (result.exit_code, result.stdout) == (0, GOOD)
    assert "rejected the grammar: Invalid lark grammar" in result.stderr
    assert [request["tools"][0]["format"]["type"] for request in requests] == ["grammar", "text", "text"]
    result, requests = author([lambda request: rejection])
    assert (result.exit_code, len(requests)) == (1, 2)


def test_waits_out_a_rate_limit_and_a_failing_server(waits):
    limit = failure(429, "Slow down.", "rate_limit_exceeded", [("Retry-After", "7")])
    result, _ = author([limit, failure(503, "Busy."), custom_call(GOOD)], "--turns", 1)
    assert result.exit_code == 0
    assert waits[0] == 7 and 0.7 < waits[1] <= 1
    assert "rate limit reached: Slow down.; trying again in 7.0 s" in result.stderr


@pytest.mark.parametrize(
    ("reply", "words", "sent"),
    [
        (failure(429, "Slow down."), "rate limit reached", 5),
        (failure(429, "Slow down.", headers=[("Retry-After", "9000")]), "try again later", 1),
        (failure(429, "Pay up.", "insufficient_quota"), "quota is used up", 1),
        (
            failure(401, "Wrong key sk-test-123456."),
            "OPENAI_API_KEY was not accepted (401): Wrong key ***",
            1,
        ),
        (failure(404, "No such model."), "check --model", 1),
        (failure(400, "Too long.", "context_length_exceeded"), "rejected the request (400): Too long.", 1),
        (response(status="failed", error={"code": "server_error", "message": "Oops."}), "failed: Oops.", 5),
        (Raw(200, "<html>"), "check --base-url", 1),
        (completion(GOOD), "check --protocol", 1),
    ],
)
def test_other_failures_name_their_cause(reply, words, sent, waits):
    result, requests = author([lambda request: reply], env={"OPENAI_API_KEY": "sk-test-123456"})
    assert (result.exit_code, result.stdout, len(requests)) == (1, "", sent)
    assert words in result.stderr


def test_a_dead_or_slow_server(waits):
    with Loopback() as loopback:
        result = run_cli("author", "x", "--base-url", loopback.refusing().url("/v1"))
    assert result.exit_code == 1
    assert "cannot reach" in result.stderr
    result, requests = author([lambda request: time.sleep(1) or custom_call(GOOD)], "--timeout", 0.2)
    assert "--timeout" in result.stderr
    assert len(requests) <= 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x"], "OPENAI_API_KEY is not set"),
        (["x", "--base-url", "127.0.0.1:1"], "not an http or https URL"),
        ([], "one of DESCRIPTION"),
        (["x", "--file", "y"], "one of DESCRIPTION"),
        ([" "], "empty"),
        (["--file", "absent.txt"], "absent.txt"),
        (["x", "--allow", "status-onyl"], "did you mean"),
        (["x", "--target", "nmap"], "unknown target"),
        (["x", "--extra-body", "[]"], "JSON object"),
    ],
)
def test_wrong_usage(arguments, words):
    result = run_cli("author", *arguments)
    assert result.exit_code == 2
    assert words in result.stderr


def test_giving_up_keeps_the_best_draft_where_no_command_picks_it_up():
    script = [custom_call(text) for text in (MISTYPED, SLOPPY, "rule {", GOOD)]
    result, requests = author(script, "--turns", 3, "-o", "out")
    assert (result.exit_code, len(requests)) == (1, 3)
    [draft] = Path("out").iterdir()
    assert draft.name == "admin-page.pql.draft"
    assert draft.read_text().startswith(
        "# DRAFT, not accepted: no rule was accepted in 3 turns\n# - warning["
    )
    assert draft.read_text().endswith(SLOPPY)
    assert run_cli("compile", "out", "--target", "nuclei").stdout == ""


def test_a_failure_in_mid_loop_keeps_the_draft():
    result, _ = author([custom_call(UNTESTED), failure(401, "Expired.")])
    assert result.exit_code == 1
    assert result.stdout.startswith("# DRAFT")
    assert result.stdout.endswith(UNTESTED)


def test_a_draft_cannot_drive_the_terminal():
    result, _ = author([custom_call("rule a {\x1b[2J")], "--turns", 1)
    assert result.stdout.endswith("rule a {\\x1b[2J\n")
    assert "\x1b" not in result.output


def test_writes_the_rule_laid_out_and_replaces_nothing():
    Path("out").mkdir()
    Path("out/git-config.pql").write_text("mine")
    result, _ = author([custom_call(GOOD.replace("\n\n", "\n"))], "-o", "out")
    assert (result.exit_code, result.stdout) == (0, "")
    assert Path("out/git-config.pql").read_text() == "mine"
    assert Path("out/git-config-2.pql").read_text() == GOOD.replace("git-config", "git-config-2")


def test_a_models_id_cannot_steer_the_write():
    author([custom_call(GOOD.replace("git-config", "../../escaped"))], "--turns", 1, "-o", "a/b")
    assert [str(path) for path in Path().rglob("*.*")] == ["a/b/rule.pql.draft"]


def test_an_unwritable_folder_is_found_before_anything_is_paid_for():
    Path("file").write_text("")
    result, requests = author([custom_call(GOOD)], "-o", "file/out")
    assert (result.exit_code, requests) == (2, [])


def test_a_needed_waiver_is_written_into_the_rule():
    changing = GOOD.replace("GET", "DELETE")
    assert author([custom_call(changing)], "--turns", 1)[0].exit_code == 1
    result, _ = author(
        [custom_call(changing)], "--allow", "undeclared-state-change", "--allow", "status-only"
    )
    assert result.stdout == changing.replace("medium\n", 'medium\n  allow: ["undeclared-state-change"]\n')
    assert run_cli("check", "--strict", "-", input=result.stdout).exit_code == 0


def test_reads_an_advisory_as_it_was_saved():
    Path("advisory.txt").write_bytes("Café\r\nflaw".encode("utf-16"))
    with scripted(custom_call(GOOD), custom_call(GOOD)) as server:
        run_cli("author", "--file", "advisory.txt", "--base-url", server.url, "--target", "xray")
        run_cli("author", "-", input="piped", env={"OPENAI_BASE_URL": server.url})
    assert [request["input"][0]["content"] for request in server.requests] == ["Café\nflaw", "piped"]
    assert server.requests[0]["tools"] == [custom_tool("xray", fragments=OFFERED)]
