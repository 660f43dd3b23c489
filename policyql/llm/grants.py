"""The operator's terms for a model's text: what it may do, and what it must pass."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from policyql.diagnostics import Severity
    from policyql.llm.libraries import Library
    from policyql.llm.servers import NamedServer

LibraryPaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Addresses: TypeAlias = str | Iterable[str]
Folder: TypeAlias = str | os.PathLike[str] | None

PROBES = 12


class Grants(NamedTuple):
    # Whether a rule may say `policy: true`, which spares it the decoys and the lints on weak evidence.
    policy: bool = False
    libraries: tuple[Library, ...] = ()
    # The operator's own `test` blocks.
    tests: str = ""
    read_only: bool = False
    # The project's lint levels.
    levels: tuple[tuple[str, Severity | None], ...] = ()
    servers: tuple[NamedServer, ...] = ()
    # Whether what may change those servers is sent to them.
    allow_intrusive: bool = False
    # How many single requests a model may have sent in one task.
    probes: int = PROBES

    @property
    def refuses_intrusive(self) -> bool:
        return self.read_only or (bool(self.servers) and not self.allow_intrusive)

    @property
    def offers_probes(self) -> bool:
        return bool(self.servers) and self.probes > 0

    @property
    def recorded_verdicts(self) -> frozenset[bool]:
        """Holds True if the `fires` tests are recordings of servers, and False if the `silent` ones are."""
        return frozenset(server.is_exposed for server in self.servers)


NO_GRANTS = Grants()


def granted(
    allow_policy: bool = False,
    libraries: LibraryPaths = (),
    *,
    tests: str | None = None,
    read_only: bool = False,
    exposed: Addresses = (),
    secured: Addresses = (),
    allow_intrusive: bool = False,
    probes: int = PROBES,
    project: Folder = None,
) -> Grants:
    """Reads the libraries and the project's settings, and contacts nothing. Raises `ValueError`."""
    if read_only and allow_intrusive:
        raise ValueError("a task cannot both be read-only and allow intrusive rules")
    grants = Grants(
        bool(allow_policy), read_only=bool(read_only), allow_intrusive=bool(allow_intrusive), probes=probes
    )
    if paths := [libraries] if isinstance(libraries, str | os.PathLike) else list(libraries):
        from policyql.llm.libraries import load_libraries

        grants = grants._replace(libraries=load_libraries(paths))
    if tests is not None:
        from policyql.llm.completion import checked_tests

        grants = grants._replace(tests=checked_tests(tests))
    if exposed != () or secured != ():
        from policyql.llm.servers import named_servers

        grants = grants._replace(servers=named_servers(exposed, secured))
    if project is not None:
        from policyql.settings import find_settings

        grants = grants._replace(levels=tuple(find_settings(Path(project)).levels.items()))
    return grants
