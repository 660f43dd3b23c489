"""How a conversation looks on the wire, for each kind of server. Nothing here sends anything."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from policyql.diagnostics.render import printable
from policyql.llm import definitions, grammars, replay
from policyql.llm.endpoint import Api, Json
from policyql.llm.extraction import (
    PROBE_TOOL_NAME,
    TOOL_NAME,
    find_probes,
    find_rule,
    holds_rule,
    probe_in_arguments,
    rule_in_arguments,
    rule_in_input,
)
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import guide
from policyql.llm.selection import choose_fragments

PROTOCOLS = ("responses", "chat", "function", "xml", "text", "vllm", "llamacpp")
_CONSTRAINED = ("responses", "chat", "vllm", "llamacpp")
# These reason by default, but on Chat Completions they take function tools only if told not to.
_FUNCTIONS_WITHOUT_REASONING = re.compile(r"\bgpt-5\.6\b")
_UNFINISHED_COMPLETIONS = ("abort", "error", "insufficient_system_resource")
# The Responses API's name for it, used for both APIs.
OUTPUT_LIMIT = "max_output_tokens"


class Model(NamedTuple):
    name: str = definitions.DEFAULT_MODEL
    protocol: str = "responses"
    # "lark", "regex" or "none".
    grammar: str = "lark"
    max_output_tokens: int = 16_000
    reasoning_effort: str | None = None
    # Further fields of each request, such as a temperature.
    extra: Mapping[str, Any] = MappingProxyType({})
    # The fragments of the language to offer. None leaves the choice to `choose_fragments`.
    fragments: Collection[str] | None = None
    grants: Grants = NO_GRANTS

    @property
    def api(self) -> Api:
        return "responses" if self.protocol == "responses" else "chat"

    @property
    def constrained(self) -> bool:
        return self.grammar != "none" and self.protocol in _CONSTRAINED

    @property
    def grammar_admits_probe(self) -> bool:
        """Whether one grammar constrains the whole message, which may then be a rule or a probe."""
        return self.grants.offers_probes and self.constrained and self.protocol in ("vllm", "llamacpp")


class Submission(NamedTuple):
    """One reply, understood."""

    text: str | None = None
    # What stands for the reply in later requests: the reply as it came, and its gist for the cache's key.
    replay: Sequence[Json] = ()
    gist: Sequence[Json] = ()
    # Why the reply is not complete, such as `OUTPUT_LIMIT`.
    cut_off: str = ""
    refusal: str = ""
    # The requests that it wants sent, each after the position of its call among the reply's calls.
    probes: Sequence[tuple[int, str]] = ()


class Turn(NamedTuple):
    submission: Submission
    feedback: str
    # What each probe gave, by the position of its call.
    answers: Mapping[int, str] = MappingProxyType({})


def instructions(model: Model, targets: Sequence[str]) -> str:
    if model.protocol in ("responses", "chat"):
        return definitions.call_the_tools(model.grants)
    if model.protocol == "xml":
        return definitions.xml_prompt(targets, model.fragments, model.grants)
    closing = definitions.call_the_tools if model.protocol == "function" else definitions.write_the_rule
    single_request = model.constrained and model.grammar == "regex"
    lesson = guide(targets, single_request=single_request, fragments=model.fragments, grants=model.grants)
    return f"{lesson}\n{closing(model.grants)}"


def request(model: Model, targets: Sequence[str], system: str, task: str, history: Sequence[Turn]) -> Json:
    """The arguments of the SDK's `create`. They hold the whole conversation, so no server has to."""
    if model.protocol == "function" and _FUNCTIONS_WITHOUT_REASONING.search(model.name):
        model = model._replace(reasoning_effort=model.reasoning_effort or "none")
    return _request(model, targets, system, task, [(turn.submission.replay, turn) for turn in history])


def identity(model: Model, targets: Sequence[str], system: str, task: str, history: Sequence[Turn]) -> Json:
    """The request as the cache knows it: what the user chose, and what each side said.

    It leaves out what is there only to suit a server, so that mending that costs nobody their cache.
    """
    return _request(model, targets, system, task, [(turn.submission.gist, turn) for turn in history])


def _request(
    model: Model,
    targets: Sequence[str],
    system: str,
    task: str,
    history: Sequence[tuple[Sequence[Json], Turn]],
) -> Json:
    turns: list[Json] = [{"role": "user", "content": task}]
    for said, turn in history:
        results = replay.tool_results(said, turn.feedback, turn.answers)
        turns += [*said, *(results or [_user_feedback(model, turn)])]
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
    if extra := _server_grammar(model, targets) | dict(model.extra):
        fields["extra_body"] = extra
    return fields


def _tools(model: Model, targets: Sequence[str]) -> Json:
    choice: object
    if model.protocol == "function":
        # Several servers take only a word here.
        tool, choice = definitions.function_tool(), "required"
    elif model.protocol in ("responses", "chat"):
        fragments = choose_fragments(targets, named=model.fragments, grants=model.grants)
        tool = definitions.tool_with(targets, model.api, model.grammar, fragments, model.grants)
        named = {"name": TOOL_NAME}
        choice = {"type": "custom", **(named if model.api == "responses" else {"custom": named})}
    else:
        return {}
    if model.grants.offers_probes:
        return {"tools": [tool, _probe_tool(model)], "tool_choice": "required", "parallel_tool_calls": False}
    return {"tools": [tool], "tool_choice": choice, "parallel_tool_calls": False}


def _probe_tool(model: Model) -> Json:
    if model.protocol == "function":
        return definitions.probe_function_tool()
    return definitions.probe_tool(api=model.api, grammar=model.grammar)


def _server_grammar(model: Model, targets: Sequence[str]) -> Json:
    fragments = choose_fragments(targets, named=model.fragments, grants=model.grants)
    if model.grammar_admits_probe:
        fragments |= {grammars.PROBE}
    if model.constrained and model.protocol == "vllm":
        field = "grammar" if model.grammar == "lark" else "regex"
        return {"structured_outputs": {field: grammars.definition(model.grammar, fragments)}}
    if model.constrained and model.protocol == "llamacpp":
        return {"grammar": grammars.gbnf(model.grammar, fragments)}
    return {}


def _user_feedback(model: Model, turn: Turn) -> Json:
    feedback = "\n\n".join(filter(None, [*turn.answers.values(), turn.feedback]))
    tagged = f"<{definitions.RESULT_TAG}>\n{feedback}\n</{definitions.RESULT_TAG}>"
    return {"role": "user", "content": tagged if model.protocol == "xml" else feedback}


def read(model: Model, reply: Json, find: Callable[[str], str | None] = find_rule) -> Submission:
    if fault := _object(reply.get("error")):
        return _refused(f"{fault.get('code')}: {fault.get('message')}")
    said = _read_response(reply) if model.api == "responses" else _read_completion(model, reply, find)
    if not model.grants.offers_probes or said.refusal or said.cut_off:
        return said
    return _with_probes(said)


def _with_probes(said: Submission) -> Submission:
    """Tells the reply's probes from its rule. It may hold several calls, though it was asked not to."""
    calls = [item for item in said.replay if replay.is_call(item)]
    calls += [call for item in said.replay for call in _objects(item.get("tool_calls"))]
    if not calls:
        content = "".join(_text(item.get("content")) for item in said.gist)
        probes = list(enumerate(find_probes(content)))
        text = said.text if not probes or holds_rule(said.text or "") else None
        return said._replace(text=text, probes=probes)
    texts = [_probe_in_call(call) for call in calls]
    probes = [(position, text) for position, text in enumerate(texts) if text is not None]
    if not probes:
        return said
    rules = (_rule_in_call(call) for call, text in zip(calls, texts, strict=True) if text is None)
    return said._replace(text=next(filter(None, rules), None), gist=said.replay, probes=probes)


def _called_tool(call: Json) -> Json:
    """The part of a call that has the name and the input, in either API."""
    return _object(call.get("custom")) or _object(call.get("function")) or call


def _probe_in_call(call: Json) -> str | None:
    tool = _called_tool(call)
    if tool.get("name") != PROBE_TOOL_NAME:
        return None
    return _text(tool.get("input")) or probe_in_arguments(tool.get("arguments"))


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
    reason = _text(_object(reply.get("incomplete_details")).get("reason"))
    if reason == "content_filter":
        return _refused("content_filter")
    status = reply.get("status", "completed")
    if status != "completed" or any(item.get("status") == "incomplete" for item in items):
        other_status = "" if status in ("completed", "incomplete") else _text(status)
        return Submission(cut_off=_one_line(reason or other_status) or "no reason given")
    for index, call in enumerate(items):
        if call.get("type") == "custom_tool_call" and _text(call.get("call_id")):
            gist = items[: index + 1]
            # Reasoning that was not sent to us cannot be replayed, and the call's id refers to it.
            if any(item.get("type") == "reasoning" and not item.get("encrypted_content") for item in gist):
                gist = [{key: call.get(key) for key in ("type", "call_id", "name", "input")}]
            return Submission(rule_in_input(_text(call.get("input"))), replay.output_items(items), gist)
    content = "".join(_text(part.get("text")) for part in parts)
    gist = [_said(content)]
    return Submission(find_rule(content), replay.output_items(items) if content else gist, gist)


def _read_completion(model: Model, reply: Json, find: Callable[[str], str | None]) -> Submission:
    choice = next(iter(_objects(reply.get("choices"))), {})
    message, finish = _object(choice.get("message")), _text(choice.get("finish_reason"))
    if message.get("refusal") or finish.startswith("content_filter"):
        return _refused(_text(message.get("refusal")) or finish)
    if finish == "length" or finish in _UNFINISHED_COMPLETIONS:
        # Some chat templates insist that the roles alternate.
        said = _said("")
        reason = OUTPUT_LIMIT if finish == "length" else finish
        return Submission(None, [replay.without_calls(message) | said], [said], cut_off=reason)
    calls = [
        (call, _probe_in_call(call) or _rule_in_call(call)) for call in _objects(message.get("tool_calls"))
    ]
    text, gist = _gist(model, message, calls, find)
    if calls and model.protocol in ("chat", "function"):
        return Submission(text, [replay.with_calls(message, calls)], [gist])
    # Servers refuse a message with no content, and a call where no tool was offered.
    stand_in = gist if calls or not message.get("content") else {}
    return Submission(text, [replay.without_calls(message) | stand_in], [gist])


def _rule_in_call(call: Json) -> str | None:
    tool = _called_tool(call)
    if _object(call.get("custom")) or "input" in tool:
        return rule_in_input(_text(tool.get("input")))
    return rule_in_arguments(tool.get("arguments"))


def _gist(
    model: Model, message: Json, calls: Sequence[tuple[Json, str | None]], find: Callable[[str], str | None]
) -> tuple[str | None, Json]:
    """The rule, wherever the message holds it, and the plainest message that says the same."""
    for call, rule in calls:
        if rule is not None:
            return rule, _called(model, rule, _text(call.get("id")) or "call_0")
    content = message.get("content")
    content = _text(content) or "".join(_text(part.get("text")) for part in _objects(content))
    if text := find(content):
        return text, _said(content)
    text = find(_text(message.get("reasoning_content") or message.get("reasoning")))
    return text, _said(text or content)


def _called(model: Model, text: str, call_id: str) -> Json:
    call: Json
    if model.protocol == "chat":
        call = {"type": "custom", "custom": {"name": TOOL_NAME, "input": _sendable(text)}}
    elif model.protocol == "function":
        call = {"type": "function", "function": {"name": TOOL_NAME, "arguments": json.dumps({"rule": text})}}
    else:
        return _said(text)
    return {"role": "assistant", "content": None, "tool_calls": [{"id": call_id, **call}]}


def _refused(reason: str) -> Submission:
    return Submission(refusal=_one_line(reason) or "no reason given")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split())[:300])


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
