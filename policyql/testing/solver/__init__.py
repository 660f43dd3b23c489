"""Builds servers on which a rule fires, or just misses. No socket is opened.

For a step with `match status == 200 and body contains "Acme"`, `solve(rule, scan)` gives:

    kind       deciding test    answer
    FIRES      none             200 "Acme"
    NEAR_HIT   status == 200    200 "Acme"
    NEAR_MISS  status == 200    201 "Acme"
    NEAR_HIT   body contains    200 "Acme"
    NEAR_MISS  body contains    200 "Acm"

Variations on the first follow, such as the same page behind a redirect. To run the rule on one of them:

    evaluate(rule, solution.playbook.server(), scan)

`goals` turns the rule into one formula and finds what makes each test decide it. `search` mends one unmet
test after another: `placing` works back from the test to a part of a response in `drafts`, and `stage`
evaluates the result. `lists`, `handshakes` and `icons` do the same for what is not plain text. `scripting`
writes the answers down as a `playbook`, and `aims` keeps it if the evaluator agrees. `scenarios` chooses what
to ask for.

The search is a heuristic. It leaves out a server that it cannot find, such as one with a given digest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Scan
from policyql.ir.walk import rule_expressions, subexpressions
from policyql.testing.solver.playbook import Playbook
from policyql.testing.solver.scenarios import FIRES, NEAR_HIT, NEAR_MISS, Director, obstacle

__all__ = ["FIRES", "NEAR_HIT", "NEAR_MISS", "Playbook", "Solution", "inputs_for", "obstacle", "solve"]


class Solution(NamedTuple):
    # `FIRES`, `NEAR_HIT`, `NEAR_MISS`, or a few words that describe a variation.
    kind: str
    playbook: Playbook


def inputs_for(rule: ir.Rule) -> dict[str, bytes]:
    """A value for each input that lacks one: a text that the rule compares it with, or else a word."""
    defaults = {each.name: each.default for each in rule.inputs if not each.default}
    words = {name: b"my-" + name.replace("_", "-").encode() for name in defaults}
    values = {name: words[name] for name, default in defaults.items() if default is None}
    for test in reversed(subexpressions(*rule_expressions(rule)) if defaults else []):
        match test:
            case ir.Compare(operator, ir.Variable(name, "input"), ir.Constant(bytes(text))) if name in words:
                values[name] = text if operator == "==" and text else words[name]
    return values


def solve(rule: ir.Rule, scan: Scan) -> Iterator[Solution]:
    """Servers for this scan of the rule, built one at a time. The same scan gives the same servers."""
    for scenario in Director(rule, words=(), in_sequence=True, seed=scan.seed).scenarios():
        needs_another_url = bool(scenario.base)
        if not needs_another_url and (playbook := scenario.build(scan)) is not None:
            yield Solution(scenario.kind, playbook)
