"""Runs many unrelated templates, each on its own target, in one or a few offline nuclei processes.

nuclei would run every template on every target. A workflow prevents that: its first step leaves the
target alone and only names its address, and each name leads to that target's template. So templates run
byte for byte as they were given, on real targets.
"""

import json
import os
import re
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from policyql.engines.loopback.server import HOST
from policyql.engines.nuclei.process import NucleiError, address_of, run_offline

_JOBS_PER_PROCESS = 1000
_NOT_LOADED = r'(?m)^\[WRN\] (?:cause=")?(?:Could not (?:parse|load)|Skipping).*?job-(\d+)\.yaml[: ]*(.*)'


class Job(NamedTuple):
    template: str
    # A URL or `host:port`, on 127.0.0.1.
    target: str
    # Given with `-var`.
    inputs: tuple[tuple[str, bytes], ...] = ()


class BatchResult(NamedTuple):
    # The JSON objects that nuclei printed.
    findings: list[dict[str, Any]]
    # Why nuclei did not load the template. If this is set, the lack of findings means nothing.
    error: str | None = None

    @property
    def extracted(self) -> list[str]:
        return [value for finding in self.findings for value in finding.get("extracted-results") or ()]


def run_nuclei(
    nuclei: str | Path, jobs: Sequence[Job], *, callback_server: str | None = None, parallel: int = 40
) -> list[BatchResult]:
    """One result for each job. Without the URL of a local interactsh server, callbacks are off."""
    results = {
        index: BatchResult([], "an input holds a NUL byte, which no command line can carry")
        for index, job in enumerate(jobs)
        if any(b"\0" in value for _, value in job.inputs)
    }
    for batch in _batches({index: job for index, job in enumerate(jobs) if index not in results}):
        batch_results = _run_batch(nuclei, list(batch.values()), callback_server, parallel)
        results |= zip(batch, batch_results, strict=True)
    return [results[index] for index in range(len(jobs))]


class _Batch:
    """Jobs for one process, where the templates of an address share cookies and `-var` reaches all."""

    def __init__(self) -> None:
        self.jobs: dict[int, Job] = {}
        self._addresses: set[str] = set()
        self._inputs: dict[str, bytes | None] = {}

    def admit(self, index: int, job: Job, inputs: dict[str, bytes | None]) -> bool:
        fits = (
            len(self.jobs) < _JOBS_PER_PROCESS
            and address_of(job.target) not in self._addresses
            and all(self._inputs.get(name, value) == value for name, value in inputs.items())
        )
        if fits:
            self.jobs[index] = job
            self._addresses.add(address_of(job.target))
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


def _run_batch(
    nuclei: str | Path, jobs: list[Job], callback_server: str | None, parallel: int
) -> list[BatchResult]:
    files = {f"job-{index}.yaml": job.template for index, job in enumerate(jobs)}
    arguments = ["-w", "workflow.yaml", "-dc", "-bs", str(parallel)]
    for input_name, value in {name: value for job in jobs for name, value in job.inputs}.items():
        arguments += ["-var", f"{input_name}={os.fsdecode(value)}"]
    targets = [job.target for job in jobs]
    with _closing_server() as router_address:
        files |= _routing(jobs, router_address)
        return _results(len(jobs), *run_offline(nuclei, files, targets, arguments, callback_server))


@contextmanager
def _closing_server() -> Iterator[str]:
    """The address of a server that closes each connection. nuclei runs matchers only after an exchange."""
    stopping = threading.Event()

    def serve() -> None:
        while not stopping.is_set():
            listener.accept()[0].close()

    with socket.create_server((HOST, 0), backlog=socket.SOMAXCONN) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        try:
            yield f"{HOST}:{listener.getsockname()[1]}"
        finally:
            stopping.set()
            # One last connection wakes the thread.
            with socket.socket() as waker:
                waker.connect(listener.getsockname())
                thread.join()


def _routing(jobs: list[Job], router_address: str) -> dict[str, str]:
    addresses = [address_of(job.target) for job in jobs]
    info = {"name": "Routing", "author": "policyql", "severity": "info"}
    matchers = [
        {"name": address, "type": "regex", "part": "Hostname", "regex": [f"^{re.escape(address)}$"]}
        for address in addresses
    ]
    routes = [
        {"name": address, "subtemplates": [{"template": f"job-{index}.yaml"}]}
        for index, address in enumerate(addresses)
    ]
    router = {
        "id": "policyql-router",
        "info": info,
        "tcp": [{"host": [router_address], "matchers": matchers}],
    }
    steps = [{"template": "router.yaml", "matchers": routes}]
    return {
        "router.yaml": json.dumps(router),
        "workflow.yaml": json.dumps({"id": "policyql-workflow", "info": info, "workflows": steps}),
    }


def _results(count: int, findings: list[dict[str, Any]], log: str) -> list[BatchResult]:
    errors = {
        int(index): " ".join(reason.replace("\\n", " ").removesuffix('"').split()) or "nuclei skipped it"
        for index, reason in re.findall(_NOT_LOADED, log)
    }
    # nuclei exits with 0 whatever it loaded, so its own count has to confirm what the warnings say.
    loaded = sum(map(int, re.findall(r"(?:Loading|Executing) (\d+) (?:un)?signed templates", log)))
    if loaded != count - len(errors) + 1:
        raise NucleiError(f"nuclei loaded {max(loaded - 1, 0)} of {count} templates and did not say why")
    results = [BatchResult([], errors.get(index)) for index in range(count)]
    for finding in findings:
        if job := re.search(r"job-(\d+)\.yaml$", finding.get("template-path", "")):
            results[int(job[1])].findings.append(finding)
    return results
