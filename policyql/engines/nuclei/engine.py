"""Runs rules' tests on the real nuclei: each test's server is served on loopback and scanned."""

import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Literal, NamedTuple, TypeVar

from policyql.backends.nuclei.versions import is_supported, supported_range
from policyql.diagnostics import quoted
from policyql.engines.loopback.programs import ProgramError
from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.tls import CertificateError
from policyql.engines.nuclei.batch import BatchResult, PrintedFinding, run_nuclei
from policyql.engines.nuclei.callbacks import Interactsh, interactsh_server
from policyql.engines.nuclei.originals import (
    OFF_TARGET,
    OriginalCase,
    StagedOriginal,
    fault_of_original,
    stage_original,
)
from policyql.engines.nuclei.process import NucleiCrashError, NucleiError, version_of
from policyql.engines.nuclei.staging import (
    LEAVES_LOOPBACK,
    Case,
    StagedTest,
    StagingError,
    stage,
    uses_callbacks,
)
from policyql.engines.nuclei.values import described, found_by, shows_as
from policyql.evaluator import EvaluationError, Found, Message, has_expected_findings, unmet_expectations
from policyql.evaluator.racing import rows_run_alone

__all__ = ["Case", "NucleiError", "NucleiVerdict", "OriginalCase", "run_on_nuclei", "uses_callbacks"]

AnyCase = TypeVar("AnyCase", Case, OriginalCase)

# Each test holds a socket, and a process may commonly hold 1024.
_TESTS_AT_ONCE = 500


class NucleiVerdict(NamedTuple):
    status: Literal["passed", "failed", "not_run"]
    reason: str
    # What the test's server received.
    requests: list[Message]


def run_on_nuclei(cases: Sequence[Case | OriginalCase]) -> list[NucleiVerdict]:
    """One verdict for each case. Raises `NucleiError` if nothing can be run."""
    nuclei = supported_nuclei()
    try:
        with ExitStack() as stack:
            program = any(map(_may_call_back, cases)) and shutil.which("interactsh-server")
            listener = stack.enter_context(interactsh_server(program)) if program else None
            compiled = [case for case in cases if isinstance(case, Case)]
            originals = [case for case in cases if isinstance(case, OriginalCase)]
            of_compiled = (
                each for group in _groups(compiled) for each in _run_group(nuclei, group, listener)
            )
            of_originals = (
                each for group in _groups(originals) for each in _run_originals(nuclei, group, listener)
            )
            return [next(of_compiled if isinstance(case, Case) else of_originals) for case in cases]
    except (ProgramError, CertificateError, EvaluationError, OSError) as error:
        raise NucleiError(f"cannot serve the tests: {error}") from None


def _may_call_back(case: Case | OriginalCase) -> bool:
    return uses_callbacks(case.rule) if isinstance(case, Case) else "interactsh" in case.text


def _groups(cases: Sequence[AnyCase]) -> list[Sequence[AnyCase]]:
    return [cases[start : start + _TESTS_AT_ONCE] for start in range(0, len(cases), _TESTS_AT_ONCE)]


def supported_nuclei() -> str:
    nuclei = shutil.which("nuclei")
    if nuclei is None:
        raise NucleiError("there is no `nuclei` on PATH; install it, or use `--engine builtin`")
    version = version_of(nuclei)
    if version and not is_supported(version):
        raise NucleiError(
            f"nuclei v{version} is not supported: templates are made for {supported_range()}; "
            "put one of those on PATH, or use `--engine builtin`"
        )
    return nuclei


def _run_group(nuclei: str, cases: Sequence[Case], listener: Interactsh | None) -> list[NucleiVerdict]:
    verdicts: dict[int, NucleiVerdict] = {}
    staged: dict[int, StagedTest] = {}
    with Loopback() as loopback:
        for position, case in enumerate(cases):
            try:
                staged[position] = stage(case, loopback.open(), listener)
            except StagingError as error:
                verdicts[position] = NucleiVerdict(error.status, str(error), [])
        jobs = [each.job for each in staged.values()]
        results = run_nuclei(nuclei, jobs, callback_server=listener.url if listener else None)
    for position, result in zip(staged, results, strict=True):
        verdicts[position] = _judge(staged[position], result)
    return [verdicts[position] for position in range(len(cases))]


def _run_originals(
    nuclei: str, cases: Sequence[OriginalCase], listener: Interactsh | None
) -> list[NucleiVerdict]:
    """Neither the gate nor a crash tells which template was at fault, so the group is then halved."""
    verdicts: dict[int, NucleiVerdict] = {}
    staged: dict[int, StagedOriginal] = {}
    trouble = None
    with Loopback() as loopback:
        gate = loopback.gate(listener.http_port if listener else None)
        for position, case in enumerate(cases):
            try:
                staged[position] = stage_original(case, loopback.open(), listener)
            except StagingError as error:
                verdicts[position] = NucleiVerdict(error.status, str(error), [])
        jobs = [each.job for each in staged.values()]
        try:
            results = run_nuclei(nuclei, jobs, callback_server=listener and listener.url, proxy=gate.url)
        except NucleiCrashError as error:
            trouble = NucleiVerdict("failed", " ".join(str(error).split()), [])
    if gate.refused:
        reason = f"{OFF_TARGET}: it asked for {quoted(gate.refused[0])} while it ran, and was stopped"
        trouble = NucleiVerdict("not_run", reason, [])
    if trouble is None:
        found = [_judge(each, result) for each, result in zip(staged.values(), results, strict=True)]
    elif len(staged) == 1:
        found = [trouble]
    else:
        suspects, middle = [cases[position] for position in staged], len(staged) // 2
        found = _run_originals(nuclei, suspects[:middle], listener)
        found += _run_originals(nuclei, suspects[middle:], listener)
    verdicts |= zip(staged, found, strict=True)
    return [verdicts[position] for position in range(len(cases))]


def _judge(staged: StagedTest | StagedOriginal, result: BatchResult) -> NucleiVerdict:
    if staged.fence.crossed:
        return NucleiVerdict("not_run", LEAVES_LOOPBACK, staged.endpoint.received)
    fault = _fault(staged, result)
    if fault and _names_another_row(staged, result):
        fault = ""
    return NucleiVerdict("failed" if fault else "passed", fault, staged.endpoint.received)


def _names_another_row(staged: StagedTest | StagedOriginal, result: BatchResult) -> bool:
    """Whether the test passes with the rows in turn, and a later row that matches too has won a race."""
    rule, test, in_turn = staged.rule, staged.test, staged.predicted.findings
    if rule is None or result.error or len(result.findings) != len(in_turn):
        return False
    if not has_expected_findings(test, in_turn) or unmet_expectations(rule, test, staged.server, in_turn):
        return False
    as_payloads = isinstance(staged, StagedOriginal) and any("payloads" in text for text in staged.job.files)
    alone = rows_run_alone(rule, lambda: staged.server, staged.scan, as_payloads=as_payloads)
    rivals = [found for outcome in alone for found in outcome.findings if found not in in_turn]

    def is_among(findings: Sequence[Found], printed: PrintedFinding) -> bool:
        return any(found.name == printed.name and shows_as(found, printed) for found in findings)

    unforeseen = [printed for printed in result.printed if not is_among(in_turn, printed)]
    return bool(unforeseen) and all(is_among(rivals, printed) for printed in unforeseen)


def _fault(staged: StagedTest | StagedOriginal, result: BatchResult) -> str:
    """Why the test fails, or nothing if it passes."""
    if result.error:
        return f"nuclei did not run the template: {result.error}"
    if isinstance(staged, StagedOriginal):
        return fault_of_original(staged, result)
    predicted = staged.predicted.findings
    findings = found_by(result, staged.rule, predicted)
    agrees = Counter(map(_label, findings)) == Counter(map(_label, predicted))
    if not has_expected_findings(staged.test, findings):
        return f"nuclei reported {_summary(findings)}" + ("" if agrees else ", unlike the built-in engine")
    if findings and predicted and not agrees:
        return f"nuclei reported {_labels(findings)}, and the built-in engine {_labels(predicted)}"
    if unmet_expectations(staged.rule, staged.test, staged.server, findings):
        shown = described(result) or "no value"
        return f"an `expect` is false: nuclei reported {shown}"
    return ""


def _summary(findings: Sequence[Found]) -> str:
    if any(finding.name for finding in findings):
        return _labels(findings)
    return {0: "nothing", 1: "a finding"}.get(len(findings), f"{len(findings)} findings")


def _label(finding: Found) -> str:
    return f"{quoted(finding.name) if finding.name else 'a finding with no name'} ({finding.severity})"


def _labels(findings: Sequence[Found]) -> str:
    counts = Counter(sorted(map(_label, findings)))
    return ", ".join(label if count == 1 else f"{label} {count} times" for label, count in counts.items())
