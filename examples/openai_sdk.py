"""The repair loop on the plain OpenAI SDK: python examples/openai_sdk.py "DESCRIPTION"

Needs `policyql[llm]` and OPENAI_API_KEY. `policyql author` is this loop with every failure handled.
"""

import sys

from openai import OpenAI

from policyql.llm import DEFAULT_MODEL, custom_tool, handle_call

client = OpenAI()
conversation = [{"role": "user", "content": f"Write a PolicyQL rule for this check: {sys.argv[1]}"}]

for _ in range(5):
    response = client.responses.create(
        model=DEFAULT_MODEL,
        input=conversation,
        tools=[custom_tool("nuclei")],
        tool_choice="required",
        parallel_tool_calls=False,
        max_output_tokens=16_000,
        store=False,
    )
    call = next((item for item in response.output if item.type == "custom_tool_call"), None)
    # A cut-off rule may still parse, so the status comes first.
    if response.status != "completed" or call is None:
        sys.exit(f"no complete rule came back: {response.incomplete_details or response.output}")
    reply = handle_call(call.input, "nuclei")
    if reply.ok:
        print(call.input)
        break
    print(reply.text, file=sys.stderr)
    conversation += response.output
    conversation.append({"type": "custom_tool_call_output", "call_id": call.call_id, "output": reply.text})
else:
    sys.exit("no rule was accepted")
