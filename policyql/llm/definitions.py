"""The tool as each API and protocol presents it to a model."""

from collections.abc import Collection, Sequence
from typing import Any

from policyql.llm import grammars
from policyql.llm.extraction import PROBE_TOOL_NAME, TOOL_NAME
from policyql.llm.grants import NO_GRANTS, Addresses, Grants, LibraryPaths, granted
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
PROBE_SUMMARY = (
    "Sends one request to each of the operator's servers, and shows their answers and where they differ. "
    'Write one step with no `match`: `http probe { GET "/path" }`, perhaps with `header` and `body:` lines; '
    '`tcp probe { send: "PING\\r\\n" }`, perhaps with `read` lines; or `tls probe { }`. '
    "No cookie is kept from one request to the next."
)


def custom_tool(
    target: Targets = None,
    *,
    api: str = "responses",
    grammar: str = "lark",
    task: str | None = None,
    fragments: Collection[str] | None = None,
    allow_policy: bool = False,
    libraries: LibraryPaths = (),
    tests: str | None = None,
    read_only: bool = False,
    exposed: Addresses = (),
    secured: Addresses = (),
    allow_intrusive: bool = False,
) -> dict[str, Any]:
    """The definition to put in `tools=[...]`. Pass each call's input to `handle_call`.

    `target` leaves out what those scanners lack. `api` is "responses" or "chat". `grammar` is "lark",
    "regex" for rules of one request, or "none" for free text. `task`, the check in plain words, leaves out
    the fragments of the language that it does not ask for; `fragments` names the ones to keep instead.
    The other keywords tell the model of what `handle_call` will be given. No server is contacted.
    """
    _require_known(api, grammar)
    targets = target_list(target)
    grants = granted(
        allow_policy, libraries, tests=tests, read_only=read_only, exposed=exposed, secured=secured,
        allow_intrusive=allow_intrusive,
    )  # fmt: skip
    return tool_with(targets, api, grammar, choose_fragments(targets, task, fragments, grants), grants)


def probe_tool(*, api: str = "responses", grammar: str = "lark") -> dict[str, Any]:
    """The second tool, with which a model looks at the servers. Pass each call's input to `handle_probe`."""
    _require_known(api, grammar)
    pattern = grammars.PROBE_PATTERN
    definition = pattern if grammar == "regex" else f"start: PROBE\nPROBE: /{pattern}/\n"
    return _custom(PROBE_TOOL_NAME, PROBE_SUMMARY, api, grammar, definition)


def _require_known(api: str, grammar: str) -> None:
    if api not in ("responses", "chat"):
        raise ValueError(f"unknown api `{api}`; choose from responses, chat")
    if grammar not in GRAMMARS:
        raise ValueError(f"unknown grammar `{grammar}`; choose from {', '.join(GRAMMARS)}")


def tool_with(
    targets: Sequence[str], api: str, grammar: str, fragments: frozenset[str], grants: Grants
) -> dict[str, Any]:
    """As `custom_tool`, once the fragments are chosen and the libraries read."""
    definition = "" if grammar == "none" else grammars.definition(grammar, fragments)
    lesson = guide(targets, single_request=grammar == "regex", fragments=fragments, grants=grants)
    return _custom(TOOL_NAME, f"{_SUMMARY}\n\n{lesson}", api, grammar, definition)


def _custom(name: str, description: str, api: str, grammar: str, definition: str) -> dict[str, Any]:
    text_format: dict[str, Any] = {"type": "text"}
    if grammar != "none":
        fields = {"syntax": grammar, "definition": definition}
        text_format = {"type": "grammar", **(fields if api == "responses" else {"grammar": fields})}
    tool = {"name": name, "description": description, "format": text_format}
    return {"type": "custom", **(tool if api == "responses" else {"custom": tool})}


def function_tool() -> dict[str, Any]:
    """For Chat Completions. Servers limit a function's description, so the guide goes in the prompt."""
    return _function(TOOL_NAME, _SUMMARY, "rule", "The whole rule, from `rule` to its closing brace.")


def probe_function_tool() -> dict[str, Any]:
    return _function(
        PROBE_TOOL_NAME, PROBE_SUMMARY, "request", "The step, from its kind to its closing brace."
    )


def _function(name: str, description: str, argument: str, meaning: str) -> dict[str, Any]:
    parameters = {
        "type": "object",
        "properties": {argument: {"type": "string", "description": meaning}},
        "required": [argument],
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def call_the_tools(grants: Grants) -> str:
    """The instructions for a model with tool calling."""
    probing = f" First look at the servers by calling {PROBE_TOOL_NAME}, up to {grants.probes} times."
    return CALL_THE_TOOL + (probing if grants.offers_probes else "")


def write_the_rule(grants: Grants) -> str:
    """The instructions for a model whose whole message is its answer."""
    probing = (
        f" Before that, up to {grants.probes} times, you may answer with a probe alone. "
        f"A probe: {PROBE_SUMMARY}"
    )
    return WRITE_THE_RULE + (probing if grants.offers_probes else "")


def xml_prompt(
    targets: Sequence[str], fragments: Collection[str] | None = None, grants: Grants = NO_GRANTS
) -> str:
    """A system prompt for a model with no tool calling."""
    probing = (
        f"Before that, up to {grants.probes} times, you may write "
        f"<{PROBE_TOOL_NAME}>THE STEP</{PROBE_TOOL_NAME}> and wait for its result. {PROBE_SUMMARY}\n"
    )
    return (
        f"{guide(targets, fragments=fragments, grants=grants)}\n"
        f"{_TASK} Submit it between these tags, as plain text with no XML escapes:\n\n"
        f"<{TOOL_NAME}>\nTHE RULE\n</{TOOL_NAME}>\n\n"
        f"The verdict comes back in a <{RESULT_TAG}> tag. {_REPAIR}\n"
    ) + (probing if grants.offers_probes else "")
