"""nuclei judges every redirect on the way, with an empty body; a step judges only where it ends up."""

from functools import partial

from policyql.functions.http import REDIRECT_STATUSES
from policyql.importers.refusal import RedirectedError
from policyql.importers.rules.draft import DraftFinding, HttpDraft, RuleDraft
from policyql.importers.rules.planning import JudgedStep
from policyql.importers.values import terms
from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import FALSE, all_of, any_of, moved, substitute
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS

_REDIRECT_FIELDS = ("redirects", "max_redirects")


def without_redirects(request: HttpDraft) -> HttpDraft:
    return request._replace(
        fields=tuple(field for field in request.fields if field[0] not in _REDIRECT_FIELDS)
    )


def attempts_at_hops(attempt: JudgedStep, draft: RuleDraft) -> list[JudgedStep]:
    """If a redirect can satisfy the verdict, a step for each one: the same request, followed less far."""
    step, original = attempt.step, attempt.step.request
    if not (isinstance(original, HttpDraft) and original.follows_redirects):
        return []
    if (verdict := _verdict_on_a_hop(attempt)) is FALSE:
        return []
    fields = dict(original.fields)
    span = fields["redirects"].span
    if original.method not in ("GET", "HEAD"):
        raise RedirectedError(
            span, "the matchers can hold for a redirect on the way, and the request cannot be repeated"
        )
    limit = (
        terms.number_value(fields["max_redirects"]) if "max_redirects" in fields else DEFAULT_MAX_REDIRECTS
    )
    message = "the matchers can hold for a redirect on the way, so the request is repeated to judge each"
    draft.note_risk(span, message, "on a server that answers a repeated request in another way")
    plain = without_redirects(original).fields
    attempts = []
    for hop in range(limit):
        number = draft.next_step
        following = (
            (("redirects", fields["redirects"]), ("max_redirects", terms.number(hop, span))) if hop else ()
        )
        request = original._replace(fields=(*plain, *following))
        request = request.with_values(moved(value, step.number, number) for value in request.values)
        loop = step.loop and step.loop._replace(
            variables=tuple(moved(variable, step.number, number) for variable in step.loop.variables)
        )
        repeat = draft.new_step(request, f"redirect_{hop + 1}", loop)
        move = partial(moved, old=step.number, new=number)
        repeat.evidence = list(map(move, step.evidence))
        repeat.values = [move(term) for term in step.values if not _reads_body(term)]
        findings = tuple(
            each._replace(condition=move(each.condition), values=tuple(map(move, each.values)))
            for each in _findings_on_a_hop(attempt)
        )
        attempts.append(attempt._replace(step=repeat, verdict=move(verdict), findings=findings, is_hop=True))
    return attempts


def _findings_on_a_hop(attempt: JudgedStep) -> list[DraftFinding]:
    findings = []
    for finding in attempt.findings:
        values = tuple(term for term in finding.values if not _reads_body(term))
        if (condition := _without_body(finding.condition, attempt.step.number)) is not FALSE:
            findings.append(finding._replace(condition=condition, values=values))
    return findings if any(finding.name or finding.values for finding in findings) else []


def _without_body(condition: Term, step: int) -> Term:
    readers = [
        part
        for part in terms.subterms(condition)
        if part.is_call("body", "json", "json_all") and step in part.reads
    ]
    no_items = terms.call("extract_all", condition.span, terms.EMPTY, terms.text(b".", condition.span))
    return substitute(
        condition, {part: no_items if part.is_call("json_all") else terms.EMPTY for part in readers}
    )


def _reads_body(term: Term) -> bool:
    return terms.mentions(term, "body", "json", "json_all")


def _verdict_on_a_hop(attempt: JudgedStep) -> Term:
    """What is left of the verdict for a response with a redirect's status and no body."""
    number, span = attempt.step.number, attempt.step.request.span
    own = any_of(way for way in terms.operands_of("or", attempt.verdict) if number in way.reads)
    if (bodiless := _without_body(own, number)) is FALSE:
        return FALSE
    status = terms.response("status", number, span)
    codes = [terms.number(code, span) for code in REDIRECT_STATUSES]
    if all(substitute(bodiless, {status: code}) is FALSE for code in codes):
        return FALSE
    if bodiless == own:
        return own
    return all_of([any_of(terms.comparison("==", status, code, span) for code in codes), bodiless])
