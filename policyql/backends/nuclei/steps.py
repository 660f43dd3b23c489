"""Lowers one step: its blocks, and the JavaScript that runs them."""

from policyql import ir
from policyql.backends.nuclei import http, script, shapes, tcp
from policyql.backends.nuclei.draft import Draft
from policyql.backends.nuclei.judging import Judgement, judge
from policyql.backends.nuclei.leaves import Leaf, Usage
from policyql.backends.nuclei.lets import CALLBACK
from policyql.backends.nuclei.loops import Table, listed_paths, lower_loop
from policyql.backends.nuclei.opening import CALLBACK_HOST
from policyql.backends.nuclei.scope import Binding, Place, Scope, from_text, unboxed, variable_name
from policyql.backends.nuclei.verdicts import awaits_callback
from policyql.backends.target import Document
from policyql.ir.walk import clause_expressions, step_expressions, variables_in

# A block's id prefixes its response's variables, so with these a header could pose as `status_code`.
_UNSAFE_IDS = ("status", "all", "interactsh")


def lower_step(leaf: Leaf, usage: Usage, draft: Draft) -> str:
    """Gives the JavaScript expression that is true when the leaf is."""
    step, request = leaf.run.step, leaf.run.step.request
    protocol = "tcp" if isinstance(request, ir.TcpRequest) else "http"
    name = step.name + "-step" * (step.name in _UNSAFE_IDS)
    prelude = draft.scope(Place.BARE)
    table = lower_loop(step.loop, usage.captured, prelude) if step.loop else None
    loop = table.bindings if table else {}

    # Under `not`, only the last attempt can settle the rule, so it gets a block of its own.
    has_last = table is not None and leaf.run.negated and leaf.decides
    variants = {name: leaf._replace(decides=False), f"{name}-last": leaf} if has_last else {name: leaf}
    judgements = {
        block: judge(variant, usage, draft.scope(_place(request), loop), draft.evidence)
        for block, variant in variants.items()
    }
    cleared = dict.fromkeys(variable for judgement in judgements.values() for variable in judgement.cleared)
    paths = None if cleared else listed_paths(leaf.run)
    if paths:
        table, prelude = None, draft.scope(Place.BARE)

    sending = _sending(
        request, paths, draft.scope(Place.REQUEST, loop)._replace(extractors=prelude.extractors)
    )
    before = [script.assign(variable, '""') for variable in cleared]
    before += draft.prelude(f"before-{name}", prelude.extractors, request.wait)
    if isinstance(request, ir.TcpRequest) and draft.blocks["javascript"]:
        sending["host"] = tcp.address_after_script(request)
    if CALLBACK in draft.bindings:
        before = _with_callback_host(step, judgements[name].operators) + before
    draft.blocks[protocol] += [
        {"id": block} | sending | judged.operators for block, judged in judgements.items()
    ]

    which = " : ".join(map(script.literal, judgements))
    if table and has_last:
        which = f"index < {len(table.rows) - 1} ? {which}"
    after = [] if leaf.run.negated or leaf.decides else _pass_on(judgements[name], usage, draft)
    return _invocation(leaf.run, table, before, f"{protocol}({which})", after, draft.flow)


def _place(request: ir.HttpRequest | ir.TcpRequest) -> Place:
    if isinstance(request, ir.TcpRequest):
        return Place.TCP
    return Place.BARE if request.verbatim else Place.RESPONSE


def _sending(
    request: ir.HttpRequest | ir.TcpRequest, paths: list[ir.Expression] | None, scope: Scope
) -> Document:
    if isinstance(request, ir.TcpRequest):
        return tcp.lower_request(request, scope)
    return http.lower_request(request, paths or [request.path], scope)


def _with_callback_host(step: ir.Step, operators: Document) -> list[str]:
    lines = []
    if any(variable.name == CALLBACK for variable in variables_in(*step_expressions(step))):
        lines.append(f"if (!{CALLBACK_HOST}) return false;")
    if awaits_callback(*clause_expressions(step)):
        # nuclei listens for the host in this variable, but only if an operator's text holds `_` and a digit.
        lines.append(script.assign("interactsh-url", CALLBACK_HOST))
        operators.setdefault("extractors", []).append({"type": "dsl", "dsl": ["listen_0"]})
    return lines


def _pass_on(judgement: Judgement, usage: Usage, draft: Draft) -> list[str]:
    """Binds the captures for later steps, and gives the statements to run once the step has matched."""
    lines = []
    for name, (source, kind, shape) in judgement.captures.items():
        code = variable = variable_name(name)
        shared = usage.captured[name] > 1
        if source != variable:
            value = script.stored(source) + ' ?? ""'
            if kind is ir.Type.STRING and name in usage.sent and (shared or not shape.is_inert):
                value, code = f"[{value}]", unboxed(variable)
            lines.append(script.assign(variable, value))
        if shared and name in draft.bindings:
            shape = shapes.one_of([shape, draft.bindings[name].shape])
        draft.bindings[name] = Binding(from_text(code, kind), shape)
        draft.evidence[name] = code
    return lines


def _invocation(
    run: ir.Run, table: Table | None, before: list[str], call: str, after: list[str], flow: script.Script
) -> str:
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
