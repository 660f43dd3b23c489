"""Says how a scanner's run differs from the evaluator's, and whether a published habit accounts for it."""

from collections import Counter
from itertools import combinations

from policyql.engines.nuclei.batch import PrintedFinding
from policyql.evaluator import TcpMessage, TlsMessage
from policyql.evaluator.messages import first_header, header_values
from tests.differential.habits import HABITS
from tests.differential.servers import CALLBACK_HEADER
from tests.harness.scanners import in_order

# The language leaves these to the scanner, unless the rule sets them.
_SCANNERS_OWN = {"accept", "accept-encoding", "accept-language", "connection", "content-length", "user-agent"}


def difference(expected, files, every_file_sends_all=True):
    """The first respect in which a rule's files differ from the evaluator, as (kind, wanted, got), or None.

    `expected` is an `Observation`, and `files` has one for each file.
    """
    for file in files:
        if file.error:
            return "load", "no error", file.error
    sent = [file.requests for file in files]
    if every_file_sends_all or len(files) == 1:
        found = next(filter(None, (_requests_difference(expected.requests, each) for each in sent)), None)
    else:
        found = _shared_requests_difference(expected.requests, sent)
    printed = [finding for file in files for finding in file.printed]
    return found or _findings_difference(in_order(expected.printed), in_order(printed))


def _requests_difference(wanted, got):
    if len(wanted) != len(got):
        return "request count", list(map(_line, wanted)), list(map(_line, got))
    return next(filter(None, map(_request_difference, wanted, got)), None)


def _shared_requests_difference(wanted, sent):
    """Each file sends some of the rule's requests, in their order, and no request is left to none."""
    for requests in sent:
        remaining = iter(wanted)
        for got in requests:
            if all(_request_difference(each, got) for each in remaining):
                return "stray request", wanted, got
    for each in wanted:
        if all(_request_difference(each, got) for requests in sent for got in requests):
            return "missing request", each, [list(map(_line, requests)) for requests in sent]
    return None


def _findings_difference(wanted, got):
    if len(wanted) != len(got):
        return "findings", wanted, got
    for field in PrintedFinding._fields:
        if Counter(getattr(each, field) for each in wanted) != Counter(getattr(each, field) for each in got):
            return field, wanted, got
    # Everything is there, but perhaps on another finding.
    return None if wanted == got else ("mixed-up findings", wanted, got)


def explaining_habits(warnings, predict, files, every_file_sends_all):
    """The fewest habits that were warned of and that account for all of the difference; else none.

    `predict` runs the evaluator as a scanner with the habits of the given codes would run.
    """
    warned = sorted(HABITS.keys() & warnings)
    for codes in (codes for size in range(len(warned)) for codes in combinations(warned, size + 1)):
        sides = [predict(codes), *files]
        for code in codes:
            sides = [side._replace(requests=list(map(HABITS[code].request, side.requests))) for side in sides]
        if difference(sides[0], sides[1:], every_file_sends_all) is None:
            return codes
    return ()


def _line(message):
    if isinstance(message, TlsMessage):
        return f"TLS {message.min_version} to {message.max_version}".encode()
    if isinstance(message, TcpMessage):
        return message.data
    return message.method.encode() + b" " + message.target


def _request_difference(wanted, got):
    if type(wanted) is not type(got) or _line(wanted) != _line(got):
        return "request line", _line(wanted), _line(got)
    if isinstance(wanted, TlsMessage):
        return None
    if isinstance(wanted, TcpMessage):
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
    if all(first_header(each.headers, CALLBACK_HEADER) for each in (wanted, got)):
        # Each scanner draws a host of its own. The callback arrives only if that was sent rightly.
        names.remove(CALLBACK_HEADER.lower())
    for name in sorted(names):
        if header_values(wanted.headers, name) != header_values(got.headers, name):
            return "request header", *((name, header_values(each.headers, name)) for each in (wanted, got))
    if (declared := header_values(got.headers, "Content-Length") or [b"0"]) != [b"%d" % len(got.body)]:
        return "request length", len(got.body), declared
    return None
