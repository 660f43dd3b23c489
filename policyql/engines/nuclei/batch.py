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
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from policyql.engines.loopback.endpoint import HOST
from policyql.engines.nuclei.process import NucleiCrashError, address_of, run_offline

_RUNS_PER_PROCESS = 1000
_NUL_IN_INPUT = "an input holds a NUL byte, which no command line can carry"
_NOT_LOADED = r'(?m)^\[WRN\] (?:cause=")?(?:Could not (?:parse|load)|Skipping).*?job-(\d+)\.yaml[: ]*(.*)'


class Job(NamedTuple):
    # One template's text, or that of each file of a rule. Files run one after another, and share no cookies.
    template: str | Sequence[str]
    # A URL or `host:port`, on 127.0.0.1.
    target: str
    # Given with `-var`.
    inputs: tuple[tuple[str, bytes], ...] = ()

    @property
    def files(self) -> Sequence[str]:
        return [self.template] if isinstance(self.template, str) else self.template


class PrintedFinding(NamedTuple):
    """One line of nuclei's output, in the terms of the evaluator's `Found`."""

    # Its matcher-name or extractor-name.
    name: str | None
    title: str
    severity: str
    evidence: tuple[str, ...]
    # Each key with its value, sorted.
    meta: tuple[tuple[str, str], ...] = ()


class BatchResult(NamedTuple):
    # The JSON objects that nuclei printed.
    findings: list[dict[str, Any]]
    # Why nuclei did not load a template. If this is set, the lack of findings means nothing.
    error: str | None = None

    @property
    def printed(self) -> list[PrintedFinding]:
        return [
            PrintedFinding(
                line.get("matcher-name") or line.get("extractor-name"),
                line["info"].get("name", ""),
                line["info"].get("severity", ""),
                tuple(line.get("extracted-results") or ()),
                tuple(sorted(_meta_of(line).items())),
            )
            for line in self.findings
        ]

    @property
    def extracted(self) -> list[str]:
        """The evidence of all findings."""
        return [text for finding in self.printed for text in finding.evidence]

    def without_variables(self, names: Container[str]) -> "BatchResult":
        """nuclei puts every `-var` of the scan into the meta of a tcp finding. This takes some out again."""

        def cleaned(line: dict[str, Any]) -> dict[str, Any]:
            if not line.get("meta") or line.get("type") in ("http", "ssl"):
                return line
            return line | {"meta": {key: value for key, value in line["meta"].items() if key not in names}}

        return self._replace(findings=list(map(cleaned, self.findings)))


def _meta_of(line: dict[str, Any]) -> dict[str, str]:
    """nuclei may print a value that is not set as an empty one."""
    entries = (line.get("meta") or {}).items()
    return {
        key: value if isinstance(value, str) else json.dumps(value) for key, value in entries if value != ""
    }


def run_nuclei(
    nuclei: str | Path,
    jobs: Sequence[Job],
    *,
    callback_server: str | None = None,
    parallel: int = 40,
    proxy: str | None = None,
) -> list[BatchResult]:
    """One result for each job. Without the URL of a local interactsh server, callbacks are off.

    For templates that we did not compile, give the URL of a `Gate` as `proxy`.
    """
    results = [BatchResult([], _NUL_IN_INPUT if _has_nul_in_input(job) else None) for job in jobs]
    runs = [
        _FileRun(index, text, job.target, dict(job.inputs))
        for index, job in enumerate(jobs)
        if not results[index].error
        for text in job.files
    ]
    for batch in _batches(runs):
        printed = _run_batch(nuclei, batch, callback_server, parallel, proxy)
        given = {name for run in batch for name in run.inputs}
        for run, as_printed in zip(batch, printed, strict=True):
            result = as_printed.without_variables(given - run.inputs.keys())
            before = results[run.job_index]
            results[run.job_index] = BatchResult(
                before.findings + result.findings, before.error or result.error
            )
    return results


def _has_nul_in_input(job: Job) -> bool:
    return any(b"\0" in value for _, value in job.inputs)


class _FileRun(NamedTuple):
    """One file of a job."""

    job_index: int
    template: str
    target: str
    inputs: dict[str, bytes]


class _Batch:
    """Runs for one process, where the templates of an address share cookies and `-var` reaches all."""

    def __init__(self) -> None:
        self.runs: list[_FileRun] = []
        self._addresses: set[str] = set()
        self._inputs: dict[str, bytes | None] = {}

    def admit(self, run: _FileRun, inputs: dict[str, bytes | None]) -> bool:
        """Adds the run if it can share this process, and says whether it did."""
        fits = (
            len(self.runs) < _RUNS_PER_PROCESS
            and address_of(run.target) not in self._addresses
            and all(self._inputs.get(name, value) == value for name, value in inputs.items())
        )
        if fits:
            self.runs.append(run)
            self._addresses.add(address_of(run.target))
            self._inputs |= inputs
        return fits


def _batches(runs: list[_FileRun]) -> list[list[_FileRun]]:
    names = {name for run in runs for name in run.inputs}
    batches: list[_Batch] = []
    for run in runs:
        # None stands for a name that the template mentions, and that must stay unset.
        unset = dict.fromkeys(names.intersection(re.findall(r"\w+", run.template)) if names else ())
        inputs = unset | run.inputs
        if not any(batch.admit(run, inputs) for batch in batches):
            batches.append(_Batch())
            batches[-1].admit(run, inputs)
    return [batch.runs for batch in batches]


def _run_batch(
    nuclei: str | Path, runs: list[_FileRun], callback_server: str | None, parallel: int, proxy: str | None
) -> list[BatchResult]:
    files = {f"job-{index}.yaml": run.template for index, run in enumerate(runs)}
    arguments = ["-w", "workflow.yaml", "-dc", "-bs", str(parallel)]
    for name, value in {name: value for run in runs for name, value in run.inputs.items()}.items():
        arguments += ["-var", f"{name}={os.fsdecode(value)}"]
    targets = [run.target for run in runs]
    with nullcontext(address_of(proxy)) if proxy else _closing_server() as router_address:
        files |= _routing(targets, router_address)
        return _results(len(runs), *run_offline(nuclei, files, targets, arguments, callback_server, proxy))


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


def _routing(targets: list[str], router_address: str) -> dict[str, str]:
    """The files of a workflow that leads the target at each position to the template of that number."""
    addresses = [address_of(target) for target in targets]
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
    """Shares the findings and the warnings out among the templates."""
    errors = {
        int(index): " ".join(reason.replace("\\n", " ").removesuffix('"').split()) or "nuclei skipped it"
        for index, reason in re.findall(_NOT_LOADED, log)
    }
    # nuclei exits with 0 whatever it loaded, so its own count has to confirm what the warnings say.
    loaded = sum(map(int, re.findall(r"(?:Loading|Executing) (\d+) (?:un)?signed templates", log)))
    loaded_besides_router = loaded - 1
    if loaded_besides_router != count - len(errors):
        raise NucleiCrashError(
            f"nuclei loaded {max(loaded_besides_router, 0)} of {count} templates and did not say why"
        )
    results = [BatchResult([], errors.get(index)) for index in range(count)]
    for finding in findings:
        if job := re.search(r"job-(\d+)\.yaml$", finding.get("template-path", "")):
            results[int(job[1])].findings.append(finding)
    return results
