"""An agent that real servers judge: python examples/openai_agents_servers.py "DESCRIPTION" EXPOSED SECURED

Needs `openai-agents` and OPENAI_API_KEY. The servers' answers, with secrets masked, are sent to OpenAI.
"""

import sys

from agents import Agent, CustomTool, ModelSettings, Runner, set_tracing_disabled

from policyql.llm import DEFAULT_MODEL, custom_tool, handle_call, handle_probe, probe_tool

# Traces would upload the description, every draft and every answer.
set_tracing_disabled(True)
description, exposed, secured = sys.argv[1:]
servers = {"exposed": exposed, "secured": secured}
accepted = []


def submit(context, text):
    reply = handle_call(text, "nuclei", **servers)
    if reply.ok:
        accepted.append(reply.rule)
    return reply.text


def look(context, text):
    return handle_probe(text, **servers).text


def tool(definition, handler):
    fields = {name: definition[name] for name in ("name", "description", "format")}
    return CustomTool(**fields, on_invoke_tool=handler)


agent = Agent(
    name="Rule author",
    model=DEFAULT_MODEL,
    instructions="Look at the servers, write a PolicyQL rule for the check, and fix it until it is accepted.",
    tools=[tool(custom_tool("nuclei", **servers), submit), tool(probe_tool(), look)],
    model_settings=ModelSettings(parallel_tool_calls=False, max_tokens=16_000),
)
Runner.run_sync(agent, description, max_turns=16)
if not accepted:
    sys.exit("no rule was accepted")
print(accepted[-1])
