"""What today's servers need and how they fail: the real `openai` SDK against a scripted loopback server."""

import hashlib
import inspect
import json
import re
import time
from email.utils import formatdate
from pathlib import Path
from typing import get_args

import pytest
from openai.types.responses import ResponseError
from openai.types.responses.response import IncompleteDetails
from openai.types.shared import chat_model

from policyql.llm import DEFAULT_MODEL, definitions, endpoint, grammars, protocols
from policyql.llm.protocols import PROTOCOLS
from tests.llm.scripted import (
    GOOD,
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
from tests.llm.test_author import author
from tests.llm.test_batch import run_batch, write_tasks
from tests.support import ROOT, run_cli

KEY = {"OPENAI_API_KEY": "sk-test-123456"}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(endpoint, "sleep", asked.append)
    return asked


def failed(code, message="It went wrong."):
    return response(status="failed", error={"code": code, "message": message})


def message_of(reply):
    return reply["choices"][0]["message"]


def with_state(reply):
    """Adds the fields in which servers keep their state, and one that nobody knows yet."""
    if "output" in reply:
        reply["output"][-1]["novel"] = {"a": [1, None]}
        return reply
    message_of(reply).update(reasoning_content="Let me see.", refusal=None, novel={"a": [1, None]})
    for call in message_of(reply).get("tool_calls", ()):
        call["extra_content"] = {"google": {"thought_signature": "c2ln"}}
    return reply


def test_the_sdk_lists_the_default_model_and_announces_no_end_for_it():
    listing, _, deprecated = inspect.getsource(chat_model).partition("Deprecated values")
    assert f'"{DEFAULT_MODEL}"' in listing
    assert '"gpt-5"' in deprecated, "the SDK no longer lists retired models in this form"
    assert f'"{DEFAULT_MODEL}"' not in deprecated, "choose another default"


def test_the_default_model_is_declared_once():
    sources = [path for top in ("policyql", "examples", "benchmarks") for path in (ROOT / top).rglob("*.py")]
    assert [path.name for path in sources if re.search(r'"gpt-\d', path.read_text())] == ["definitions.py"]
    manual = (ROOT / "docs/models.md").read_text()
    assert f"| `--model` | `{DEFAULT_MODEL}` |" in manual
    assert "--model gpt" not in manual


@pytest.mark.parametrize(
    ("options", "effort"),
    [
        ("function", "none"),
        ("function --model openai/gpt-5.6-luna", "none"),
        ("function --reasoning-effort low", "low"),
        ("function --model deepseek-reasoner", None),
        ("xml", None),
    ],
)
def test_function_tools_switch_reasoning_off_only_where_they_must(options, effort):
    _, [request] = author([completion(GOOD)], "--protocol", *options.split())
    assert request.get("reasoning_effort") == effort


def test_the_tool_choice_can_be_relaxed():
    _, [request] = author(
        [completion(GOOD)], "--protocol", "function", "--extra-body", '{"tool_choice":"auto"}'
    )
    assert request["tool_choice"] == "auto"


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("cached", [False, True])
def test_a_reply_goes_back_as_it_came(protocol, cached):
    reply = with_state(submitting(protocol, UNTESTED))
    with scripted(reply, submitting(protocol, GOOD)) as server:
        command = ["author", "x", "--base-url", server.url, "--protocol", protocol, "--cache", "kept"]
        if cached:
            run_cli(*command, "--turns", 1)
        result = run_cli(*command)
    assert (result.stdout, "1 from the cache" in result.stderr) == (GOOD, cached)
    _, second = server.requests
    if protocol == "responses":
        assert second["input"][1:-1] == reply["output"]
    else:
        assert second["messages"][2:-1] == [message_of(reply)]


def test_every_call_goes_back_and_gets_a_result():
    reply = function_call("{ }")
    [call] = message_of(reply)["tool_calls"]
    second = {"name": "submit_rule", "arguments": json.dumps({"source": UNTESTED}, indent=1)}
    message_of(reply).update(content="Here.", tool_calls=[call, call | {"id": "b", "function": second}])
    _, requests = author([with_state(reply), completion(GOOD)], "--protocol", "function")
    said, *results = requests[1]["messages"][2:]
    assert said == message_of(reply)
    assert [result["tool_call_id"] for result in results] == ["call_1", "b"]


@pytest.mark.parametrize(
    "reply",
    [
        function_call(json.dumps({"rule": UNTESTED})[:-1]),
        function_call("{}"),
        completion("Which product?"),
        completion(None),
        completion("rule a {", "length"),
    ],
    ids=["broken JSON", "empty call", "no rule", "no content", "cut off"],
)
def test_a_mended_or_useless_reply_keeps_the_servers_state(reply):
    _, requests = author([with_state(reply), completion(GOOD)], "--protocol", "function")
    said = requests[1]["messages"][2]
    assert said["reasoning_content"] == "Let me see."
    signatures = [[c["extra_content"] for c in m.get("tool_calls", ())] for m in (said, message_of(reply))]
    assert signatures[0] == signatures[1]


def test_reasoning_in_plain_text_and_a_message_go_back_to_the_responses_api():
    thought = {"type": "reasoning", "id": "r", "content": [{"type": "reasoning_text", "text": "Hm."}]}
    said = {"type": "message", "id": "m", "content": [{"type": "output_text", "text": UNTESTED}]}
    _, requests = author([response(thought, said), custom_call(GOOD)])
    assert requests[1]["input"][1:-1] == [thought, said]


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


# Of the two requests below, as the first release sent them. A changed guide or grammar is a new request, so
# the test puts that release's own in their place. All else in a cache's key must stay as it was.
RELEASED_PROMPT = json.loads(Path(__file__).with_name("released-prompt.json").read_text())
RELEASED_REQUESTS = {
    "responses": "97e175d0d3226b18",
    "chat": "968eaf225646a9e4",
    "function": "c9ced4009eb5291c",
    "xml": "e79e36e377258a48",
    "text": "26b890267adbc2fb",
    "vllm": "4ffc674b47ce9b8d",
    "llamacpp": "215ff682994d38f8",
}


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_cache_of_the_first_release_still_answers_every_turn(protocol, monkeypatch):
    for module in (definitions, protocols):
        monkeypatch.setattr(module, "guide", lambda *_, **__: RELEASED_PROMPT["guide"])
    monkeypatch.setattr(grammars, "definition", lambda *_: RELEASED_PROMPT["lark"])
    monkeypatch.setattr(grammars, "gbnf", lambda *_: RELEASED_PROMPT["gbnf"])
    replies = [submitting(protocol, text) for text in (UNTESTED, GOOD)]
    with scripted(*replies) as server:
        command = ["author", "a published .git folder", "--base-url", server.url, "--model", "gpt-5"]
        run_cli(*command, "--protocol", protocol)
        assert digest(server.requests)[:16] == RELEASED_REQUESTS[protocol]
        Path("kept").mkdir()
        for sent, reply in zip(server.requests, replies, strict=True):
            extra = {name: sent.pop(name) for name in ("grammar", "structured_outputs") if name in sent}
            api = "responses" if protocol == "responses" else "chat"
            key = [server.url, api, sent | ({"extra_body": extra} if extra else {})]
            # That release kept a chat server's own fields in the entry, but left them out of the next key.
            kept = with_state(reply) if api == "chat" else reply
            entry = {"format": 1, "digest": digest([key, kept]), "reply": kept}
            Path(f"kept/{digest([1, key])}.json").write_text(json.dumps(entry))
        result = run_cli(*command, "--protocol", protocol, "--cache", "kept")
    assert (result.stdout, len(server.requests)) == (GOOD, 2)
    assert "2 turns (2 from the cache)" in result.stderr


SDK_CODES = get_args(ResponseError.model_fields["code"].annotation)


@pytest.mark.parametrize("code", [code for code in SDK_CODES if "policy" in code or "prompt" in code])
@pytest.mark.parametrize(
    "shape",
    [failed, lambda code: failure(403, "No.", code), lambda code: Raw(400, [{"error": {"type": code}}])],
    ids=["in a reply", "403", "in a list"],
)
def test_each_policy_of_the_sdk_is_a_refusal_that_ends_one_task(code, shape):
    write_tasks("a", "b")
    with scripted(shape(code), custom_call(GOOD)) as server:
        _, records = run_batch(server, "--concurrency", 1)
    assert [record["status"] for record in records] == ["refused", "accepted"]
    assert code in records[0]["reason"]


def test_a_refusal_gives_its_explanation_and_never_the_key():
    reply = failed("misalignment_policy_violation", "Blocked for sk-test-123456.")
    reply["error"]["misalignment"] = {"detailed_explanation": "It moves data."}
    result, _ = author([reply], env=KEY)
    assert "misalignment_policy_violation: Blocked for ***. It moves data." in result.stderr
    assert "100 tokens in" in result.stderr


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (failure(402, "Top up."), "quota is used up: Top up."),
        (failure(400, "Top up.", "billing_not_active"), "quota is used up"),
        (failure(429, "Top up.", "project_spend_limit_exceeded"), "quota is used up"),
        (Raw(200, {"error": {"code": 402, "message": "Top up."}}), "quota is used up"),
        (failure(403, "Not in your region."), "denied access (403): Not in your region."),
        (failure(403, "Revoked.", "invalid_api_key"), "OPENAI_API_KEY"),
        (failed("data_residency_mismatch"), "data_residency_mismatch"),
    ],
)
def test_what_every_task_would_meet_stops_a_batch(reply, words):
    write_tasks("a", "b")
    with scripted(reply, custom_call(GOOD)) as server:
        result, records = run_batch(server, "--concurrency", 1)
    assert ([record["status"] for record in records], len(server.requests)) == (["stopped"] * 2, 1)
    assert words in result.stderr
    assert ("KEY" in result.stderr) == ("KEY" in words)


@pytest.mark.parametrize(
    ("protocol", "reply"),
    [
        ("responses", failed("server_error")),
        ("responses", failed("rate_limit_exceeded")),
        ("text", {"error": {"code": 503, "message": "Busy."}}),
        ("text", {"choices": [{"finish_reason": "error", "error": {"code": 502, "message": "Gone."}}]}),
    ],
)
def test_a_passing_failure_inside_a_reply_is_tried_again(protocol, reply, waits):
    script = [Raw(200, reply, [("Retry-After", "3")]), submitting(protocol, GOOD)]
    result, _ = author(script, "--protocol", protocol, "--turns", 1)
    assert (result.stdout, waits) == (GOOD, [3])


@pytest.mark.parametrize("reply", [failed("invalid_image"), failed(["odd"]), response(status="failed")])
def test_another_failure_inside_a_reply_ends_the_task_and_is_not_kept(reply):
    result, requests = author([reply, custom_call(GOOD)], "--cache", "kept")
    assert (result.exit_code, len(requests), Path("kept").exists()) == (1, 1, False)
    assert "the server failed: " in result.stderr


@pytest.mark.parametrize(("ahead", "least", "most"), [(60, 50, 60), (-60, 0.3, 0.5)])
def test_retry_after_may_be_a_date(ahead, least, most, waits):
    def limited(request):
        if waits:
            return custom_call(GOOD)
        return failure(429, "Slow.", headers=[("Retry-After", formatdate(time.time() + ahead, usegmt=True))])

    assert author([limited])[0].stdout == GOOD
    [wait] = waits
    assert least < wait <= most


def incomplete(reason):
    return custom_call(GOOD) | {"status": "incomplete", "incomplete_details": {"reason": reason}}


SDK_REASONS = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])


@pytest.mark.parametrize(
    ("protocol", "reason", "reply"),
    [
        *(
            ("responses", why, incomplete(why))
            for why in SDK_REASONS
            if why not in ("max_output_tokens", "content_filter")
        ),
        ("responses", "cancelled", custom_call(GOOD) | {"status": "cancelled"}),
        ("text", "abort", completion(GOOD, "abort")),
    ],
)
def test_only_the_output_limit_is_called_that(protocol, reason, reply):
    result, requests = author([reply, reply], "--protocol", protocol, "--turns", 2)
    assert (result.exit_code, result.stdout) == (1, "")
    assert f"2 left incomplete ({reason})" in result.stderr
    assert not re.search("output limit|max-output-tokens", result.stderr + json.dumps(requests[1]))


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ([{"error": {"code": 400, "message": "Bad field.", "status": "INVALID_ARGUMENT"}}], "Bad field."),
        ({"detail": [{"loc": ["body"], "msg": "One."}, {"msg": "Two."}]}, "One.; Two."),
        ({"error": "Plain."}, "Plain."),
        ([{"odd": None}], '[{"odd": null}]'),
        ("", "no reason given"),
    ],
)
def test_an_error_of_any_shape_is_shown_as_words(body, words):
    result, _ = author([Raw(400, body)])
    assert f"rejected the request (400): {words}\n" in result.stderr
