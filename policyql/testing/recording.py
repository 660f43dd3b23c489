"""Turns a live run into a `test` block, and proves that the block replays it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from policyql import ir
from policyql.evaluator import Answer, EvaluationError, Outcome, Scan, evaluate
from policyql.evaluator.messages import without_headers
from policyql.evaluator.scan import SIMULATED_ORIGIN
from policyql.evaluator.urls import Url, parse_url
from policyql.formatter import format_item, format_tree
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.walk import calls_to, rule_expressions
from policyql.pipeline import analyse
from policyql.syntax import nodes
from policyql.testing.masking import Mask
from policyql.testing.playing import play
from policyql.testing.recording_text import Transcriber

_SHORT_BODY = 4096
_INCIDENTAL = ("date", "connection", "keep-alive", "content-length", "etag", "last-modified", "accept-ranges")


class Recording(NamedTuple):
    block: str
    # The run as the block replays it, and so free of secrets. None if the block does not replay it.
    replayed: Outcome | None


def record(rule: ir.Rule, written: nodes.Rule, live: Outcome, scan: Scan) -> Recording:
    """`written` is the rule's syntax. The scan should have the seed that tests use."""
    mask = Mask(rule, live, scan.inputs)
    inputs = {
        name: mask.secret(value) if mask.is_secret(name, value, live) else value
        for name, value in scan.inputs.items()
    }
    url = parse_url(scan.url)
    offline = scan._replace(url=SIMULATED_ORIGIN + url.path.decode(), inputs=inputs)
    timed = bool(calls_to(("elapsed",), *rule_expressions(rule)))
    whole = [answer and _as_reply(mask.answer(answer), timed) for _, answer in live.exchanges]
    moved = [answer and _moved(answer, url) for answer in whole]
    block = ""
    # The tidiest version that keeps the course of the run is taken.
    for version in ([answer and _brief(answer) for answer in moved], moved, whole):
        # Masking changes what the rule sends next, so the replies are fitted to a rehearsal.
        rehearsal = _rehearse(rule, iter(version), offline)
        if version is not whole and _course(rehearsal) != _course(live):
            continue
        for with_names in (True, False):
            test = Transcriber(rule, rehearsal, offline, with_names).test(_free_name(rule), live.fired)
            block = format_item(test)
            if (replayed := _replay(written, test)) and _course(replayed) == _course(live):
                return Recording(block, replayed)
    return Recording(block, None)


def _as_reply(answer: Answer, timed: bool) -> Answer:
    """Holds only what a reply can, and a delay only if the rule reads it."""
    headers = tuple(
        (name, _for_any_domain(value) if name.lower() == "set-cookie" else value)
        for name, value in answer.headers
        if re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and not re.search(HEADER_CONTROLS, value)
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


def _brief(answer: Answer) -> Answer:
    return answer._replace(
        headers=without_headers(answer.headers, *_INCIDENTAL), body=answer.body[:_SHORT_BODY]
    )


def _rehearse(rule: ir.Rule, answers: Iterator[Answer | None], scan: Scan) -> Outcome:
    return evaluate(rule, lambda _: next(answers, None), scan)


def _course(outcome: Outcome) -> object:
    """What a replay has to keep: the verdict, what is reported, and how each clause came out."""
    attempts = [attempt for step in outcome.steps for attempt in step.attempts]
    clauses = [[judgement.held for judgement in attempt.judgements] for attempt in attempts]
    return outcome.fired, list(outcome.reported), clauses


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
