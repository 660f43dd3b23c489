"""Loops over the values that an internal extractor has found."""

import re
from typing import NamedTuple

from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.refusal import unsupported_request
from policyql.source import Span


class Walk(NamedTuple):
    extractor: str
    # The placeholder that stands for each value in turn.
    variable: str
    span: Span
    # `iterate-all` repeats a block's last request, and a flow's `for` a whole block.
    is_within_block: bool = False


def iteration_of(block: RequestBlock) -> Walk | None:
    """What `iterate-all` walks. It can be imported if only the last request uses a value, and only one."""
    if not (block.protocol == "http" and block.written.flag("iterate-all") and block.sends_what_it_extracts):
        return None
    span = block.written.span_of("iterate-all")
    names = [name for name in dict.fromkeys(block.internal_names) if name]
    # nuclei repeats every request after the one that gave the values, whether or not it uses them.
    if (
        len(names) != 1
        or len(block.requests) != 2
        or re.search(rf"\b{re.escape(names[0])}\}}", block.requests[0].text)
    ):
        message = "`iterate-all` can be imported only for two requests and one internal extractor"
        raise unsupported_request(span, message)
    return Walk(names[0], names[0], span, is_within_block=True)
