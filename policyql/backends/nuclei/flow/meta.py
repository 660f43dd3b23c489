"""Meta evidence in a flow: the payloads of the block that prints, which may read the flow's variables."""

from collections.abc import Sequence

from policyql.analysis.usage import Leaf, Usage, cleaned_captures
from policyql.backends.nuclei.expressions.scope import CALLBACK, DslScope
from policyql.backends.nuclei.flow.draft import TemplateDraft
from policyql.backends.nuclei.flow.judging import JudgedBlock
from policyql.backends.nuclei.meta import MetaEntry
from policyql.backends.nuclei.requests import payloads
from policyql.backends.nuclei.requests.fields import Inserted
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.backends.nuclei.requests.payload_rows import PayloadRows, loop_columns, payload_rows
from policyql.backends.target import Document
from policyql.functions import shapes


def handed_on(meta: Sequence[MetaEntry], usage: Usage) -> set[str]:
    """The captures by which the variable of one step's loop reaches the step that prints it."""
    return {entry.variable.name for entry in meta if entry.variable.kind == "capture"} & usage.captured.keys()


def meta_payloads(leaf: Leaf, draft: TemplateDraft, scope: DslScope) -> Document:
    """`scope` is that of the step's request."""
    texts = _texts(leaf, draft.meta if leaf.standing.decides else (), draft, scope)
    return payloads.table(texts) if texts else {}


def loop_as_payloads(
    leaf: Leaf, block: JudgedBlock, draft: TemplateDraft, scope: DslScope
) -> PayloadRows | None:
    """The payloads by which nuclei can run the step's `for` itself, if nothing is to be done between rows.

    Rows that are sent at once share the flow's variables, so the block must not set any.
    """
    step, standing = leaf.run.step, leaf.standing
    own = loop_columns(step, draft.meta)
    if not (step.loop and own) or any(group.negated for group in standing.groups):
        return None
    sets_variables = any(each.get("internal") for each in block.operators.get("extractors", ()))
    if sets_variables or cleaned_captures(leaf, draft.usage) or CALLBACK in draft.bindings:
        return None
    if step.loop.each and follows_redirects(step.request):
        # The block must stop at the last answer's match, and would then leave out the other rows.
        return None
    others = [entry for entry in draft.meta if entry.key not in own]
    return payload_rows(step, draft.meta, _texts(leaf, others, draft, scope), scope)


def _texts(
    leaf: Leaf, entries: Sequence[MetaEntry], draft: TemplateDraft, scope: DslScope
) -> dict[str, list[str]]:
    """A payload of one value, for each entry that can be set when the step is sent."""
    texts = {}
    for key, variable, by_step in entries:
        if variable.kind != "capture" or leaf.run.step.name in by_step:
            pieces = payloads.value_pieces(by_step.get(leaf.run.step.name, variable), scope)
        elif code := draft.evidence.get(variable.name):
            pieces = [Inserted(code, shapes.ANYTHING)]
        else:
            continue
        texts[key] = [payloads.write(pieces)]
    return texts
