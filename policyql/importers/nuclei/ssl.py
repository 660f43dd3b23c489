"""An `ssl` block, as a tls step, and the names that nuclei defines for its handshake."""

import re

from policyql.diagnostics import quoted
from policyql.functions.tls import parse_version
from policyql.importers.nuclei.blocks import RequestBlock
from policyql.importers.nuclei.http import PreparedRequest
from policyql.importers.nuclei.responses import ResponseParts
from policyql.importers.nuclei.scope import TemplateScope
from policyql.importers.nuclei.urls import other_host
from policyql.importers.refusal import unsupported_expression, unsupported_request
from policyql.importers.rules.draft import DraftLoop, RuleDraft, TlsDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import TRUE
from policyql.source import Span

_TARGET = ("{{Host}}:{{Port}}", "{{Hostname}}")
_AS_THEY_ARE = {"cipher": "cipher", "subject_dn": "cert_subject", "issuer_dn": "cert_issuer"}
_COMMON_NAMES = {"subject_cn": "cert_subject", "issuer_cn": "cert_issuer"}
_ORGANISATIONS = {"subject_org": "cert_subject", "issuer_org": "cert_issuer"}
# The value of one attribute of a subject or an issuer, in which a backslash quotes the next character.
_ATTRIBUTE = rb"(?:^|[^\\], )%b=((?:[^,\\]|\\.)+)"
_OTHER_NAMES = (
    "response|tls_connection|port|sni|timestamp|serial|subject_an|subject_org|issuer_org|emails|domains"
    "|not_before|not_after|fingerprint_hash|self_signed|mismatched|revoked|untrusted|wildcard_certificate"
    "|client_cert_required|version_enum|cipher_enum|host"
)


def prepare_tls(block: RequestBlock, scope: TemplateScope, loop: DraftLoop | None) -> PreparedRequest:
    address, *others = block.requests
    if others or address.text not in _TARGET:
        raise other_host(address.span, "`address`")
    fields = []
    for key in ("min_version", "max_version"):
        if written := block.written.scalar(key):
            if (version := parse_version(written.text)) is None:
                raise unsupported_request(written.span, f"a rule cannot offer {quoted(written.text)}")
            fields.append((key, terms.text(version.encode(), written.span)))
    return PreparedRequest(TlsDraft(tuple(fields), address.span), TRUE, loop)


class TlsParts(ResponseParts):
    """A field that is false or empty is no variable at all."""

    def __init__(self, step: int) -> None:
        super().__init__(step, 0)

    def variables_of_part(self, part: str) -> tuple[str, ...]:
        return ("response",) if part == "body" else (part,)

    def read(self, name: str, span: Span) -> Fallible | None:
        if name == "expired":
            days = terms.response("cert_days_left", self.step, span)
            is_expired = terms.comparison("<", days, terms.number(0, span), span)
            return Fallible(is_expired, is_expired)
        value = super().read(name, span)
        may_be_absent = name.startswith(("subject_", "issuer_"))
        return Fallible(value.term, terms.is_filled(value.term)) if value and may_be_absent else value

    def read_other(self, name: str, span: Span, draft: RuleDraft | None) -> Fallible:
        if re.fullmatch(_OTHER_NAMES, name):
            raise unsupported_expression(span, f"a tls step has no name for the handshake's `{name}`")
        return FAILED_TEXT

    def json_field(self, path: bytes, span: Span) -> Fallible:
        name = path.decode(errors="replace").removeprefix(".")
        term = (
            self._listed(name.removesuffix("[]"), span) if name.endswith("[]") else self._variable(name, span)
        )
        if name == "fingerprint_hash.sha256":
            term = terms.response("cert_sha256", self.step, span)
        if term is None or term is TRUE:
            raise unsupported_expression(span, f"a tls step has no name for the handshake's {quoted(path)}")
        # jq gives null for a missing field, which counts as the empty text; but it cannot walk a null.
        return Fallible(term, terms.is_filled(term) if name.endswith("[]") else TRUE)

    def _listed(self, name: str, span: Span) -> Term | None:
        if name == "subject_an":
            return terms.response("cert_names", self.step, span)
        if name in _ORGANISATIONS:
            return self._attribute(_ORGANISATIONS[name], b"O", span)
        return None

    def _variable(self, name: str, span: Span) -> Term | None:
        if name in _AS_THEY_ARE:
            return terms.response(_AS_THEY_ARE[name], self.step, span)
        if name in _COMMON_NAMES:
            return self._attribute(_COMMON_NAMES[name], b"CN", span)
        if name == "tls_version":
            dotted = terms.response("tls_version", self.step, span)
            return terms.call("replace", span, dotted, terms.text(b"1.", span), terms.text(b"tls1", span))
        return TRUE if name == "probe_status" else None

    def _attribute(self, owner: str, key: bytes, span: Span) -> Term:
        names = terms.response(owner, self.step, span)
        escaped = terms.call("extract", span, names, terms.text(_ATTRIBUTE % key, span))
        return terms.call("replace", span, escaped, terms.text(b"\\", span), terms.text(b"", span))
