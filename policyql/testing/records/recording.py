"""Turns a live run into a `test` block, and proves that the block replays it.

1. The answers are cut down to what a reply can hold, and the live server's name becomes the test's.
2. Secrets go: `reduction` keeps only what the clauses need, or for whole answers `masking` hides known forms.
3. The rule is run on the edited answers (`rehearsal`), since look-alikes change what it sends next.
4. `writing` turns that run into a test, which is compiled inside the rule and played.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from policyql import ir
from policyql.evaluator import Answer, EvaluationError, Outcome, Scan, TcpMessage
from policyql.evaluator.http.urls import Url, parse_url
from policyql.evaluator.messages import without_headers
from policyql.evaluator.scan import SIMULATED_ORIGIN, schemes_for, with_scheme
from policyql.formatter import format_item, format_tree
from policyql.functions.tls import Handshake
from policyql.ir.walk import calls_to, rule_expressions
from policyql.pipeline import analyse
from policyql.semantics import Loader
from policyql.source import YAML_SUFFIXES
from policyql.syntax import nodes
from policyql.testing.literals import free_name
from policyql.testing.playing import play
from policyql.testing.records.handshakes import fields_read, map_texts, with_only
from policyql.testing.records.masking import Mask
from policyql.testing.records.reduction import reduced
from policyql.testing.records.rehearsal import (
    course,
    fits_a_reply,
    rehearse,
    rehearse_with_memory,
    step_with_two_answers,
)
from policyql.testing.records.writing import Transcriber

# Headers that say nothing about the application.
_INCIDENTAL = (
    "date", "connection", "keep-alive", "content-length", "etag", "last-modified", "accept-ranges",
    "content-encoding", "transfer-encoding",
)  # fmt: skip


class Recording(NamedTuple):
    block: str
    # The run as the block replays it, and so free of secrets. None if the block does not replay it.
    replayed: Outcome | None


class RuleFile(NamedTuple):
    """What else it takes to compile a rule again: its file's definitions, name and loader."""

    definitions: tuple[nodes.Definition, ...] = ()
    name: str = "<string>"
    loader: Loader | None = None


_Answers: TypeAlias = Sequence[Answer | None]


def record(
    rule: ir.Rule,
    written: nodes.Rule,
    live: Outcome,
    scan: Scan,
    whole: bool = False,
    file: RuleFile | None = None,
) -> Recording:
    """`written` is the rule's syntax. The scan should have the seed that tests use.

    Unless the answers are kept `whole`, this raises `NeedsRealText` where a secret might be given away.
    """
    versions, offline = _without_secrets(rule, live, scan, whole)
    for rehearsal in _rehearsals(rule, versions, offline, live):
        for with_names in (True, False):
            test = Transcriber(rule, rehearsal, offline, with_names).test(
                free_name("recorded", rule), live.fired
            )
            replayed = _replay(written, test, file or RuleFile())
            if replayed and course(replayed) == course(live):
                return Recording(format_item(test), replayed)
    rehearsal = rehearse(rule, versions[-1], offline)
    test = Transcriber(rule, rehearsal, offline, with_names=False).test(
        free_name("recorded", rule), live.fired
    )
    return Recording(_obstacle(rule, rehearsal) + format_item(test), None)


def _without_secrets(rule: ir.Rule, live: Outcome, scan: Scan, whole: bool) -> tuple[list[_Answers], Scan]:
    """Versions of the answers that may be printed, the tidiest first, and the scan that goes with them."""
    url = parse_url(scan.url)
    origin = with_scheme(SIMULATED_ORIGIN, url.scheme if url.scheme in schemes_for(rule) else "http")
    offline = scan._replace(url=origin + url.path.decode())
    is_timed = bool(calls_to(("elapsed",), *rule_expressions(rule)))
    handshake_fields = Handshake._fields if whole else fields_read(rule)
    answers = [answer and _as_reply(answer, is_timed, handshake_fields) for _, answer in live.exchanges]
    if whole:
        mask = Mask(rule, live, scan)
        offline = offline._replace(inputs=mask.inputs)
        answers = [answer and mask.answer(answer) for answer in answers]
    moved = [answer and _moved(answer, url, parse_url(origin)) for answer in answers]
    if whole:
        return [[answer and _tidy(answer) for answer in moved], moved, answers], offline
    needed, offline = reduced(rule, live, [moved, answers], offline)
    return [needed], offline


def _rehearsals(rule: ir.Rule, versions: list[_Answers], offline: Scan, live: Outcome) -> Iterator[Outcome]:
    """The runs on edited answers that take the live run's course."""
    for run in (rehearse, rehearse_with_memory):
        rehearsals = (run(rule, answers, offline) for answers in versions)
        yield from (each for each in rehearsals if course(each) == course(live))


def _obstacle(rule: ir.Rule, rehearsal: Outcome) -> str:
    """A comment on why a group or a dialogue does not replay, which is hard to see from its replies."""
    step = step_with_two_answers(rehearsal)
    has_dialogue = any(isinstance(each, TcpMessage) and each.turn for each in rehearsal.requests)
    if step is None or not (rule.repeats or has_dialogue):
        return ""
    return (
        f"# Step `{step.name}` got different answers to the same request, and the verdict depends on that.\n"
        "# A test's server has no memory: only the first reply that fits is ever given.\n"
    )


def _as_reply(answer: Answer, is_timed: bool, handshake_fields: Collection[str]) -> Answer:
    """Holds only what a reply can, and a delay only if the rule reads it."""
    headers = tuple(
        (name, _for_any_domain(value) if name.lower() == "set-cookie" else value)
        for name, value in answer.headers
        if fits_a_reply(name, value)
    )
    handshake = answer.handshake and with_only(answer.handshake, handshake_fields)
    return Answer(answer.status, headers, answer.body, answer.delay if is_timed else 0, handshake=handshake)


def _moved(answer: Answer, url: Url, simulated: Url) -> Answer:
    """Names the simulated target in place of the live one."""
    # A name with no dot, such as `web`, is also an ordinary word unless a scheme or the port marks it.
    marked = b"" if "." in url.hostname else rb"(?=https?://|[\w-]+:%d)" % url.port
    name = re.escape(url._replace(named_port=None).host.encode())
    ours = rb"(?<![\w.-])%b(https?://)?%b(?::%d)?(?![\w-]|:[0-9])" % (marked, name, url.port)

    def moved(text: bytes) -> bytes:
        return re.sub(ours, lambda found: (simulated.origin if found[1] else simulated.host).encode(), text)

    headers = tuple((key, moved(value)) for key, value in answer.headers)
    handshake = map_texts(answer.handshake, moved)
    return answer._replace(headers=headers, body=moved(answer.body), handshake=handshake)


def _for_any_domain(cookie: bytes) -> bytes:
    """Also without the date of expiry of a cookie that is being set, so the test still passes after it."""
    cookie = re.sub(rb"(?i);\s*domain=[^;]*", b"", cookie)
    return re.sub(rb"(?i);\s*expires=[^;]*\b2[0-9]{3}\b[^;]*", b"", cookie)


def _tidy(answer: Answer) -> Answer:
    return answer._replace(headers=without_headers(answer.headers, *_INCIDENTAL))


def _replay(written: nodes.Rule, test: nodes.Test, file: RuleFile) -> Outcome | None:
    """The run of the test as it would be pasted into the rule. None unless it compiles and passes."""
    items = (*(item for item in written.items if not isinstance(item, nodes.Test)), test)
    tree = nodes.File((written.replace(items=items),), definitions=file.definitions)
    # The text is PolicyQL even if the rule was imported, and the extension says so.
    name = f"{file.name}.pql" if file.name.lower().endswith(YAML_SUFFIXES) else file.name
    for rule in analyse(format_tree(tree), name, loader=file.loader).rules:
        try:
            played = play(rule, rule.tests[-1], None)
        except EvaluationError:
            return None
        return played.outcome if played.passed else None
    return None
