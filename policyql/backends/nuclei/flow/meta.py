"""Meta evidence in a flow: the block that prints gets one row of payloads, made of the flow's variables."""

from collections.abc import Sequence

from policyql.analysis.usage import Leaf, Usage
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.meta import MetaEntry
from policyql.backends.nuclei.requests import payloads
from policyql.backends.nuclei.requests.fields import Inserted
from policyql.backends.target import Document
from policyql.functions import shapes


def handed_on(meta: Sequence[MetaEntry], usage: Usage) -> set[str]:
    """The captures by which the variable of one step's loop reaches the step that prints it."""
    return {entry.variable.name for entry in meta if entry.variable.kind == "capture"} & usage.captured.keys()


def meta_payloads(leaf: Leaf, draft: TemplateDraft, scope: DslScope) -> Document:
    """`scope` is that of the step's request."""
    columns = {}
    for key, variable, by_step in draft.meta if leaf.standing.decides else ():
        if variable.kind != "capture" or leaf.run.step.name in by_step:
            pieces = payloads.value_pieces(by_step.get(leaf.run.step.name, variable), scope)
        elif code := draft.evidence.get(variable.name):
            pieces = [Inserted(code, shapes.ANYTHING)]
        else:
            continue
        columns[key] = [payloads.write(pieces)]
    return payloads.table(columns) if columns else {}
