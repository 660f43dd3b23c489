"""Compiles specimens for one target, and runs each of their servers on the evaluator and on the scanner."""

import re
from collections import defaultdict
from functools import partial
from typing import Literal, NamedTuple

from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.tls import serving_handshakes
from policyql.engines.loopback.wire import encoding_bodies
from policyql.evaluator import Scan, TlsMessage, evaluate
from policyql.pipeline import analyse
from tests.differential.compare import difference, explaining_habits
from tests.differential.constructs import constructs_of
from tests.differential.habits import HABITS, habit_functions_declared
from tests.differential.rules import Specimen
from tests.harness.scanners import SCANNERS, Trial, observation_of, run_files


class Comparison(NamedTuple):
    """One pair. Its specimen holds only that pair's server."""

    specimen: Specimen
    target: str
    result: Literal["agreed", "explained", "unexplained", "refused", "ill-formed"]
    fired: bool = False
    # The codes of the errors or the habits, or else the kind of difference and both sides of it.
    details: tuple = ()
    constructs: frozenset[str] = frozenset()


def compare(specimens, target):
    """One `Comparison` for each server of each specimen, in order."""
    scanner, comparisons, pending = SCANNERS[target], [], []
    with Loopback() as loopback:
        for specimen in specimens:
            analysis = analyse(specimen.source, targets=[target], loader=specimen.load)
            errors = tuple(
                sorted({found.code for found in analysis.diagnostics if found.severity == "error"})
            )
            warnings = _steps_by_warning(specimen.source, analysis.diagnostics)
            constructs = frozenset() if errors else constructs_of(specimen, analysis)
            result = "refused" if analysis.rules else "ill-formed"
            for script in specimen.scripts:
                pair = specimen._replace(scripts=[script])
                comparisons.append(Comparison(pair, target, result, False, errors, constructs))
                if not errors:
                    trials, expected = _prepare(pair, analysis, scanner, loopback)
                    pending.append((len(comparisons) - 1, trials, expected, warnings))
        observations = run_files(scanner, [trials for _, trials, _, _ in pending])
    for (position, trials, expected, warnings), files in zip(pending, observations, strict=True):
        pair = comparisons[position].specimen
        expected, *files = (_without_retries(each, pair) for each in (expected, *files))
        predict = partial(_predict, pair, trials[0], scanner, warnings)
        if (details := difference(expected, files, scanner.every_file_sends_all)) is None:
            result, details = "agreed", ()
        elif habits := explaining_habits(warnings, predict, files, scanner.every_file_sends_all):
            result, details = "explained", habits
        else:
            result = "unexplained"
        comparisons[position] = comparisons[position]._replace(
            result=result, fired=expected.findings > 0, details=details
        )
    return comparisons


def _without_retries(observation, pair):
    """nuclei repeats an offer that has failed, and no server can tell that from another attempt."""
    [script], requests = pair.scripts, []
    for message in observation.requests:
        is_repeated = isinstance(message, TlsMessage) and requests[-1:] == [message]
        if not is_repeated or script.server()(message):
            requests.append(message)
    return observation._replace(requests=requests)


def _steps_by_warning(source, diagnostics):
    """For the code of each warning or note, the numbers of the steps that drew it."""
    steps = defaultdict(set)
    for found in diagnostics:
        if found.severity != "error":
            above = "\n".join(source.split("\n")[: found.line])
            steps[found.code].update(
                map(int, re.findall(r"(?m)^ *(?:http|tcp|tls|run) \S*step(\d)", above)[-1:])
            )
    return dict(steps)


def _prepare(pair, analysis, scanner, loopback):
    """A trial for each file of the rule, and what they should do together."""
    [rule], [script] = analysis.rules, pair.scripts
    endpoint = loopback.open()
    scan = Scan(endpoint.url(scanner.base(pair.base), pair.scheme), dict(pair.inputs))
    predicted = evaluate(rule, serving_handshakes(script.server()), scan)
    trials = []
    for output in analysis.outputs:
        fence = Fence(encoding_bodies(script.server()), rule, predicted, endpoint, script.step_of)
        served = fence, predicted.requests, [endpoint]
        trials.append(Trial(rule, output.text, scan.url, scan.inputs, *served, pair.other_readings))
    return trials, observation_of(predicted, scanner.shows_bare)


def _predict(pair, trial, scanner, warnings, codes):
    [script], rule = pair.scripts, trial.rule
    for code in codes:
        script = script.changed(warnings[code], HABITS[code].answer)
    server = serving_handshakes(script.server())
    for code in codes:
        server, rule = HABITS[code].server(server), HABITS[code].rule(rule)
    with habit_functions_declared():
        outcome = evaluate(rule, server, Scan(trial.target, trial.inputs))
    return _without_retries(observation_of(outcome, scanner.shows_bare), pair)
