"""What an operator lets a model's text do that it otherwise may not."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from policyql.llm.libraries import Library

LibraryPaths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Grants(NamedTuple):
    # Whether a rule may say `policy: true`, which spares it the decoys and the lints on weak evidence.
    policy: bool = False
    libraries: tuple[Library, ...] = ()


NO_GRANTS = Grants()


def granted(allow_policy: bool, libraries: LibraryPaths) -> Grants:
    """Reads the libraries. Raises `ValueError` for one that cannot be read or has an error."""
    paths = [libraries] if isinstance(libraries, str | os.PathLike) else list(libraries)
    if not paths:
        return Grants(bool(allow_policy))
    from policyql.llm.libraries import load_libraries

    return Grants(bool(allow_policy), load_libraries(paths))
