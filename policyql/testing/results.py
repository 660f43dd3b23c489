"""The verdict on one test or decoy."""

from typing import Literal, NamedTuple

from policyql.source import Span


class Result(NamedTuple):
    rule: str
    name: str
    kind: Literal["test", "decoy"]
    passed: bool
    # The test; for a decoy, the rule's id.
    span: Span
    # Why it failed or was skipped, in one line, and the run that shows it. Both are safe to print.
    reason: str = ""
    trace: tuple[str, ...] = ()
    # A decoy that the rule fired on, and was allowed to.
    allowed: bool = False
    # A test that the chosen engine could not run. It neither passed nor failed.
    skipped: bool = False
    # Where `span` starts.
    line: int = 1
    # The file that holds `span`, where a template and its tests are two files.
    file: str = ""

    @property
    def failed(self) -> bool:
        return not self.passed and not self.skipped
