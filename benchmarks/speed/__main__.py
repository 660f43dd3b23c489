"""Prints each comparison with its ratio and its goal. docs/speed.md has the method."""

import compileall
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import click

import policyql
from benchmarks.speed.timing import Command, interleaved
from benchmarks.speed.workloads import policyql_rule, sigma_rule, write_rules
from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator.messages import Answer
from policyql.llm import handle_call

_CACHE = Path.home() / ".cache" / "policyql"
_SIGMA_PACKAGES = ("sigma-cli==3.1.0", "pysigma==1.5.1", "pysigma-backend-splunk==2.1.0")
_POLICYQL = Path(sys.executable).with_name("policyql")
_LOAD_YAML = """
import pathlib, sys, yaml
for path in pathlib.Path(sys.argv[1]).rglob("*.yaml"):
    try:
        yaml.load(path.read_bytes(), yaml.CSafeLoader)
    except yaml.YAMLError:
        pass
print("loaded")
"""
_PARTS = ("sigma", "growth", "call", "import")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option(
    "--templates", type=click.Path(exists=True, path_type=Path), help="nuclei templates, for `import`."
)
@click.option(
    "--rounds", default=5, show_default=True, help="Timed rounds; short runs get four times as many."
)
def main(parts: tuple[str, ...], templates: Path | None, rounds: int) -> None:
    """Run the named comparisons, or all."""
    print(f"Python {platform.python_version()} on {platform.machine()}")
    # pip does this for an ordinary install, and has done it for sigma-cli.
    compileall.compile_dir(Path(policyql.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        runs: dict[str, Callable[[], None]] = {
            "sigma": partial(_beside_sigma, Path(name), rounds),
            "growth": partial(_growth, Path(name), rounds),
            "call": partial(_beside_nuclei, rounds),
            "import": partial(_beside_loading, templates, rounds),
        }
        for part in parts or _PARTS:
            runs[part]()


def _show(label: str, ours: float, other: float, goal: float) -> None:
    # The goals are for the commands as users run them; one process is shown for comparison.
    verdict = (
        "" if "one process" in label else f"  goal {goal:g}: {'met' if ours / other <= goal else 'MISSED'}"
    )
    times = f"{ours * 1000:9.1f} ms / {other * 1000:8.1f} ms"
    print(f"{label:48} {times} = {ours / other:6.3f}{verdict}")


def _compile(folder: Path, count: int, *options: str, target: str = "nuclei") -> Command:
    return Command([_POLICYQL, "compile", folder, "--target", target, *options], "generated-", count)


def _beside_sigma(scratch: Path, rounds: int) -> None:
    sigma = _install_sigma()
    for count, goal, times in ((1, 0.33, rounds * 4), (1000, 0.40, rounds)):
        ours = write_rules(scratch / f"ours-{count}", policyql_rule, ".pql", count)
        theirs = write_rules(scratch / f"sigma-{count}", sigma_rule, ".yml", count)
        commands = {"nuclei": _compile(ours, count), "xray": _compile(ours, count, target="xray")}
        if count > 1:
            commands["nuclei, one process"] = _compile(ours, count, "--jobs", "1")
        convert = Command([sigma, "convert", "-t", "splunk", "--without-pipeline", theirs], "/status", count)
        peer, *timings = interleaved([convert, *commands.values()], times)
        for label, timing in zip(commands, timings, strict=True):
            _show(f"{count:,} to {label} / sigma convert", timing.seconds, peer.seconds, goal)


def _install_sigma() -> Path:
    folder = _CACHE / "sigma"
    if not (folder / "bin" / "sigma").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *_SIGMA_PACKAGES], check=True)
    return folder / "bin" / "sigma"


def _growth(scratch: Path, rounds: int) -> None:
    sets = [_compile(write_rules(scratch / f"set-{n}", policyql_rule, ".pql", n), n) for n in (1000, 10_000)]
    small, large = interleaved(sets, rounds)
    _show("10,000 rules / 1,000 rules", large.seconds, small.seconds, 11)
    print(f"{'10,000 rules, largest process':48} {large.megabytes:9.0f} MB  goal 300")
    # In this process, because start-up would hide the growth of so small a job.
    for target in ("nuclei", "xray"):
        for copies in (1, 10):
            texts = [policyql_rule(0, size) for size in (copies, copies * 10)]
            pairs = [
                [_seconds(partial(policyql.compile, text, target)) for text in texts]
                for _ in range(rounds * 4)
            ]
            one, ten = (median(times) for times in zip(*pairs, strict=True))
            _show(f"one rule to {target}, {copies * 10} steps / {copies}", ten, one, 11)


def _beside_nuclei(rounds: int) -> None:
    calls, scans = [], []
    with Loopback() as loopback:
        # A new rule each time, so that no kept result is timed. The first round pays for imports.
        for number in range(rounds * 4 + 1):
            text = policyql_rule(number)
            calls.append(_seconds(partial(_accept, text)))
            # The server answers as the rule's own `fires` test does.
            body = text.partition('{ body: "')[2].partition('"')[0].encode()
            url = loopback.open().play(lambda _, body=body: Answer(body=body)).url()
            scans.append(_seconds(partial(_scan, policyql.compile(text), url)))
    _show("handle_call / one nuclei scan", median(calls[1:]), median(scans[1:]), 0.1)
    print(f"{'handle_call, first call of a process':48} {calls[0] * 1000:9.1f} ms")


def _accept(text: str) -> None:
    if not (reply := handle_call(text)).ok:
        raise SystemExit(reply.text)


def _scan(template: str, url: str) -> None:
    findings, log = run_offline(
        _CACHE / "bin" / "nuclei", {"rule.yaml": template}, [url], ["-t", "rule.yaml"]
    )
    if len(findings) != 1:
        raise SystemExit(log)


def _beside_loading(templates: Path | None, rounds: int) -> None:
    if templates is None:
        print("import: not run; name a folder with --templates")
        return
    folder = templates.resolve()
    load = Command([sys.executable, "-c", _LOAD_YAML, folder], "loaded", 1)
    imports = {
        label: Command([_POLICYQL, "import", folder, *options], "  severity: ", 1, statuses=(0, 1))
        for label, options in (("import", ()), ("import, one process", ("--jobs", "1")))
    }
    loading, *timings = interleaved([load, *imports.values()], rounds)
    for label, timing in zip(imports, timings, strict=True):
        _show(f"{label} / PyYAML's C loader", timing.seconds, loading.seconds, 5)


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


main()
