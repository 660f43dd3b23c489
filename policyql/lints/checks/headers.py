"""Lints for tests that misjudge how a response's headers reach a rule."""

import re
from collections.abc import Iterator

from policyql import effort, ir
from policyql.diagnostics import Edit, Report, quoted
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir.walk import constant_text
from policyql.lints.attempts import SampledAttempt
from policyql.lints.facts import Fact, Kind
from policyql.lints.regex_outline import outline
from policyql.lints.samples import header_name
from policyql.lints.study import Study, one_per_step
from policyql.source import Span, looks_like_yaml

_HEADER_LINE = (
    rb"(?i)(?:\(\?[ms]+\))?[\^\r\n]*"
    rb"(?:([a-z][a-z0-9]*(?:-[a-z0-9]+)+|server|location|etag|via):|(x(?:-[a-z0-9]+)+)$)"
)
_COOKIE_ATTRIBUTE = rb"(?i)[; ]*(?:secure|httponly|samesite(?:=(?:lax|strict|none)?)?)[; ]*"
_MEDIA_TYPE = rb"(?i)(?:content-type: ?)?(?:text|application|image)/[\w.+-]+"
_PAGE_TAG = rb"(?i)</?(?:!doctype|\?xml|html|head|body|script|title|div|h[1-6])\b.{0,8}"


def header_name_case(study: Study, report: Report) -> None:
    searches = [(test, text) for test, text in _exact_searches(study) if _is_header_block(test.subject)]
    spellings = {text for _, text in searches}
    for test, text in searches:
        if found := re.match(_HEADER_LINE, text[:200]):
            name = found[1] or found[2]
            respelt = b"-".join(word.capitalize() for word in name.split(b"-"))
            if text.replace(name, respelt) not in spellings:
                message = f"scanners respell header names, so {quoted(name)} arrives as {quoted(respelt)}"
                help = f'use `header("{name.decode()}")` or `has_header`, which take any letter case'
                report.warning("header-name-case", test.span, message, help, _ignore_case(test, report))


def cookie_attribute_case(study: Study, report: Report) -> None:
    for test, text in _exact_searches(study):
        if _holds_cookies(test.subject) and re.fullmatch(_COOKIE_ATTRIBUTE, text[:200]):
            message = f"cookie attributes have no letter case, but this finds only {quoted(text)}"
            help = "use `icontains`, or start a pattern with `(?i)`"
            report.warning("cookie-attribute-case", test.span, message, help, _ignore_case(test, report))


def header_anchor(study: Study, report: Report) -> None:
    for test, text in _searches(study):
        if not _is_header_block(_without_case_folding(test.subject)):
            continue
        if _needs_header_first(test.operator, text):
            message = "`headers` starts with the status line, so no header is found at its start"
            help = 'search `header("Name")`, or start the pattern with `(?m)^`'
            report.warning("header-anchor", test.span, message, help, _match_lines(test, report))
        elif test.operator == "matches" and b"|" not in text and re.search(rb"(?<!\\)\w\w\$$", text[-4:]):
            message = "a header line ends in CR LF, so `$` does not match straight after its text"
            help = 'search `header("Name")`, or write `\\r` in place of `$`'
            report.warning("header-anchor", test.span, message, help)


def followed_redirect(study: Study, report: Report) -> None:
    statuses = [fact for fact in study.facts if fact.kind is Kind.STATUS and _follows_all(fact.attempt)]
    if not statuses:
        return
    hopeless = [fact for fact in statuses if _needs_a_redirect(fact)]
    # A redirect is harmless as one of several statuses, and one to another host may be left unfollowed.
    excused = {fact.attempt for fact in statuses if fact.holds and not _needs_a_redirect(fact)}
    excused.update(
        fact.attempt
        for fact in study.facts
        if fact.kind is Kind.REDIRECT and fact.attempt.http and fact.attempt.http.redirects == "same_host"
    )
    for fact in one_per_step([each for each in hopeless if each.attempt not in excused], Kind.STATUS):
        message = "this step follows redirects, so it judges the page at the end and not the redirect"
        help = "remove `redirects:` to see the redirect's status, Location and cookies"
        report.warning("followed-redirect", fact.test.span, message, help)


def excludes_nothing(study: Study, report: Report) -> None:
    for test in study.expressions:
        texts = _never_all_present(test)
        types = {text.lower() for text in texts if re.fullmatch(_MEDIA_TYPE, text[:200])}
        tags = {text.lower() for text in texts if re.fullmatch(_PAGE_TAG, text[:200])}
        if len(types) > 1 and not max(types).startswith(min(types)):
            message = "this rules out only a response that has all of these content types, and none has"
        elif len(tags) > 2:
            message = "this rules out only a page that has every one of these tags"
        else:
            continue
        help = (
            "to rule out each of them, write `not contains any [...]`;\n"
            "in a template, give a negative matcher `condition: or`, and negated expressions `condition: and`"
        )
        report.warning("excludes-nothing", test.span, message, help)


def _never_all_present(test: ir.Expression) -> list[bytes]:
    """The texts of `not (A and B)` or `not A or not B`, where each operand looks for one text."""
    match test:
        case ir.Not(operand=ir.Logic(operator="and", operands=operands)):
            searches = list(operands)
        case ir.Logic(operator="or", operands=operands):
            searches = [each.operand for each in operands if isinstance(each, ir.Not)]
        case _:
            return []
    return [constant_text(each.needle) or b"" for each in searches if isinstance(each, ir.Search)]


def _searches(study: Study) -> Iterator[tuple[ir.Search, bytes]]:
    for test in study.expressions:
        if isinstance(test, ir.Search) and (text := constant_text(test.needle)):
            yield test, text


def _exact_searches(study: Study) -> Iterator[tuple[ir.Search, bytes]]:
    """Those that mind letter case."""
    for test, text in _searches(study):
        ignores_case = test.operator == "matches" and re.match(rb"\(\?[ms]*i", text)
        if test.operator != "icontains" and not ignores_case:
            yield test, text


def _is_header_block(subject: ir.Expression) -> bool:
    return isinstance(subject, ir.Call) and subject.function == "headers"


def _holds_cookies(subject: ir.Expression) -> bool:
    listed = subject.items if isinstance(subject, ir.Item) else subject
    return _is_header_block(listed) or (isinstance(listed, ir.Call) and header_name(listed) == "set-cookie")


def _without_case_folding(subject: ir.Expression) -> ir.Expression:
    if isinstance(subject, ir.Call) and subject.function in ("lower", "upper"):
        return subject.arguments[0]
    return subject


def _needs_header_first(operator: str, text: bytes) -> bool:
    if operator == "matches":
        # An option outside all groups may do without the anchor.
        effort.spend_on(text, 8)
        has_options = b"|" in re.sub(rb"\\.|\([^()]*\)", b"", text)
        if has_options or not re.match(rb"(?:\(\?[is]+\))?(?:\^|\\A)", text):
            return False
        text = outline(text).text if not re.match(rb"[^A-Za-z]*[.\[]", text) else b""
    elif operator != "startswith":
        return False
    return text[:1].isalpha() and not b"http/".startswith(text[:5].lower())


def _follows_all(attempt: SampledAttempt) -> bool:
    """With a limit of one, the author may mean to judge a second redirect."""
    return attempt.http is not None and attempt.http.follows_redirects and attempt.http.max_redirects != 1


def _needs_a_redirect(fact: Fact) -> bool:
    return not any(map(fact.allows_status, (200, 304, 404, 500))) and any(
        map(fact.allows_status, REDIRECT_STATUSES)
    )


def _ignore_case(test: ir.Search, report: Report) -> Edit | None:
    if test.span.file or looks_like_yaml(report.source) or test.subject.span.end > test.needle.span.start:
        return None
    between = Span(test.subject.span.end, test.needle.span.start)
    written = report.source[between]
    if written.split() not in (["contains"], ["not", "contains"]):
        return None
    return Edit(between, written.replace("contains", "icontains"), safe=False)


def _match_lines(test: ir.Search, report: Report) -> Edit | None:
    place = test.needle.span
    if place.file or looks_like_yaml(report.source) or not report.source[place].startswith("`^"):
        return None
    return Edit(Span(place.start + 1, place.start + 1), "(?m)", safe=False)
