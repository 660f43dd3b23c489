"""Warns where nuclei may misjudge a tcp step."""

from policyql import ir
from policyql.analysis import verdicts
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.diagnostics import Report
from policyql.ir.walk import calls_to, clause_expressions, subexpressions, variables_in


def warn_of_tcp(
    request: ir.TcpRequest, run: ir.Run, scope: DslScope, is_filled: IsFilled, report: Report
) -> None:
    """Reports a step that can hold on an empty answer, which nuclei cannot tell from a reset."""
    for echoed in [part for part in subexpressions(*request.sends) if isinstance(part, ir.Received)][:1]:
        text = "nuclei ends a dialogue if a message that a later `send:` uses holds text such as `{{x}}`"
        report.note(
            "nuclei-dialogue-marker",
            echoed.span,
            text,
            "if the peer may send such text, send only a part that cannot hold it",
        )
    if not request.reads and verdicts.may_hold(run, {"body": b"", "called_back": False}, is_filled):
        message = "nuclei takes a reset tcp connection for an empty answer, on which this step can hold"
        help = "require some text from the peer, in this step or in another that is joined by `and`"
        report.warning("nuclei-tcp-reset", run.step.span, message, help)
    elif not request.reads and _may_lose_text(run, scope, is_filled):
        message = "an input may be empty here, so nuclei loses the peer's text if a reset follows it"
        report.note("nuclei-tcp-lost-text", run.step.span, message, 'add `match body != ""`')


def _may_lose_text(run: ir.Run, scope: DslScope, is_filled: IsFilled) -> bool:
    """The block has no first `read:` to keep the text, if an empty input lets the step hold without any."""

    def is_surely_filled(text: ir.Expression) -> bool:
        reads_input = any(variable.kind == "input" for variable in variables_in(text))
        return scope.is_filled(text) if reads_input else is_filled(text)

    reads_text = calls_to(("body",), *clause_expressions(run.step))
    return bool(reads_text) and verdicts.may_hold(run, {"body": b"", "called_back": False}, is_surely_filled)
