"""Says how the recompiled rule's run differs from the original's, beyond what the import declared."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from benchmarks.corpus.sides.pairs import Pair
from policyql.comparison.findings import Printed
from policyql.evaluator import Message, TcpMessage
from policyql.testing.solver.callback_names import without_callback_names

# The lines that a scanner adds by itself.
_DEFAULT_LINES = re.compile(
    rb"accept: \*/\*|accept-encoding: gzip|accept-language: en"
    rb"|connection: .*|content-length: \d+|transfer-encoding: chunked"
)
# Phrases of the import's notes, by what each lets the recompiled rule do.
_SKIPS_ON_A_HIT = ("until one matches", "skipped once an earlier one has matched", "is known before it")
_SKIPS_ON_A_MISS = ("rules out a match", "is known before it")
_ADDS = ("sent even if", "is repeated", "never reuses a response")


class Run(NamedTuple):
    fired: bool
    requests: list[Message]
    error: str = ""
    findings: tuple[Printed, ...] = ()


class Difference(NamedTuple):
    kind: str
    original: object
    recompiled: object


def keeps_sequence(pair: Pair) -> bool:
    """nuclei sends payloads concurrently, and an import may repeat a request to judge a redirect."""
    return "payloads:" not in pair.original and not _declares(pair, ("is repeated",))


def difference(pair: Pair, original: Run, recompiled: Run) -> Difference | None:
    if original.error or recompiled.error:
        return Difference("error", original.error, recompiled.error)
    theirs, ours = ([_spelt(message, pair) for message in run.requests] for run in (original, recompiled))
    missing, added = Counter(theirs) - Counter(ours), Counter(ours) - Counter(theirs)
    may_skip = _declares(pair, _SKIPS_ON_A_HIT if original.fired else _SKIPS_ON_A_MISS)
    if original.fired != recompiled.fired:
        return Difference("verdict", original.fired, recompiled.fired)
    if (missing and (not may_skip or not ours)) or (added and not _declares(pair, _ADDS)):
        kind = "request" if missing and added else "request skipped" if missing else "request added"
        return Difference(kind, next(iter(missing), None), next(iter(added), None))
    remaining = iter(theirs)
    if not added and keeps_sequence(pair) and not all(request in remaining for request in ours):
        return Difference("order of requests", theirs, ours)
    return None


def _declares(pair: Pair, phrases: tuple[str, ...]) -> bool:
    return any(phrase in note for note in pair.notes for phrase in phrases)


def _spelt(message: Message, pair: Pair) -> bytes:
    message = without_callback_names(message)
    if isinstance(message, TcpMessage):
        return b"tls " * message.tls + message.data
    chosen = [
        b"%b: %b" % (name.lower().encode(), value)
        for name, value in message.headers
        if not _is_scanners_choice(name.lower(), value, pair)
    ]
    lines = sorted(line for line in chosen if not _DEFAULT_LINES.fullmatch(line))
    target = re.sub(rb"%[89a-fA-F][0-9a-fA-F]", lambda escape: escape[0].upper(), message.target)
    return b"\n".join([message.method.encode() + b" " + target, *lines, b"", message.body])


def _is_scanners_choice(name: str, value: bytes, pair: Pair) -> bool:
    """nuclei draws a browser's name, and concurrent requests race for the cookies that the server sets."""
    if name != "user-agent" and (name != "cookie" or keeps_sequence(pair)):
        return False
    if not _sets_header(pair.original, name):
        return True
    return name == "user-agent" and b"/5.0" in value and value not in pair.original.encode()


@lru_cache(maxsize=16)
def _sets_header(original: str, name: str) -> bool:
    return re.search(rf"""(?i)(?<![\w-]){name}["']?:""", original) is not None
