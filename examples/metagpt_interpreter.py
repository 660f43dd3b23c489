"""MetaGPT's DataInterpreter with PolicyQL's tools: python examples/metagpt_interpreter.py "DESCRIPTION"

Needs MetaGPT 0.8.2 and its config2.yaml. MetaGPT runs the model's Python with no sandbox.
"""

import asyncio
import sys

from metagpt.roles.di.data_interpreter import DataInterpreter

from policyql.llm.metagpt import register_tools


async def main(description):
    interpreter = DataInterpreter(tools=register_tools())
    await interpreter.run(f"Write a PolicyQL rule for this check, and print it as nuclei YAML: {description}")
    print(interpreter.planner.plan.tasks[-1].result)


asyncio.run(main(sys.argv[1]))
