"""An MCP server with check, test, compile and the language guide. Needs the `mcp` extra."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer

from policyql import __version__
from policyql.backends import TargetError
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import printable
from policyql.llm import services
from policyql.llm.definitions import PROBE_SUMMARY
from policyql.llm.examiner import Examiner
from policyql.llm.extraction import PROBE_TOOL_NAME
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import guide, target_list
from policyql.llm.hidden import escaped
from policyql.llm.saving import accepted_text
from policyql.llm.servers import ServerError

_INSTRUCTIONS = (
    "PolicyQL is a typed language for security checks that compiles to nuclei and xray. Read `guide`, "
    "write a rule, call `test` until it is accepted, then call `compile`. "
)
_WITHOUT_SERVERS = "No tool reads a file or contacts a host."
_WITH_SERVERS = (
    f"`test` and `{PROBE_TOOL_NAME}` contact the operator's servers and no other host. "
    "Save and compile the `rule` that `test` returns, which holds the recorded tests."
)
_GONE = "A server of the operator's can no longer be reached. Tell the operator."
_MOST_DIAGNOSTICS = 50

Rule = Annotated[str, Field(description="The text of the rule, with no Markdown fence.")]
Target = Annotated[str | None, Field(description="A scanner, such as nuclei or xray.")]


class Verdict(BaseModel):
    ok: bool
    text: str = Field(description="What is wrong, and how to fix it.")


class Tested(Verdict):
    evidence: str | None = Field(None, description="What an accepted rule was accepted on.")
    rule: str | None = Field(None, description="The text to save, if tests were added to an accepted rule.")

    @model_serializer(mode="wrap")
    def _without_absent_fields(self, serialize: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in serialize(self).items() if value is not None}


class Findings(Verdict):
    diagnostics: list[dict[str, object]] = Field(description="As in `policyql check --format json`.")


class Compiled(Verdict):
    yaml: str = Field(description="Empty if the rule has an error.")
    files: dict[str, str] = Field(description="The same YAML by file name. Save each as a file of its own.")


def _shown(found: Diagnostic) -> dict[str, object]:
    """A message may quote the rule, and a client may print it."""
    fields = found.to_json()
    return {name: escaped(value) if isinstance(value, str) else value for name, value in fields.items()}


@contextmanager
def _reporting_lost_servers() -> Iterator[None]:
    try:
        yield
    except ServerError:
        raise ToolError(_GONE) from None


def build_server(
    targets: Sequence[str] = (), allow: Collection[str] = (), grants: Grants = NO_GRANTS
) -> MCPServer:
    """`targets` apply when a call names none. Only the operator's `allow` can waive a lint or a decoy.

    The whole session is one task, as far as the limits on requests to the operator's servers go.
    """
    instructions = _INSTRUCTIONS + (_WITH_SERVERS if grants.servers else _WITHOUT_SERVERS)
    server = MCPServer("policyql", instructions=instructions, version=__version__)
    examiner = Examiner(targets, allow, grants)
    # The texts whose metadata we wrote.
    proved: set[str] = set()
    contacting = ToolAnnotations(read_only_hint=grants.refuses_intrusive, open_world_hint=True)
    harmless = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)

    def chosen(target: str | None) -> tuple[str, ...]:
        try:
            return target_list(target or targets)
        except TargetError as error:
            raise ToolError(printable(str(error))) from None

    @server.tool("guide", annotations=harmless, structured_output=False)
    def read_guide(target: Target = None) -> str:
        """The PolicyQL language, with examples. Read it before writing a rule."""
        return guide(chosen(target), grants=grants)

    @server.tool(annotations=harmless)
    def check(source: Rule, target: Target = None) -> Findings:
        """Lists a rule's errors and lints, and what the target cannot do. `ok` means no error."""
        checked = services.check(source, chosen(target), allow, grants, source.strip() in proved)
        diagnostics = [_shown(found) for found in checked.diagnostics[:_MOST_DIAGNOSTICS]]
        return Findings(ok=checked.ok, text=checked.text, diagnostics=diagnostics)

    @server.tool(annotations=contacting if grants.servers else harmless)
    def test(source: Rule, target: Target = None) -> Tested:
        """Checks one rule, and runs it on its tests, on decoys and on any servers. `ok` means accepted."""
        with _reporting_lost_servers():
            verdict = examiner.judge(source, target=chosen(target))
        if not verdict.ok:
            return Tested(ok=False, text=verdict.text, evidence=None, rule=None)
        rule = None
        if grants.servers or grants.tests:
            rule = accepted_text(source, verdict, chosen(target), allow, grants)
            proved.add(rule.strip())
        return Tested(ok=True, text=verdict.text, evidence=verdict.evidence, rule=rule)

    def send_request(request: Annotated[str, Field(description="One step.")]) -> Verdict:
        with _reporting_lost_servers():
            result = examiner.probe(request)
        return Verdict(ok=result.ok, text=result.text)

    @server.tool(annotations=harmless)
    def compile(source: Rule, target: Target = None) -> Compiled:
        """Compiles a rule to a scanner's YAML, by default nuclei's. It does not run the tests."""
        checked = services.check(
            source, chosen(target)[:1] or "nuclei", allow, grants, source.strip() in proved
        )
        return Compiled(ok=checked.ok, text=checked.text, yaml=checked.yaml, files=dict(checked.files))

    if grants.offers_probes:
        server.tool(PROBE_TOOL_NAME, description=PROBE_SUMMARY, annotations=contacting)(send_request)

    @server.resource("policyql://guide", name="guide", mime_type="text/plain")
    def guide_resource() -> str:
        """The PolicyQL language, with examples."""
        return guide(targets, grants=grants)

    return server
