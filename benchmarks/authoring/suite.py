"""The tasks. Each file under tasks/ is a reference answer: its description is all that a model is told, and
its tests are the hidden servers. Those use no `let`, so they answer any rule.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import ScriptedServer, Server, scan_for_test
from policyql.pipeline import analyse

FOLDER = Path(__file__).parent / "tasks"


class Task(NamedTuple):
    reference: ir.Rule
    path: Path

    @property
    def id(self) -> str:
        return self.reference.id

    @property
    def description(self) -> str:
        return " ".join(self.reference.info.description.split())

    def servers(self) -> Iterator[tuple[Server, bool]]:
        """Each hidden server, and whether an answer must fire on it."""
        for test in self.reference.tests:
            yield ScriptedServer(self.reference, test, scan_for_test(test)), test.fires


class Score(NamedTuple):
    compiles: bool
    # For each hidden server, whether the verdict was right. Empty if the answer did not run.
    verdicts: tuple[bool, ...] = ()

    @property
    def solved(self) -> bool:
        return bool(self.verdicts) and all(self.verdicts)


def load_tasks() -> list[Task]:
    tasks = []
    for path in sorted(FOLDER.glob("*.pql")):
        [reference] = analyse(path.read_bytes(), path.name).rules
        tasks.append(Task(reference, path))
    return tasks
