"""Runs each example, on the real SDK or the real MetaGPT, against a scripted loopback server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import policyql
from policyql.llm import DEFAULT_MODEL, custom_tool, handle_call
from tests.llm.installed import installed
from tests.llm.scripted import GOOD, MISTYPED, UNTESTED, completion, custom_call, response, scripted
from tests.support import ROOT

TASK = "a published .git folder"
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "ANONYMIZED_TELEMETRY": "false", "DO_NOT_TRACK": "1"}


def run_example(python, name, *arguments, **variables):
    # HOME is the scratch folder, so that the user's own settings and keys play no part.
    environment = {"PATH": f"{Path(python).parent}{os.pathsep}{os.defpath}", "HOME": str(Path.cwd())}
    environment |= {"PYTHONPATH": str(ROOT), **QUIET, **variables}
    command = [python, ROOT / "examples" / name, TASK, *arguments]
    return subprocess.run(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def run_metagpt(name, server, *arguments):
    python = installed("metagpt") / "bin" / "python"
    llm = {
        "api_type": "openai",
        "model": DEFAULT_MODEL,
        "api_key": "none",
        "base_url": server.url,
        "calc_usage": False,
    }
    Path("config").mkdir()
    Path("config/config2.yaml").write_text(json.dumps({"llm": llm}))
    done = run_example(python, name, *arguments, METAGPT_PROJECT_ROOT=str(Path.cwd()))
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("name", ["openai_sdk.py", "openai_agents.py"])
def test_an_openai_sdk_repairs_a_rule(name):
    words = [{"type": "output_text", "text": "Done.", "annotations": []}]
    last = response(
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": words}
    )
    with scripted(custom_call(MISTYPED, "call_1"), custom_call(GOOD, "call_2"), last) as server:
        done = run_example(sys.executable, name, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="none")
    assert (done.returncode, done.stdout) == (0, f"{GOOD}\n"), done.stderr
    first, second = server.requests[:2]
    assert (first["model"], first["tools"]) == (DEFAULT_MODEL, [custom_tool("nuclei")])
    answer = {
        "type": "custom_tool_call_output",
        "call_id": "call_1",
        "output": handle_call(MISTYPED, "nuclei").text,
    }
    assert second["input"][-1] == answer


def test_a_metagpt_data_interpreter_calls_both_tools():
    plan = [{"task_id": "1", "dependent_task_ids": [], "instruction": "Write the rule", "task_type": "other"}]
    code = f"""from policyql.llm.tools import RuleCompiler, check_rule
print(check_rule({MISTYPED!r})["text"])
assert "Built-in names" in RuleCompiler().guide()
assert RuleCompiler().compile({UNTESTED!r})["yaml"] == ""
print(RuleCompiler("xray").compile({GOOD!r})["yaml"])"""
    replies = [("json", json.dumps(plan)), ("json", '["check_rule", "RuleCompiler"]'), ("python", code)]
    mine = Path("metagpt/tools/schemas/check_rule.yml")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with scripted(*(completion(f"```{kind}\n{text}\n```") for kind, text in replies)) as server:
        printed = run_metagpt("metagpt_interpreter.py", server)
    assert handle_call(MISTYPED, "nuclei").text in printed
    assert policyql.compile(GOOD, "xray") in printed
    assert mine.read_text() == "mine"
    prompt = str(server.requests[2]["messages"])
    for taught in ("from policyql.llm.tools import check_rule", "policyql/llm/tools.py", "guide", "__init__"):
        assert taught in prompt


@pytest.mark.parametrize("accepted", [True, False])
def test_a_metagpt_role_repairs_a_rule_or_marks_its_draft(accepted):
    last = completion(f"Sure:\n```pql\n{GOOD if accepted else UNTESTED}```")
    with scripted(completion(MISTYPED), lambda request: last) as server:
        printed = run_metagpt("metagpt_role.py", server)
    assert printed.endswith(f"{GOOD if accepted else UNTESTED}\n")
    assert ("# DRAFT" not in printed) == accepted
    assert len(server.requests) == (2 if accepted else 5)
    assert not {"max_tokens", "temperature"} & server.requests[0].keys()
    repair = server.requests[1]["messages"][-1]["content"]
    assert TASK in repair
    assert handle_call(MISTYPED, "nuclei").text in repair
