"""How a conversation looks on the wire, for each kind of server. Nothing here sends anything."""

import json
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from policyql.diagnostics.render import printable
from policyql.llm import definitions, grammars
from policyql.llm.endpoint import Api, Json
from policyql.llm.extraction import TOOL_NAME, find_rule, rule_in_arguments, rule_in_input
from policyql.llm.guide import guide

PROTOCOLS = ("responses", "chat", "function", "xml", "text", "vllm", "llamacpp")
_CONSTRAINED = ("responses", "chat", "vllm", "llamacpp")


class Model(NamedTuple):
    name: str = "gpt-5"
    protocol: str = "responses"
    # "lark", "regex" or "none".
    grammar: str = "lark"
    max_output_tokens: int = 16_000
    reasoning_effort: str | None = None
    # Further fields of each request, such as a temperature.
    extra: Mapping[str, Any] = MappingProxyType({})

    @property
    def api(self) -> Api:
        return "responses" if self.protocol == "responses" else "chat"

    @property
    def constrained(self) -> bool:
        return self.grammar != "none" and self.protocol in _CONSTRAINED


class Submission(NamedTuple):
    """One reply, understood."""

    text: str | None = None
    # What stands for the reply in later requests, and the tool call that feedback answers.
    replay: Sequence[Json] = ()
    call_id: str | None = None
    cut_off: bool = False
    refusal: str = ""


class Exchange(NamedTuple):
    submission: Submission
    feedback: str


def instructions(model: Model, targets: Sequence[str]) -> str:
    if model.protocol in ("responses", "chat"):
        return definitions.CALL_THE_TOOL
    if model.protocol == "xml":
        return definitions.xml_prompt(targets)
    closing = definitions.CALL_THE_TOOL if model.protocol == "function" else definitions.WRITE_THE_RULE
    return f"{guide(targets, single_request=model.constrained and model.grammar == 'regex')}\n{closing}"


def request(
    model: Model, targets: Sequence[str], system: str, task: str, history: Sequence[Exchange]
) -> Json:
    """The arguments of the SDK's `create`. They hold the whole conversation, so no server has to."""
    turns: list[Json] = [{"role": "user", "content": task}]
    for submission, feedback in history:
        turns += [*submission.replay, _answer(model, submission.call_id, feedback)]
    fields: Json = {"model": model.name, **_tools(model, targets)}
    if model.api == "responses":
        fields |= {"instructions": system, "input": turns, "store": False}
        fields["max_output_tokens"] = model.max_output_tokens
        if model.reasoning_effort:
            fields["reasoning"] = {"effort": model.reasoning_effort}
    else:
        fields["messages"] = [{"role": "system", "content": system}, *turns]
        fields["max_completion_tokens"] = model.max_output_tokens
        if model.reasoning_effort:
            fields["reasoning_effort"] = model.reasoning_effort
    if extra := _server_grammar(model) | dict(model.extra):
        fields["extra_body"] = extra
    return fields


def _tools(model: Model, targets: Sequence[str]) -> Json:
    choice: object
    if model.protocol == "function":
        # Several servers take only a word here.
        tool, choice = definitions.function_tool(), "required"
    elif model.protocol in ("responses", "chat"):
        tool = definitions.custom_tool(targets, api=model.api, grammar=model.grammar)
        named = {"name": TOOL_NAME}
        choice = {"type": "custom", **(named if model.api == "responses" else {"custom": named})}
    else:
        return {}
    return {"tools": [tool], "tool_choice": choice, "parallel_tool_calls": False}


def _server_grammar(model: Model) -> Json:
    if model.constrained and model.protocol == "vllm":
        field = "grammar" if model.grammar == "lark" else "regex"
        return {"structured_outputs": {field: grammars.definition(model.grammar)}}
    if model.constrained and model.protocol == "llamacpp":
        return {"grammar": grammars.gbnf(model.grammar)}
    return {}


def _answer(model: Model, call_id: str | None, feedback: str) -> Json:
    if call_id is None:
        tagged = f"<{definitions.RESULT_TAG}>\n{feedback}\n</{definitions.RESULT_TAG}>"
        return {"role": "user", "content": tagged if model.protocol == "xml" else feedback}
    if model.api == "responses":
        return {"type": "custom_tool_call_output", "call_id": call_id, "output": feedback}
    return {"role": "tool", "tool_call_id": call_id, "content": feedback}


def read(model: Model, reply: Json, find: Callable[[str], str | None] = find_rule) -> Submission:
    if fault := _object(reply.get("error")):
        return _refused(f"{fault.get('code')}: {fault.get('message')}")
    return _read_response(reply) if model.api == "responses" else _read_completion(model, reply, find)


def tokens_used(reply: Json) -> tuple[int, int]:
    """Input and output tokens; 0 where the server does not say."""
    usage = _object(reply.get("usage"))
    counts = {name: value for name, value in usage.items() if type(value) is int}
    return (
        counts.get("input_tokens", counts.get("prompt_tokens", 0)),
        counts.get("output_tokens", counts.get("completion_tokens", 0)),
    )


def _read_response(reply: Json) -> Submission:
    items = _objects(reply.get("output"))
    parts = [
        part for item in items if item.get("type") == "message" for part in _objects(item.get("content"))
    ]
    if refusals := [part for part in parts if part.get("type") == "refusal"]:
        return _refused(_text(refusals[0].get("refusal")) or "no reason given")
    if _object(reply.get("incomplete_details")).get("reason") == "content_filter":
        return _refused("content_filter")
    if reply.get("status", "completed") != "completed" or any(i.get("status") == "incomplete" for i in items):
        return Submission(cut_off=True)
    for index, call in enumerate(items):
        if call.get("type") == "custom_tool_call" and (call_id := _text(call.get("call_id"))):
            replay = items[: index + 1]
            # Unstored reasoning can be sent back only in its encrypted form, and an id would refer to it.
            if any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in replay):
                replay = [{key: call.get(key) for key in ("type", "call_id", "name", "input")}]
            return Submission(rule_in_input(_text(call.get("input"))), replay, call_id)
    content = "".join(_text(part.get("text")) for part in parts)
    return Submission(find_rule(content), [_said(content)])


def _read_completion(model: Model, reply: Json, find: Callable[[str], str | None]) -> Submission:
    choice = next(iter(_objects(reply.get("choices"))), {})
    message = _object(choice.get("message"))
    if message.get("refusal") or choice.get("finish_reason") == "content_filter":
        return _refused(_text(message.get("refusal")) or "content_filter")
    if choice.get("finish_reason") in ("length", "abort"):
        # Some chat templates insist that the roles alternate.
        return Submission(replay=[_said("")], cut_off=True)
    for call in _objects(message.get("tool_calls")):
        if custom := _object(call.get("custom")):
            text: str | None = rule_in_input(_text(custom.get("input")))
        else:
            text = rule_in_arguments(_object(call.get("function")).get("arguments"))
        if text is not None:
            return _called(model, text, _text(call.get("id")) or "call_0")
    content = message.get("content")
    content = _text(content) or "".join(_text(part.get("text")) for part in _objects(content))
    if text := find(content):
        return Submission(text, [_said(content)])
    text = find(_text(message.get("reasoning_content") or message.get("reasoning")))
    return Submission(text, [_said(text or content)])


def _called(model: Model, text: str, call_id: str) -> Submission:
    """The call is replayed in good form, because servers refuse broken JSON in the history."""
    call: Json
    if model.protocol == "chat":
        call = {"type": "custom", "custom": {"name": TOOL_NAME, "input": _sendable(text)}}
    elif model.protocol == "function":
        call = {"type": "function", "function": {"name": TOOL_NAME, "arguments": json.dumps({"rule": text})}}
    else:
        return Submission(text, [_said(text)])
    message = {"role": "assistant", "content": None, "tool_calls": [{"id": call_id, **call}]}
    return Submission(text, [message], call_id)


def _refused(reason: str) -> Submission:
    return Submission(refusal=printable(" ".join(reason.split())[:300]))


def _said(content: str) -> Json:
    return {"role": "assistant", "content": _sendable(content) or "(no complete reply)"}


def _sendable(text: str) -> str:
    """Unescaping a model's JSON can leave half of a surrogate pair."""
    return text.encode(errors="replace").decode()


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
