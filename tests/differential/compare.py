"""Says how a scanner's run differs from the evaluator's, and whether a published habit accounts for it."""

from collections import Counter
from itertools import combinations, starmap
from typing import NamedTuple

from policyql.engines.nuclei.batch import PrintedFinding
from policyql.evaluator import TcpMessage, TlsMessage
from policyql.evaluator.messages import first_header, header_values
from tests.differential.habits import HABITS, is_imagined
from tests.differential.servers import CALLBACK_HEADER
from tests.harness.scanners import Observation, in_order

# The language leaves these to the scanner, unless the rule sets them.
_SCANNERS_OWN = {"accept", "accept-encoding", "accept-language", "connection", "content-length", "user-agent"}


class FileRun(NamedTuple):
    """Two `Observation`s on one port: the whole rule on the evaluator, and one of its files on a scanner."""

    expected: Observation
    actual: Observation


def difference(files, every_file_sends_all=True):
    """The first way in which a rule's files differ from the evaluator, as (kind, wanted, got), or None."""
    for file in files:
        if file.actual.error:
            return "load", "no error", file.actual.error
    requests = [(file.expected.requests, file.actual.requests) for file in files]
    if every_file_sends_all or len(files) == 1:
        found = next(filter(None, starmap(_sent_difference, files)), None)
    else:
        found = _shared_requests_difference(requests)
    printed = [finding for file in files for finding in file.actual.printed]
    return found or _findings_difference(in_order(files[0].expected.printed), in_order(printed))


def _sent_difference(expected, actual):
    if expected.spare_requests is None:
        return _requests_difference(expected.requests, actual.requests)
    needed, spare = list(expected.requests), list(expected.spare_requests)
    for got in actual.requests:
        twins = [
            (pool, each) for pool in (needed, spare) for each in pool if not _request_difference(each, got)
        ]
        if not twins:
            return "stray request", [*expected.requests, *expected.spare_requests], got
        pool, twin = twins[0]
        pool.remove(twin)
    return ("missing request", needed[0], list(map(_line, actual.requests))) if needed else None


def _requests_difference(wanted, got):
    if len(wanted) != len(got):
        return "request count", list(map(_line, wanted)), list(map(_line, got))
    return next(filter(None, map(_request_difference, wanted, got)), None)


def _shared_requests_difference(requests):
    """Each file sends some of the rule's requests, in their order, and no request is left to none."""
    for wanted, sent in requests:
        remaining = iter(wanted)
        for got in sent:
            if all(_request_difference(each, got) for each in remaining):
                return "stray request", wanted, got
    for position, request in enumerate(requests[0][0]):
        if all(_request_difference(wanted[position], got) for wanted, sent in requests for got in sent):
            return "missing request", request, [list(map(_line, sent)) for _, sent in requests]
    return None


def _findings_difference(wanted, got):
    if len(wanted) != len(got):
        return "findings", wanted, got
    for field in PrintedFinding._fields:
        if Counter(getattr(each, field) for each in wanted) != Counter(getattr(each, field) for each in got):
            return field, wanted, got
    # Everything is there, but perhaps on another finding.
    return None if wanted == got else ("mixed-up findings", wanted, got)


def explaining_habits(warnings, predict, every_file_sends_all):
    """The fewest habits that were warned of and that account for all of the difference; else none.

    `predict` gives the `FileRun`s, with the evaluator run as a scanner with the given habits would run.
    """
    warned = sorted(HABITS.keys() & warnings)
    for codes in (codes for size in range(len(warned)) for codes in combinations(warned, size + 1)):
        files = [FileRun(*(_with_habits(side, codes) for side in file)) for file in predict(codes)]
        if difference(files, every_file_sends_all) is None:
            return codes
    return ()


def _with_habits(observation, codes):
    def changed(messages):
        requests = [message for message in messages if not is_imagined(message)]
        for code in codes:
            requests = list(map(HABITS[code].request, requests))
        return requests

    spare = observation.spare_requests
    return observation._replace(
        requests=changed(observation.requests), spare_requests=spare and changed(spare)
    )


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
