"""Words a verdict for a model: the first problems only, since every line is paid for on each turn."""

from collections.abc import Sequence

from policyql.diagnostics import Diagnostic, either
from policyql.diagnostics.render import count, printable
from policyql.testing import Result

NO_RULE = "The text holds no rule. Write `rule some-id { ... }`."
_PROBLEMS = 5
_TRACE_LINES = 12
_LINE_WIDTH = 240
# The levels of evidence, from the weakest.
EVIDENCE = {
    "own-tests": "it passes only the tests that were written with it",
    "operator-tests": "it passes the operator's tests, and has met no real server",
    "secured-only": "it was silent on every secured server, and has met no exposed one",
    "exposed-only": "it fired on every exposed server, and has met no secured one",
    "servers": "it fired on every exposed server and on no secured one",
}


def accepted(summary: str, notes: Sequence[str], evidence: str) -> str:
    level = f"Evidence: {evidence} ({EVIDENCE[evidence]})."
    return "\n".join([f"Accepted: {summary}.", *notes[:_PROBLEMS], level])


def rejected(problems: Sequence[str]) -> str:
    heading = f"Rejected: {count(len(problems), 'problem')}. Fix the rule and send all of it again."
    return f"{heading}\n{listed(problems)}"


def listed(problems: Sequence[str]) -> str:
    more = [f"and {len(problems) - _PROBLEMS} more"] if len(problems) > _PROBLEMS else []
    return "\n".join(f"- {problem}" for problem in [*problems[:_PROBLEMS], *more])


def diagnostic(found: Diagnostic) -> str:
    """Models count columns badly, so the line itself is shown."""
    heading = f"line {found.line}: {found.severity}[{found.code}]: {found.message}"
    excerpt = [f"| {found.excerpt.strip()}"] if found.excerpt.strip() else []
    # A fault in a definition is reported at its use, but must be mended where it is written.
    excerpt += [
        f"written on line {label.line}: {label.excerpt.strip()}"
        for label in found.related
        if label.message == "written here"
    ]
    return block(heading, [*excerpt, *(f"help: {found.help}".split("\n") if found.help else ())])


def failure(result: Result) -> str:
    return block(f'test "{result.name[:60]}" failed: {result.reason}', result.trace)


def decoy_hits(results: Sequence[Result]) -> list[str]:
    """One weakness usually fools many decoys, so they make one problem."""
    if not results:
        return []
    first, *others = results
    lines = [f"also {either([result.name for result in others], 'and')}"] if others else []
    lines.append("help: that server is harmless; match something that only the real flaw produces")
    return [block(f"decoy `{first.name}`: {first.reason}", lines)]


def block(heading: str, lines: Sequence[str]) -> str:
    if len(lines) > _TRACE_LINES:
        # A trace ends with the step that decided it.
        lines = [*lines[:3], "…", *lines[4 - _TRACE_LINES :]]
    shown = [printable(line) for line in (heading, *lines)]
    return "\n  ".join(line if len(line) <= _LINE_WIDTH else f"{line[: _LINE_WIDTH - 1]}…" for line in shown)
