"""Edits a model's text into the rule that is judged and saved: with the operator's tests, and the proof."""

import json
import re
from collections.abc import Collection, Sequence

from policyql import ir
from policyql.pipeline import analyse, open_source
from policyql.source import Source
from policyql.syntax import nodes, parse

# The key of `metadata:` that only PolicyQL writes.
PROOF_KEY = "proved-on"
# On one line, so that the lines of the tests keep their numbers.
_HOST_RULE = 'rule r { name: "r" severity: info http h { GET "/" } tcp t { port: 1 } tls s { } '
# These depend on the rule that the tests will stand in.
_NEEDS_THE_RULE = (nodes.Expect, nodes.Input)


def tests_in(text: str) -> list[nodes.Test]:
    """The operator's `test` blocks. Raises `ValueError` if the text is anything else, or has an error."""
    report = open_source(f"{_HOST_RULE}{text}\n}}", "tests.pql")
    tree = nodes.File(()) if report.error_count else parse(report.source, report)
    items = [item for rule in tree.rules for item in rule.items if item.span.start >= len(_HOST_RULE)]
    tests = [item for item in items if isinstance(item, nodes.Test)]
    if report.error_count and not re.search(r"(?m)^\s*(?:rule|tests) ", text):
        raise ValueError(_fault(report.diagnostics[0].line, report.diagnostics[0].message))
    if report.error_count or len(tree.items) != 1 or not tests or len(tests) != len(items):
        raise ValueError(
            'the tests must be one or more `test "…" fires|silent { … }` blocks, and nothing else'
        )
    for call in (node for test in tests for node in test.walk() if isinstance(node, nodes.Call)):
        if call.function.text in ("file", "lines"):
            line = report.source.position(call.span.start)[0]
            raise ValueError(
                _fault(line, f"`{call.function.text}()` cannot be used here; write the text out")
            )
    return tests


def checked_tests(text: str) -> str:
    """Raises `ValueError` for an error that no rule could mend, before a model is paid to try."""
    text = Source(text).text
    whole = f"{_HOST_RULE}{text}\n}}"
    for item in (item for test in tests_in(text) for item in test.items):
        is_findings = isinstance(item, nodes.Field) and item.name.text == "findings"
        if is_findings or isinstance(item, _NEEDS_THE_RULE):
            whole = _blanked(whole, item)
    for found in analyse(whole, "tests.pql").diagnostics:
        # A reply may use a `let` of the rule.
        if found.severity == "error" and found.code != "unknown-name":
            raise ValueError(_fault(found.line, found.message))
    return text.strip("\n") + "\n"


def with_operator_tests(text: str, tests: str, recorded: Collection[bool]) -> str:
    """Drops the model's tests that others replace, and adds the operator's. Its lines keep their numbers.

    `recorded` holds True if the `fires` tests will be recordings, and False if the `silent` ones will.
    """
    if not (tests or recorded) or (rule := _only_rule(text := Source(text).text)) is None:
        return text
    taken = [test.name.parts for test in tests_in(tests)] if tests else []
    for item in rule.items:
        if isinstance(item, nodes.Test) and (item.fires in recorded or item.name.parts in taken):
            text = _blanked(text, item)
    return _appended(text, rule, tests)


def with_proof(text: str, recordings: Sequence[str], proved_on: Sequence[str]) -> str:
    rule = _only_rule(text)
    assert rule is not None
    text = _appended(text, rule, "".join(recordings))
    entry = f'"{PROOF_KEY}": {json.dumps(list(proved_on))}'
    fields = [item for item in rule.items if isinstance(item, nodes.Field)]
    for field in fields:
        if field.name.text == "metadata":
            inside = field.value.span.start + 1
            has_entries = isinstance(field.value, nodes.Mapping) and field.value.entries
            return f"{text[:inside]} {entry}{',' if has_entries else ''}{text[inside:]}"
    described = [field for field in fields if field.name.text != "condition"]
    end = (described[-1] if described else rule.items[0]).span.end
    return f"{text[:end]}\nmetadata: {{ {entry} }}{text[end:]}"


def claims_proof(rule: ir.Rule) -> bool:
    """Also under a key that a reader would take for ours."""
    keys = (re.sub(r"[^a-z]", "", key.lower()) for key, _ in rule.info.metadata)
    return any(key.startswith(("provedon", "provenon")) for key in keys)


def _only_rule(text: str) -> nodes.Rule | None:
    report = open_source(text, "rule.pql")
    rules = () if report.error_count else parse(report.source, report).rules
    return rules[0] if len(rules) == 1 and not report.error_count else None


def _blanked(text: str, item: nodes.Item) -> str:
    """With spaces in place of the item and its comma, so that every span stays right."""
    start, end = item.span
    if comma := re.compile(r"\s*,").match(text, end):
        end = comma.end()
    return text[:start] + re.sub(r"[^\n]", " ", text[start:end]) + text[end:]


def _appended(text: str, rule: nodes.Rule, items: str) -> str:
    closing_brace = rule.span.end - 1
    return f"{text[:closing_brace]}\n{items}{text[closing_brace:]}" if items else text


def _fault(line: int, message: str) -> str:
    return f"the tests have an error on line {line}: {message}"
