"""`interactsh_request` and `interactsh_ip`. nuclei judges every callback; a step reads one protocol's."""

from policyql.functions.table import CALLBACK_DETAILS
from policyql.importers.nuclei.extractors import Extract, protocol_as_text
from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import implies
from policyql.importers.values.kinds import CALLBACK, Term


def _reads_request(term: Term) -> bool:
    return CALLBACK in term.depends and terms.mentions(term, *CALLBACK_DETAILS)


def _protocol_of(verdict: Term) -> Term | None:
    """The one kind of callback that the verdict needs, if it names one."""
    parts = terms.operands_of("and", verdict)
    return next((part.args[0] for part in parts if part.is_call("called_back") and part.args), None)


def with_one_protocol(verdict: Term, draft: RuleDraft) -> Term:
    """A verdict that reads the callback's request, made to say which one it waits for."""
    if not _reads_request(verdict):
        return verdict
    span = next(part.span for part in terms.subterms(verdict) if part.is_call(*CALLBACK_DETAILS))
    any_callback = terms.called_back(None, span)
    parts = [part for part in terms.operands_of("and", verdict) if part != any_callback]
    if _protocol_of(verdict):
        return terms.all_of(parts)
    if not implies(verdict, any_callback):
        message = "a callback can be read only where every match needs one"
        raise unsupported_expression(span, message)
    message = "only an HTTP callback is read, since no matcher on `interactsh_protocol` chooses one"
    draft.note_risk(span, message, "if only a DNS query would match")
    return terms.all_of([terms.called_back(b"http", span), *parts])


def showable_extracts(extracts: list[Extract], verdict: Term, draft: RuleDraft) -> list[Extract]:
    """Reading the request makes a step wait for it, which evidence alone must not do."""
    if CALLBACK in verdict.depends and (protocol := _protocol_of(verdict)):
        return [_given_protocol(extract, protocol) for extract in extracts]
    kept = []
    for extract in extracts:
        if _reads_request(extract.every) or _reads_protocol(extract.every):
            message = "this evidence is left out: the matchers do not say which callback it comes from"
            draft.note_finding(extract.every.span, message, "if it is found")
        else:
            kept.append(extract)
    return kept


def _reads_protocol(term: Term) -> bool:
    return CALLBACK in term.depends and protocol_as_text(term.span) in terms.subterms(term)


def _given_protocol(extract: Extract, protocol: Term) -> Extract:
    """The extract, with the protocol that the verdict waits for in place of `interactsh_protocol`."""
    if not _reads_protocol(extract.every):
        return extract
    span = protocol.span
    known = {protocol_as_text(span): protocol, terms.called_back(None, span): terms.TRUE}

    def settled(capture: Term) -> Term:
        value = terms.substitute(capture.args[0], known)
        return terms.capture(terms.name_of(capture), value, capture.last_step, capture.span)

    known |= {capture: settled(capture) for capture in (extract.every, extract.first)}
    return Extract(extract.name, *(terms.substitute(term, known) for term in extract[1:]))
