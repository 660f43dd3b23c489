"""A template in the making.

Only a block that gets an answer runs extractors. What must be computed before a request is therefore an
entry of `variables:`, which nuclei evaluates afresh for each http request and after each call of a block.
So calling a block with no request in it computes them without sending anything:

    variables: {PAUSE: "{{wait_for(SECONDS)}}"}
    flow: set("SECONDS", 2); http("no-request"); set("SECONDS", 0); ...
"""

from collections import ChainMap, Counter
from typing import NamedTuple

from policyql import ir
from policyql.analysis.usage import Usage, leaves_of
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    Extractors,
    TemplateVariables,
)
from policyql.backends.nuclei.files import TemplateFile
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.evidence import Shown
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.requests.kinds import BLOCK_KINDS, block_kind
from policyql.backends.target import Document

# No step's name has a hyphen.
_IDLE = "no-request"


class StoredFinding(NamedTuple):
    """A finding of an earlier step, as the block that decides can read it."""

    finding: ir.Finding
    # DSL that says whether it held, given that its step matched. Empty if it must have.
    test: str
    values: list[Shown]


def hands_on_values(part: ir.Condition) -> bool:
    """Whether a step of this deciding part may leave a capture or a finding for a later one."""
    leaves = (leaf for leaf in leaves_of(part) if not leaf.standing.decides or leaf.standing.groups)
    return any(leaf.run.step.captures or leaf.run.step.findings for leaf in leaves)


class TemplateDraft:
    def __init__(self, prepared: PreparedRule, file: TemplateFile, usage: Usage) -> None:
        self.rule = rule = prepared.rule
        self.meta = prepared.meta
        self.judge_every_hop = prepared.judge_every_hop
        self.file = file
        self.usage = usage
        self.flow = script.FlowScript()
        self.blocks: dict[str, list[Document]] = {kind.key: [] for kind in BLOCK_KINDS.values()}
        self.variables: dict[str, str] = {}
        # Inputs, lets, and the captures of the steps so far.
        self.bindings: dict[str, DslBinding] = {}
        # For those captures, the code that gives their text.
        self.evidence: dict[str, str] = {}
        # The variables of the groups around the step that is being lowered.
        self.group_bindings: dict[str, DslBinding] = {}
        # The captures that only a clean-up reads, and computes for itself.
        self.cleanup_bindings: dict[str, DslBinding] = {}
        # By step: its findings that this template prints, and the flag that says whether they count.
        self.stored_findings: dict[str, list[StoredFinding]] = {}
        self.met_flags: dict[str, str] = {}
        # The steps whose `for` nuclei runs by itself, from payloads.
        self.payload_loops: set[str] = set()
        # Whether the flow's own code reads the captures, or takes them back after a row or a part of `each`.
        self._remembers = (
            bool(usage.cleaned or usage.walked)
            or any(each.loop.each for each in rule.repeats)
            or any(hands_on_values(part) for branch in rule.each_branches for part in branch.operands)
        )
        # How many variables have been made with each prefix.
        self.counts: Counter[str] = Counter()
        # A kind that the rule uses, so the template keeps its type.
        self._idle_kind = block_kind(rule.steps[0])
        self._idles = False

    def scope(self, place: DslPlace, loop: dict[str, DslBinding] | None = None) -> DslScope:
        """For the operators of a new block."""
        return DslScope(place, self._visible(loop), Extractors(self.counts))

    def request_scope(self, place: DslPlace, loop: dict[str, DslBinding] | None = None) -> DslScope:
        """For what is computed before any answer."""
        variables = TemplateVariables(self.counts, self.variables, place)
        return DslScope(place, self._visible(loop), variables)

    def _visible(self, loop: dict[str, DslBinding] | None) -> ChainMap[str, DslBinding]:
        return ChainMap(loop or {}, self.group_bindings, self.bindings)

    def keep(self, variable: str, value: str) -> str:
        """A statement that sets a variable once a step has matched."""
        if self._remembers:
            return self.flow.helper("keep", script.literal(variable), value) + ";"
        return script.assign(variable, value)

    def refresh(self) -> str:
        """A statement that computes the variables."""
        self._idles = True
        return f"{self._idle_kind.key}({script.literal(_IDLE)});"

    def pause(self, milliseconds: int) -> list[str]:
        """Statements that wait. A flow cannot sleep, and the DSL can only for whole seconds."""
        seconds, rest = divmod(milliseconds, 1000)
        lines = [self.flow.helper("pause", str(rest)) + ";"] if rest else []
        if seconds:
            self.variables["PAUSE"] = "{{wait_for(SECONDS)}}"
            lines += [script.assign("SECONDS", str(seconds)), self.refresh(), script.assign("SECONDS", "0")]
        return lines

    def sections(self) -> Document:
        """The template's blocks, by protocol."""
        sections = {protocol: list(blocks) for protocol, blocks in self.blocks.items() if blocks}
        if self._idles:
            sections[self._idle_kind.key].append({"id": _IDLE} | self._idle_kind.idle_fields)
        return sections
