"""An agent that repairs its rule until it is accepted: python examples/openai_agents.py "DESCRIPTION"

Needs `openai-agents` and OPENAI_API_KEY.
"""

import sys

from agents import Agent, CustomTool, ModelSettings, Runner, set_tracing_disabled

from policyql.llm import DEFAULT_MODEL, custom_tool, handle_call

# Traces would upload the description and every draft.
set_tracing_disabled(True)
accepted = []


def submit(context, text):
    reply = handle_call(text, "nuclei")
    if reply.ok:
        accepted.append(text)
    return reply.text


definition = custom_tool("nuclei")
tool = CustomTool(
    name=definition["name"],
    description=definition["description"],
    format=definition["format"],
    on_invoke_tool=submit,
)
agent = Agent(
    name="Rule author",
    model=DEFAULT_MODEL,
    instructions="Write a PolicyQL rule for the user's check. Submit it, and fix it until it is accepted.",
    tools=[tool],
    model_settings=ModelSettings(parallel_tool_calls=False, max_tokens=16_000),
)
Runner.run_sync(agent, sys.argv[1], max_turns=6)
if not accepted:
    sys.exit("no rule was accepted")
print(accepted[-1])
