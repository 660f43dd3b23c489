"""The names that nuclei defines for the target."""

from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import OpaqueTerm, Term
from policyql.importers.values.terms import STRING
from policyql.source import NOWHERE, Span

# It can be compared, but has no spelling of its own.
DIALLED_ADDRESS = "ip"
_TARGET = {
    "BaseURL": "target_url",
    "Input": "target_url",
    "Hostname": "target_host",
    "Host": "target_hostname",
    "FQDN": "target_hostname",
    "Scheme": "target_scheme",
    "Port": "target_port",
    "interactsh-url": "callback_host",
}
# The parts of `a.b.example.com`, by the patterns that extract them from the host name.
_DOMAIN_PARTS = {
    "RDN": rb"([^.]+\.[^.]+)\.?$",
    "DN": rb"([^.]+)\.[^.]+\.?$",
    "TLD": rb"\.([^.]+)\.?$",
    "SD": rb"^(.+)\.[^.]+\.[^.]+\.?$",
}
# The base path before its last slash, and after it.
_PATH_PARTS = {"Path": rb"^\w+://[^/]*(/.*)/[^/]*$", "File": rb"^\w+://[^/]*.*/([^/]*)$"}
# Two labels or more, of which the last is no number.
_DOMAIN_NAME = rb"^[^:]+\.[A-Za-z][^.:]*\.?$"


def is_domain_name(span: Span = NOWHERE) -> Term:
    return terms.search("matches", terms.call("target_hostname", span), terms.text(_DOMAIN_NAME, span), span)


def target_value(name: str, span: Span, draft: RuleDraft) -> Fallible | None:
    if name in _TARGET:
        return Fallible(terms.as_text(terms.call(_TARGET[name], span)))
    if name == "RootURL":
        scheme, host = terms.call("target_scheme", span), terms.call("target_host", span)
        return Fallible(terms.concat([scheme, terms.text(b"://", span), host], span))
    if name == DIALLED_ADDRESS:
        return Fallible(OpaqueTerm(name, (), STRING, span))
    if name in _DOMAIN_PARTS:
        return _part_of_domain(name, span, draft)
    if name in _PATH_PARTS:
        return Fallible(_part_of_path(name, span, draft))
    if name == "Query":
        raise unsupported_expression(span, "a rule has no name for the target's `Query`")
    return None


def _extracted(source: str, pattern: bytes, span: Span) -> Term:
    return terms.call("extract", span, terms.call(source, span), terms.text(pattern, span))


def _part_of_domain(name: str, span: Span, draft: RuleDraft) -> Fallible:
    message = f"`{name}` takes the last label of the host name for its public suffix"
    draft.note_risk(span, message, "on a host under a suffix such as `co.uk`")
    message = f"a request with `{name}` is sent even if the target is an address, for which nuclei has none"
    draft.note(span, message)
    return Fallible(_extracted("target_hostname", _DOMAIN_PARTS[name], span), is_domain_name(span))


def _part_of_path(name: str, span: Span, draft: RuleDraft) -> Term:
    message = f"`{name}` is worked out from the target's URL without a final slash"
    draft.note_risk(span, message, "if the target is given with one")
    part = _extracted("target_url", _PATH_PARTS[name], span)
    if name == "File":
        return part
    # Of `/app` the directory is `/`, and of no path at all it is empty.
    return terms.or_else(part, _extracted("target_url", rb"^\w+://[^/]*(/)", span), span)
