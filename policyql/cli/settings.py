"""Options that several commands share, and the project's settings behind them."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from policyql.backends import TargetError, load_target, target_names
from policyql.settings import Settings, SettingsError, find_settings

Command = TypeVar("Command", bound=Callable[..., Any])

paths_argument = click.argument(
    "paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False, allow_dash=True)
)
jobs_option = click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    metavar="N",
    help="Processes to use; by default, one per core.",
)
keep_folders_option = click.option(
    "--keep-folders", is_flag=True, help="Give DIR the subfolders of each folder that is searched."
)


def target_option(help: str) -> Callable[[Command], Command]:
    """`--target`, passed to the command as `named`."""
    return click.option(
        "--target", "-t", "named", multiple=True, metavar="NAME", shell_complete=_complete_target, help=help
    )


def _complete_target(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    return [name for name in target_names() if name.startswith(typed)]


def project_settings() -> Settings:
    """The settings that apply in the working directory. A faulty file is a usage error."""
    try:
        return find_settings(Path.cwd())
    except SettingsError as error:
        raise click.UsageError(str(error)) from None


def chosen_targets(named: Sequence[str], settings: Settings) -> tuple[str, ...]:
    """The targets on the command line, or else the project's."""
    names = tuple(dict.fromkeys(named)) or settings.targets
    try:
        for name in names:
            load_target(name)
    except TargetError as error:
        raise click.UsageError(str(error)) from None
    return names
