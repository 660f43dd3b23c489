"""Says how a scanner's run differs from the evaluator's, and whether a published habit accounts for it."""

from itertools import combinations

from policyql.evaluator import HttpMessage
from policyql.evaluator.messages import first_header, header_values
from tests.differential.habits import HABITS

# The language leaves these to the scanner, unless the rule sets them.
_SCANNERS_OWN = {"accept", "accept-encoding", "accept-language", "connection", "content-length", "user-agent"}


def difference(expected, actual):
    """The first respect in which two `Observation`s differ, as (kind, wanted, got), or None."""
    if actual.error:
        return "load", "no error", actual.error
    if len(expected.requests) == len(actual.requests):
        for wanted, got in zip(expected.requests, actual.requests, strict=True):
            if found := _request_difference(wanted, got):
                return found
    else:
        return "request count", *(
            [_line(message) for message in each.requests] for each in (expected, actual)
        )
    if expected.findings != actual.findings:
        return "findings", expected.findings, actual.findings
    if expected.reported != actual.reported:
        return "reported values", expected.reported, actual.reported
    return None


def explaining_habits(warnings, predict, actual):
    """The fewest habits that were warned of and that account for all of the difference; else none.

    `predict` runs the evaluator as a scanner with the habits of the given codes would run.
    """
    warned = sorted(HABITS.keys() & warnings)
    for codes in (codes for size in range(len(warned)) for codes in combinations(warned, size + 1)):
        sides = predict(codes), actual
        for code in codes:
            sides = [side._replace(requests=list(map(HABITS[code].request, side.requests))) for side in sides]
        if difference(*sides) is None:
            return codes
    return ()


def _line(message):
    return (
        message.method.encode() + b" " + message.target if isinstance(message, HttpMessage) else message.data
    )


def _request_difference(wanted, got):
    if type(wanted) is not type(got) or _line(wanted) != _line(got):
        return "request line", _line(wanted), _line(got)
    if not isinstance(wanted, HttpMessage):
        return None if wanted.tls == got.tls else ("tls", wanted.tls, got.tls)
    if wanted.origin != got.origin:
        return "origin", wanted.origin, got.origin
    if wanted.body != got.body:
        return "request body", wanted.body, got.body
    names = {name.lower() for name, _ in wanted.headers} | {
        name.lower() for name, _ in got.headers
    } - _SCANNERS_OWN
    if first_header(wanted.headers, "Referer").startswith(wanted.origin.encode()):
        # So is the spelling of the Referer that a redirect adds.
        names.remove("referer")
    for name in sorted(names):
        if header_values(wanted.headers, name) != header_values(got.headers, name):
            return "request header", *((name, header_values(each.headers, name)) for each in (wanted, got))
    if (declared := header_values(got.headers, "Content-Length") or [b"0"]) != [b"%d" % len(got.body)]:
        return "request length", len(got.body), declared
    return None
