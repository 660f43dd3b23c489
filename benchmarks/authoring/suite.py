"""The two sets of tasks. A task is a reference answer, whose description is what a model is told.

The hidden servers of a written task, under tasks/, are the reference's tests. Those use no `let`, so they
answer any rule. The hidden servers of a served task are the variants of its service.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar, NamedTuple

from benchmarks.authoring.served.hosting import Hosting
from benchmarks.authoring.served.service import EXPOSED, SECURED, Service
from benchmarks.authoring.served.stream import StreamService
from policyql import ir
from policyql.engines.loopback.endpoint import Protocol, protocol_for
from policyql.evaluator import ScriptedServer, Server, scan_for_test
from policyql.pipeline import analyse

FOLDER = Path(__file__).parent / "tasks"
SERVED_FOLDER = Path(__file__).parent / "served" / "tasks"


class HiddenServer(NamedTuple):
    name: str
    server: Server
    # Whether an answer must fire on it.
    fires: bool
    base: str = ""


@dataclass(frozen=True)
class Task:
    set_name: ClassVar[str] = "written"
    reference: ir.Rule
    path: Path

    @property
    def id(self) -> str:
        return self.reference.id

    @property
    def description(self) -> str:
        return " ".join(self.reference.info.description.split())

    @property
    def protocol(self) -> Protocol:
        return protocol_for(self.reference)

    def servers(self) -> Iterator[HiddenServer]:
        """Each is new, so no answer meets the state that another has left."""
        for test in self.reference.tests:
            yield HiddenServer(
                test.name, ScriptedServer(self.reference, test, scan_for_test(test)), test.fires
            )

    def serve_pair(self, hosting: Hosting) -> dict[str, str]:
        """Starts the servers that a model may look at, and gives their addresses by `author`'s batch keys."""
        return {}


@dataclass(frozen=True)
class ServedTask(Task):
    set_name: ClassVar[str] = "served"
    service: type[Service]

    @property
    def protocol(self) -> Protocol:
        return "tcp" if issubclass(self.service, StreamService) else "http"

    def servers(self) -> Iterator[HiddenServer]:
        for variant in self.service.variants():
            yield HiddenServer(variant.name, self.service(variant), variant.exposed, variant.base)

    def serve_pair(self, hosting: Hosting) -> dict[str, str]:
        return {
            form.name: hosting.address_of(self.service(form), self.protocol) for form in (EXPOSED, SECURED)
        }


class Score(NamedTuple):
    compiles: bool
    # For each hidden server, whether the verdict was right. Empty if the answer did not run.
    verdicts: tuple[bool, ...] = ()

    @property
    def solved(self) -> bool:
        return bool(self.verdicts) and all(self.verdicts)


def load_tasks() -> list[Task]:
    """The written set."""
    return [Task(_reference(path), path) for path in sorted(FOLDER.glob("*.pql"))]


def load_served_tasks() -> list[ServedTask]:
    return [
        ServedTask(_reference(path), path, _service(path.stem))
        for path in sorted(SERVED_FOLDER.glob("*.pql"))
    ]


def _reference(path: Path) -> ir.Rule:
    [reference] = analyse(path.read_bytes(), path.name).rules
    return reference


def _service(name: str) -> type[Service]:
    """The class that has its module's name."""
    return getattr(import_module(f"benchmarks.authoring.served.tasks.{name}"), name.capitalize())
