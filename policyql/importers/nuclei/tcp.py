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
from policyql.importers.yaml.document import YamlMapping
from policyql.source import Span

_HOST = r"(?P<tls>tls://)?(?:\{\{Hostname\}\}|\{\{Host\}\}:(?:\{\{Port\}\}|(?P<port>[0-9]{1,5})))"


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
    fields = [] if address.port is None else [("port", terms.number(address.port, span))]
    if address.tls:
        fields.append(("tls", terms.switch(span)))
    guards = []
    reads: list[int] = []
    _note_read_size(block, scope.draft)
    for entry in block.written.mappings("inputs"):
        entry.allow_only(("data", "type", "read", "name"))
        if (data := entry.scalar("data")) and data.text:
            if any(re.search(rf"\{{\{{[^}}]*\b{re.escape(name)}\b", data.text) for name in block.read_names):
                raise unsupported_request(data.span, "what is sent depends on a reply on the same connection")
            value = render(data, scope)
            guards.append(value.ok)
            fields.append(("send", _decoded(value.term, entry)))
        # A read takes a whole message, which may be what several short reads take in turn.
        if entry.integer("read") > 0 and len(fields) not in reads:
            reads.append(len(fields))
    # After its last `send:`, a step reads on by itself.
    before_sends = tuple(position for position in reads if position < len(fields))
    return PreparedRequest(TcpDraft(tuple(fields), span, before_sends), all_of(guards), loop)


def _note_read_size(block: RequestBlock, draft: RuleDraft) -> None:
    if not block.written.flag("read-all"):
        message = "the rule reads until the peer falls silent, where nuclei reads one packet"
        draft.note_risk(block.written.span_of("read-size"), message, "if the reply comes in pieces")


def _decoded(data: Term, entry: YamlMapping) -> Term:
    if entry.choice("type", ("text", "hex")) == "text":
        return data
    decoded = terms.call("hex_decode", data.span, data)
    if terms.with_defaults(decoded).known == b"":
        raise unsupported_request(data.span, "the data is not pairs of hex digits")
    return decoded
