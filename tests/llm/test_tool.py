import json

import pytest
from openai.types.chat import ChatCompletionCustomToolParam, ChatCompletionFunctionToolParam
from openai.types.responses import CustomToolParam
from pydantic import TypeAdapter

from policyql.functions.table import BUILTINS
from policyql.llm import DEFAULT_MODEL, custom_tool, grammars
from policyql.llm.guide import guide
from tests.llm.scripted import completion, failure, response, scripted
from tests.support import run_cli


def printed(*arguments):
    result = run_cli("tool", *arguments)
    assert (result.exit_code, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    ("form", "sdk_type"),
    [
        ("responses", CustomToolParam),
        ("chat", ChatCompletionCustomToolParam),
        ("function", ChatCompletionFunctionToolParam),
    ],
)
@pytest.mark.parametrize("grammar", ["lark", "regex", "none"])
def test_definitions_have_the_sdks_shape(form, sdk_type, grammar):
    tool = json.loads(printed("--format", form, "--grammar", grammar))
    # Validation drops a key that the SDK does not know.
    assert TypeAdapter(sdk_type).validate_python(tool) == tool


def test_the_parts_are_those_of_the_definition():
    tool = custom_tool()
    assert json.loads(printed()) == tool
    assert tool["format"] == {"type": "grammar", "syntax": "lark", "definition": printed("--format", "lark")}
    assert custom_tool(grammar="regex")["format"]["definition"] + "\n" == printed("--format", "regex")
    assert tool["description"].endswith(printed("--format", "prompt"))
    assert printed("--format", "gbnf").startswith("root ::= ")
    assert printed("--format", "xml").startswith(guide())
    assert "<submit_rule>" in printed("--format", "xml")


def test_the_functions_come_from_the_table_and_narrow_to_the_target():
    assert [name for name, builtin in BUILTINS.items() if builtin.usage not in guide()] == ["lines", "file"]
    assert "cert_names: list" in printed("--format", "prompt", "--target", "nuclei")
    for_xray = json.loads(printed("--target", "xray"))["description"]
    assert "cert_names: list" not in for_xray
    assert "cannot use: tls" in for_xray


def test_wrong_arguments():
    assert run_cli("tool", "--target", "nmap").exit_code == 2
    assert run_cli("tool", "--probe", "--grammar", "none").exit_code == 2
    assert "OPENAI_API_KEY" in run_cli("tool", "--probe").stderr
    for options in ({"api": "assistants"}, {"grammar": "gbnf"}, {"target": "nmap"}):
        with pytest.raises(ValueError, match="unknown"):
            custom_tool(**options)


def test_probe_makes_one_small_request():
    with scripted(
        response(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    ) as server:
        assert f"{DEFAULT_MODEL} accepted the lark grammar" in printed("--probe", "--base-url", server.url)
    [request] = server.requests
    assert request["max_output_tokens"] == 16
    assert request["tools"] == [custom_tool()]


def test_probe_follows_the_format():
    with scripted(completion("rule", "length")) as server:
        printed("--probe", "--format", "gbnf", "--base-url", server.url)
    assert server.requests[0]["grammar"] == grammars.gbnf()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (failure(400, "Invalid lark grammar. regex construction fuel exhausted"), "rejected the grammar"),
        (failure(400, "Flagged.", "cyber_policy"), "says nothing about the grammar"),
    ],
)
def test_probe_fails_unless_the_grammar_is_accepted(reply, words):
    with scripted(reply) as server:
        result = run_cli("tool", "--probe", "--base-url", server.url)
    assert (result.exit_code, result.stdout, len(server.requests)) == (1, "", 1)
    assert words in result.stderr
