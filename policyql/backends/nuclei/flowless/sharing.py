"""What keeps a block exact when nuclei shares its request, and lets it be shared wherever it can.

Requests are equal if their method, paths, headers, `redirects` and `max-redirects` are written alike.
"""

import re

from policyql import ir
from policyql.backends.target import Document
from policyql.functions.table import NAMED_HEADER_READERS
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS
from policyql.ir.walk import (
    calls_to,
    constant_text,
    constant_texts,
    known_text,
    rule_expressions,
    subexpressions,
)

# nuclei judges each redirect too. Only `curl-command`, which ends in the last URL, tells the runs apart.
IS_LAST_ANSWER = 'status_code < 301 || status_code > 308 || ends_with([curl-command], matched + "\'")'
LAST = "LAST"
# Without `redirects` it does nothing, but no request that is written by hand equals one that has it.
OUR_MARK = 7171
_HEADER_READERS = ("headers", *NAMED_HEADER_READERS)
_ERROR = rb"(?i)(?<![\w-])error(?![\w-])"


def emptied_error() -> Document:
    """nuclei drops a finding whose response has a header or cookie named `error`. This empties it."""
    return {"type": "regex", "name": "error", "part": "error", "internal": True, "regex": ["^"]}


def mentions_error_header(rule: ir.Rule) -> bool:
    """Whether the rule looks for a header or cookie named `error`, or one of its tests sends one."""
    for header in (
        header for test in rule.written_tests for reply in test.replies for header in reply.headers
    ):
        name = header.name.lower()
        if name == "error" or (
            name == "set-cookie" and re.match(_ERROR, known_text(*subexpressions(header.value)))
        ):
            return True
    nodes = subexpressions(*rule_expressions(rule))
    if not any(
        node.function in _HEADER_READERS for node in [each for each in nodes if isinstance(each, ir.Call)]
    ):
        return False
    tests = [node for node in nodes if isinstance(node, ir.Search | ir.Quantified | ir.Call)]
    return any(_names_error(test) and calls_to(_HEADER_READERS, test) for test in tests)


def _names_error(expression: ir.Expression) -> bool:
    """In a pattern, the word may follow an escape such as `\\n`."""
    texts = constant_texts(*subexpressions(expression))
    return any(re.search(_ERROR, re.sub(rb"\\[a-z]", b" ", text)) for text in texts)


def tests_redirect(rule: ir.Rule) -> bool:
    replies = [reply for test in rule.written_tests for reply in test.replies]
    return any(header.name.lower() == "location" for reply in replies for header in reply.headers)


def tests_revisit_a_url(rule: ir.Rule) -> bool:
    """Whether a test's redirects come back to a path. `IS_LAST_ANSWER` cannot tell the two visits apart."""
    for test in rule.written_tests:
        leads_to = {
            constant_text(reply.path): constant_text(header.value)
            for reply in test.replies
            for header in reply.headers
            if header.name.lower() == "location"
        }
        # A reply for any path leads back to itself, unless another answers for the place that it names.
        answered = {constant_text(reply.path) for reply in test.replies}
        place = leads_to.get(None)
        if place and place.startswith(b"/") and place not in answered:
            return True
        for place in filter(None, leads_to):
            for _ in range(len(leads_to) + 1):
                place = place and leads_to.get(place)
            if place:
                return True
    return False


def for_sharing(block: Document, step_name: str, sharers: str) -> Document:
    """The block, with the fields that decide which other templates it may share its request with."""
    follows_redirects = "redirects" in block or "host-redirects" in block
    if "host-redirects" in block:
        # `host-redirects` itself is not compared, so only this sets it apart from a block that follows none.
        block = _with_after(
            block, "host-redirects", {"max-redirects": block.get("max-redirects", DEFAULT_MAX_REDIRECTS)}
        )
    if "body" in block or "raw" in block or "payloads" in block:
        return block
    # A cluster stops when its leader matches, whatever the others need.
    stops = "stop-at-first-match" in block
    if "path" in block and (stops or sharers == "none" or (sharers == "ours" and follows_redirects)):
        return {"name": step_name} | block
    for operator in (*block.get("matchers", ()), *block.get("extractors", ())):
        if "dsl" in operator:
            operator["dsl"] = list(map(_without_request_numbers, operator["dsl"]))
    return _with_after(block, "path", {"max-redirects": OUR_MARK}) if sharers == "ours" else block


def _with_after(block: Document, key: str, fields: Document) -> Document:
    result: Document = {}
    for name, value in block.items():
        result |= {name: value} | (fields if name == key else {})
    return result


def _without_request_numbers(code: str) -> str:
    """nuclei takes any `_1` for the number of a request, and then shares nothing. Only literals hold one."""
    return re.sub(r"_(?=\d)", r"_\\", code)
