"""A tcp block, as a request for each of its hosts and ports."""

import re

from policyql.diagnostics import quoted
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.http import PreparedRequest
from policyql.importers.nuclei.placeholders import render
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.nuclei.urls import other_host
from policyql.importers.refusal import unsupported_request
from policyql.importers.rules.draft import DraftLoop, RuleDraft, TcpDraft
from policyql.importers.values import terms
from policyql.importers.values.terms import Term, all_of
from policyql.importers.yaml.document import YamlMapping
from policyql.source import Span

# TLS or not, and the port to use when the target names none.
Endpoint = tuple[bool, int | None, Span]


def endpoints_of(block: RequestBlock, scope: TemplateScope) -> list[Endpoint]:
    ports: list[int | None] = []
    for written in block.written.scalars("port"):
        for port in filter(None, map(str.strip, written.text.split(","))):
            if not re.fullmatch("[0-9]{1,5}", port):
                raise unsupported_request(written.span, f"{quoted(port)} is not a port number")
            ports.append(int(port))
    fixed: dict[tuple[bool, int | None], Span] = {}
    open_ended: dict[bool, Span] = {}
    for host in block.requests:
        address = re.fullmatch(
            r"(tls://)?(?:\{\{Hostname\}\}|\{\{Host\}\}:(?:\{\{Port\}\}|([0-9]{1,5})))", host.text
        )
        if address is None:
            raise other_host(host.span, "`host`")
        if address[2]:
            fixed[bool(address[1]), int(address[2])] = host.span
        else:
            open_ended[bool(address[1])] = host.span
    if fixed and not open_ended:
        raise other_host(block.requests[0].span, "`host`")
    for (_, port_number), span in fixed.items():
        message = f"port {port_number} is tried only when the target names no port"
        scope.draft.note_risk(span, message, "unless that port is scanned as a target of its own")
    for tls, span in open_ended.items():
        for number in ports or ([] if any(secure == tls for secure, _ in fixed) else [None]):
            fixed.setdefault((tls, number), span)
    return [(tls, number, span) for (tls, number), span in fixed.items()]


def prepare_tcp(
    block: RequestBlock, endpoint: Endpoint, scope: TemplateScope, loop: DraftLoop | None
) -> PreparedRequest:
    tls, port, span = endpoint
    fields: list[tuple[str, Term]] = [] if port is None else [("port", terms.number(port, span))]
    fields += [("tls", terms.switch(span))] if tls else []
    guards = []
    _note_reads(block, scope.draft)
    for entry in block.written.mappings("inputs"):
        entry.allow_only(("data", "type", "read", "name"))
        if not (data := entry.scalar("data")) or not data.text:
            continue
        if any(re.search(rf"\{{\{{[^}}]*\b{re.escape(name)}\b", data.text) for name in block.read_names):
            raise unsupported_request(data.span, "what is sent depends on a reply on the same connection")
        value = render(data, scope)
        guards.append(value.ok)
        fields.append(("send", _decoded(value.term, entry)))
    return PreparedRequest(TcpDraft(tuple(fields), span), all_of(guards), loop)


def _note_reads(block: RequestBlock, draft: RuleDraft) -> None:
    written, pending = block.written, None
    for entry in written.mappings("inputs"):
        if pending and entry.text("data"):
            message = "the rule does not wait for this read: it sends everything at once"
            draft.note_risk(
                pending, message, "on a server that rejects or ignores a client that talks too early"
            )
            pending = None
        if entry.integer("read") > 0:
            pending = entry.span_of("read")
    if not written.flag("read-all"):
        message = "the rule reads until the peer falls silent, where nuclei reads one packet"
        draft.note_risk(written.span_of("read-size"), message, "if the reply comes in pieces")


def _decoded(data: Term, entry: YamlMapping) -> Term:
    if entry.choice("type", ("text", "hex")) == "text":
        return data
    decoded = terms.call("hex_decode", data.span, data)
    if terms.with_defaults(decoded).known == b"":
        raise unsupported_request(data.span, "the data is not pairs of hex digits")
    return decoded
