"""An MCP server with check, test, compile and the language guide. Needs the `mcp` extra."""

from collections.abc import Collection, Sequence
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel, Field

from policyql import __version__
from policyql.backends import TargetError
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import printable
from policyql.llm import services
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import guide, target_list
from policyql.llm.hidden import escaped
from policyql.llm.review import review

_INSTRUCTIONS = (
    "PolicyQL is a typed language for security checks that compiles to nuclei and xray. Read `guide`, "
    "write a rule, call `test` until it is accepted, then call `compile`. "
    "No tool reads a file or contacts a host."
)
_MOST_DIAGNOSTICS = 50

Rule = Annotated[str, Field(description="The text of the rule, with no Markdown fence.")]
Target = Annotated[str | None, Field(description="A scanner, such as nuclei or xray.")]


class Verdict(BaseModel):
    ok: bool
    text: str = Field(description="What is wrong, and how to fix it.")


class Findings(Verdict):
    diagnostics: list[dict[str, object]] = Field(description="As in `policyql check --format json`.")


class Compiled(Verdict):
    yaml: str = Field(description="Empty if the rule has an error.")
    files: dict[str, str] = Field(description="The same YAML by file name. Save each as a file of its own.")


def _shown(found: Diagnostic) -> dict[str, object]:
    """A message may quote the rule, and a client may print it."""
    fields = found.to_json()
    return {name: escaped(value) if isinstance(value, str) else value for name, value in fields.items()}


def build_server(
    targets: Sequence[str] = (), allow: Collection[str] = (), grants: Grants = NO_GRANTS
) -> MCPServer:
    """`targets` apply when a call names none. Only the operator's `allow` can waive a lint or a decoy."""
    server = MCPServer("policyql", instructions=_INSTRUCTIONS, version=__version__)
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
        checked = services.check(source, chosen(target), allow, grants)
        diagnostics = [_shown(found) for found in checked.diagnostics[:_MOST_DIAGNOSTICS]]
        return Findings(ok=checked.ok, text=checked.text, diagnostics=diagnostics)

    @server.tool(annotations=harmless)
    def test(source: Rule, target: Target = None) -> Verdict:
        """Checks one rule, then simulates its tests and harmless decoy servers. `ok` means accepted."""
        reply = review(source, chosen(target), allow, grants)
        return Verdict(ok=reply.ok, text=reply.text)

    @server.tool(annotations=harmless)
    def compile(source: Rule, target: Target = None) -> Compiled:
        """Compiles a rule to a scanner's YAML, by default nuclei's. It does not run the tests."""
        checked = services.check(source, chosen(target)[:1] or "nuclei", allow, grants)
        return Compiled(ok=checked.ok, text=checked.text, yaml=checked.yaml, files=dict(checked.files))

    @server.resource("policyql://guide", name="guide", mime_type="text/plain")
    def guide_resource() -> str:
        """The PolicyQL language, with examples."""
        return guide(targets, grants=grants)

    return server
