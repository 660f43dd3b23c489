"""What the tests of this folder need to know of a rule, beyond what `lab.library` says."""

from lab.library import PATHS, rule_named
from policyql.backends import load_target
from policyql.diagnostics import Report, has_errors
from policyql.pipeline import emit
from policyql.source import Source

FOR_XRAY = [name for name in PATHS if "nuclei-only" not in rule_named(name).info.tags]


def xray_files(rule):
    """None if xray cannot take the rule."""
    report = Report(Source("", ""))
    outputs = emit(rule, load_target("xray"), report, validate=False)
    return None if has_errors(report.diagnostics) else [output.text for output in outputs]
