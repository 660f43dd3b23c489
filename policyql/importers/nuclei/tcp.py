"""A tcp block, as a request for each of its hosts and ports."""

import re
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.http import PreparedRequest
from policyql.importers.nuclei.placeholders import render
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.nuclei.urls import other_host
from policyql.importers.refusal import unsupported_request
from policyql.importers.rules.draft import DraftLoop, RuleDraft, TcpDraft
from policyql.importers.values import terms
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import all_of
from policyql.importers.yaml.document import Scalar, YamlMapping
from policyql.source import Span

_HOST = r"(?P<tls>tls://)?(?:\{\{Hostname\}\}|\{\{Host\}\}:(?:\{\{Port\}\}|(?P<port>[0-9]{1,5})))"
# A read of this many bytes is taken to be meant for a whole message.
_WHOLE_MESSAGE = 256


class TcpAddress(NamedTuple):
    tls: bool
    # The port to use when the target names none.
    port: int | None


def addresses_of(block: RequestBlock, scope: TemplateScope) -> dict[TcpAddress, Span]:
    """Where the block connects, each with the `host` entry that says so."""
    ports = _ports(block)
    addresses: dict[TcpAddress, Span] = {}
    # The entries that take their port from the target, by whether they use TLS.
    on_target_port: dict[bool, Span] = {}
    for host in block.requests:
        if (found := re.fullmatch(_HOST, host.text)) is None:
            raise other_host(host.span, "`host`")
        if found["port"]:
            addresses[TcpAddress(bool(found["tls"]), int(found["port"]))] = host.span
        else:
            on_target_port[bool(found["tls"])] = host.span
    if not on_target_port:
        raise other_host(block.requests[0].span, "`host`")
    for address, span in addresses.items():
        message = f"port {address.port} is tried only when the target names no port"
        scope.draft.note_risk(span, message, "unless that port is scanned as a target of its own")
    for tls, span in on_target_port.items():
        for port in ports:
            addresses.setdefault(TcpAddress(tls, port), span)
        if not any(address.tls == tls for address in addresses):
            addresses[TcpAddress(tls, None)] = span
    return addresses


def _ports(block: RequestBlock) -> list[int]:
    ports = []
    for written in block.written.scalars("port"):
        for port in filter(None, map(str.strip, written.text.split(","))):
            if not re.fullmatch("[0-9]{1,5}", port):
                raise unsupported_request(written.span, f"{quoted(port)} is not a port number")
            ports.append(int(port))
    return ports


def prepare_tcp(
    block: RequestBlock, address: TcpAddress, span: Span, scope: TemplateScope, loop: DraftLoop | None
) -> PreparedRequest:
    """The request must become the draft's next step, to which its reads belong."""
    fields = [] if address.port is None else [("port", terms.number(address.port, span))]
    if address.tls:
        fields.append(("tls", terms.switch(span)))
    guards = []
    dialogue = _Dialogue(scope.draft, tells_apart=_tells_reads_apart(block), has_rows=bool(scope.payloads))
    _note_read_size(block, scope.draft)
    _note_values_under_meta(block, scope.draft)
    for entry in block.written.mappings("inputs"):
        entry.allow_only(("data", "type", "read", "name"))
        if (data := entry.scalar("data")) and data.text:
            if any(_uses(data, name) for name in block.internal_names if name):
                message = "nuclei cannot send an extracted value on the connection that it comes from"
                raise unsupported_request(data.span, message)
            so_far = {name: text for name, text in dialogue.taken if name}
            value = render(data, scope._replace(payloads=scope.payloads | so_far))
            guards.append(value.ok)
            fields.append(("send", _decoded(value.term, entry)))
        if entry.integer("read") > 0:
            dialogue.read(entry, len(fields))
    reads = dialogue.reads
    if not dialogue.tells_apart:
        # After its last `send:`, a step reads on by itself.
        reads = [(position, message) for position, message in reads if position < len(fields)]
    elif reads and reads[-1][0] == len(fields):
        # nuclei always reads once more, which a step does only after a `send:`.
        fields.append(("send", terms.text(b"", span)))
    request = TcpDraft(tuple(fields), span, tuple(reads), tuple(dialogue.taken))
    return PreparedRequest(request, all_of(guards), loop)


def _uses(data: Scalar, name: str) -> bool:
    return bool(re.search(rf"\{{\{{[^}}]*\b{re.escape(name)}\b", data.text))


def _tells_reads_apart(block: RequestBlock) -> bool:
    """Whether anything looks at a single read, and not only at `raw`, which holds them all."""
    sent = [data for entry in block.written.mappings("inputs") if (data := entry.scalar("data"))]
    if any(_uses(data, name) for data in sent for name in block.read_names):
        return True
    for operator in (*block.matchers, *block.extractors):
        expressions = [item.text for key in ("dsl", "kval") for item in operator.scalars(key)]
        words = (
            re.findall(r"\w+", " ".join(expressions)) if expressions else [operator.text("part") or "data"]
        )
        if not {"data", "body", "all", *block.read_names}.isdisjoint(words):
            return True
    return False


class _Dialogue:
    """A rule's `read` takes a whole message, where nuclei's takes at most a given number of bytes."""

    def __init__(self, draft: RuleDraft, tells_apart: bool, has_rows: bool) -> None:
        self.has_rows = has_rows
        self.may_have_left_bytes = False
        self.draft = draft
        self.tells_apart = tells_apart
        self.reads: list[tuple[int, Term]] = []
        self.taken: list[tuple[str, Term]] = []
        # How much of the latest message short reads have taken; None once a long one has taken the rest.
        self.offset: int | None = None

    def read(self, entry: YamlMapping, position: int) -> None:
        name, size, span = entry.text("name"), entry.integer("read"), entry.span_of("read")
        is_short = size < _WHOLE_MESSAGE
        follows_a_read = bool(self.reads) and self.reads[-1][0] == position
        if not follows_a_read or (self.tells_apart and self.offset is None):
            suggested = name if name and not is_short else "reply"
            self.reads.append(
                (position, terms.message(suggested, self.draft.next_step, len(self.reads), span))
            )
            self.offset = 0
        if not self.tells_apart:
            return
        _, text = self.reads[-1]
        start = self.offset or 0
        if is_short or start:
            text = terms.call("substr", span, text, terms.number(start, span), terms.number(size, span))
        if is_short:
            message = f"this read takes the next {size} bytes of one message"
            self.draft.note_risk(
                span, message, "if nuclei hands the rest of it to a read after the next `data`"
            )
        if self.has_rows and self.may_have_left_bytes:
            message = "a row ends here if no answer comes, where nuclei reads what an earlier read left over"
            self.draft.note_finding(span, message, "in number, if a message is longer than its read")
        self.may_have_left_bytes = is_short
        self.taken.append((name, text))
        self.offset = start + size if is_short else None


def _note_read_size(block: RequestBlock, draft: RuleDraft) -> None:
    if not block.written.flag("read-all"):
        message = "the rule reads until the peer falls silent, where nuclei reads one packet"
        draft.note_risk(block.written.span_of("read-size"), message, "if the reply comes in pieces")


def _note_values_under_meta(block: RequestBlock, draft: RuleDraft) -> None:
    for extractor in block.extractors if block.reports else ():
        name = extractor.text("name")
        if name and extractor.flag("internal") and extractor.text("part") in block.read_names:
            message = f"{quoted(name)} is not shown, where nuclei shows what it extracts from a named read"
            draft.note_finding(extractor.span_of("name"), message, "under `meta`")


def _decoded(data: Term, entry: YamlMapping) -> Term:
    if entry.choice("type", ("text", "hex")) == "text":
        return data
    decoded = terms.call("hex_decode", data.span, data)
    if terms.with_defaults(decoded).known == b"":
        raise unsupported_request(data.span, "the data is not pairs of hex digits")
    return decoded
