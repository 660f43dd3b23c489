from itertools import product

from policyql.analysis.findings import may_give_no_name, rule_of_finding, without_findings
from policyql.evaluator import Answer, evaluate
from tests.support import rule_with, typed_rule

RULE = typed_rule(
    rule_with("""
    http a {
      GET "/a"
      finding digit { severity: high capture n = extract(body, `[0-9]`) match int(n) > 1 report n }
      finding word { match body contains "w" }
    }
    http b { GET "/b" match body != "" }
    http c { GET "/c" match body != "" }
    condition: (a and b) or c
    """)
)


def servers():
    for bodies in product([b"", b"1", b"2", b"2w", b"w"], [b"", b"x"], [b"", b"x"]):
        pages = dict(zip((b"/a", b"/b", b"/c"), bodies, strict=True))
        yield lambda message, pages=pages: Answer(body=pages[message.target])


def test_without_findings_the_verdict_and_the_requests_stay():
    plain = without_findings(RULE)
    assert plain.findings == []
    for server in servers():
        whole, flat = evaluate(RULE, server), evaluate(plain, server)
        assert (flat.fired, flat.requests) == (whole.fired, whole.requests)


def test_a_finding_alone_has_its_own_severity_and_evidence():
    for finding, server in product(RULE.findings, servers()):
        given = [(f.severity, f.evidence) for f in evaluate(RULE, server).findings if f.name == finding.name]
        assert [
            (f.severity, f.evidence) for f in evaluate(rule_of_finding(RULE, finding), server).findings
        ] == given


def test_a_finding_with_no_name_needs_a_way_without_findings():
    assert may_give_no_name(RULE.condition)
    assert not may_give_no_name(RULE.condition.operands[0])
