"""The official MCP client drives `policyql mcp` over standard input and output."""

import asyncio

import pytest
from mcp import Client, StdioServerParameters

import policyql
from policyql.llm import handle_call
from policyql.llm.examples import FINDINGS
from policyql.llm.guide import guide
from tests.llm.scripted import GOOD, MISTYPED, SLOPPY
from tests.support import POLICYQL


def talk(conversation, *options, **client_options):
    async def run():
        server = StdioServerParameters(command=POLICYQL[0], args=[*POLICYQL[1:], "mcp", *options])
        async with asyncio.timeout(120), Client(server, **client_options) as client:

            async def call(tool, source, **arguments):
                return (await client.call_tool(tool, {"source": source, **arguments})).structured_content

            await conversation(client, call)

    asyncio.run(run())


@pytest.mark.parametrize("client_options", [{}, {"mode": "legacy"}], ids=["current", "legacy"])
def test_from_the_guide_to_a_template(client_options):
    async def conversation(client, call):
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools} == {"guide", "check", "test", "compile"}
        assert all(tool.description and tool.annotations.read_only_hint for tool in tools)
        assert (await client.call_tool("guide", {"target": "xray"})).content[0].text == guide("xray")
        assert (await client.read_resource("policyql://guide")).contents[0].text == guide()

        checked = await call("check", MISTYPED)
        assert not checked["ok"]
        assert checked["diagnostics"] == [d.to_json() for d in policyql.check(MISTYPED, filename="rule.pql")]
        assert "status-only" in (await call("check", SLOPPY))["text"]
        assert await call("test", SLOPPY) == handle_call(SLOPPY)._asdict()
        assert (await call("test", GOOD))["ok"]
        assert (await call("compile", GOOD))["yaml"] == policyql.compile(GOOD, "nuclei")
        assert (await call("compile", GOOD, target="xray"))["yaml"] == policyql.compile(GOOD, "xray")

        reading = GOOD.replace('"[core]\\n\\trepositoryformatversion = 0\\n"', 'file("a")')
        for text in (MISTYPED, reading, policyql.compile(GOOD), ""):
            compiled = await call("compile", text)
            assert (compiled["ok"], compiled["yaml"]) == (False, "")
        unknown = await client.call_tool("compile", {"source": GOOD, "target": "nmap"})
        assert unknown.is_error
        assert "choose from nuclei, xray" in unknown.content[0].text

    talk(conversation, **client_options)


def test_the_operator_chooses_the_target_and_the_waivers():
    async def conversation(client, call):
        assert (await call("compile", GOOD))["yaml"] == policyql.compile(GOOD, "xray")
        assert (await call("test", GOOD.replace("GET", "DELETE")))["ok"]
        assert "status-only" in (await call("test", SLOPPY, allow=["status-only"]))["text"]

    talk(conversation, "--target", "xray", "--allow", "undeclared-state-change")


def test_the_operator_grants_policies_and_libraries(tmp_path):
    library = tmp_path / "acme.pql"
    library.write_text("define exempt() { policy: true }\n")
    text = 'use "acme.pql" as acme\n' + GOOD.replace("medium", "medium run acme.exempt()")

    async def with_both(client, call):
        assert "- acme.exempt(), for `run`" in (await client.call_tool("guide", {})).content[0].text
        assert (await call("test", text))["ok"]
        compiled = await call("compile", FINDINGS, target="xray")
        assert len(compiled["files"]) == 2
        assert compiled["yaml"] == "---\n".join(compiled["files"].values())

    async def with_the_library(client, call):
        for tool in ("check", "test", "compile"):
            answer = await call(tool, text, allow_policy=True)
            assert not answer["ok"]
            assert "has not allowed" in answer["text"]

    talk(with_both, "--library", str(library), "--allow-policy")
    talk(with_the_library, "--library", str(library))
