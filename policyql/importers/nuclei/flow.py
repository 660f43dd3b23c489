"""Works out when a template prints a finding.

A flow's own value is ignored: a finding is printed whenever a block that is not internal matches.

    flow: http(1) && http(2)

If the first block's matchers are internal, it is a gate, and the condition is `first and second`. If they
are not, the first block reports by itself, and the author is warned. One step cannot both give a finding and
let others follow, so a GET is repeated: `first and each(first_again, second)`. Otherwise it is just `first`.
"""

from collections.abc import Sequence

from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.exchange import Purpose, run_block
from policyql.importers.nuclei.flow_syntax import Flow, parse_flow
from policyql.importers.nuclei.scope import Template
from policyql.importers.refusal import RefusalError, never_fires, unsupported_flow
from policyql.importers.rules.conditions import negate, required_steps
from policyql.importers.rules.draft import Condition, DraftBranch, DraftStep, Operator, branch, steps_of
from policyql.importers.rules.planning import (
    JudgedStep,
    independent_parts,
    note_preparation,
    plan,
    without_each,
)
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.terms import FALSE, called_back
from policyql.importers.yaml.document import YamlMapping
from policyql.source import Span

# What a part of a flow comes to if it sends nothing, and its negation.
_NEVER, _ALWAYS = DraftBranch("or", ()), DraftBranch("and", ())
_OVERLOOKED = "nuclei overlooks `internal` when this block's callback comes, and reports"


def lower_flow(document: YamlMapping, template: Template) -> Condition:
    """Makes the template's steps, and returns the condition over them under which it reports."""
    blocks = template.blocks
    script = document.scalar("flow")
    if script and script.text.strip():
        presets, flow = parse_flow(script, template)
        template.extracted |= {name: Fallible(value) for name, value in presets.items()}
    else:
        flow = Flow("run", blocks[0].written.span_of("matchers"), blocks=tuple(blocks))
    used = flow.all_blocks
    for block in blocks:
        if block not in used:
            template.draft.note(block.requests[0].span, "this block is left out: the flow never runs it")
    last = used[-1] if used and used.count(used[-1]) == 1 else None
    lowering = _FlowLowering(template, last, is_plain=not document.text("flow").strip())
    condition = _pruned(lowering.fires(flow, [])) if _can_report(flow) else _NEVER
    if not _can_hold(condition):
        raise _why_never(flow, template, lowering.unsatisfiable)
    for slip in [*template.dead_ends.values()] or lowering.unsatisfiable:
        template.draft.report.warning("part-never-fires", slip.span, slip.message, slip.help)
    return condition


def _why_never(flow: Flow, template: Template, unsatisfiable: list[RefusalError]) -> RefusalError:
    if any(block.reports_on_callback and not block.reports for block in flow.all_blocks):
        message = "the template reports only because nuclei overlooks `internal` when a callback comes"
        return unsupported_flow(flow.span, message)
    help = "add a matcher that is not `internal`"
    silent = never_fires(flow.span, "nothing in the template reports a finding", help)
    return next(iter((*template.dead_ends.values(), *unsatisfiable)), silent)


def _pruned(condition: Condition) -> Condition:
    """Without the parts that have no step, and those that they decide."""
    if isinstance(condition, DraftStep):
        return condition
    operands = [_pruned(operand) for operand in condition.operands]
    if condition.operator == "each":
        operands = [operand for operand in operands if operand != _NEVER] or [_NEVER]
    deciding = _NEVER if condition.operator == "and" else _ALWAYS
    return deciding if deciding in operands else branch(condition.operator, operands)


def _can_hold(condition: Condition) -> bool:
    if isinstance(condition, DraftStep):
        return condition.negated or FALSE not in condition.conditions
    join = all if condition.operator == "and" else any
    return join(map(_can_hold, condition.operands))


def _can_report(flow: Flow) -> bool:
    return any(block.reports for block in flow.all_blocks)


def _reports_when_true(flow: Flow) -> bool:
    if flow.kind == "run":
        return all(block.reports and (block.matchers or not block.internal_names) for block in flow.blocks)
    if flow.kind == "and":
        return any(map(_reports_when_true, flow.operands))
    return flow.kind == "or" and all(map(_reports_when_true, flow.operands))


def _as_first(attempts: list[JudgedStep]) -> list[JudgedStep]:
    """Within a part that is planned alone, nothing has reported before its first verdict."""
    first = next(attempt for attempt in attempts if attempt.verdict is not FALSE)
    return [each._replace(reports_again=False) if each is first else each for each in attempts]


class _FlowLowering:
    def __init__(self, template: Template, last_block: RequestBlock | None, is_plain: bool) -> None:
        self.template = template
        # The block that ends the flow, unless it also runs before.
        self.last_block = last_block
        # Whether the blocks simply run in turn, with no `flow`.
        self.is_plain = is_plain
        self.draft = template.draft
        self.unsatisfiable: list[RefusalError] = []

    def fires(self, flow: Flow, required: list[DraftStep]) -> Condition:
        """The condition under which a flow that can report does so. `required` steps have matched by then."""
        if flow.kind == "run":
            for block in flow.blocks:
                if not block.reports and block.reports_on_callback:
                    self._note_overlooked(block.written.span_of("matchers"))
            return self._run(
                flow, [(block, "finding" if block.reports else "effect") for block in flow.blocks], required
            )
        first, *others = flow.operands
        rest = Flow(flow.kind, flow.span, tuple(others))
        if not _can_report(first):
            return self._after_gate(first, rest, required)
        if not others:
            return self.fires(first, required)
        if flow.kind != "then" and _can_report(rest) and not _reports_when_true(first):
            raise unsupported_flow(
                first.span, "this part of the flow can be true without reporting, and can report"
            )
        if flow.kind != "and" and _can_report(rest):
            operator: Operator = "each" if flow.kind == "then" else "or"
            return branch(operator, [self.fires(first, []), self.fires(rest, [])])
        if _can_report(rest):
            message = "this block reports a finding by itself, whatever the blocks after it find"
            help = "add `internal: true` to its matchers if it only decides whether to go on"
            self.draft.report.warning("setup-step-reports", first.span, message, help)
            if self._can_repeat(first):
                return self._after_reporting_gate(first, rest, required)
        return self._settled_by(first, rest, required)

    def _can_repeat(self, flow: Flow) -> bool:
        is_one_block = flow.kind == "run" and len(flow.blocks) == 1 and not flow.walk
        is_allowed = self.template.may_repeat_gate and not self.template.has_callbacks
        return is_allowed and is_one_block and flow.blocks[0].is_one_safe_request

    def _after_reporting_gate(self, first: Flow, rest: Flow, required: list[DraftStep]) -> Condition:
        """`first && rest`, where both report. The later steps see the gate's response, not the repeat's."""
        template = self.template
        template.repeats_gate = True
        before = template.extracted
        gate = self.passes(first, required)
        after_gate = template.extracted, dict(template.responses), dict(template.lists)
        template.extracted = before
        again = self.fires(first, [])
        template.extracted, template.responses, template.lists = after_gate
        message = "once this request has matched, it is repeated to give its own finding"
        self.draft.note_risk(
            first.span, message, "on a server that answers a repeated request in another way"
        )
        return branch("and", [gate, branch("each", [again, self.fires(rest, [])])])

    def _after_gate(self, first: Flow, rest: Flow, required: list[DraftStep]) -> Condition:
        """`first` cannot report. It only decides, by the operator in `rest.kind`, whether `rest` runs."""
        if rest.kind == "then":
            gate = self._sends(first)
        elif rest.kind == "and":
            gate = self.passes(first, required)
        else:
            gate = self._fails(first)
        later = self.fires(rest, required + required_steps([gate]))
        if any(block.reports_on_callback for block in first.all_blocks):
            self._allow_for_callback(first, later, is_gate=rest.kind == "and" and first.kind == "run")
        return branch("and", [gate, later])

    def _allow_for_callback(self, first: Flow, later: Condition, is_gate: bool) -> None:
        """An internal block that has matched reports when its callback comes, whatever follows it."""
        steps = steps_of(later)
        if is_gate and steps and steps == required_steps([later]) and not _can_hold(later):
            # That is then the only way to a finding. The later requests may be what causes the callback.
            for step in steps:
                step.conditions, step.evidence, step.values, step.findings = [], [], [], []
            steps[-1].conditions.append(called_back(None, first.span))
            self.draft.note_risk(first.span, _OVERLOOKED, "on a server that drops a later request")
        else:
            self._note_overlooked(first.span)

    def _note_overlooked(self, span: Span) -> None:
        self.draft.note_risk(span, _OVERLOOKED, "if the callback comes and no other block reports")

    def _settled_by(self, first: Flow, rest: Flow, required: list[DraftStep]) -> Condition:
        """`first` decides whether there is a finding, whatever `rest` then does."""
        condition = self.fires(first, required)
        if _can_report(rest):
            message = "the findings of the blocks after this one are left out"
            self.draft.note_finding(first.span, message, "if one of them matches too")
        elif rest.kind != "or" and all(operand.kind == "run" for operand in rest.operands):
            # What follows the finding is there for its effect, such as cleaning up.
            return branch("and", [without_each(condition, self.draft), *map(self._sends, rest.operands)])
        for block in rest.all_blocks:
            self.draft.note(block.requests[0].span, "this request is left out: the result is known before it")
        return condition

    def passes(self, flow: Flow, required: list[DraftStep]) -> Condition:
        """The condition under which a flow that reports nothing is true."""
        if flow.kind == "run":
            return self._run(flow, [(block, "gate") for block in flow.blocks], required)
        if flow.kind == "then":
            raise unsupported_flow(flow.span, "the flow sends requests on a condition that decides nothing")
        if flow.kind == "not":
            return self._fails(flow.operands[0])
        if flow.kind == "or":
            return branch("or", [self.passes(operand, []) for operand in flow.operands])
        conditions: list[Condition] = []
        for operand in flow.operands:
            conditions.append(self.passes(operand, required + required_steps(conditions)))
        return branch("and", conditions)

    def _fails(self, flow: Flow) -> Condition:
        self.draft.note_unanswered(flow.span)
        return negate(self.passes(flow, []))

    def _sends(self, flow: Flow) -> Condition:
        """The steps of a flow whose value nothing uses."""
        if flow.kind != "run" or flow.walk:
            raise unsupported_flow(flow.span, "the flow sends requests on a condition that decides nothing")
        attempts = [attempt for block in flow.blocks for attempt in run_block(block, self.template, "effect")]
        for attempt in attempts:
            note_preparation(attempt, (), self.draft)
        return branch("and", [attempt.step for attempt in attempts])

    def _reporting_again(self, runs: list[list[JudgedStep]]) -> set[int]:
        """The numbers of the steps for which nuclei gives a finding even after an earlier one."""
        deciding = [[attempt for attempt in run if attempt.verdict is not FALSE] for run in runs]
        deciding = [run for run in deciding if run]
        further = [attempt for run in deciding for attempt in run[1:] if not attempt.stops]
        if not (self.template.stops_at_first_match and self.is_plain):
            further += [run[0] for run in deciding[1:]]
        return {attempt.step.number for attempt in further}

    def _run(
        self, flow: Flow, blocks: Sequence[tuple[RequestBlock, Purpose]], required: list[DraftStep]
    ) -> Condition:
        """The condition under which any of these blocks, run in turn, serves its purpose."""
        grouped = self.last_block if (self.last_block, "finding") in blocks else None
        runs = [
            (purpose, run_block(block, self.template, purpose, flow.walk, may_group=block is grouped))
            for block, purpose in blocks
        ]
        again = self._reporting_again([run for purpose, run in runs if purpose == "finding"])
        marked = [[each._replace(reports_again=each.step.number in again) for each in run] for _, run in runs]
        attempts = [each for run in marked for each in run]
        if all(attempt.verdict is FALSE for attempt in attempts):
            judged = [block.written.span_of("matchers") for block, purpose in blocks if purpose != "effect"]
            help = "look for a name that nothing defines, or values of different types being compared"
            if judged:
                self.unsatisfiable.append(never_fires(judged[0], "no response can satisfy this block", help))
            if not attempts:
                return _NEVER
            # Its requests stay, since another block may rely on them.
            attempts[-1].step.conditions.append(FALSE)
            return branch("and", [attempt.step for attempt in attempts])
        if any(purpose == "finding" for _, purpose in blocks):
            return self._plan_findings([attempts] if required else independent_parts(marked), required)
        # Later steps may rely on all that a gate sends and extracts, so its first success does not end it.
        is_gate_sequence = any(
            purpose == "gate" and (block.is_raw or block.internal_names) and len(block.requests) > 1
            for block, purpose in blocks
        )
        has_loop = any(attempt.step.loop for attempt in attempts)
        return plan(attempts, self.draft, required, send_all=is_gate_sequence and not has_loop)

    def _plan_findings(self, parts: list[list[JudgedStep]], required: list[DraftStep]) -> Condition:
        deciding = [attempt for attempt in parts[-1] if attempt.verdict is not FALSE]
        group = self.template.group
        if group and deciding[0].step.number < group.first_step:
            raise unsupported_flow(group.loop.span, "the rows share their verdict with an earlier block")
        conditions = [plan(_as_first(part), self.draft, required) for part in parts]
        return branch("each" if deciding[0].reports_again else "or", conditions)
