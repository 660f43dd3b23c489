"""Run by MetaGPT's own Python. One process does it all, because importing MetaGPT is slow."""

import asyncio
import json
import sys
from pathlib import Path

from metagpt.actions.di.execute_nb_code import ExecuteNbCode

from policyql.llm.metagpt import WriteRule, register_tools


async def main(pairs, code):
    rules = [
        await WriteRule(exposed=[exposed], secured=secured).run(sys.argv[1]) for exposed, secured in pairs
    ]
    names = register_tools(exposed=pairs[0][0], secured=pairs[0][1])
    kernel = ExecuteNbCode()
    printed, _ = await kernel.run(code)
    await kernel.terminate()
    Path("result.json").write_text(json.dumps({"rules": rules, "names": names, "printed": printed}))


asyncio.run(main(*json.loads(sys.argv[2])))
