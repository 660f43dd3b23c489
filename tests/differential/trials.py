"""Compiles specimens for one target, and runs each of their servers on the evaluator and on the scanner."""

import re
from collections import defaultdict
from functools import partial
from typing import Literal, NamedTuple

from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.wire import encoding_bodies
from policyql.evaluator import Scan, evaluate
from policyql.pipeline import analyse
from tests.differential.compare import difference, explaining_habits
from tests.differential.habits import HABITS, lossy_text_declared
from tests.differential.rules import Specimen
from tests.harness.scanners import SCANNERS, Trial, observation_of


class Comparison(NamedTuple):
    """One pair. Its specimen holds only that pair's server."""

    specimen: Specimen
    target: str
    result: Literal["agreed", "explained", "unexplained", "refused", "ill-formed"]
    fired: bool = False
    # The codes of the errors or the habits, or else the kind of difference and both sides of it.
    details: tuple = ()


def compare(specimens, target):
    """One `Comparison` for each server of each specimen, in order."""
    scanner, comparisons, pending = SCANNERS[target], [], []
    with Loopback() as loopback:
        for specimen in specimens:
            analysis = analyse(specimen.source, targets=[target])
            errors = tuple(
                sorted({found.code for found in analysis.diagnostics if found.severity == "error"})
            )
            warnings = _steps_by_warning(specimen.source, analysis.diagnostics)
            for script in specimen.scripts:
                pair = specimen._replace(scripts=[script])
                comparisons.append(
                    Comparison(pair, target, "refused" if analysis.rules else "ill-formed", False, errors)
                )
                if not errors:
                    trial, expected = _prepare(pair, analysis, scanner, loopback)
                    pending.append((len(comparisons) - 1, trial, expected, warnings))
        observations = scanner.run([trial for _, trial, _, _ in pending])
    for (position, trial, expected, warnings), actual in zip(pending, observations, strict=True):
        pair = comparisons[position].specimen
        if (details := difference(expected, actual)) is None:
            result, details = "agreed", ()
        elif habits := explaining_habits(warnings, partial(_predict, pair, trial, warnings), actual):
            result, details = "explained", habits
        else:
            result = "unexplained"
        comparisons[position] = Comparison(pair, target, result, bool(expected.findings), details)
    return comparisons


def _steps_by_warning(source, diagnostics):
    """For the code of each warning or note, the numbers of the steps that drew it."""
    steps = defaultdict(set)
    for found in diagnostics:
        if found.severity != "error":
            above = "\n".join(source.split("\n")[: found.line])
            steps[found.code].update(map(int, re.findall(r"(?m)^  (?:http|tcp) step(\d)", above)[-1:]))
    return dict(steps)


def _prepare(pair, analysis, scanner, loopback):
    [rule], [output], [script] = analysis.rules, analysis.outputs, pair.scripts
    endpoint = loopback.open()
    scan = Scan(endpoint.url(scanner.base(pair.base), pair.scheme), dict(pair.inputs))
    predicted = evaluate(rule, script.server(), scan)
    fence = Fence(encoding_bodies(script.server()), rule, predicted, endpoint, script.step_of)
    trial = Trial(
        rule, output.text, scan.url, scan.inputs, fence, predicted.requests, [endpoint], pair.other_readings
    )
    return trial, observation_of(predicted)


def _predict(pair, trial, warnings, codes):
    [script], rule = pair.scripts, trial.rule
    for code in codes:
        script = script.changed(warnings[code], HABITS[code].answer)
    server = script.server()
    for code in codes:
        server, rule = HABITS[code].server(server), HABITS[code].rule(rule)
    with lossy_text_declared():
        return observation_of(evaluate(rule, server, Scan(trial.target, trial.inputs)))
