"""How `policyql test` shows its results."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

import click

from policyql.diagnostics.render import count, escape_controls, printable
from policyql.source import TESTS_SUFFIX, YAML_SUFFIXES
from policyql.testing import Result


def result_json(file: str, result: Result) -> dict[str, object]:
    fields: dict[str, object] = {"file": result.file or file, "rule": result.rule, "name": result.name}
    if result.file:
        fields["template"] = file
    fields |= {"kind": result.kind, "passed": result.passed}
    optional = {"allowed": result.allowed, "skipped": result.skipped, "reason": result.reason}
    return fields | {name: value for name, value in {**optional, "trace": result.trace}.items() if value}


def result_lines(file: str, results: Sequence[Result], verbose: bool) -> Iterator[str]:
    """The results of one rule. Only the first decoy that failed shows its trace, unless `verbose`."""
    fooled: list[str] = []
    for result in results:
        if result.passed and not verbose:
            continue
        subject = f'test "{result.name}"' if result.kind == "test" else f"decoy {result.name}"
        yield f"{_label(result)} " + printable(
            f"{result.file or file}:{result.line} {result.rule}: {subject}"
        )
        if result.reason:
            yield f"  {printable(result.reason)}"
        if verbose or not fooled:
            yield from (f"    {escape_controls(line)}" for line in result.trace)
        if result.kind == "decoy" and result.trace:
            fooled.append(f'"{result.name}"')
    if fooled:
        allow = f"`allow: [{', '.join(fooled)}]`"
        if file.lower().endswith(YAML_SUFFIXES):
            path = PurePath(file)
            allow += printable(f' to `tests "{path.name}" {{ … }}` in {path.stem}{TESTS_SUFFIX}')
        yield f"  help: tighten the rule, or if it is right to fire there, add {allow}"


def totals(rules: int, results: Sequence[Result]) -> str:
    """Such as "2 rules; tests: 3 passed, 1 failed; decoys: 34 passed"."""
    parts = [count(rules, "rule")]
    for kind in ("test", "decoy"):
        states = [_state(result) for result in results if result.kind == kind]
        tally = [f"{states.count(state):,} {state}" for state in _LABELS if state in states]
        parts.append(f"{kind}s: {', '.join(tally) or 'none'}")
    return "; ".join(parts)


_LABELS = {
    "passed": ("PASS", "green"),
    "allowed": ("ALLOWED", "green"),
    "skipped": ("SKIP", "yellow"),
    "failed": ("FAIL", "red"),
}


def _state(result: Result) -> str:
    if result.passed:
        return "allowed" if result.allowed else "passed"
    return "skipped" if result.skipped else "failed"


def _label(result: Result) -> str:
    word, colour = _LABELS[_state(result)]
    return click.style(word, fg=colour, bold=True)
