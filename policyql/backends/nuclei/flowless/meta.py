"""Meta evidence in a block with no flow: constants, and the rows of the step's `for`."""

from collections import ChainMap, Counter

from policyql import ir
from policyql.backends.nuclei.expressions.scope import DslPlace, DslScope, TemplateVariables, TooLongError
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.requests import payloads
from policyql.backends.nuclei.requests.payload_rows import PayloadRows, loop_columns, payload_rows


def meta_payloads(prepared: PreparedRule, step: ir.Step) -> PayloadRows | None:
    """None if only a flow can show the meta evidence."""
    if not prepared.meta:
        return PayloadRows({}, {})
    variables: dict[str, str] = {}
    scope = DslScope(DslPlace.REQUEST, ChainMap(), TemplateVariables(Counter(), variables, DslPlace.REQUEST))
    try:
        found = _payloads(prepared, step, scope)
    except TooLongError:
        return None
    return None if variables else found


def _payloads(prepared: PreparedRule, step: ir.Step, scope: DslScope) -> PayloadRows | None:
    def written(value: ir.Expression) -> list[str]:
        return [payloads.write(payloads.value_pieces(value, scope))]

    lets = {let.name: let.value for let in prepared.shown_lets}
    fixed = {key: written(lets[each.name]) for key, each, _ in prepared.meta if each.kind != "capture"}
    if rows := payload_rows(step, prepared.meta, fixed, scope):
        return rows
    columns = loop_columns(step, prepared.meta)
    if columns and step.loop and (step.loop.walked or len(step.loop.rows) > 1):
        return None
    # The caller writes the values of a single row into the step.
    texts = {key: written(cell) for key, [cell] in columns.items()} | fixed
    return PayloadRows(payloads.table(texts) if texts else {}, {})
