"""Tools for agents that write Python, such as MetaGPT's DataInterpreter. The docstrings are their prompts.

The agent's code imports this module in a kernel of its own, so it does not import MetaGPT.
"""

from typing import Any

from policyql.llm import handle_call, services
from policyql.llm.extraction import rule_in_input
from policyql.llm.guide import guide, target_list


def check_rule(source: str, target: str = "nuclei") -> dict[str, Any]:
    """Checks and tests one PolicyQL rule, which describes a security check. Nothing is sent to any host.
    Import it with `from policyql.llm.tools import check_rule`. Print the result; if `ok` is False, fix what
    `text` lists and call it again. RuleCompiler().guide() teaches the language.

    Args:
        source (str): The whole rule, with a `fires` and a `silent` test. Write it as a raw Python string.
        target (str): The scanner that it must compile for: "nuclei" or "xray".

    Returns:
        dict: `ok` (bool), and `text` (str), which says what to fix.
    """
    return handle_call(rule_in_input(source), target)._asdict()


class RuleCompiler:
    """Turns a PolicyQL rule, which describes a security check, into a tested nuclei or xray template.
    Import it with `from policyql.llm.tools import RuleCompiler`. Read guide(), write a rule, then compile().
    """

    def __init__(self, target: str = "nuclei") -> None:
        """Chooses the scanner.

        Args:
            target (str): "nuclei" or "xray".
        """
        [self._target] = target_list(target)

    def guide(self) -> str:
        """Teaches the PolicyQL language, with examples. Read it before writing a rule.

        Returns:
            str: About 11,000 characters; if output is cut short, print it in slices.
        """
        return guide(self._target)

    def compile(self, source: str) -> dict[str, Any]:
        """Checks and tests one rule, and compiles it if it is accepted. Nothing is sent to any host.

        Args:
            source (str): The whole rule, with a `fires` and a `silent` test. Write it as a raw Python string.

        Returns:
            dict: `ok` (bool), `text` (str), which says what to fix, and `yaml` (str), empty unless `ok`.
                A rule that compiles to several files also has `files` (dict), the YAML of each by its name.
        """
        result = check_rule(source, self._target)
        if not result["ok"]:
            return result | {"yaml": ""}
        checked = services.check(rule_in_input(source), self._target)
        several = {"files": dict(checked.files)} if len(checked.files) > 1 else {}
        return result | {"yaml": checked.yaml} | several
