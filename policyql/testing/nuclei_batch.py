"""Runs many unrelated templates, each on its own target, in one or a few offline nuclei processes.

nuclei would run every template on every target. A workflow prevents that: its first step sends nothing
and only names the target's address, and each name leads to that target's templates. So templates run
byte for byte as they were given, on real targets.
"""

import json
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from policyql.testing.loopback import HOST

# No updates, no probing, no clustering, no retries, no rate limit, and every host is tried.
_FLAGS = "-duc -nh -no-stdin -dc -nmhe -retries 0 -rl 0 -jsonl -or -ot -nc -v"
_JOBS_PER_PROCESS = 1000
_SECONDS_PER_PROCESS = 900
_ROUTER = "policyql-router"
_NOT_LOADED = r'(?m)^\[WRN\] (?:cause=")?(?:Could not (?:parse|load)|Skipping).*?job-(\d+)\.yaml[: ]*(.*)'


class NucleiError(Exception):
    """nuclei as a whole did not run, so nothing is known about any template."""


class Job(NamedTuple):
    template: str
    # A URL or `host:port`, on 127.0.0.1.
    target: str
    # Given with `-var`.
    inputs: tuple[tuple[str, bytes], ...] = ()


class Result(NamedTuple):
    # The JSON objects that nuclei printed.
    findings: list[dict[str, Any]]
    # Why nuclei did not load the template. If this is set, the lack of findings means nothing.
    error: str | None = None

    @property
    def extracted(self) -> list[str]:
        return [value for finding in self.findings for value in finding.get("extracted-results") or ()]


def run_nuclei(
    nuclei: str | Path, jobs: Sequence[Job], *, callback_server: str | None = None, parallel: int = 40
) -> list[Result]:
    """One result for each job. Without the URL of a local interactsh server, callbacks are off."""
    for address in [job.target for job in jobs] + [callback_server or HOST]:
        if _address(address).partition(":")[0] != HOST:
            raise ValueError(f"{address} is not on {HOST}")
    flags = [*_FLAGS.split(), "-bs", str(parallel)]
    flags += ["-iserver", callback_server] if callback_server else ["-ni"]
    results = {
        index: Result([], "an input holds a NUL byte, which no command line can carry")
        for index, job in enumerate(jobs)
        if any(b"\0" in value for _, value in job.inputs)
    }
    for batch in _batches({index: job for index, job in enumerate(jobs) if index not in results}):
        results |= zip(batch, _run_batch([str(nuclei), *flags], list(batch.values())), strict=True)
    return [results[index] for index in range(len(jobs))]


def _address(target: str) -> str:
    return urlsplit(target if "://" in target else f"//{target}").netloc


class _Batch:
    """Jobs that can share a process, where an address has one URL and `-var` reaches every template."""

    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self._targets: dict[str, str] = {}
        self._inputs: dict[str, bytes | None] = {}

    def admit(self, index: int, job: Job, inputs: dict[str, bytes | None]) -> bool:
        fits = (
            len(self.jobs) < _JOBS_PER_PROCESS
            and self._targets.get(_address(job.target), job.target) == job.target
            and all(self._inputs.get(name, value) == value for name, value in inputs.items())
        )
        if fits:
            self.jobs[index] = job
            self._targets[_address(job.target)] = job.target
            self._inputs |= inputs
        return fits


def _batches(jobs: dict[int, Job]) -> list[dict[int, Job]]:
    names = {name for job in jobs.values() for name, _ in job.inputs}
    batches: list[_Batch] = []
    for index, job in jobs.items():
        # None stands for a name that the template mentions, and that must stay unset.
        unset = dict.fromkeys(names.intersection(re.findall(r"\w+", job.template)) if names else ())
        inputs = unset | dict(job.inputs)
        if not any(batch.admit(index, job, inputs) for batch in batches):
            batches.append(_Batch())
            batches[-1].admit(index, job, inputs)
    return [batch.jobs for batch in batches]


def _run_batch(command: list[str], jobs: list[Job]) -> list[Result]:
    with tempfile.TemporaryDirectory(prefix="policyql-nuclei-") as name, _refusing_resolver() as resolver:
        folder = Path(name).resolve()
        files = {f"job-{index}.yaml": job.template for index, job in enumerate(jobs)}
        files |= _routing(jobs, folder)
        files["targets"] = "\n".join(dict.fromkeys(job.target for job in jobs))
        files["resolvers"] = resolver
        for file_name, text in files.items():
            (folder / file_name).write_bytes(text.encode())
        arguments = ["-w", str(folder / "workflow.yaml"), "-l", "targets", "-r", "resolvers"]
        for input_name, value in {name: value for job in jobs for name, value in job.inputs}.items():
            arguments += ["-var", f"{input_name}={os.fsdecode(value)}"]
        return _results(len(jobs), *_execute([*command, *arguments], folder))


def _routing(jobs: list[Job], folder: Path) -> dict[str, str]:
    templates: dict[str, list[dict[str, str]]] = {}
    for index, job in enumerate(jobs):
        templates.setdefault(_address(job.target), []).append({"template": str(folder / f"job-{index}.yaml")})
    info = {"name": "Routing", "author": "policyql", "severity": "info"}
    matchers = [
        {"name": address, "type": "regex", "part": "Hostname", "regex": [f"^{re.escape(address)}$"]}
        for address in templates
    ]
    routes = [{"name": address, "subtemplates": listed} for address, listed in templates.items()]
    router = {"id": _ROUTER, "info": info, "javascript": [{"code": "true", "matchers": matchers}]}
    steps = [{"template": str(folder / "router.yaml"), "matchers": routes}]
    return {
        "router.yaml": json.dumps(router),
        "workflow.yaml": json.dumps({"id": "policyql-workflow", "info": info, "workflows": steps}),
    }


@contextmanager
def _refusing_resolver() -> Iterator[str]:
    """An address of ours that refuses every query, so that no name is looked up anywhere."""
    with socket.socket(type=socket.SOCK_DGRAM) as held:
        held.bind((HOST, 0))
        held.connect(held.getsockname())
        yield f"{HOST}:{held.getsockname()[1]}"


def _execute(command: list[str], folder: Path) -> tuple[str, str]:
    # The user's own settings, templates and proxies must have no part in the run.
    environment = {name: value for name in ("PATH", "SYSTEMROOT") if (value := os.environ.get(name))}
    environment |= dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TMPDIR"), str(folder))
    # `-r` only adds to the system's resolvers. This takes those away.
    environment["RESOLVERS_PATH"] = os.devnull
    environment["GOGC"] = "400"
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_PER_PROCESS,
            check=False,
        )
    except OSError as error:
        raise NucleiError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise NucleiError(f"nuclei did not finish within {_SECONDS_PER_PROCESS} s") from None
    printed, log = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
    if done.returncode:
        crash = re.search(r"(?m)^(?:panic|fatal error): (?:.*\n){0,12}", log)
        reason = crash[0] if crash else (log + printed).strip().rpartition("\n")[2]
        raise NucleiError(f"nuclei exited with status {done.returncode}: {reason}")
    return printed, log


def _results(count: int, printed: str, log: str) -> list[Result]:
    errors = {
        int(index): " ".join(reason.replace("\\n", " ").removesuffix('"').split()) or "nuclei skipped it"
        for index, reason in re.findall(_NOT_LOADED, log)
    }
    # nuclei exits with 0 whatever it loaded, so its own count has to confirm what the warnings say.
    loaded = sum(map(int, re.findall(r"(?:Loading|Executing) (\d+) (?:un)?signed templates", log)))
    if loaded != count - len(errors) + 1:
        raise NucleiError(f"nuclei loaded {max(loaded - 1, 0)} of {count} templates and did not say why")
    results = [Result([], errors.get(index)) for index in range(count)]
    for line in printed.split("\n"):
        finding = json.loads(line) if line.startswith('{"') else {}
        if job := re.search(r"job-(\d+)\.yaml$", finding.get("template-path", "")):
            results[int(job[1])].findings.append(finding)
    return results
