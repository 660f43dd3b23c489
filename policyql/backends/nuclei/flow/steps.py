"""Lowers one step: its blocks, and the JavaScript that runs them."""

from typing import assert_never

from policyql import ir
from policyql.analysis.usage import Leaf, Usage
from policyql.analysis.verdicts import may_hold
from policyql.backends.nuclei.expressions.quoting import is_inert
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    TooLongError,
    from_text,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.judging import JudgedBlock, judge
from policyql.backends.nuclei.flow.loops import LoopTable, listed_paths, lower_loop
from policyql.backends.nuclei.requests import http, tcp
from policyql.backends.target import Document
from policyql.functions import shapes
from policyql.ir.build import TooLargeError

# The section of a template that holds the blocks of each kind of step.
PROTOCOLS = {"http": "http", "tcp": "tcp"}
# A block's id prefixes its response's variables, so with these a header could pose as `status_code`.
_UNSAFE_IDS = ("status", "all", "interactsh")


def lower_step(leaf: Leaf, usage: Usage, draft: TemplateDraft) -> str:
    """Adds the step's blocks to `draft`, and gives the JavaScript that is true when the leaf is."""
    step, request = leaf.run.step, leaf.run.step.request
    protocol = PROTOCOLS[request.kind.construct]
    name = f"{step.name}-step" if step.name in _UNSAFE_IDS else step.name
    table = lower_loop(step.loop, usage.captured, draft.scope(_place(request))) if step.loop else None
    loop = table.bindings if table else {}

    # Under `not`, only the last attempt can settle the rule, so it gets a block of its own.
    has_last = table is not None and leaf.run.negated and leaf.decides
    last_name = f"{name}-last"
    variants = {name: leaf._replace(decides=False), last_name: leaf} if has_last else {name: leaf}
    judgements = {
        block: judge(variant, usage, draft.scope(_place(request), loop), draft.evidence)
        for block, variant in variants.items()
    }
    cleared = dict.fromkeys(variable for judgement in judgements.values() for variable in judgement.cleared)
    paths = None if cleared else listed_paths(leaf.run)
    if paths:
        table = None

    variable_count = len(draft.variables)
    sending = _sending(leaf.run, paths, draft, loop)
    before = [script.assign(variable, '""') for variable in cleared]
    if protocol == "tcp" and len(draft.variables) > variable_count:
        # Unlike an http block, this one sees the variables as they were after the block before it.
        before.append(draft.refresh())
    before += draft.pause(request.wait)
    draft.blocks[protocol] += [
        {"id": block} | sending | judged.operators for block, judged in judgements.items()
    ]

    block_id = script.literal(name)
    if table and has_last:
        block_id = f"index < {len(table.rows) - 1} ? {block_id} : {script.literal(last_name)}"
    after = [] if leaf.run.negated or leaf.decides else _pass_on(judgements[name], usage, draft)
    return _invocation(leaf.run, table, before, f"{protocol}({block_id})", after, draft.flow)


def _place(request: ir.Request) -> DslPlace:
    match request:
        case ir.HttpRequest():
            return DslPlace.BARE if request.verbatim else DslPlace.RESPONSE
        case ir.TcpRequest():
            return DslPlace.TCP
        case _:
            assert_never(request)


def _sending(
    run: ir.Run, paths: list[ir.Expression] | None, draft: TemplateDraft, loop: dict[str, DslBinding]
) -> Document:
    """The half of the block that sends the request. `paths` replaces a loop where nuclei can run it."""
    request = run.step.request
    try:
        match request:
            case ir.HttpRequest():
                scope = draft.request_scope(DslPlace.REQUEST, loop)
                return http.lower_request(request, paths or [request.path], scope)
            case ir.TcpRequest():
                scope = draft.request_scope(DslPlace.TCP, loop)
                needs_text = not may_hold(run, {"body": b""}, scope.is_filled)
                return tcp.lower_request(request, scope, needs_text)
            case _:
                assert_never(request)
    except TooLongError:
        raise TooLargeError(request.span) from None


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
