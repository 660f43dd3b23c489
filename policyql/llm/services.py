"""Checking and compiling for agent frameworks. The text is as untrusted as in `handle_call`."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from policyql.diagnostics import Diagnostic, has_errors
from policyql.llm import feedback
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import Targets, target_list
from policyql.llm.review import UnfitError, allowed_names, analyse_untrusted, bounded


class CheckReport(NamedTuple):
    # Whether there is no error. Warnings are in `text` and `diagnostics`.
    ok: bool
    text: str
    diagnostics: list[Diagnostic]
    # Empty unless there is a target and no error.
    yaml: str = ""
    # The same YAML by file name. A scanner needs each in a file of its own.
    files: Mapping[str, str] = MappingProxyType({})


def check(
    source: str, target: Targets = None, allow: Collection[str] = (), grants: Grants = NO_GRANTS
) -> CheckReport:
    """Errors and lints, and with a target its YAML. Tests are not run."""
    targets, allowed = target_list(target), allowed_names(allow)
    try:
        with bounded():
            analysis = analyse_untrusted(source, targets, allowed, grants)
    except UnfitError as error:
        return CheckReport(False, str(error), [])
    diagnostics = analysis.diagnostics
    ok = bool(analysis.rules) and not has_errors(diagnostics)
    # Errors come first, since only the first few are worded.
    ordered = sorted(diagnostics, key=lambda found: ("error", "warning", "note").index(found.severity))
    text = feedback.listed([feedback.diagnostic(found) for found in ordered])
    outputs = analysis.outputs if ok else []
    yaml = "---\n".join(output.text for output in outputs)
    files = {output.file_name: output.text for output in outputs}
    return CheckReport(ok, text or ("No problems." if ok else feedback.NO_RULE), diagnostics, yaml, files)
