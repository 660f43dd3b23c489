"""Charges effort for what the client does with each request and answer, by their size."""

from policyql import effort, ir
from policyql.evaluator.messages import Answer, Headers, HttpMessage, Message, Server, body_of, payload_of

_HEADER_READS = (
    "header",
    "header_all",
    "header_values",
    "has_header",
    "headers",
    "content_type",
    "request_header",
)
# The client splits, decodes and joins paths and header values, in pieces that may be one byte long.
_PER_HEAD_BYTE = 12
_PER_HEADER = 128
# Looking for a callback host percent-decodes a whole request twice.
_PER_PERCENT_SIGN = 96


def metered(server: Server, rule: ir.Rule) -> Server:
    """The same server. Unless effort is counted, it is the very same object."""
    if not effort.is_counted():
        return server

    reads: int | None = None

    def header_reads() -> int:
        nonlocal reads
        if reads is None:
            nodes = list(rule.walk())
            effort.spend(operations=len(nodes))
            reads = sum(isinstance(node, ir.Call) and node.function in _HEADER_READS for node in nodes)
        return reads

    def spend_on_headers(headers: Headers) -> None:
        count, names, size = len(headers), 0, 0
        for name, value in headers:
            names += len(name)
            size += len(name) + len(value)
            # A line break in a value starts another header.
            if breaks := value.count(b"\n"):
                count += breaks
                names += len(value)
        effort.spend(_PER_HEADER * count + _PER_HEAD_BYTE * size)
        # Each read looks at every name. The read's own charge covers a few.
        if (one_read := 6 * count + names // 16) > effort.OPERATION:
            effort.spend(one_read * header_reads())

    def serve(message: Message) -> Answer | None:
        body = body_of(message)
        effort.spend(len(body), operations=6)
        if isinstance(message, HttpMessage):
            effort.spend(len(message.method) + _PER_HEAD_BYTE * len(message.target), operations=0)
            spend_on_headers(message.headers)
        answer = server(message)
        if answer:
            spend_on_headers(answer.headers)
        if answer and answer.callbacks:
            sent = payload_of(message)
            effort.spend(4 * len(sent) + _PER_PERCENT_SIGN * sent.count(b"%"), operations=8)
        return answer

    return serve
