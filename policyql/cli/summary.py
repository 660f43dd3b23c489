"""The closing lines of a run."""

from collections import Counter
from collections.abc import Sequence

from policyql.cli.console import say
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import count, summary

# With fewer failed files, the diagnostics themselves are overview enough.
_GROUPED_FROM = 3


def show_summary(diagnostics: Sequence[Diagnostic], files: int) -> None:
    """Counts the diagnostics, and groups the failed files by cause."""
    if not diagnostics:
        return
    failures = {(found.code, found.file) for found in diagnostics if found.severity == "error"}
    failed = len({file for _, file in failures})
    say(summary(diagnostics) + (f" in {count(files, 'file')}" if files > 1 else ""))
    if failed >= _GROUPED_FROM:
        say(f"{count(failed, 'file')} failed, by cause:")
        for code, number in Counter(sorted(code for code, _ in failures)).most_common():
            say(f"{number:>7,}  {code}")
