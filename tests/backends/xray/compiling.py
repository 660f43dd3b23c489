import yaml

from policyql.backends import load_target
from policyql.backends.validation import schema_faults
from policyql.pipeline import analyse
from tests.support import rule_with


def compiled(items):
    """The typed rule, its PoC and the codes of the warnings. The PoC has passed the schema."""
    analysis = analyse(rule_with(items), targets=["xray"])
    assert analysis.outputs, "\n".join(map(str, analysis.diagnostics))
    [rule], [output] = analysis.rules, analysis.outputs
    assert schema_faults(yaml.load(output.text, yaml.CSafeLoader), load_target("xray")) == []
    return rule, output.text, {found.code for found in analysis.diagnostics}
