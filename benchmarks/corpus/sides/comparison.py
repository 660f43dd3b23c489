"""Says how the recompiled rule's run differs from the original's, beyond what the import declared."""

import re
from collections import Counter
from typing import NamedTuple

from benchmarks.corpus.servers.callback_names import without_callback_names
from benchmarks.corpus.sides.pairs import Pair
from policyql.evaluator import Message, TcpMessage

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


class Difference(NamedTuple):
    kind: str
    original: object
    recompiled: object


def repeats_requests(pair: Pair) -> bool:
    return _declares(pair, ("is repeated",))


def difference(pair: Pair, original: Run, recompiled: Run) -> Difference | None:
    if original.error or recompiled.error:
        return Difference("error", original.error, recompiled.error)
    text = pair.original.encode()
    theirs, ours = ([_spelt(message, text) for message in run.requests] for run in (original, recompiled))
    missing, added = Counter(theirs) - Counter(ours), Counter(ours) - Counter(theirs)
    may_skip = _declares(pair, _SKIPS_ON_A_HIT if original.fired else _SKIPS_ON_A_MISS)
    if original.fired != recompiled.fired:
        return Difference("verdict", original.fired, recompiled.fired)
    if (missing and (not may_skip or not ours)) or (added and not _declares(pair, _ADDS)):
        kind = "request" if missing and added else "request skipped" if missing else "request added"
        return Difference(kind, next(iter(missing), None), next(iter(added), None))
    remaining = iter(theirs)
    # nuclei sends payloads concurrently, so they have no order.
    if not added and "payloads:" not in pair.original and not all(request in remaining for request in ours):
        return Difference("order of requests", theirs, ours)
    return None


def _declares(pair: Pair, phrases: tuple[str, ...]) -> bool:
    return any(phrase in note for note in pair.notes for phrase in phrases)


def _spelt(message: Message, original: bytes) -> bytes:
    message = without_callback_names(message)
    if isinstance(message, TcpMessage):
        return b"tls " * message.tls + message.data
    # nuclei draws a browser's name, unless the template gives one.
    chosen = [
        b"%b: %b" % (name.lower().encode(), value)
        for name, value in message.headers
        if not (name.lower() == "user-agent" and value.startswith(b"Mozilla/") and value not in original)
    ]
    lines = sorted(line for line in chosen if not _DEFAULT_LINES.fullmatch(line))
    return b"\n".join([message.method.encode() + b" " + message.target, *lines, b"", message.body])
