"""Refuses a request that would crash nuclei, and so end the whole scan.

nuclei parses whatever looks like a placeholder in the finished request, however the template spelt it, and
its parser reads past the end of one that ends in a backslash: `{{name\\}}`.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from policyql import ir
from policyql.backends.nuclei.expressions.quoting import OPENER
from policyql.diagnostics import Report
from policyql.ir.walk import constant_text, definitions, parts_of

_BACKSLASH_AND_CLOSER = rb"\\(?:\}|%7[Dd|]){2}"
# Stands for a part that is known only while scanning.
_UNKNOWN = b"x"

_Values = Mapping[str, Sequence[ir.Expression]]


def refuse_crashing_text(rule: ir.Rule, report: Report) -> None:
    values = defaultdict(list)
    for name, value in definitions(rule):
        values[name].append(value)
    for step in rule.all_steps:
        if isinstance(request := step.request, ir.HttpRequest):
            for field in request.expressions():
                # Before the query, a backslash is percent-encoded.
                is_encoded = field is request.path and not request.verbatim
                texts = (text.partition(b"?")[2] if is_encoded else text for text in _texts(field, values))
                if any(map(_crashes, texts)):
                    message = "nuclei crashes on a request in which text between `{{` and `}}` ends in `\\`"
                    help = "put a space after the backslash, or send it encoded"
                    report.error("nuclei-unsupported", field.span, message, help)


def _texts(field: ir.Expression, values: _Values) -> Iterator[bytes]:
    """The field as far as it is known, and again with each value of a variable that may matter."""
    parts = parts_of(field)
    known = [_known(part) for part in parts]
    yield b"".join(known)
    for position, part in enumerate(parts):
        for value in values.get(part.name, ()) if isinstance(part, ir.Variable) else ():
            if b"\\" in (text := _known(value)):
                yield b"".join([*known[:position], text, *known[position + 1 :]])


def _known(text: ir.Expression) -> bytes:
    return b"".join(constant_text(part) or _UNKNOWN for part in parts_of(text))


def _crashes(text: bytes) -> bool:
    start = 0
    for closer in re.finditer(_BACKSLASH_AND_CLOSER, text):
        before = text[start : closer.start() + 1].rpartition(b"}")[2]
        start = closer.end()
        if opener := re.search(OPENER, before):
            inside = before[opener.end() :]
            backslashes = len(inside) - len(inside.rstrip(b"\\"))
            # nuclei does not parse text that has no letter, and two backslashes are one that is escaped.
            if backslashes % 2 and re.search(rb"[A-Za-z_]", inside):
                return True
    return False
