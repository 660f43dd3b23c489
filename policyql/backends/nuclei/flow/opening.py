"""What is settled once for each target: inputs, random values, the callback host and lets.

For `input user` and `let nonce = random_string(8)`, the flow is:

    set("User", [template["user"]]);
    set("Nonce", randomString(8, "abcdefghijklmnopqrstuvwxyz"));
    if (given("user")) <the rule's condition>;
"""

from policyql import ir
from policyql.analysis.verdicts import awaits_callback
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.calls import PROTOCOL
from policyql.backends.nuclei.expressions.quoting import choice, is_inert, string
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslPlace,
    DslScope,
    Recipe,
    unboxed,
    variable_name,
)
from policyql.backends.nuclei.flow import callbacks, script
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.functions import shapes
from policyql.functions.text import as_text
from policyql.ir.walk import clause_expressions, variables_in

_CALLBACK_GUARD = script.assign(PROTOCOL, '""') + " // A header of this name would pose as a callback."


def open_template(prepared: PreparedRule, draft: TemplateDraft) -> None:
    """Writes the flow's first statements, and binds every name that the steps can read from the start."""
    rule, flow = prepared.rule, draft.flow
    for given in rule.inputs:
        _read_input(given, draft)
    prelude = draft.request_scope(DslPlace.REQUEST)
    for name, call in prepared.draws.items():
        variable, shape, value = variable_name(name), prelude.shape(call), flow.draw(call)
        flow.setup.append(script.assign(variable, value if is_inert(shape) else f"[{value}]"))
        draft.bindings[name] = DslBinding(variable if is_inert(shape) else unboxed(variable), shape)
    if awaits_callback(*clause_expressions(rule.steps[-1])):
        flow.setup.append(_CALLBACK_GUARD)
    if prepared.shares_callback:
        draft.bindings |= callbacks.share_host(flow)
    settled = []
    for let in rule.lets:
        shape, variable = prelude.shape(let.value), variable_name(let.name)
        if let.name in prepared.late:
            draft.bindings[let.name] = DslBinding("", shape, _recipe(let.value))
        else:
            code = prelude.extractors.store(dsl.lower(let.value, prelude), let.value.type, variable)
            draft.bindings[let.name] = DslBinding(code, shape)
            # Once the flow has set a variable, nuclei does not compute it again.
            settled.append(script.assign(variable, script.stored(variable)))
    for let in prepared.shown_lets:
        draft.bindings[let.name] = DslBinding("", prelude.shape(let.value), _recipe(let.value))
    if settled:
        flow.setup += [draft.refresh(), *settled]


def _recipe(value: ir.Expression) -> Recipe:
    def lower(scope: DslScope) -> str:
        return scope.share(dsl.operand(value, scope), value.type)

    return Recipe(lower, tuple(variable.name for variable in variables_in(value)))


def _read_input(given: ir.Input, draft: TemplateDraft) -> None:
    """Takes the value from `-var` or the default. With neither, the flow sends nothing."""
    flow, variable = draft.flow, variable_name(given.name)
    is_given, value = flow.helper("given", script.literal(given.name)), script.stored(given.name)
    code = unboxed(variable)
    if given.default is None:
        flow.requirements.append(is_given)
    elif as_text(given.default) is None:
        # A JavaScript string cannot hold invalid UTF-8.
        flow.setup.append(script.assign(variable + "IsGiven", is_given))
        code = choice(variable + "IsGiven", code, string(given.default))
    else:
        value = f"{is_given} ? {value} : {script.literal(given.default)}"
    flow.setup.append(script.assign(variable, f"[{value}]"))
    draft.bindings[given.name] = DslBinding(code, shapes.ANYTHING)
