"""A target may call back although no test waits for that."""

from policyql.evaluator import Answer
from tests.differential.rules import Specimen
from tests.differential.servers import Script
from tests.differential.trials import compare

SENDS = 'GET "/s0x" header "X-Callback": callback_host capture shown = extract(body, "v([0-9])")'
STEPS = {
    "never tested": f"http step0 {{ {SENDS} }}",
    "folded to false": f"http step0 {{ {SENDS} capture zero = 0 match called_back() and zero == 1 }}",
    "folded to true": f"http step0 {{ {SENDS} capture zero = 0 match called_back() or zero == 0 }}",
    "an earlier step": f'http step0 {{ {SENDS} }} http step1 {{ GET "/s1x" match status == 500 }}',
}


def test_the_callback_changes_nothing():
    script = Script({0: [Answer(body=b"v1", callbacks=("dns",))], 1: [Answer()]})
    rules = [f'rule a {{ name: "A" severity: info {steps} report shown }}' for steps in STEPS.values()]
    # This one makes the scan wait for callbacks.
    rules.append(f'rule a {{ name: "A" severity: info http step0 {{ {SENDS} match called_back() }} }}')
    found = compare([Specimen(rule, [script]) for rule in rules], "nuclei")
    assert [(each.result, each.fired) for each in found] == [
        ("agreed", fired) for fired in (True, False, True, False, True)
    ]
