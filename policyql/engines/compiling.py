"""Compiles a typed rule for a scanner that is about to run it."""

from collections.abc import Mapping

from policyql import ir
from policyql.backends import configured_target
from policyql.diagnostics import Report
from policyql.pipeline import emit
from policyql.source import Source


class NotCompiledError(Exception):
    """The text is the message of the backend's first error."""


def compiled_texts(rule: ir.Rule, target: str, settings: Mapping[str, object] | None) -> list[str]:
    """The text of each of the rule's files. Warnings are dropped. Raises `NotCompiledError`."""
    report = Report(Source("", ""))
    outputs = emit(rule, configured_target(target, settings), report, validate=False)
    if refusal := next((found for found in report.diagnostics if found.severity == "error"), None):
        raise NotCompiledError(refusal.message)
    return [output.text for output in outputs]
