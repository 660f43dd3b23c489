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

from policyql import ir
from policyql.analysis.usage import Leaf, Usage
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslScope,
    TooLongError,
    from_text,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.judging import JudgedBlock, judge
from policyql.backends.nuclei.flow.loops import LoopTable, lower_loop
from policyql.backends.nuclei.requests.http import listed_paths
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.ir.build import TooLargeError

# A block's id prefixes its response's variables, so with these a header could pose as `status_code`.
_UNSAFE_IDS = ("status", "all", "interactsh")


def lower_step(leaf: Leaf, usage: Usage, draft: TemplateDraft) -> str:
    """Adds the step's blocks to `draft`, and gives the JavaScript that is true when the leaf is."""
    run, step = leaf.run, leaf.run.step
    kind = block_kind(step)
    place = kind.operator_place(step.request)
    table = lower_loop(step.loop, usage.captured, draft.scope(place)) if step.loop else None
    loop_bindings = table.bindings if table else {}
    blocks = {
        block_id: judge(variant, usage, draft.scope(place, loop_bindings), draft.evidence)
        for block_id, variant in _leaves_by_block(leaf).items()
    }
    cleared = dict.fromkeys(variable for block in blocks.values() for variable in block.cleared)
    # Only a loop in the flow can clear variables between attempts.
    paths = None if cleared else listed_paths(run)
    flow_loop = None if paths else table

    variable_count = len(draft.variables)
    sending = _sending(run, paths or [], draft.request_scope(kind.request_place, loop_bindings))
    added_variables = len(draft.variables) > variable_count
    before = [script.assign(variable, '""') for variable in cleared]
    if added_variables and not kind.refreshes_variables:
        before.append(draft.refresh())
    before += draft.pause(step.request.wait)
    draft.blocks[kind.key] += [
        {"id": block_id} | sending | block.operators for block_id, block in blocks.items()
    ]

    call = f"{kind.key}({_current_block(list(blocks), flow_loop)})"
    passes_captures_on = not (run.negated or leaf.decides)
    after = _pass_on(blocks[_block_id(step)], usage, draft) if passes_captures_on else []
    return _invocation(run, flow_loop, before, call, after, draft.flow)


def _block_id(step: ir.Step) -> str:
    return f"{step.name}-step" if step.name in _UNSAFE_IDS else step.name


def _leaves_by_block(leaf: Leaf) -> dict[str, Leaf]:
    """The id of each block that the step needs, with the leaf that this block judges."""
    block_id = _block_id(leaf.run.step)
    if leaf.run.step.loop and leaf.run.negated and leaf.decides:
        # Under `not`, only the last attempt can settle the rule, so it gets a block of its own.
        return {block_id: leaf._replace(decides=False), f"{block_id}-last": leaf}
    return {block_id: leaf}


def _current_block(block_ids: list[str], loop: LoopTable | None) -> str:
    """JavaScript for the id of the block that makes the current attempt."""
    usual, last = script.literal(block_ids[0]), script.literal(block_ids[-1])
    return f"index < {len(loop.rows) - 1} ? {usual} : {last}" if loop and usual != last else usual


def _sending(run: ir.Run, paths: list[ir.Expression], scope: DslScope) -> Document:
    """The half of the block that sends the request. `paths` replaces a loop where nuclei can run it."""
    try:
        return block_kind(run.step).lower_request(run.step.request, run, paths, scope)
    except TooLongError:
        raise TooLargeError(run.step.request.span) from None


def _pass_on(judgement: JudgedBlock, usage: Usage, draft: TemplateDraft) -> list[str]:
    """Binds the captures for later steps, and gives the statements to run once the step has matched."""
    lines = []
    for name, (source, kind, shape) in judgement.captures.items():
        code = variable = variable_name(name)
        shared = usage.captured[name] > 1
        if source != variable:
            value = script.stored(source) + ' ?? ""'
            if kind is ir.Type.STRING and name in usage.sent and (shared or not is_inert(shape)):
                value, code = f"[{value}]", unboxed(variable)
            lines.append(script.assign(variable, value))
        if shared and name in draft.bindings:
            shape = shapes.one_of([shape, draft.bindings[name].shape])
        draft.bindings[name] = DslBinding(from_text(code, kind), shape)
        draft.evidence[name] = code
    return lines


def _invocation(
    run: ir.Run,
    table: LoopTable | None,
    before: list[str],
    call: str,
    after: list[str],
    flow: script.FlowScript,
) -> str:
    """JavaScript that runs `before`, then `call`, then `after` if that matched; once, or for each row."""
    if not (table or before or after):
        return call
    body = before + (
        [f"if (!{call}) return false;", *after, "return true;"] if after else [f"return {call};"]
    )
    if table:
        body = [
            "return [",
            *script.indented([row + "," for row in table.rows]),
            f"].{'every' if run.negated else 'some'}((row, index) => {{",
            *script.indented(table.assignments + body),
            "});",
        ]
    function = f"step_{run.step.name}"
    flow.functions += [f"function {function}() {{", *script.indented(body), "}"]
    return f"{function}()"
