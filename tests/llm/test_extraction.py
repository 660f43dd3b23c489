import html
import json
import time

import pytest

from policyql.llm.extraction import find_rule, rule_in_arguments, rule_in_input
from tests.llm.scripted import GOOD, MISTYPED

# Its strings hold everything that ends a rule elsewhere.
AWKWARD = r'''rule awkward {
  name: "} </submit_rule> rule x { \" \\ </think> &lt; é 😀" # }
  description: """
    ```
}
    </b> "quoted"
    """
  http a { GET `/"}\d` }
}
'''

WRAPPINGS = {
    "bare": "RULE",
    "prose": "Here is the rule you wanted:\n\nRULE\nIt checks {things}. Anything else?",
    "fence": "```pql\nRULE```",
    "unclosed fence": "Sure.\n```\nRULE",
    "tag": "<submit_rule>\nRULE</submit_rule>",
    "unclosed tag": "<submit_rule>RULE",
    "inner tag": "<submit_rule><rule>RULE</rule></submit_rule>",
    "cdata": "<submit_rule><![CDATA[RULE]]></submit_rule>",
    "fence in tag": "<submit_rule>\n```pql\nRULE```\n</submit_rule>",
    "tag named first": "I will use <submit_rule></submit_rule>.\n<submit_rule>RULE</submit_rule>",
    "after thinking": f"<think>Perhaps\n{MISTYPED}</think>RULE",
    "after a draft": f"First:\n{MISTYPED}\nBetter:\nRULE",
    "tag between drafts": f"{MISTYPED}<submit_rule>RULE</submit_rule> unlike {MISTYPED}",
    "before an unfinished one": "RULE\nrule again {\n  name:",
}


@pytest.mark.parametrize("rule", [GOOD, AWKWARD], ids=["plain", "awkward"])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_finds_the_rule_in_a_message(wrapping, rule):
    assert find_rule(WRAPPINGS[wrapping].replace("RULE", rule)) == rule


ARGUMENTS = {
    "well formed": lambda rule: json.dumps({"rule": rule}),
    "already decoded": lambda rule: {"rule": rule},
    "unknown argument too": lambda rule: json.dumps(
        {"why": "a rule", "rule": rule, "allow": ["status-only"]}
    ),
    "another name": lambda rule: json.dumps({"source": rule}),
    "nested": lambda rule: json.dumps({"name": "submit_rule", "arguments": {"rule": rule}}),
    "encoded twice": lambda rule: json.dumps(json.dumps({"rule": rule})),
    "fenced value": lambda rule: json.dumps({"rule": f"```pql\n{rule}```"}),
    "fenced JSON": lambda rule: f"```json\n{json.dumps({'rule': rule})}\n```",
    "unclosed": lambda rule: json.dumps({"rule": rule})[:-2],
    "trailing comma": lambda rule: json.dumps({"rule": rule})[:-1] + ",}",
    "raw line breaks": lambda rule: '{"rule": "' + rule.replace("\\", "\\\\").replace('"', '\\"') + '"}',
    "nothing escaped": lambda rule: '{"rule": "' + rule + '"}',
    "Python quotes": lambda rule: repr({"rule": rule}),
    "no JSON at all": lambda rule: rule,
}


@pytest.mark.parametrize("rule", [GOOD, AWKWARD], ids=["plain", "awkward"])
@pytest.mark.parametrize("form", ARGUMENTS)
def test_finds_the_rule_in_function_arguments(form, rule):
    assert rule_in_arguments(ARGUMENTS[form](rule)) == rule


def test_keeps_a_regex_escape_that_json_lacks():
    assert rule_in_arguments(r'{"rule": "rule a {\n  let x = `\d+`\n}"}') == "rule a {\n  let x = `\\d+`\n}\n"


def test_undoes_xml_escapes_only_when_the_quotes_are_escaped_too():
    assert find_rule(f"<submit_rule>{html.escape(GOOD)}</submit_rule>") == GOOD
    escaped_on_purpose = GOOD.replace("<html", "&lt;html&quot;")
    assert find_rule(f"<submit_rule>{escaped_on_purpose}</submit_rule>") == escaped_on_purpose


def test_a_rule_with_wrong_braces_is_kept_whole_for_the_parser_to_explain():
    missing = GOOD.removesuffix("}\n")
    assert find_rule(f"<submit_rule>{missing}</submit_rule> Done.") == missing
    surplus = GOOD.replace('"<html"\n  }', '"<html"\n  }}')
    assert find_rule(f"{surplus}\nDone.") == surplus


def test_other_text_in_a_tag_or_fence_is_passed_on_and_prose_is_not():
    assert find_rule("```yaml\nid: x\n```") == "id: x\n"
    assert find_rule("<submit_rule>id: x</submit_rule>") == "id: x"
    assert find_rule("Which product do you mean?") is None
    assert rule_in_arguments("{}") is rule_in_arguments(None) is None


def test_a_bare_tool_input_is_never_trimmed():
    assert rule_in_input(GOOD + GOOD) == GOOD + GOOD


@pytest.mark.parametrize(
    "unit", ['"""\\', '\\"', "<submit_rule>", "<submit_rule ", "rule a {}", "rule a { }\n", " \n"]
)
def test_degenerate_replies_are_quick(unit):
    started = time.process_time()
    find_rule("rule a {" + unit * 100_000)
    assert time.process_time() - started < 2
