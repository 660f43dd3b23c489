"""nuclei as the scanner of a comparison. All templates run behind a gate, and originals are vetted."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from policyql.comparison.findings import from_jsonl
from policyql.comparison.pairs import Pinned
from policyql.diagnostics import quoted
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import BatchResult, Job, run_nuclei
from policyql.engines.nuclei.callbacks import Interactsh, interactsh_server
from policyql.engines.nuclei.confinement import NotConfinedError, confine
from policyql.engines.nuclei.engine import supported_nuclei
from policyql.engines.nuclei.originals import OFF_TARGET, original_inputs
from policyql.engines.nuclei.process import NucleiCrashError
from policyql.engines.nuclei.staging import NO_LISTENER, uses_callbacks
from policyql.engines.side_by_side import File, NotRunError, Scanned, Served

# Scans at work at one time. With many more, a busy machine lets requests time out.
_AT_ONCE = 25
# A scan that only waits costs nothing, up to so many.
_MOST_WAITING = 200


class NucleiScanner(NamedTuple):
    program: str
    # interactsh-server, if there is one.
    listener_program: str | None
    settings: Mapping[str, object] | None = None
    name: str = "nuclei"

    def original(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        given = original_inputs(text, inputs.items())
        try:
            confined = confine(text, pinned.part.origin.read_word_list, given)
        except NotConfinedError as error:
            raise NotRunError(f"{OFF_TARGET}: {error}") from None
        if confined.uses_callbacks and not self.listener_program:
            raise NotRunError(NO_LISTENER)
        return File(confined.text, given, is_original=True, needs_base_path=confined.needs_base_path)

    def compiled(self, text: str, pinned: Pinned, inputs: Mapping[str, bytes]) -> File:
        if pinned.rule and uses_callbacks(pinned.rule) and not self.listener_program:
            raise NotRunError(NO_LISTENER)
        return File(text, inputs)

    def scan(self, served: Sequence[Served], loopback: Loopback) -> list[Scanned]:
        program = any("interactsh" in each.file.text for each in served) and self.listener_program
        with interactsh_server(program) if program else nullcontext() as listener:
            return self._scan(served, loopback, listener)

    def _scan(
        self, served: Sequence[Served], loopback: Loopback, listener: Interactsh | None
    ) -> list[Scanned]:
        """Neither the gate nor a crash tells which file was at fault, so they are halved until that shows."""
        gate = loopback.gate(listener.http_port if listener else None)
        for each in served:
            each.play(listener.call_back if listener else None)
        jobs = [Job(each.file.text, each.target, tuple(each.file.inputs.items())) for each in served]
        waiting = sum(any(answer.delay for answer in each.trial.playbook.answers) for each in served)
        try:
            results = run_nuclei(
                self.program,
                jobs,
                callback_server=listener.url if listener else None,
                parallel=_AT_ONCE + min(waiting, _MOST_WAITING),
                proxy=gate.url,
            )
        except NucleiCrashError as error:
            trouble = " ".join(str(error).split())
        else:
            if not gate.refused:
                return [_scanned(result, each.file) for result, each in zip(results, served, strict=True)]
            trouble = f"{OFF_TARGET}: it asked for {quoted(gate.refused[0])} while it ran, and was stopped"
        starts = [at for at, each in enumerate(served) if not at or each.pair is not served[at - 1].pair]
        if len(starts) == 1:
            return [Scanned([], trouble)] * len(served)
        middle = starts[len(starts) // 2]
        return self._scan(served[:middle], loopback, listener) + self._scan(
            served[middle:], loopback, listener
        )


def _scanned(result: BatchResult, file: File) -> Scanned:
    lines = result.without_variables(file.inputs).findings
    return Scanned(list(map(from_jsonl, lines)), result.error or "")


def nuclei_on_path(settings: Mapping[str, object] | None) -> NucleiScanner:
    """Raises `NucleiError` if there is none of a supported version."""
    return NucleiScanner(supported_nuclei(), shutil.which("interactsh-server"), settings)
