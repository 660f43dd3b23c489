"""MetaGPT 0.8: `register_tools` for a DataInterpreter, and the `WriteRule` Action for a Role.

Importing this imports MetaGPT's actions, which need its config2.yaml.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metagpt.actions import Action
from metagpt.tools.tool_registry import TOOL_REGISTRY, register_tool
from pydantic import Field

from policyql.llm import tools
from policyql.llm.author import TURNS, TaskState
from policyql.llm.definitions import WRITE_THE_RULE
from policyql.llm.extraction import find_rule
from policyql.llm.grants import granted
from policyql.llm.guide import guide
from policyql.llm.hidden import review_for_saving
from policyql.llm.saving import chosen_id, file_text

__all__ = ["WriteRule", "register_tools"]

_TAGS = ["policyql", "security"]
_METHODS = ["__init__", "guide", "compile"]
_NAMES = ("check_rule", "RuleCompiler")


def register_tools() -> list[str]:
    """Registers `check_rule` and `RuleCompiler`, and returns the value for `DataInterpreter(tools=...)`."""
    # MetaGPT writes each schema to a file that it never reads, by default over whatever has that name.
    with TemporaryDirectory() as scratch:
        schema = str(Path(scratch, "schema.yml"))
        register_tool(tags=_TAGS, schema_path=schema)(tools.check_rule)
        register_tool(tags=_TAGS, schema_path=schema, include_functions=_METHODS)(tools.RuleCompiler)
    for name in _NAMES:
        # The model is told to import from this. MetaGPT gives the file's path, cut at any "metagpt" in it.
        tool = TOOL_REGISTRY.get_tool(name)
        tool.path = tool.schemas["tool_path"] = "policyql/llm/tools.py"
    # Not the tag: MetaGPT would take it for a folder, if one has that name.
    return list(_NAMES)


class WriteRule(Action):  # type: ignore[misc]
    """Writes a rule for the latest message, and repairs it until it is accepted.

    Returns the rule, or after `turns` replies the best one under a `# DRAFT` comment.
    """

    name: str = "WriteRule"
    target: str = "nuclei"
    allow: tuple[str, ...] = ()
    turns: int = Field(default=TURNS, ge=1)
    allow_policy: bool = False
    # The rule's `use` lines then start at the working folder.
    libraries: tuple[Path, ...] = ()

    async def run(self, messages: str | list[Any]) -> str:
        task = prompt = messages if isinstance(messages, str) else messages[-1].content
        work = TaskState(reason="no reply was accepted")
        grants = granted(self.allow_policy, self.libraries)
        for _ in range(self.turns):
            reply = await self._aask(prompt, [f"{guide(self.target, grants=grants)}\n{WRITE_THE_RULE}"])
            text = find_rule(reply) or reply
            verdict = review_for_saving(text, self.target, self.allow, grants)
            work.consider(text, verdict)
            if verdict.ok:
                work.status = "accepted"
                break
            prompt = f"{task}\n\nYour last rule:\n{text}\n{verdict.text}"
        return file_text(work, chosen_id(work.text or ""), [self.target], self.allow, grants)
