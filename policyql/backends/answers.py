"""What a step looks for among the things that Go's HTTP client, which both scanners use, hides or changes."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.diagnostics import quoted
from policyql.functions.codecs import UNFINISHED_ESCAPE, url_decode
from policyql.functions.table import NAMED_HEADER_READERS
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_text,
    constant_texts,
    known_text,
    operands_of,
    parts_of,
    request_expressions,
    subexpressions,
    text_of,
)

# A value that is meant as a redirect's destination begins like a path or a URL.
_DESTINATION = rb"(?i)[\x00-\x20]*(?:[/\\]|https?:)"


def reads_headers(step: ir.Step) -> bool:
    """Most steps read none, and so meet nothing that this module looks for."""
    return bool(calls_to((*NAMED_HEADER_READERS, "headers"), *clause_expressions(step)))


def unparsable_location(step: ir.Step, request: ir.HttpRequest) -> tuple[ir.Expression, str] | None:
    """If the step awaits a redirect that Go discards: the text that shows it, and a phrase that says why."""
    clauses = clause_expressions(step)
    if not reads_of_header(b"location", clauses):
        return None
    from policyql.functions.locations import location_fault

    sent = [*request_expressions(request), *(value for row in _rows(step) for value in row)]
    for source, location in (*_awaited(clauses), *_offered(sent)):
        if fault := location_fault(location):
            return source, f"a redirect to {quoted(location)}, because that has {fault}"
    return None


def _rows(step: ir.Step) -> tuple[tuple[ir.Expression, ...], ...]:
    return step.loop.rows if step.loop else ()


def _reads_of(name: bytes, clauses: list[ir.Expression]) -> list[ir.Call]:
    calls = calls_to(NAMED_HEADER_READERS, *clauses)
    return [call for call in calls if text_of(call.arguments[0]).lower() == name]


def reads_of_header(name: bytes, clauses: list[ir.Expression]) -> list[ir.Call]:
    """The calls that read this header by its name, or else `headers` if the clauses spell out its line."""
    if reads := _reads_of(name, clauses):
        return reads
    is_spelt = any(name + b":" in text.lower() for text in constant_texts(*subexpressions(*clauses)))
    return calls_to(("headers",), *clauses) if is_spelt else []


def _awaited(clauses: list[ir.Expression]) -> Iterator[tuple[ir.Expression, bytes]]:
    """The texts that the Location is to equal, to begin with or to hold."""
    for node in subexpressions(*clauses):
        is_search = isinstance(node, ir.Search) and node.operator != "matches"
        if not (is_search or isinstance(node, ir.Compare | ir.Member)):
            continue
        subject, *others = operands_of(node)
        if isinstance(subject, ir.Call) and subject in _reads_of(b"location", [subject]):
            for other in others:
                text = known_text(other)
                if re.match(_DESTINATION, text):
                    # The rest of the Location may complete an escape at the end.
                    yield other, re.sub(UNFINISHED_ESCAPE, b"", text) if is_search else text


def _offered(sent: list[ir.Expression]) -> Iterator[tuple[ir.Expression, bytes]]:
    """The destinations in a request, as a server that decodes a parameter would repeat them."""
    for expression in sent:
        text = b"".join(map(_sample_text, parts_of(expression)))
        path, mark, query = text.partition(b"?")
        values = [pair.partition(b"=")[2] for pair in (query if mark else text).split(b"&")]
        for value in (path, *values):
            location = url_decode(value) or value
            # A line break ends the header, and what stands before it is the Location.
            location = re.split(rb"\r?\n", location)[0].strip(b" \t")
            if re.match(_DESTINATION, location):
                yield expression, location


def _sample_text(part: ir.Expression) -> bytes:
    """A digit stands for a value that is not known yet, since it is harmless in any part of a URL."""
    text = constant_text(part)
    return b"0" if text is None else text
