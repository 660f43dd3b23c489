"""A model's reply as the next request carries it.

It goes back as it came, since servers keep state in fields of their own: DeepSeek in `reasoning_content`,
Gemini in a call's `extra_content`. Only what a server would refuse is changed.
"""

import json
from collections.abc import Mapping, Sequence

from policyql.llm.endpoint import Json
from policyql.llm.extraction import PROBE_TOOL_NAME, TOOL_NAME


def with_calls(message: Json, calls: Sequence[tuple[Json, str | None]]) -> Json:
    """A chat message, given each of its tool calls and the text that was found in it."""
    mended = [_well_formed(call, rule, f"call_{index}") for index, (call, rule) in enumerate(calls)]
    return {"role": "assistant", **message, "tool_calls": mended}


def without_calls(message: Json) -> Json:
    """A chat message whose calls will get no result. An empty list of calls is refused too."""
    kept = {name: value for name, value in message.items() if name != "tool_calls" or value is None}
    return {"role": "assistant", **kept}


def output_items(items: Sequence[Json]) -> list[Json]:
    """The output of a response that the server did not store."""
    kept = [item for item in items if not _is_lost_reasoning(item)]
    if len(kept) < len(items):
        # An id would refer to the reasoning that is left out.
        kept = [{name: value for name, value in item.items() if name != "id"} for item in kept]
    # Reasoning is refused without the item that it led to.
    while kept and kept[-1].get("type") == "reasoning":
        kept.pop()
    return kept


def is_call(item: Json) -> bool:
    """For an item of a response's output."""
    return item.get("type") in ("custom_tool_call", "function_call") and bool(item.get("call_id"))


def tool_results(said: Sequence[Json], feedback: str, answers: Mapping[int, str]) -> list[Json]:
    """A result for each call in `said`, because servers refuse an unanswered call.

    `answers` has those of the probes, by the position of their calls. Every other call gets the feedback.
    """
    results: list[Json] = []
    for item in said:
        if is_call(item):
            output = answers.get(len(results), feedback)
            results.append({"type": f"{item['type']}_output", "call_id": item["call_id"], "output": output})
        elif item.get("role") == "assistant" and isinstance(calls := item.get("tool_calls"), list):
            for call in (call for call in calls if isinstance(call, dict)):
                content = answers.get(len(results), feedback)
                results.append({"role": "tool", "tool_call_id": call.get("id"), "content": content})
    return results


def _is_lost_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _well_formed(call: Json, rule: str | None, spare_id: str) -> Json:
    call = call | {"id": call.get("id") or spare_id}
    if call.get("custom"):
        return {"type": "custom", **call}
    function = call["function"] if isinstance(call.get("function"), dict) else {}
    if not _is_json_object(function.get("arguments")):
        argument = "request" if function.get("name") == PROBE_TOOL_NAME else "rule"
        function = function | {"arguments": json.dumps({argument: rule or ""})}
    return {"type": "function", **call, "function": {"name": TOOL_NAME, **function}}


def _is_json_object(arguments: object) -> bool:
    try:
        return isinstance(arguments, str) and isinstance(json.loads(arguments), dict)
    except (ValueError, RecursionError):
        return False
