"""`policyql tool`."""

import json
import sys
from typing import Any

import click

from policyql.cli.console import say
from policyql.cli.model_options import (
    GrantOptions,
    ModelOptions,
    chosen_fragments,
    chosen_grants,
    fragment_option,
    grant_options,
    required_target_option,
    server_options,
)
from policyql.cli.settings import chosen_targets, project_settings
from policyql.diagnostics.render import printable
from policyql.llm import definitions, grammars, protocols
from policyql.llm.endpoint import GrammarError, RequestError
from policyql.llm.examiner import Examiner
from policyql.llm.grants import Grants
from policyql.llm.guide import guide
from policyql.llm.servers import ServerError

_FORMATS = ("responses", "chat", "function", "lark", "regex", "gbnf", "xml", "prompt")
# The smallest cap that the Responses API takes.
_PROBE_TOKENS = 16


@click.command()
@click.option(
    "--format", "form", type=click.Choice(_FORMATS), default="responses", show_default=True,
    help="A tool definition as JSON, a grammar, the system prompt for XML tags, or the language guide.",
)  # fmt: skip
@required_target_option
@click.option(
    "--task", metavar="TEXT", help="Print only the fragments of the language that this check needs."
)
@fragment_option
@grant_options
@click.option(
    "--send", metavar="STEP", help="Instead, answer a call of the second tool: send this to the servers."
)
@click.option(
    "--probe", is_flag=True, help="Instead, make one tiny request to see if the grammar is accepted."
)
@server_options
def command(
    form: str,
    named: tuple[str, ...],
    task: str | None,
    fragments: tuple[str, ...],
    send: str | None,
    probe: bool,
    **options: Any,
) -> None:
    """Print the tool through which a model submits a rule, or one of its parts.

    With --exposed or --secured, a tool's format prints a list: that tool, then the one that sends a request.
    Apart from --grammar, the options after --probe apply only to it.
    """
    grant_choices = GrantOptions.taken_from(options)
    chosen = ModelOptions(**options, max_output_tokens=_PROBE_TOKENS)
    targets = chosen_targets(named, project_settings())
    if form == "regex":
        chosen = chosen._replace(grammar="regex")
    if send is not None:
        sys.exit(_send(send, chosen_grants(grant_choices)))
    elif not probe:
        grants = chosen_grants(grant_choices)
        admits_probe = grants.offers_probes and form in ("lark", "regex", "gbnf")
        offered = chosen_fragments(targets, task, fragments, grants, admits_probe)
        offered |= {grammars.PROBE} if admits_probe else set()
        click.echo(_part(form, targets, chosen.grammar, offered, grants).rstrip("\n"))
    elif task or fragments:
        raise click.UsageError("--probe sends the whole grammar, so it takes no --task or --fragment.")
    elif form in ("function", "xml", "prompt"):
        raise click.UsageError(f"--format {form} has no grammar to probe.")
    else:
        protocol = {"chat": "chat", "gbnf": "llamacpp"}.get(form, chosen.protocol)
        sys.exit(_probe(chosen._replace(protocol=protocol), targets))


def _part(
    form: str, targets: tuple[str, ...], grammar: str, fragments: frozenset[str], grants: Grants
) -> str:
    match form:
        case "responses" | "chat":
            tool = definitions.tool_with(targets, form, grammar, fragments, grants)
            return _tools(tool, definitions.probe_tool(api=form, grammar=grammar), grants)
        case "function":
            return _tools(definitions.function_tool(), definitions.probe_function_tool(), grants)
        case "lark" | "regex":
            return grammars.definition(form, fragments)
        case "gbnf":
            return grammars.gbnf("regex" if grammar == "regex" else "lark", fragments)
        case "xml":
            return definitions.xml_prompt(targets, fragments, grants)
    return guide(targets, single_request=grammar == "regex", fragments=fragments, grants=grants)


def _tools(for_rules: object, for_probes: object, grants: Grants) -> str:
    return json.dumps([for_rules, for_probes] if grants.offers_probes else for_rules, indent=2)


def _send(step: str, grants: Grants) -> int:
    if not grants.servers:
        raise click.UsageError("--send needs a server: give --exposed or --secured.")
    try:
        result = Examiner(None, (), grants).probe(step)
    except ServerError as error:
        raise click.UsageError(printable(str(error))) from None
    click.echo(result.text)
    return 0 if result.ok else 1


def _probe(chosen: ModelOptions, targets: tuple[str, ...]) -> int:
    model = chosen.as_model()
    if not model.constrained:
        raise click.UsageError("With this --protocol and --grammar there is no grammar to probe.")
    request = protocols.request(model, targets, "Write any rule.", "Begin.", [])
    try:
        reply, _ = chosen.endpoint().ask(model.api, request)
    except RequestError as error:
        say(f"error: {error}")
        if isinstance(error, GrammarError):
            say("`--grammar regex` is smaller, and `--grammar none` leaves all checking to the repair loop")
        return 1
    if refusal := protocols.read(model, reply).refusal:
        say(f"error: the request was refused, which says nothing about the grammar: {refusal}")
        return 1
    read, written = protocols.tokens_used(reply)
    name = printable(model.name)
    click.echo(f"{name} accepted the {model.grammar} grammar ({read:,} tokens in, {written:,} out)")
    return 0
