"""Times whole processes, interleaved so that a change in the machine's load touches all of them alike."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Command(NamedTuple):
    words: Sequence[str | Path]
    # A text that standard output must hold, and how often: proof that the work was done.
    marker: str
    times: int
    statuses: tuple[int, ...] = (0,)


class Timing(NamedTuple):
    seconds: float
    # The largest resident size of the process or of any of its workers.
    megabytes: float


def interleaved(commands: Sequence[Command], rounds: int) -> list[Timing]:
    """The median of each command, after one round that warms the file cache."""
    measured = [[_run(command) for command in commands] for _ in range(rounds + 1)][1:]
    return [
        Timing(median(run.seconds for run in runs), max(run.megabytes for run in runs))
        for runs in zip(*measured, strict=True)
    ]


def _run(command: Command) -> Timing:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        process = subprocess.Popen(command.words, cwd=folder, stdout=output, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        found = sum(line.count(command.marker.encode()) for line in output)
    if process.returncode not in command.statuses or found < command.times:
        raise SystemExit(f"{command.words} exited with {process.returncode} and gave {found} results")
    return Timing(seconds, usage.ru_maxrss / 1024)
