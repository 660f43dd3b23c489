"""An imported template gives the verdicts, and sends the requests, of the original on the real nuclei."""

import pytest

from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Scan, evaluate
from policyql.evaluator.messages import Answer
from tests.engines.programs import engine
from tests.importers.nuclei_cases import CASES
from tests.importers.support import imported_rule, on_the_wire, steps_text, template, with_dsl


@pytest.mark.parametrize("name", CASES)
def test_verdicts(name):
    case = CASES[name]
    rule = imported_rule(case.text)
    scan = Scan("http://127.0.0.1:8000" + case.base, dict(case.inputs))
    assert [evaluate(rule, server, scan).fired for server, _ in case.trials] == [v for _, v in case.trials]


def test_the_originals_agree():
    """One test, so that nuclei starts once."""
    nuclei, faults = engine("nuclei"), []
    with Loopback() as loopback:
        runs = []
        for name, case in CASES.items():
            rule = imported_rule(case.text)
            for index, (server, fires) in enumerate(case.trials):
                endpoint = loopback.open()
                url = endpoint.url(case.base)
                requests = evaluate(rule, server, Scan(url, dict(case.inputs))).requests
                endpoint.play(server, protocol=protocol_for(rule), expected=requests)
                expected = requests if case.same_requests and index == 0 else None
                runs.append(
                    (f"{name}, server {index}", Job(case.text, url, case.inputs), endpoint, fires, expected)
                )
        results = run_nuclei(nuclei, [job for _, job, *_ in runs])
    for (label, _, endpoint, fires, expected), result in zip(runs, results, strict=True):
        if result.error or bool(result.findings) != fires:
            faults.append(f"{label}: {result.error or len(result.findings)}")
        received = list(map(on_the_wire, endpoint.received))
        if expected is not None and received != list(map(on_the_wire, expected)):
            faults.append(f"{label}: nuclei sent {received}, the rule {list(map(on_the_wire, expected))}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("delay", "fires"), [(5490, False), (5510, True), (6990, True), (7010, False)])
def test_duration_counts_seconds(delay, fires):
    rule = imported_rule(with_dsl("duration >= 5.5 && 7 >= duration"))
    assert evaluate(rule, lambda message: Answer(delay=delay), Scan()).fired is fires


def test_with_numbered_responses_a_callback_is_judged_on_the_last():
    text = template("""
        http:
          - path: ["{{BaseURL}}/a?u={{interactsh-url}}", "{{BaseURL}}/b"]
            matchers:
              - {type: dsl, dsl: ['interactsh_protocol == "dns" && body_1 == "" && status_code == 200']}
        """)
    assert steps_text(text).endswith('GET "/b" match called_back("dns") match status == 200 }')


@pytest.mark.parametrize(("protocols", "fires"), [(("dns", "http"), True), (("dns",), False), ((), False)])
def test_a_callback_is_awaited_after_the_last_request(protocols, fires):
    text = template("""
        http:
          - path: ["{{BaseURL}}/a?u={{interactsh-url}}", "{{BaseURL}}/b?u={{interactsh-url}}"]
            matchers: [{type: word, part: interactsh_protocol, words: [http]}]
        """)

    def server(message):
        return Answer(callbacks=protocols if message.target.startswith(b"/a") else ())

    outcome = evaluate(imported_rule(text), server, Scan())
    assert (outcome.fired, len(outcome.requests)) == (fires, 2)
