"""Compiles specimens for one target, and runs each of their servers on the evaluator and on the scanner."""

import re
from collections import defaultdict
from itertools import islice
from typing import Literal, NamedTuple

from policyql.engines.loopback.fence import Fence
from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.tls import serving_handshakes
from policyql.engines.loopback.wire import encoding_bodies
from policyql.evaluator import HttpMessage, Outcome, Scan, TlsMessage, evaluate
from policyql.evaluator.messages import without_headers
from policyql.pipeline import analyse
from tests.differential.compare import FileRun, difference, explaining_habits
from tests.differential.constructs import constructs_of
from tests.differential.habits import HABITS, habit_functions_declared
from tests.differential.racing import expected_of_race, possible_orders, racing_steps, without_cookies
from tests.differential.rules import Specimen
from tests.harness.scanners import SCANNERS, Trial, observation_of


class Comparison(NamedTuple):
    """One pair. Its specimen holds only that pair's server."""

    specimen: Specimen
    target: str
    result: Literal["agreed", "explained", "unrepeated", "unexplained", "refused", "ill-formed"]
    fired: bool = False
    # The codes of the errors or the habits, or else the kind of difference and both sides of it.
    details: tuple = ()
    constructs: frozenset[str] = frozenset()


class _Staged(NamedTuple):
    """A pair that is being served. Each file has a port, and a server that no other file has asked."""

    pair: Specimen
    trials: list[Trial]
    # The evaluator's run on each of those ports.
    outcomes: list[Outcome]
    warnings: dict[str, set[int]]


def compare(specimens, target):
    """One `Comparison` for each server of each specimen, in order."""
    scanner, comparisons, staged = SCANNERS[target], [], {}
    with Loopback() as loopback:
        for specimen in specimens:
            # A server's `error` header is a published habit, unless this setting is on.
            guards = any(script.sends_error() for script in specimen.scripts)
            settings = {"nuclei": {"guard-error-header": guards}}
            analysis = analyse(
                specimen.source, targets=[target], loader=specimen.load, target_settings=settings
            )
            errors = tuple(
                sorted({found.code for found in analysis.diagnostics if found.severity == "error"})
            )
            constructs = frozenset() if errors else constructs_of(specimen, analysis)
            result = "refused" if analysis.rules else "ill-formed"
            for script in specimen.scripts:
                pair = specimen._replace(scripts=[script])
                if not errors:
                    staged[len(comparisons)] = _stage(pair, analysis, scanner, loopback)
                comparisons.append(Comparison(pair, target, result, False, errors, constructs))
        observations = iter(scanner.run([trial for each in staged.values() for trial in each.trials]))
    for position, each in staged.items():
        result, details = _judge(each, list(islice(observations, len(each.trials))), scanner)
        fired = each.outcomes[0].fired
        comparisons[position] = comparisons[position]._replace(result=result, fired=fired, details=details)
    return comparisons


def _stage(pair, analysis, scanner, loopback):
    [rule], [script], trials, outcomes = analysis.rules, pair.scripts, [], []
    for output in analysis.outputs:
        endpoint = loopback.open()
        scan = Scan(endpoint.url(scanner.base(pair.base), pair.scheme), dict(pair.inputs))
        outcomes.append(evaluate(rule, serving_handshakes(script.server()), scan))
        fence = Fence(encoding_bodies(script.server()), rule, outcomes[-1], endpoint, script.step_of)
        served = fence, outcomes[-1].requests, [endpoint]
        trials.append(Trial(rule, output.text, scan.url, scan.inputs, *served, pair.other_readings))
    staged = _Staged(pair, trials, outcomes, _steps_by_warning(pair.source, analysis.diagnostics))
    habits = sorted(HABITS.keys() & staged.warnings)
    if habits and (
        script.turns or script.handshakes or {"nuclei-tcp-reset", "nuclei-tcp-lost-text"} & set(habits)
    ):
        # The server recognises a dialogue, a tls step or a silent client only if it expects one, and a habit
        # may lead to it.
        for file, trial in enumerate(trials):
            trials[file] = trial._replace(expected=_with_habits(staged, file, habits).requests)
    return staged


def _judge(staged, observations, scanner):
    """The result and the details of a `Comparison`."""

    def comparable(observation):
        if len(observations) > 1 and not scanner.every_file_sends_all:
            observation = _without_cookies_in_cleanups(observation, staged)
        return _without_retries(observation, staged.pair)

    def beside(outcomes):
        expected = [observation_of(outcome, scanner.shows_bare) for outcome in outcomes]
        sides = zip(expected, observations, strict=True)
        return [FileRun(*map(comparable, both)) for both in sides]

    def racing(file, codes):
        rule = staged.trials[file].rule
        steps = [step for step in rule.steps if step.name in racers]
        outcomes = [_with_habits(staged, file, codes, each) for each in possible_orders(rule, steps)]
        orders = [without_cookies(observation_of(outcome)) for outcome in outcomes]
        expected = expected_of_race(orders, all_printed, is_repeated=bool(rule.repeats))
        return FileRun(expected, without_cookies(observations[file]))

    def predict(codes):
        files = range(len(staged.trials))
        runs = beside([_with_habits(staged, file, codes) for file in files] if codes else staged.outcomes)
        return [racing(file, codes) for file in files] if racers else runs

    racers = {step.name for trial in staged.trials for step in racing_steps(trial.rule, trial.output)}
    all_printed = [finding for observation in observations for finding in observation.printed]
    if (details := difference(predict(()), scanner.every_file_sends_all)) is None:
        return "agreed", ()
    habits = explaining_habits(staged.warnings, predict, scanner.every_file_sends_all)
    return ("explained", habits) if habits else ("unexplained", details)


def _without_cookies_in_cleanups(observation, staged):
    """A file that sends only some of the requests cleans up with the cookies that those brought."""
    [script], cleanups = staged.pair.scripts, {step.name for step in staged.trials[0].rule.cleanups}

    def changed(message):
        if isinstance(message, HttpMessage) and f"step{script.step_of(message)}" in cleanups:
            return message._replace(headers=without_headers(message.headers, "cookie"))
        return message

    return observation._replace(requests=list(map(changed, observation.requests)))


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


def _with_habits(staged, file, codes, rule=None):
    trial = staged.trials[file]
    [script], rule = staged.pair.scripts, rule or trial.rule
    for code in codes:
        script = script.changed(staged.warnings[code], HABITS[code].answer)
    server = serving_handshakes(script.server())
    for code in codes:
        server = _in_steps(staged.warnings[code], HABITS[code].steps_server(server), server, script)
    # A habit can lead to a redirect that was not foreseen, and that the scanner's server withheld.
    server = Fence(server, rule, staged.outcomes[file], *trial.endpoints, script.step_of)
    for code in codes:
        server, rule = HABITS[code].server(server), HABITS[code].rule(rule)
    with habit_functions_declared():
        return evaluate(rule, server, Scan(trial.target, trial.inputs))


def _in_steps(steps, chosen, otherwise, script):
    """A server that is `chosen` for the http requests of these steps."""

    def answer(message):
        is_chosen = isinstance(message, HttpMessage) and script.step_of(message) in steps
        return (chosen if is_chosen else otherwise)(message)

    return answer
