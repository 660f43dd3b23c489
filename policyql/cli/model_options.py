"""The options that choose a model and a server, shared by `author`, `tool --probe` and the benchmark."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import click

from policyql.cli.console import say
from policyql.cli.settings import Command, target_option
from policyql.diagnostics import quoted
from policyql.diagnostics.render import printable
from policyql.llm.author import TURNS
from policyql.llm.cache import ReplyCache, default_folder
from policyql.llm.definitions import GRAMMARS
from policyql.llm.endpoint import ModelEndpoint, SetupError
from policyql.llm.fragments import FRAGMENTS
from policyql.llm.grants import PROBES, Grants, granted
from policyql.llm.protocols import PROTOCOLS, Model
from policyql.llm.review import MOST_CHARACTERS, allowed_names
from policyql.llm.selection import choose_fragments
from policyql.llm.servers import NamedServer, ServerError
from policyql.source import EncodingError, decode

_DEFAULT = Model()


class ModelOptions(NamedTuple):
    model: str
    base_url: str | None
    protocol: str
    grammar: str
    timeout: float
    extra_body: dict[str, Any]
    max_output_tokens: int = _DEFAULT.max_output_tokens
    reasoning_effort: str | None = None
    turns: int = TURNS
    concurrency: int = 1
    cache: Path | None = None
    no_cache: bool = False

    def as_model(self) -> Model:
        return Model(
            self.model,
            self.protocol,
            self.grammar,
            self.max_output_tokens,
            self.reasoning_effort,
            self.extra_body,
        )

    def endpoint(self, cached: bool = False) -> ModelEndpoint:
        """`cached` is what applies when the user gave neither --cache nor --no-cache."""
        cache = None
        if (cached or self.cache) and not self.no_cache:
            cache = ReplyCache(self.cache or default_folder(), _warn)
        try:
            return ModelEndpoint(self.base_url, timeout=self.timeout, cache=cache, warn=_warn)
        except SetupError as error:
            raise click.UsageError(str(error)) from None


class GrantOptions(NamedTuple):
    """What `grant_options` gives."""

    allow_policy: bool
    libraries: tuple[str, ...]
    # A file's name, or from a batch also the text itself.
    tests: str | None
    read_only: bool
    exposed: tuple[str, ...]
    secured: tuple[str, ...]
    allow_intrusive: bool
    probes: int

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "GrantOptions":
        return cls(*(options.pop(name) for name in cls._fields))

    def grants(self) -> Grants:
        """Raises `ValueError`."""
        keywords = self._asdict()
        if self.tests is not None:
            keywords["tests"] = _tests_text(self.tests)
        return granted(**keywords, project=Path.cwd())


def chosen_grants(options: GrantOptions) -> Grants:
    try:
        return options.grants()
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None


def require_reachable(servers: Iterable[NamedServer]) -> None:
    """Before anything is paid for."""
    if named := list(dict.fromkeys(servers)):
        from policyql.llm.bench import Bench

        try:
            Bench(named)
        except ServerError as error:
            raise click.UsageError(printable(str(error))) from None


def _tests_text(given: str) -> str:
    if "{" in given and not os.path.lexists(given):
        return given
    try:
        with Path(given).open("rb") as file:
            data = file.read(MOST_CHARACTERS + 1)
    except OSError as error:
        raise ValueError(f"cannot read the tests {quoted(given)}: {(error.strerror or '').lower()}") from None
    if len(data) > MOST_CHARACTERS:
        raise ValueError(f"the tests {quoted(given)} are larger than {MOST_CHARACTERS // 1024} KiB")
    try:
        return decode(data, given).text
    except EncodingError as error:
        raise ValueError(f"{given}: {error}; save it as UTF-8") from None


def chosen_fragments(
    targets: tuple[str, ...],
    task: str | None,
    named: tuple[str, ...],
    grants: Grants,
    admits_probe: bool = False,
) -> frozenset[str]:
    """As `choose_fragments`, where `named` is what --fragment gave."""
    try:
        return choose_fragments(targets, task, named or None, grants, admits_probe)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _warn(message: str) -> None:
    say(f"warning: {message}")


def _json_object(context: click.Context, parameter: click.Parameter, text: str) -> dict[str, Any]:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise click.BadParameter("""write a JSON object, such as '{"temperature": 0}'""")
    return fields


def _known_names(
    context: click.Context, parameter: click.Parameter, names: tuple[str, ...]
) -> tuple[str, ...]:
    try:
        return tuple(sorted(allowed_names(names)))
    except ValueError as error:
        raise click.BadParameter(printable(str(error))) from None


def _stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


# fmt: off
required_target_option = target_option("A scanner that rules must compile for. May repeat.")
fragment_option = click.option(
    "--fragment", "fragments", type=click.Choice(list(FRAGMENTS)), multiple=True,
    help="Offer the core of the language and this fragment, whatever the task. May repeat.")
allow_option = click.option(
    "--allow", multiple=True, metavar="NAME", callback=_known_names,
    help="Waive a lint or a decoy. May repeat.")
grant_options = _stacked(
    click.option("--allow-policy", is_flag=True,
                 help="Let a rule say `policy: true`, which spares it the decoys."),
    click.option("--library", "libraries", multiple=True, type=click.Path(readable=False), metavar="FILE",
                 help="A library that a rule may `use`. May repeat."),
    click.option("--tests", metavar="FILE", type=click.Path(readable=False),
                 help="Your own `test` blocks, which a rule must pass."),
    click.option("--read-only", is_flag=True, help="Accept no rule that may change its target."),
    click.option("--exposed", multiple=True, metavar="URL",
                 help="A server of yours on which a rule must fire; HOST:PORT for tcp. May repeat."),
    click.option("--secured", multiple=True, metavar="URL",
                 help="A server of yours on which it must not. May repeat."),
    click.option("--allow-intrusive", is_flag=True, help="Send those servers what may change them."),
    click.option("--probes", type=click.IntRange(0), default=PROBES, show_default=True, metavar="N",
                 help="The most single requests that the model may send to them, per task."),
)

server_options = _stacked(
    click.option("--model", default=_DEFAULT.name, envvar="POLICYQL_MODEL", metavar="NAME", show_default=True,
                 help="The model's name on the server."),
    click.option("--base-url", metavar="URL",
                 help="An OpenAI-compatible server. The default is OPENAI_BASE_URL, or else OpenAI."),
    click.option("--protocol", type=click.Choice(PROTOCOLS), default=_DEFAULT.protocol, show_default=True,
                 envvar="POLICYQL_PROTOCOL", help="How the model hands over its rule."),
    click.option("--grammar", type=click.Choice(GRAMMARS), default=_DEFAULT.grammar, show_default=True,
                 help="The constraint, where the protocol has one. `regex` admits one request only."),
    click.option("--timeout", type=click.FloatRange(0, 86_400, min_open=True), default=600, show_default=True,
                 metavar="SECONDS", help="How long to wait for one reply."),
    click.option("--extra-body", default="{}", metavar="JSON", callback=_json_object,
                 help="Further fields for each request."),
)

model_options = _stacked(
    server_options,
    click.option("--turns", type=click.IntRange(1), default=TURNS, show_default=True, metavar="N",
                 help="The most replies to ask for, per task."),
    click.option("--max-output-tokens", type=click.IntRange(16), default=_DEFAULT.max_output_tokens,
                 show_default=True, metavar="N", help="The cap on one reply, reasoning included."),
    click.option("--reasoning-effort", metavar="LEVEL", help="Passed on to the model, such as low or high."),
    click.option("--concurrency", type=click.IntRange(1, 64), default=4, show_default=True, metavar="N",
                 help="How many tasks run at once."),
    click.option("--cache", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
                 help="Keep and reuse replies here. A batch uses ~/.cache/policyql/replies by default."),
    click.option("--no-cache", is_flag=True, help="Neither read nor keep replies."),
)
# fmt: on
