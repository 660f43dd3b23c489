"""Turns a live run into a `test` block, and proves that the block replays it."""

import re
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Answer, EvaluationError, Outcome, Scan
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import without_headers
from policyql.evaluator.scan import SIMULATED_ORIGIN
from policyql.formatter import format_item, format_tree
from policyql.ir.walk import calls_to, rule_expressions
from policyql.pipeline import analyse
from policyql.syntax import nodes
from policyql.testing.playing import play
from policyql.testing.records.masking import Mask
from policyql.testing.records.reduction import reduced
from policyql.testing.records.rehearsal import course, fits_a_reply, rehearse
from policyql.testing.records.writing import Transcriber

_INCIDENTAL = (
    "date", "connection", "keep-alive", "content-length", "etag", "last-modified", "accept-ranges",
    "content-encoding", "transfer-encoding",
)  # fmt: skip


class Recording(NamedTuple):
    block: str
    # The run as the block replays it, and so free of secrets. None if the block does not replay it.
    replayed: Outcome | None


def record(rule: ir.Rule, written: nodes.Rule, live: Outcome, scan: Scan, whole: bool = False) -> Recording:
    """`written` is the rule's syntax. The scan should have the seed that tests use.

    Unless the answers are kept `whole`, this raises `NeedsRealText` where a secret might be given away.
    """
    url = parse_url(scan.url)
    offline = scan._replace(url=SIMULATED_ORIGIN + url.path.decode())
    timed = bool(calls_to(("elapsed",), *rule_expressions(rule)))
    answers = [answer and _as_reply(answer, timed) for _, answer in live.exchanges]
    if whole:
        mask = Mask(rule, live, scan)
        offline = offline._replace(inputs=mask.inputs)
        answers = [answer and mask.answer(answer) for answer in answers]
    moved = [answer and _moved(answer, url) for answer in answers]
    if whole:
        # The tidiest version that keeps the course of the run is taken.
        versions = [[answer and _tidy(answer) for answer in moved], moved, answers]
    else:
        needed, offline = reduced(rule, live, [moved, answers], offline)
        versions = [needed]
    block = ""
    for version in versions:
        # Stand-ins change what the rule sends next, so the replies are fitted to a rehearsal.
        rehearsal = rehearse(rule, version, offline)
        if version is not versions[-1] and course(rehearsal) != course(live):
            continue
        for with_names in (True, False):
            test = Transcriber(rule, rehearsal, offline, with_names).test(_free_name(rule), live.fired)
            block = format_item(test)
            if (replayed := _replay(written, test)) and course(replayed) == course(live):
                return Recording(block, replayed)
    return Recording(block, None)


def _as_reply(answer: Answer, timed: bool) -> Answer:
    """Holds only what a reply can, and a delay only if the rule reads it."""
    headers = tuple(
        (name, _for_any_domain(value) if name.lower() == "set-cookie" else value)
        for name, value in answer.headers
        if fits_a_reply(name, value)
    )
    return Answer(answer.status, headers, answer.body, answer.delay if timed else 0)


def _moved(answer: Answer, url: Url) -> Answer:
    """Names the simulated target in place of the live one."""
    simulated = parse_url(SIMULATED_ORIGIN)
    # A name with no dot, such as `web`, is also an ordinary word unless a scheme or the port marks it.
    marked = b"" if "." in url.hostname else rb"(?=https?://|[\w-]+:%d)" % url.port
    name = re.escape(url._replace(named_port=None).host.encode())
    ours = rb"(?<![\w.-])%b(https?://)?%b(?::%d)?(?![\w-]|:[0-9])" % (marked, name, url.port)

    def moved(text: bytes) -> bytes:
        return re.sub(ours, lambda found: (simulated.origin if found[1] else simulated.host).encode(), text)

    headers = tuple((key, moved(value)) for key, value in answer.headers)
    return answer._replace(headers=headers, body=moved(answer.body))


def _for_any_domain(cookie: bytes) -> bytes:
    """Also without the date of expiry of a cookie that is being set, so the test still passes after it."""
    cookie = re.sub(rb"(?i);\s*domain=[^;]*", b"", cookie)
    return re.sub(rb"(?i);\s*expires=[^;]*\b2[0-9]{3}\b[^;]*", b"", cookie)


def _tidy(answer: Answer) -> Answer:
    return answer._replace(headers=without_headers(answer.headers, *_INCIDENTAL))


def _replay(written: nodes.Rule, test: nodes.Test) -> Outcome | None:
    items = (*(item for item in written.items if not isinstance(item, nodes.Test)), test)
    for rule in analyse(format_tree(nodes.File((written.replace(items=items),)))).rules:
        try:
            played = play(rule, rule.tests[0], None)
        except EvaluationError:
            return None
        return played.outcome if played.passed else None
    return None


def _free_name(rule: ir.Rule) -> str:
    taken = {test.name for test in rule.tests}
    names = ["recorded", *(f"recorded {number}" for number in range(2, len(taken) + 2))]
    return next(name for name in names if name not in taken)
