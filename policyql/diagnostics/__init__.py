"""Diagnostics as data. `catalog` declares the codes; `render` turns the values into text."""

from policyql.diagnostics.model import CompileError, Diagnostic, Edit, Severity, has_errors
from policyql.diagnostics.report import Report, closest, either, quoted

__all__ = [
    "CompileError",
    "Diagnostic",
    "Edit",
    "Report",
    "Severity",
    "closest",
    "either",
    "has_errors",
    "quoted",
]
