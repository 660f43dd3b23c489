"""Finds backends by name. Each is imported only when asked for."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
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


def configured_target(name: str, settings: Mapping[str, object] | None) -> Target:
    """The target with its own settings applied. Raises `ValueError` for one that it does not know."""
    return load_target(name).with_settings(settings)


def owner_of(code: str) -> Target | None:
    """The plug-in target that a code belongs to: it declares the code, or the code starts with its name."""
    owners = (each for each in _plug_ins() if code in each.codes or code.startswith(f"{each.name}-"))
    return next(owners, None)


def _plug_ins() -> Iterator[Target]:
    for name in target_names()[len(_BUILT_IN) :]:
        # `policyql targets` reports one that does not load.
        with suppress(TargetError):
            yield load_target(name)
