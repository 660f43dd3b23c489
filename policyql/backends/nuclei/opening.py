"""What is settled once for each target: inputs, random values, the callback host and lets."""

from policyql import ir
from policyql.backends.nuclei import dsl, script, shapes
from policyql.backends.nuclei.calls import PROTOCOL
from policyql.backends.nuclei.draft import Draft
from policyql.backends.nuclei.lets import CALLBACK, Prepared
from policyql.backends.nuclei.literals import choice, string
from policyql.backends.nuclei.scope import Binding, Place, unboxed, variable_name
from policyql.backends.nuclei.verdicts import awaits_callback
from policyql.functions.text import as_text
from policyql.ir.walk import clause_expressions

# Undefined when the scan has callbacks turned off.
CALLBACK_HOST = script.stored("callback-host_response")


def open_template(prepared: Prepared, draft: Draft) -> None:
    rule, flow = prepared.rule, draft.flow
    for given in rule.inputs:
        _read_input(given, draft)
    prelude = draft.scope(Place.BARE)
    for name, call in prepared.draws.items():
        variable, shape, value = variable_name(name), prelude.shape(call), flow.draw(call)
        flow.setup.append(script.assign(variable, value if shape.is_inert else f"[{value}]"))
        draft.bindings[name] = Binding(variable if shape.is_inert else unboxed(variable), shape)
    if awaits_callback(*clause_expressions(rule.steps[-1])):
        # Otherwise a response header named Interactsh-Protocol would count as a callback.
        flow.setup.append(script.assign(PROTOCOL, '""'))
    if prepared.shares_callback:
        # With `error` set, the block does not listen itself, so early callbacks are kept for the last step.
        block = {"id": "callback-host", "code": "url", "args": {"url": "{{interactsh-url}}"}}
        draft.blocks["javascript"].append(block)
        flow.setup += [
            'javascript("callback-host");',
            f"if ({CALLBACK_HOST}) {script.assign(CALLBACK, CALLBACK_HOST)}",
        ]
        draft.bindings[CALLBACK] = Binding(CALLBACK, shapes.CALLBACK_HOST)
    for let in rule.lets:
        code = prelude.extractors.store(
            dsl.lower(let.value, prelude), let.value.type, variable_name(let.name)
        )
        draft.bindings[let.name] = Binding(code, prelude.shape(let.value))
    flow.setup += draft.prelude("lets", prelude.extractors)


def _read_input(given: ir.Input, draft: Draft) -> None:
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
    draft.bindings[given.name] = Binding(code, shapes.ANYTHING)
