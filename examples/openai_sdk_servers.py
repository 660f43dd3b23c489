"""A rule that real servers judge: python examples/openai_sdk_servers.py "DESCRIPTION" EXPOSED SECURED

Needs `policyql[llm]` and OPENAI_API_KEY. The servers' answers, with secrets masked, are sent to OpenAI.
"""

import sys

from openai import OpenAI

from policyql.llm import DEFAULT_MODEL, custom_tool, handle_call, handle_probe, probe_tool

description, exposed, secured = sys.argv[1:]
servers = {"exposed": exposed, "secured": secured}
client = OpenAI()
conversation = [{"role": "user", "content": f"Look at the servers, then write a rule for: {description}"}]

for _ in range(15):
    response = client.responses.create(
        model=DEFAULT_MODEL,
        input=conversation,
        tools=[custom_tool("nuclei", **servers), probe_tool()],
        tool_choice="required",
        parallel_tool_calls=False,
        max_output_tokens=16_000,
        store=False,
    )
    call = next((item for item in response.output if item.type == "custom_tool_call"), None)
    if response.status != "completed" or call is None:
        sys.exit(f"no complete call came back: {response.incomplete_details or response.output}")
    if call.name == probe_tool()["name"]:
        reply = handle_probe(call.input, **servers)
    else:
        reply = handle_call(call.input, "nuclei", **servers)
    if reply.rule:
        # Not `call.input`: this text also has the recorded tests.
        print(reply.rule)
        break
    conversation += response.output
    conversation.append({"type": "custom_tool_call_output", "call_id": call.call_id, "output": reply.text})
else:
    sys.exit("no rule was accepted")
