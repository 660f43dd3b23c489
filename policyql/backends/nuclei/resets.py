"""Keeps a step from matching the answer that nuclei makes up when a connection breaks."""

from policyql import ir
from policyql.analysis import verdicts
from policyql.backends.nuclei.expressions.scope import DslPlace, DslScope
from policyql.ir import build


def unless_reset(condition: ir.Expression, run: ir.Run, scope: DslScope) -> ir.Expression:
    """When a verbatim request's connection is reset, nuclei makes up an empty 400 of HTTP version 0.0."""
    span = run.span
    if scope.place is DslPlace.DIALOGUE:
        # nuclei takes a peer that hangs up in place of the last message for one that says nothing.
        last = ir.Received(0, True, span)
        return build.logic("and", [condition, ir.Compare("!=", last, build.text(b"", span), span)], span)
    is_verbatim = scope.place is DslPlace.BARE
    if not is_verbatim:
        return condition
    if verdicts.is_false(
        verdicts.assuming(condition, {"body": b"", "title": b"", "status": 400}, scope.is_filled)
    ):
        return condition
    made_up = build.search("startswith", build.call("headers", (), span), build.text(b"HTTP/0.0", span), span)
    return build.logic("and", [condition, build.negation(made_up, span)], span)
