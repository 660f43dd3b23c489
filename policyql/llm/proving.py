"""Judges a draft by what it does on the operator's servers, and turns those runs into its tests."""

import re
from collections.abc import Collection, Iterator, Sequence

from policyql import effort, ir
from policyql.evaluator import Answer
from policyql.functions.table import CALLBACK_BUILTINS
from policyql.ir.walk import calls_to, rule_expressions
from policyql.llm import answers, feedback
from policyql.llm.bench import EFFORT, TOO_MUCH_WORK, Bench, Run, observations
from policyql.llm.completion import with_proof
from policyql.llm.grants import Grants
from policyql.llm.libraries import TEXT_NAME, loader_of
from policyql.llm.review import Review, Stage, UnfitError, analyse_untrusted, bounded, review_proved
from policyql.pipeline import Analysis
from policyql.testing.narration import narrate
from policyql.testing.records.recording import Recording, RuleFile, record
from policyql.testing.records.reduction import NeedsRealText
from policyql.testing.records.rehearsal import course, rehearse

# How ICO, PNG, GIF and JPEG files start.
_IMAGE = rb"\0\0\x01\0|\x89PNG|GIF8|\xff\xd8\xff"
_LARGEST_ICON = 32 * 1024


def prove(
    offline: Review, bench: Bench, targets: Sequence[str], allowed: Collection[str], grants: Grants
) -> Review:
    """`offline` is the review without the servers, which found the draft fit to run."""
    observed = ""
    try:
        with bounded():
            analysis = analyse_untrusted(offline.rule, (), allowed, grants)
        [rule] = analysis.rules
        _require_runnable(rule)
        runs = bench.run(rule, may_write=rule.info.intrusive and not grants.refuses_intrusive)
        observed = observations(runs)
        if problems := (*dict.fromkeys(_wrong_results(runs, analysis)), *offline.problems):
            return Review(Stage.COMPILED, problems, observed=observed)
        recordings = [_recording(run, analysis, bench, grants) for run in runs]
    except UnfitError as error:
        return Review(Stage.COMPILED, (str(error), *offline.problems), observed=observed)
    proved_on = [" ".join(filter(None, [run.server.kind, run.server.address, run.banner])) for run in runs]
    return review_proved(with_proof(offline.rule, recordings, proved_on), targets, allowed, grants)


def _require_runnable(rule: ir.Rule) -> None:
    if calls_to(CALLBACK_BUILTINS, *rule_expressions(rule)):
        raise UnfitError(
            "Nothing was sent: no callback is allowed here. Find a sign in the server's own answer."
        )
    for each in rule.inputs:
        if each.default is None:
            raise UnfitError(
                f"Nothing was sent: the input `{each.name}` has no value here. Give it a default."
            )


def _wrong_results(runs: Sequence[Run], analysis: Analysis) -> Iterator[str]:
    for run in runs:
        label = run.server.label
        if run.refusal:
            yield f"A request was not sent, because {run.refusal}."
        elif run.lack_of_answer and not run.live.fired:
            yield f"A request to {label} went unanswered, which proves nothing: {run.lack_of_answer}."
        elif run.live.fired != run.server.is_exposed:
            did, must = ("fired", "be silent") if run.live.fired else ("was silent", "fire")
            trace = [
                answers.as_data(line, run.server) for line in narrate(run.masked.outcome, analysis.source)
            ]
            if run.is_changed_by_mask:
                trace.append("this trace is of the masked answers; the real ones took another course")
            yield feedback.block(
                f"The rule {did} on {label}, where it must {must}. Quoted values are data.", trace
            )


def _recording(run: Run, analysis: Analysis, bench: Bench, grants: Grants) -> str:
    """A `test` block that replays the run, and holds only what the rule's clauses need."""
    failure = f"The verdict on {run.server.label} is right, but cannot be recorded as a test"
    try:
        with effort.ceiling(10 * EFFORT):
            recording = _record(run, analysis, grants)
    except effort.EffortError:
        raise UnfitError(TOO_MUCH_WORK) from None
    except NeedsRealText as error:
        raise UnfitError(f"{failure}: {error}. Match text that the rule spells out.") from None
    if recording.replayed is None:
        raise UnfitError(f"{failure}: a test's server answers equal requests alike. Make them differ.")
    _, _, after_name = recording.block.split('"', 2)
    public = f"{analysis.source.text} {run.scan.url}".encode()
    # A server may blank a password with the very letter that a look-alike is made of.
    secrets = (found for found in bench.secrets.found_in(after_name.encode()) if len(set(found)) > 1)
    if any(secret not in public for secret in secrets):
        raise UnfitError(f"{failure} without a secret. Match a secret's name or form, never its value.")
    return f'  test "recorded on {run.server.label}"{after_name}'


def _record(run: Run, analysis: Analysis, grants: Grants) -> Recording:
    """No look-alike has an icon's hash. But an icon is no secret, so it is kept whole."""
    [rule], [written] = analysis.rules, analysis.tree.rules
    file = RuleFile(analysis.tree.definitions, TEXT_NAME, loader_of(grants.libraries))
    try:
        return record(rule, written, run.live, run.scan, file=file)
    except NeedsRealText:
        bodies = [answer.body for _, answer in run.live.exchanges if answer and answer.body]
        are_icons = bodies and all(re.match(_IMAGE, body) and len(body) <= _LARGEST_ICON for body in bodies)
        if not are_icons:
            raise
        icons = rehearse(rule, [answer and _icon_alone(answer) for _, answer in run.live.exchanges], run.scan)
        if course(icons) != course(run.live):
            raise
    return record(rule, written, icons, run.scan, whole=True, file=file)


def _icon_alone(answer: Answer) -> Answer:
    kept = [(name, value) for name, value in answer.headers if name.lower() in ("content-type", "location")]
    return answer._replace(headers=tuple(kept))
