"""Lowers one step: its blocks, and the JavaScript that runs them.

A plain step is one block and the call `http("login")`. If something must happen around that call, it
becomes a function. With `wait: 500ms`, and a capture that must be copied for later steps, in outline:

    function step_login() {
      pause(500);                          // before
      if (!http("login")) return false;    // the call
      set("Token", ...);                   // after
      return true;
    }
"""

from collections import Counter
from typing import TYPE_CHECKING

from policyql import ir
from policyql.analysis.usage import Leaf, Standing, cleaned_captures
from policyql.backends.nuclei.expressions.matchers import lower_condition
from policyql.backends.nuclei.expressions.scope import (
    HELD,
    DslBinding,
    TemplateVariables,
    TooLongError,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.captures import pass_on
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.judging import JudgedBlock, judge
from policyql.backends.nuclei.flow.meta import loop_as_payloads, meta_payloads
from policyql.backends.nuclei.flow.recomputed import recompute, shows_evidence
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.nuclei.requests.payload_rows import stopping, with_exact_shapes
from policyql.backends.nuclei.requests.payloads import with_payloads
from policyql.backends.nuclei.requests.rows import paths_for_loop
from policyql.backends.target import Document
from policyql.ir import build
from policyql.ir.build import TooLargeError
from policyql.ir.walk import request_expressions, variables_in

if TYPE_CHECKING:
    from policyql.backends.nuclei.flow.loops import LoopTable

# A block's id prefixes its response's variables, so with these a header could pose as `status_code`.
_UNSAFE_IDS = ("status", "all", "interactsh")


def lower_step(leaf: Leaf, draft: TemplateDraft) -> str:
    """Adds the step's blocks to `draft`, and gives the JavaScript that is true when the leaf is."""
    run, step = leaf.run, leaf.run.step
    kind = block_kind(step)
    place = kind.operator_place(step.request)
    table = None
    if step.loop:
        from policyql.backends.nuclei.flow.loops import lower_loop

        table = lower_loop(step.loop, draft, place)
    row = table.bindings if table else {}
    paths, row_in_url = paths_for_loop(run, draft.rule, draft.meta)
    blocks = {
        block_id: judge(variant, draft, draft.scope(place, row_in_url or row))
        for block_id, variant in _leaves_by_block(leaf).items()
    }
    if draft.meta and (call := _with_payload_rows(leaf, blocks[_block_id(step)], draft)):
        return call
    cleared = dict.fromkeys(variable for block in blocks.values() for variable in block.cleared)
    # Only a loop in the flow can clear variables between attempts.
    paths = [] if cleared else paths
    flow_loop = None if paths else table

    before = ["sent = true;"] if draft.flow.notes_sending else []
    before += [script.assign(variable, '""') for variable in cleared]
    sending, payloads, preparation = _sending(leaf, paths, row, draft)
    references = [
        _add_block(step, name, with_payloads(sending | block.operators, payloads), draft)
        for name, block in blocks.items()
    ]
    call = f"{kind.key}({_current_block(references, leaf, flow_loop)})"
    if any(block.sets_held for block in blocks.values()):
        call = f'({call} || {script.stored(HELD)} === "true")'
    after = _once_matched(leaf, blocks[_block_id(step)], row_in_url or row, draft)

    if not (flow_loop or before or preparation or after):
        return call
    ending = [f"if (!{call}) return false;", *after, "return true;"] if after else [f"return {call};"]
    body = before + preparation + ending
    return draft.flow.function(
        f"step_{step.name}", flow_loop.around(body, run.negated) if flow_loop else body
    )


def _with_payload_rows(leaf: Leaf, block: JudgedBlock, draft: TemplateDraft) -> str | None:
    """As `lower_step`, where the block's payloads can stand for its loop."""
    step, kind = leaf.run.step, block_kind(leaf.run.step)
    if draft.flow.notes_sending:
        return None
    variables: dict[str, str] = {}
    scope = draft.request_scope(kind.request_place)._replace(
        extractors=TemplateVariables(Counter(), variables, kind.request_place)
    )
    try:
        if (rows := loop_as_payloads(leaf, block, draft, scope)) is None:
            return None
        scope.bindings.update(rows.row)
        run = with_exact_shapes(leaf.run, scope)
        fields = kind.lower_request(run.step.request, run, [], scope)
    except TooLongError:
        raise TooLargeError(step.request.span) from None
    if variables:
        # nuclei computes `variables:` before it knows the row.
        return None
    if not follows_redirects(step.request):
        fields = stopping(step.loop, fields)
    draft.payload_loops.add(step.name)
    document = with_payloads(fields | block.operators, rows.fields)
    return f"{kind.key}({_add_block(step, _block_id(step), document, draft)})"


def lower_cleanup(step: ir.Step, draft: TemplateDraft) -> list[str]:
    """Adds a block that never matches, and gives the statements that run it if its captures are set."""
    kind, used = block_kind(step), variables_in(*request_expressions(step.request))
    captures = dict.fromkeys(variable.name for variable in used if variable.kind == "capture")
    if not all(name in draft.bindings or name in draft.cleanup_bindings for name in captures):
        # No step passes this capture on, so the clean-up is always left out.
        return []
    leaf = Leaf(ir.Run(step, False, step.span), Standing(decides=False))
    sending, _, preparation = _sending(leaf, [], draft.cleanup_bindings, draft)
    scope = draft.scope(kind.operator_place(step.request))
    never = lower_condition(build.boolean(False, step.span), scope, internal=True)
    call = f"{kind.key}({_add_block(step, _block_id(step), sending | never, draft)});"
    are_set = [f"{script.literal(variable_name(name))} in kept" for name in captures]
    return script.provided(are_set, [*preparation, call])


def last_row_flag(group: ir.Repeat) -> str:
    """The JavaScript variable that says whether a negated group has come to its last row."""
    return f"last_{group.name}"


def _block_id(step: ir.Step) -> str:
    return f"{step.name}-step" if step.name in _UNSAFE_IDS else step.name


def _add_block(step: ir.Step, block_id: str, fields: Document, draft: TemplateDraft) -> str:
    """Gives the JavaScript by which the flow names the new block."""
    kind = block_kind(step)
    blocks = draft.blocks[kind.key]
    blocks.append({"id": block_id} | fields)
    return script.literal(len(blocks) if kind.is_called_by_number else block_id)


def _awaits_last_row(leaf: Leaf) -> bool:
    """Under `not`, every row must hold, so only the last can settle the rule."""
    is_in_negated_loop = any(group.negated for group in leaf.standing.groups)
    return leaf.standing.decides and (is_in_negated_loop or bool(leaf.run.negated and leaf.run.step.loop))


def _leaves_by_block(leaf: Leaf) -> dict[str, Leaf]:
    """The id of each block that the step needs, with the leaf that this block judges."""
    block_id = _block_id(leaf.run.step)
    if _awaits_last_row(leaf):
        undecided = leaf._replace(standing=leaf.standing._replace(decides=False))
        return {block_id: undecided, f"{block_id}-last": leaf}
    return {block_id: leaf}


def _current_block(references: list[str], leaf: Leaf, table: "LoopTable | None") -> str:
    """JavaScript that names the block that makes the current attempt."""
    if len(references) == 1:
        return references[0]
    more_follow = [f"!{last_row_flag(group)}" for group in leaf.standing.groups if group.negated]
    if table and leaf.run.negated:
        more_follow.append(f"index < {table.last_index}")
    usual, last = references
    return f"{' || '.join(more_follow)} ? {usual} : {last}"


def _sending(
    leaf: Leaf, paths: list[ir.Expression], row: dict[str, DslBinding], draft: TemplateDraft
) -> tuple[Document, Document, list[str]]:
    """The fields that send the request, those of its payloads, and the statements that come just before."""
    step, kind = leaf.run.step, block_kind(leaf.run.step)
    variable_count, scope = len(draft.variables), draft.request_scope(kind.request_place, row)
    try:
        fields = kind.lower_request(step.request, leaf.run, paths, scope)
        payloads = meta_payloads(leaf, draft, scope)
    except TooLongError:
        raise TooLargeError(step.request.span) from None
    if paths and step.loop and step.loop.each:
        fields.pop("stop-at-first-match", None)
    has_stale_variables = len(draft.variables) > variable_count and not kind.refreshes_variables
    refresh = [draft.refresh()] if has_stale_variables else []
    return fields, payloads, refresh + draft.pause(step.request.wait)


def _once_matched(
    leaf: Leaf, block: JudgedBlock, row: dict[str, DslBinding], draft: TemplateDraft
) -> list[str]:
    """The statements that hand the step's captures and findings to what follows it."""
    if leaf.run.negated:
        return []
    if leaf.standing.decides and not _awaits_last_row(leaf):
        step, cleaned = leaf.run.step, cleaned_captures(leaf, draft.usage)
        if cleaned and shows_evidence(leaf, draft.rule):
            return recompute(cleaned, step, _block_id(step), row, draft)
        return pass_on({each.name: block.captures[each.name] for each in cleaned}, draft)
    flag = draft.met_flags.get(leaf.run.step.name)
    return pass_on(block.captures, draft) + ([draft.keep(flag, '"true"')] if flag else [])
