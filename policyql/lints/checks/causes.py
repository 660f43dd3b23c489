"""Lints for evidence that is specific enough, but that something other than the fault can cause."""

import re
from collections.abc import Callable
from math import inf

from policyql import effort, ir
from policyql.diagnostics import Report, quoted
from policyql.ir.walk import request_expressions, variables_in
from policyql.lints.attempts import SampledAttempt
from policyql.lints.facts import Fact, Kind
from policyql.lints.file_names import names_a_text_file
from policyql.lints.readings import CALLBACK_PARTS
from policyql.lints.regex_outline import outline
from policyql.lints.samples import CALLBACK_HOST, header_name, url_decoded
from policyql.lints.specificity import ENOUGH, weight_of
from policyql.lints.study import Study

_ADD_PRODUCT = "also match text that only the affected product sends, in this step or an earlier one"
_EXAMINED = 4096
# The least that one more required text from a file counts for.
_ANY_TEXT = 2
# What any product shows once a file is read or a command is run.
_STOCK_EFFECT = (
    rb"(?i)root:|daemon:|\b[ug]id=|groups=|\[(?:fonts|extensions|files)\]|bit app support"
    rb"|^(?:fonts|extensions)$|php (?:version|extension)"
)
_ATTACK_IN_PATH = rb"(?i)etc/+passwd|win(?:dows|nt)/+win\.ini|\.(?:php|aspx?|jsp|html?|cgi|action|do)\b"
_SERVER_CODE = rb"<\?(?:php|=)|<%[@=! \r\n]|<%out"
_CLIENT_ADDRESS_HEADERS = frozenset(
    ["forwarded", "x-forwarded-for", "x-real-ip", "x-client-ip", "x-originating-ip", "x-remote-addr"]
)
_SESSION_FIELD = rb"(?i)session[_-]?(?:id|key|token)|(?:access|auth)[_-]?token"
_ATTACK_NAME = (
    rb"default|bypass|injection|inclusion|traversal|execution|file read|unauth|disclosure"
    rb"|\b(?:cve|lfi|rce|sqli|ssrf|xss)\b"
)
_PAGE_PARTS = frozenset(["body", "title"])
_NAME_ENDINGS = frozenset(b"administrator admin console login management manager server system web".split())
_PAGE_START = b"<!DOCTYPE html>\n<html lang=en><html><head><title>Help</title><meta ><script></script></head>"
_PAGE = _PAGE_START + b"<body><h1>Help</h1><div><p><a href=/></a></p><pre>\n%b\n</pre></div></body></html>"
_PAGE_TYPE = b"text/html; charset=utf-8"


def callback_only(study: Study, report: Report) -> None:
    if not any(map(_is_callback, study.facts)):
        return
    facts = study.routes.facts_without(
        lambda fact: (fact.weight > 0 and not _is_bare_callback(fact)) or _rules_out_a_block_page(fact)
    )
    for fact in _first(facts, lambda fact: _is_bare_callback(fact) and fact.attempt.http is not None):
        if _asks_for_http(fact):
            if not study.rule.info.cve:
                return
            message = "a gateway that fetches the links in a request is enough for this rule to fire"
        else:
            message = "a firewall that looks up the host and blocks the request is enough for this to fire"
        report.warning("callback-only", fact.test.span, message, _ADD_PRODUCT)


def callback_by_redirect(study: Study, report: Report) -> None:
    if not any(map(_is_callback, study.facts)):
        return
    for attempt in study.survey.attempts:
        request, sent = attempt.http, attempt.sent[0]
        follows_anywhere = request and request.follows_redirects and request.redirects == "any"
        if request and follows_anywhere and CALLBACK_HOST in b" ".join([sent.target, *sent.headers]):
            message = "if the target redirects to the callback host, the scanner itself makes the callback"
            help = "remove `redirects:`, so that only the target can contact that host"
            report.warning("callback-by-redirect", request.span, message, help)
            return


def file_or_page(study: Study, report: Report) -> None:
    def reads_a_file(fact: Fact) -> bool:
        request = fact.attempt.http
        is_download = request is not None and request.method == "GET"
        return is_download and fact.weight > 0 and names_a_text_file(fact.attempt.sent[0].target)

    if study.has_weak_route or not any(map(reads_a_file, study.facts)):
        return

    def rules_out_a_page(fact: Fact) -> bool:
        if fact.kind in (Kind.NOTHING, Kind.STATUS):
            return False
        if fact.weight > 0 and not (reads_a_file(fact) and _is_prose(fact)):
            return True
        return not _passes_on_a_page(fact)

    def weigh(fact: Fact) -> float:
        if rules_out_a_page(fact):
            return inf
        return min(max(fact.weight, _ANY_TEXT), ENOUGH) if fact.weight else 0

    # A page is unlikely to hold two unusual texts from the file, or one and three others.
    facts = study.routes.facts_on_routes(weigh, 2 * ENOUGH)
    for fact in _first(facts, reads_a_file):
        message = f"a web page that mentions {quoted(fact.sought)} is taken for the file"
        help = 'add `match not content_type icontains "html"`, or anchor the text at the start of the file'
        report.warning("file-or-page", fact.test.span, message, help)


def product_as_proof(study: Study, report: Report) -> None:
    info = study.rule.info
    description = " ".join((info.name, *info.tags))[:_EXAMINED].lower().encode()
    # That a tool or an installer can be reached at all is shown well enough by its name.
    claims_an_attack = bool(info.cve) or re.search(_ATTACK_NAME, description)
    if study.claim.severity in ("info", "low") or not claims_an_attack:
        return
    described = set(re.findall(rb"[a-z]+", description))

    def names_the_product(fact: Fact) -> bool:
        if fact.kind is not Kind.TEXT or fact.attempt.http is None or not fact.reading.parts <= _PAGE_PARTS:
            return False
        name = re.sub(rb"</?title>", b"", fact.sought[:200].lower())
        is_plain = bool(re.fullmatch(rb"[a-z][a-z ]+", name))
        return is_plain and all(word in described or word in _NAME_ENDINGS for word in name.split())

    if not any(map(names_the_product, study.facts)):
        return
    facts = study.routes.facts_without(lambda fact: fact.weight > 0 and not names_the_product(fact))
    for fact in _first(facts, lambda fact: fact.weight >= ENOUGH and fact.reading.parts == {"body"}):
        message = f"{quoted(fact.sought)} only names the product, as its login and error pages do too"
        help = "also match something that only an affected installation sends, such as the data that leaks"
        report.warning("product-as-proof", fact.test.span, message, help)


def generic_probe(study: Study, report: Report) -> None:
    cve = study.cve
    if cve is None:
        return

    def is_generic(fact: Fact) -> bool:
        is_stock = fact.kind is Kind.MARKUP or bool(re.search(_STOCK_EFFECT, _least_text(fact)[:200]))
        return is_stock and fact.holds and _is_generic_address(fact.attempt)

    if not any(map(is_generic, study.facts)):
        return
    facts = study.routes.facts_without(lambda fact: fact.weight > 0 and not is_generic(fact))
    for fact in _first(facts, is_generic):
        message = f"no path or evidence names a product, so any such fault is reported as {quoted(cve)}"
        report.warning("generic-probe", fact.test.span, message, _ADD_PRODUCT)


def source_as_output(study: Study, report: Report) -> None:
    info = study.rule.info
    if not re.search(r"(?i)\brce\b|execution", " ".join((info.name, *info.tags))[:_EXAMINED]):
        return
    bodies = {attempt: attempt.sent[0].body[:_EXAMINED] for attempt in study.survey.attempts[:8]}
    programs = {attempt: body for attempt, body in bodies.items() if re.search(_SERVER_CODE, body)}
    if not programs:
        return

    def is_in_source(fact: Fact) -> bool:
        is_part = isinstance(fact.test, ir.Search) and fact.test.operator in ("contains", "icontains")
        is_sought = is_part and fact.holds and fact.weight > 0 and fact.attempt not in programs
        return is_sought and any(fact.sought in program for program in programs.values())

    def shows_a_run(fact: Fact) -> bool:
        is_later_evidence = fact.weight > 0 and fact.attempt not in programs and not is_in_source(fact)
        return is_later_evidence or (not fact.holds and fact.sought.startswith((b"<?", b"<%")))

    for fact in _first(study.routes.facts_without(shows_a_run), is_in_source):
        message = "this text is in the uploaded source, so a server that never runs the file sends it too"
        help = "have the program work the marker out: print `md5(nonce)`, and match the hash"
        report.warning("source-as-output", fact.test.span, message, help)


def no_control_request(study: Study, report: Report) -> None:
    steps = study.rule.steps
    request = steps[0].request
    if len(steps) > 1 or not isinstance(request, ir.HttpRequest) or request.method != "GET":
        return
    names = {header.name.lower() for header in request.headers}
    if "authorization" in names and re.search(r"(?i)default|bypass|weak", study.rule.info.name[:200]):
        key = "these credentials"
    elif names & _CLIENT_ADDRESS_HEADERS and any(
        b"127.0.0.1" in value for attempt in study.survey.attempts[:1] for value in attempt.sent[0].headers
    ):
        key = "this client address"
    else:
        return
    facts = study.routes.facts_without(_shows_a_sign_in)
    if any(fact.weight > 0 for fact in facts):
        message = f"nothing shows that the page is closed without {key}, so an open one is reported too"
        help = "request it without the header in an earlier step, and match the refusal"
        report.warning("no-control-request", request.span, message, help)


def preparation_reports(study: Study, report: Report) -> None:
    steps = study.rule.steps
    if len(steps) < 2:
        return
    last = steps[-1]
    needed = {each.name for each in variables_in(*request_expressions(last.request))}
    preparing = {step.name for step in steps[:-1] if any(each.name in needed for each in step.captures)}
    proofs = {fact.sought for fact in study.facts if fact.attempt.step.name == last.name and fact.weight}

    def is_early_proof(fact: Fact) -> bool:
        # A bare word may well be on any of the product's pages. The output of an attack is not.
        is_word = fact.kind is Kind.TEXT and bool(re.fullmatch(rb"[A-Za-z][A-Za-z -]{0,60}", fact.sought))
        is_early = fact.attempt.step.name in preparing and fact.sought in proofs
        return is_word and is_early and not re.search(_STOCK_EFFECT, fact.sought)

    def needs_more(fact: Fact) -> bool:
        if fact.attempt.step.name == last.name:
            return fact.kind is not Kind.NOTHING
        return fact.weight > 0 and fact.sought in proofs and not is_early_proof(fact)

    if preparing:
        for fact in _first(study.routes.facts_without(needs_more), is_early_proof):
            message = "the request that only prepares the last one is enough for a finding"
            help = "test the last response alone; in a template, number the part, as in `part: body_2`"
            report.warning("preparation-reports", fact.test.span, message, help)


def _first(facts: list[Fact], is_wanted: Callable[[Fact], bool]) -> list[Fact]:
    return next(([fact] for fact in facts if is_wanted(fact)), [])


def _shows_a_sign_in(fact: Fact) -> bool:
    """A header that is set in answer, or a session that is handed out, shows that the server took the key."""
    is_session = bool(re.search(_SESSION_FIELD, fact.sought[:200]))
    return fact.weight > 0 and (fact.reading.parts != {"body"} or is_session)


def _rules_out_a_block_page(fact: Fact) -> bool:
    return fact.kind is Kind.STATUS and not any(map(fact.allows_status, (200, 403)))


def _is_callback(fact: Fact) -> bool:
    return bool(fact.reading.parts & CALLBACK_PARTS)


def _is_bare_callback(fact: Fact) -> bool:
    """It shows that there was contact, and nothing of who made it."""
    return fact.reading.parts == {"called_back"}


def _asks_for_http(fact: Fact) -> bool:
    arguments = fact.test.arguments if isinstance(fact.test, ir.Call) else ()
    return any(fact.attempt.samples.text(each) == b"http" for each in arguments)


def _least_text(fact: Fact) -> bytes:
    is_pattern = isinstance(fact.test, ir.Search) and fact.test.operator == "matches"
    return outline(fact.sought).text if is_pattern else fact.sought


def _is_prose(fact: Fact) -> bool:
    """Whether a page could show the text as it is. It would escape markup and hold no binary data."""
    is_text = fact.kind in (Kind.TEXT, Kind.WILDCARD, Kind.ECHO) and isinstance(fact.test, ir.Search)
    return is_text and bool(re.fullmatch(rb'[^<>"\x00-\x08\x7f-\xff]*', _least_text(fact)[:200]))


def _passes_on_a_page(fact: Fact) -> bool:
    """Whether the test goes the rule's way on a web page that quotes what the test looks for."""
    is_quoted = fact.holds and fact.weight > 0 and fact.reading.parts == {"body"}
    if is_quoted and isinstance(fact.test, ir.Search) and fact.test.operator == "matches":
        return not re.match(rb"(?:\(\?[is]+\))?\^|(?:\(\?[ims]+\))?\\A", fact.sought)
    body = _PAGE % (fact.sought[:_EXAMINED] if is_quoted else b"")
    parts = {"body": body, "headers": b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\n" % _PAGE_TYPE}
    effort.spend_on(body, 4)
    page = fact.attempt.answered(
        lambda call: _PAGE_TYPE if header_name(call) == "content-type" else parts.get(call.function)
    )
    return page.value(fact.test) == fact.holds


def _is_generic_address(attempt: SampledAttempt) -> bool:
    """Whether the path and the parameters are ones that many products have."""
    sent = attempt.sent[0]
    if attempt.http is None or sent.body:
        return False
    path, _, query = url_decoded(url_decoded(sent.target[:512])).partition(b"?")
    path = re.sub(_ATTACK_IN_PATH, b"", re.split(rb"""[<"']""", path.replace(b"\\", b"/"))[0])
    # A value that is one plain word selects a part of the product, as in `?option=com_gallery`.
    fields = re.findall(rb"(?:^|&)([\w-]+=(?:\w+(?=&|$))?)", query)
    words = re.findall(rb"[A-Za-z]{3,}", b" ".join([path, *fields]))
    return len(words) < 4 and all(weight_of(word.lower()) < ENOUGH for word in words)
