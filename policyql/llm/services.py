"""Checking and compiling for agent frameworks. The text is as untrusted as in `handle_call`."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import NamedTuple

from policyql.diagnostics import Diagnostic, has_errors
from policyql.llm import feedback
from policyql.llm.completion import claims_proof
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import Targets, target_list
from policyql.llm.review import FORGED_PROOF, UnfitError, allowed_names, analyse_untrusted, bounded, harm_in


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
    source: str,
    target: Targets = None,
    allow: Collection[str] = (),
    grants: Grants = NO_GRANTS,
    is_proved: bool = False,
) -> CheckReport:
    """Errors and lints, and with a target its YAML. Tests are not run.

    Only a text that `is_proved`, because we wrote it after a run on servers, may say so in its metadata.
    """
    targets, allowed = target_list(target), allowed_names(allow)
    try:
        with bounded():
            analysis = analyse_untrusted(source, targets, allowed, grants)
    except UnfitError as error:
        return CheckReport(False, str(error), [])
    if not is_proved and any(map(claims_proof, analysis.rules)):
        return CheckReport(False, FORGED_PROOF, [])
    diagnostics = analysis.diagnostics
    if grants.refuses_intrusive and (
        harm := next(filter(None, (harm_in(rule, diagnostics) for rule in analysis.rules)), None)
    ):
        return CheckReport(False, harm, [])
    ok = bool(analysis.rules) and not has_errors(diagnostics)
    # Errors come first, since only the first few are worded.
    ordered = sorted(diagnostics, key=lambda found: ("error", "warning", "note").index(found.severity))
    text = feedback.listed([feedback.diagnostic(found) for found in ordered])
    outputs = analysis.outputs if ok else []
    yaml = "---\n".join(output.text for output in outputs)
    files = {output.file_name: output.text for output in outputs}
    return CheckReport(ok, text or ("No problems." if ok else feedback.NO_RULE), diagnostics, yaml, files)
