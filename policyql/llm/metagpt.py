"""MetaGPT 0.8: `register_tools` for a DataInterpreter, and the `WriteRule` Action for a Role.

Importing this imports MetaGPT's actions, which need its config2.yaml.
"""

import asyncio
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from metagpt.actions import Action
from metagpt.tools.tool_registry import TOOL_REGISTRY, register_tool
from pydantic import Field

from policyql.llm import tools
from policyql.llm.author import TURNS, TaskState
from policyql.llm.definitions import write_the_rule
from policyql.llm.examiner import Examiner
from policyql.llm.extraction import find_probes, find_rule, holds_rule
from policyql.llm.grants import PROBES, Addresses, Grants, granted
from policyql.llm.guide import guide
from policyql.llm.saving import chosen_id, file_text

__all__ = ["WriteRule", "register_tools"]

_TAGS = ["policyql", "security"]
_METHODS = ["__init__", "guide", "compile"]


def register_tools(
    *,
    tests: str | None = None,
    read_only: bool = False,
    exposed: Addresses = (),
    secured: Addresses = (),
    allow_intrusive: bool = False,
) -> list[str]:
    """Registers `check_rule` and `RuleCompiler`, and returns the value for `DataInterpreter(tools=...)`.

    The keywords are as for `handle_call`, and with servers `send_request` is registered too. They reach the
    interpreter's kernel through the environment, so call this before it starts.
    """
    terms: dict[str, Any] = {"tests": tests, "read_only": read_only, "allow_intrusive": allow_intrusive}
    for kind, addresses in (("exposed", exposed), ("secured", secured)):
        terms[kind] = [addresses] if isinstance(addresses, str) else list(addresses)
    grants = granted(**terms)
    # A server that cannot be reached is the operator's error, and is raised here.
    Examiner(None, (), grants)
    os.environ[tools.TERMS_VARIABLE] = json.dumps(terms)
    names = ["check_rule", "RuleCompiler", *(["send_request"] if grants.servers else [])]
    # MetaGPT writes each schema to a file that it never reads, by default over whatever has that name.
    with TemporaryDirectory() as scratch:
        schema = str(Path(scratch, "schema.yml"))
        register_tool(tags=_TAGS, schema_path=schema)(tools.check_rule)
        register_tool(tags=_TAGS, schema_path=schema, include_functions=_METHODS)(tools.RuleCompiler)
        if grants.servers:
            register_tool(tags=_TAGS, schema_path=schema)(tools.send_request)
    for name in names:
        # The model is told to import from this. MetaGPT gives the file's path, cut at any "metagpt" in it.
        tool = TOOL_REGISTRY.get_tool(name)
        tool.path = tool.schemas["tool_path"] = "policyql/llm/tools.py"
    # Not the tag: MetaGPT would take it for a folder, if one has that name.
    return names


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

    # These are as for `handle_call`.
    tests: str | None = None
    read_only: bool = False
    exposed: str | tuple[str, ...] = ()
    secured: str | tuple[str, ...] = ()
    allow_intrusive: bool = False
    project: Path | None = None
    probes: int = Field(default=PROBES, ge=0)
    # After a run, what its rule was accepted on.
    evidence: str | None = None

    async def run(self, messages: str | list[Any]) -> str:
        task = messages if isinstance(messages, str) else messages[-1].content
        work = TaskState(reason="no reply was accepted")
        grants = self._grants()
        examiner = await asyncio.to_thread(Examiner, self.target, self.allow, grants)
        system = f"{guide(self.target, grants=grants)}\n{write_the_rule(grants)}"
        # An action has no conversation, so each prompt repeats what the probes gave, and the last verdict.
        probed = last = ""
        while work.turns < self.turns and work.status != "accepted":
            reply = await self._aask(task + probed + last, [system])
            probes = find_probes(reply)[: examiner.probes_left]
            for probe in probes:
                probed += f"\n\nYour probe:\n{probe}\n{(await asyncio.to_thread(examiner.probe, probe)).text}"
            if probes and not holds_rule(reply):
                continue
            work.turns += 1
            text = find_rule(reply) or reply
            verdict = await asyncio.to_thread(examiner.judge, text, for_saving=True)
            work.consider(text, verdict)
            work.status = "accepted" if verdict.ok else "gave_up"
            self.evidence = verdict.evidence if verdict.ok else None
            last = f"\n\nYour last rule:\n{text}\n{verdict.text}"
        return file_text(work, chosen_id(work.text or ""), [self.target], self.allow, grants)

    def _grants(self) -> Grants:
        return granted(
            self.allow_policy, self.libraries, tests=self.tests, read_only=self.read_only,
            exposed=self.exposed, secured=self.secured, allow_intrusive=self.allow_intrusive,
            probes=self.probes, project=self.project,
        )  # fmt: skip
