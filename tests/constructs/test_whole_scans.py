"""What a case with two servers cannot show."""

import pytest

import policyql
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import Answer
from policyql.pipeline import analyse
from tests.engines.programs import engine
from tests.harness.scanners import SCANNERS, Observation, Trial
from tests.support import rule_with


@pytest.mark.parametrize("target", SCANNERS)
def test_without_a_required_input_nothing_is_sent(target):
    analysis = analyse(
        rule_with(r'input key http a { GET "/" } http b { GET "/\(key)" } condition: a or b'),
        targets=[target],
    )
    with Loopback() as loopback:
        endpoint = loopback.open()
        trial = Trial(
            analysis.rules[0],
            analysis.outputs[0].text,
            endpoint.url(),
            {},
            lambda message: Answer(),
            [],
            [endpoint],
        )
        assert SCANNERS[target].run([trial]) == [Observation(0, {}, [])]


@pytest.mark.parametrize("definition", ['input word = "{}"', 'let word = random_string(1, "{}")'])
def test_nuclei_does_not_merge_rules_whose_requests_only_look_alike(definition):
    """This scan, unlike the batched ones, leaves clustering on."""
    step = r'http page { GET "/\(word)" match status == 200 }'
    rules = {word: rule_with(f"{definition.format(word)} {step}").replace("sample", word) for word in "ab"}
    files = {f"{word}.yaml": policyql.compile(rule, target="nuclei") for word, rule in rules.items()}
    with Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: Answer(200 if message.target == b"/a" else 404))
        findings, _ = run_offline(engine("nuclei"), files, [endpoint.url()], ["-t", ",".join(files)])
    assert sorted(message.target for message in endpoint.received) == [b"/a", b"/b"]
    assert [finding["template-id"] for finding in findings] == ["a"]
