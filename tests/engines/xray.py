"""Drives tests/engines/xray-runner, our own reading of xray's manual on cel-go and regexp2. It is not xray.

with XrayRunner() as xray:
    endpoint.play(server, call_back=xray.call_back)
    [result] = xray.run([Job(poc_text, endpoint.url())])
"""

import json
import subprocess
from base64 import b64decode
from http.client import HTTPConnection
from itertools import count
from typing import NamedTuple

import yaml

from policyql.backends.xray.placeholders import literal_placeholders
from policyql.backends.xray.variables import PocVariables
from policyql.evaluator.callbacks import carries_callback
from tests.engines.programs import engine

# The other plausible answer to each open question about xray; xray-runner/main.go describes them.
READINGS = (
    "output_when_false", "errors_propagate", "empty_groups", "dotnet_patterns", "repeated_insertion",
    "drop_undeclared", "parsed_paths", "lower_case_names", "byte_offsets", "percent_space", "plain_matches",
)  # fmt: skip


class Job(NamedTuple):
    poc: str
    # A URL, or host:port for tcp. Paths are appended to its directory, so end a base path with a slash.
    # Without a target the PoC is only loaded and type-checked.
    target: str = ""
    seed: int = 0
    # (name in `set`, value) pairs: a random value to fix, or an input as the operator would edit it.
    pins: tuple[tuple[str, int | str | bytes], ...] = ()
    readings: tuple[str, ...] = ()


class Result(NamedTuple):
    # Why the PoC does not load; empty if it does.
    error: str
    findings: int
    # The rendered `detail` by dotted path, such as "vulnerability.level".
    detail: dict[str, bytes]
    variables: dict[str, bytes]
    # CEL errors while running, of which compiled output must have none.
    faults: list[str]
    unanswered: list[str]
    callback_host: str

    @property
    def reported(self):
        """The captures that a compiled rule reports, without the empty ones."""
        prefix = "vulnerability.report_"
        shown = {path.removeprefix(prefix): v for path, v in self.detail.items() if path.startswith(prefix)}
        return {name: value for name, value in shown.items() if value}


def input_pins(rule, poc, inputs):
    """The edits to `set` by which an operator gives a compiled rule its inputs. Unused ones have none."""
    variables = PocVariables(literal_placeholders(rule))
    entries = {given.name: variables.fresh(given.name) for given in rule.inputs}
    present = yaml.load(poc, yaml.CSafeLoader).get("set", {}) if inputs else {}
    return tuple((entries[name], value) for name, value in inputs.items() if entries[name] in present)


class XrayRunner:
    """One process for any number of batches. Skips the test if the runner has not been built."""

    def __enter__(self):
        self._process = subprocess.Popen(
            [engine("xray-runner")], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._callback_port = self._read()["callback_port"]
        self._hosts = (f"c{number:08}.oob.test" for number in count())
        self._listening = []
        return self

    def __exit__(self, *details):
        self._process.kill()
        self._process.communicate()

    def run(self, jobs, patience=0):
        """`patience` caps the milliseconds of waiting for a callback; our servers call first."""
        hosts = [next(self._hosts) for _ in jobs]
        self._listening = [host for host, job in zip(hosts, jobs, strict=True) if "newReverse" in job.poc]
        batch = [_as_json(job, host, patience) for job, host in zip(jobs, hosts, strict=True)]
        self._process.stdin.write(json.dumps(batch).encode() + b"\n")
        self._process.stdin.flush()
        return [_as_result(found, host) for found, host in zip(self._read(), hosts, strict=True)]

    def check(self, pocs):
        """For each PoC, why it does not load, or an empty string."""
        return [result.error for result in self.run([Job(poc) for poc in pocs])]

    def call_back(self, message, protocol):
        """Contacts the callback host that `message` names. xray does not tell protocols apart."""
        for host in self._listening:
            if carries_callback(message, host.encode()):
                connection = HTTPConnection("127.0.0.1", self._callback_port, timeout=10)
                connection.request("GET", "/", headers={"Host": host})
                connection.getresponse()
                connection.close()

    def _read(self):
        line = self._process.stdout.readline()
        if not line:
            raise RuntimeError(f"xray-runner ended with status {self._process.wait()}")
        return json.loads(line)


def _as_json(job, callback_host, patience):
    return job._asdict() | {
        "pins": {name: _as_cel(value) for name, value in job.pins},
        "readings": dict.fromkeys(job.readings, True),
        "callback_host": callback_host,
        "patience": patience,
    }


def _as_cel(value):
    if isinstance(value, bytes):
        return f'base64Decode(base64(hexDecode("{value.hex()}")))'
    return json.dumps(value, ensure_ascii=False)


def _as_result(found, callback_host):
    detail, variables = (
        {name: b64decode(value or "") for name, value in (found[key] or {}).items()}
        for key in ("detail", "variables")
    )
    faults, unanswered = found["faults"] or [], found["unanswered"] or []
    return Result(found["error"], found["findings"], detail, variables, faults, unanswered, callback_host)
