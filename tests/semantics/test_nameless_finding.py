"""`finding ""` gives the finding with no name, unless another of its step holds."""

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.evaluator.messages import Answer
from policyql.pipeline import analyse
from tests.support import typed_rule

RULE = """rule a {
  name: "A"
  severity: info
  http home {
    GET "/"
    match body contains "acme"
    finding "" { match body not contains "quiet" }
    finding release { capture release = extract(body, `v([0-9]+)`)  report release }
  }
}
"""


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (b"acme", [None]),
        (b"acme v1", ["release"]),
        (b"acme quiet", []),
        (b"acme quiet v1", ["release"]),
        (b"", []),
    ],
)
def test_it_gives_way_to_a_named_finding(body, names):
    outcome = evaluate(typed_rule(RULE), lambda message: Answer(body=body), Scan())
    assert [finding.name for finding in outcome.findings] == names


def test_a_step_has_one_at_most():
    twice = RULE.replace("finding release {", 'finding "" {')
    assert [each.code for each in analyse(twice).diagnostics] == ["duplicate-name"]
