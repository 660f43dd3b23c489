"""Reads the file that `try --replay` or `new --from` names."""

import sys
from pathlib import Path

import click

from policyql import limits
from policyql.traffic.reading import read_traffic
from policyql.traffic.saved import Saved, TrafficError

# A browser's archive holds every image and script of a visit.
_LARGEST = 256 * limits.MIB


def load_traffic(path: str) -> list[Saved]:
    try:
        if path == "-":
            data = sys.stdin.buffer.read(_LARGEST + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(_LARGEST + 1)
        if len(data) > _LARGEST:
            raise TrafficError(f"it is larger than {_LARGEST // limits.MIB} MiB")
        return read_traffic(data)
    except OSError as error:
        raise click.UsageError(f"{path}: {(error.strerror or 'it cannot be read').lower()}") from None
    except TrafficError as error:
        raise click.UsageError(f"{path}: {error}") from None
