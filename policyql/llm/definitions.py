"""The tool as each API and protocol presents it to a model."""

from collections.abc import Collection, Sequence
from typing import Any

from policyql.llm import grammars
from policyql.llm.extraction import TOOL_NAME
from policyql.llm.grants import NO_GRANTS, Grants, LibraryPaths, granted
from policyql.llm.guide import Targets, guide, target_list
from policyql.llm.selection import choose_fragments

DEFAULT_MODEL = "gpt-5.6-sol"
GRAMMARS = ("lark", "regex", "none")
RESULT_TAG = "result"

_TASK = "Write one PolicyQL rule for the check that the user describes."
_REPAIR = "If problems come back, fix them all and send the whole rule again."
CALL_THE_TOOL = f"{_TASK} Submit it by calling {TOOL_NAME}. {_REPAIR}"
WRITE_THE_RULE = f"{_TASK} Answer with the rule and nothing else. {_REPAIR}"
_SUMMARY = "Submits one PolicyQL rule. It is checked and tested, and the answer lists what to fix."


def custom_tool(
    target: Targets = None,
    *,
    api: str = "responses",
    grammar: str = "lark",
    task: str | None = None,
    fragments: Collection[str] | None = None,
    allow_policy: bool = False,
    libraries: LibraryPaths = (),
) -> dict[str, Any]:
    """The definition to put in `tools=[...]`. Pass each call's input to `handle_call`.

    `target` leaves out what those scanners lack. `api` is "responses" or "chat". `grammar` is "lark",
    "regex" for rules of one request, or "none" for free text. `task`, the check in plain words, leaves out
    the fragments of the language that it does not ask for; `fragments` names the ones to keep instead.
    `allow_policy` and `libraries` tell the model of what `handle_call` will be given.
    """
    if api not in ("responses", "chat"):
        raise ValueError(f"unknown api `{api}`; choose from responses, chat")
    if grammar not in GRAMMARS:
        raise ValueError(f"unknown grammar `{grammar}`; choose from {', '.join(GRAMMARS)}")
    targets, grants = target_list(target), granted(allow_policy, libraries)
    return tool_with(targets, api, grammar, choose_fragments(targets, task, fragments, grants), grants)


def tool_with(
    targets: Sequence[str], api: str, grammar: str, fragments: frozenset[str], grants: Grants
) -> dict[str, Any]:
    """As `custom_tool`, once the fragments are chosen and the libraries read."""
    text_format: dict[str, Any] = {"type": "text"}
    if grammar != "none":
        fields = {"syntax": grammar, "definition": grammars.definition(grammar, fragments)}
        text_format = {"type": "grammar", **(fields if api == "responses" else {"grammar": fields})}
    lesson = guide(targets, single_request=grammar == "regex", fragments=fragments, grants=grants)
    description = f"{_SUMMARY}\n\n{lesson}"
    tool = {"name": TOOL_NAME, "description": description, "format": text_format}
    return {"type": "custom", **(tool if api == "responses" else {"custom": tool})}


def function_tool() -> dict[str, Any]:
    """For Chat Completions. Servers limit a function's description, so the guide goes in the prompt."""
    rule = {"type": "string", "description": "The whole rule, from `rule` to its closing brace."}
    parameters = {
        "type": "object",
        "properties": {"rule": rule},
        "required": ["rule"],
        "additionalProperties": False,
    }
    function = {"name": TOOL_NAME, "description": _SUMMARY, "parameters": parameters}
    return {"type": "function", "function": function}


def xml_prompt(
    targets: Sequence[str], fragments: Collection[str] | None = None, grants: Grants = NO_GRANTS
) -> str:
    """A system prompt for a model with no tool calling."""
    return (
        f"{guide(targets, fragments=fragments, grants=grants)}\n"
        f"{_TASK} Submit it between these tags, as plain text with no XML escapes:\n\n"
        f"<{TOOL_NAME}>\nTHE RULE\n</{TOOL_NAME}>\n\n"
        f"The verdict comes back in a <{RESULT_TAG}> tag. {_REPAIR}\n"
    )
