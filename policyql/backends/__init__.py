"""Finds backends by name. Each is imported only when asked for."""

from functools import cache
from importlib import import_module

from policyql.backends.target import Document, Target

__all__ = ["Document", "Target", "TargetError", "load_target", "target_names"]

ENTRY_POINT_GROUP = "policyql.targets"
# Scanning entry points takes longer than compiling a rule, so the built-in targets bypass it.
_BUILT_IN = ("nuclei", "xray")


class TargetError(ValueError):
    """No usable backend has that name."""


def target_names() -> list[str]:
    from importlib.metadata import entry_points

    return [*_BUILT_IN, *sorted(entry_points(group=ENTRY_POINT_GROUP).names - set(_BUILT_IN))]


@cache
def load_target(name: str) -> Target:
    if name in _BUILT_IN:
        target: Target = import_module(f"{__name__}.{name}").TARGET
        return target
    from importlib.metadata import entry_points

    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        try:
            loaded = entry_point.load()
        except Exception as error:
            raise TargetError(f"target `{name}` could not be loaded: {error}") from error
        if not isinstance(loaded, Target):
            raise TargetError(f"the entry point of target `{name}` is not a policyql.backends.Target")
        return loaded
    raise TargetError(f"unknown target `{name}`; choose from {', '.join(target_names())}")
