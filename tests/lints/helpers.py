from policyql.diagnostics import Report
from policyql.lints import lint_rule
from policyql.pipeline import analyse


def rule(items, severity="medium"):
    return f'rule sample {{\n  name: "Sample"\n  severity: {severity}\n  {items}\n}}\n'


def step(lines, request='GET "/"', name="main"):
    return f"http {name} {{\n {request}\n {lines}\n}}\n"


def lint(text):
    """What the lints alone say of a text that must be free of errors."""
    analysis = analyse(text)
    assert analysis.rules, [str(found) for found in analysis.diagnostics]
    report = Report(analysis.source)
    for typed in analysis.rules:
        lint_rule(typed, report)
    return report.diagnostics


def codes(items, severity="medium"):
    """The distinct codes, in alphabetical order, joined by spaces."""
    return " ".join(sorted({found.code for found in lint(rule(items, severity))}))
