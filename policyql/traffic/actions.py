"""Requests that are named after an action, such as `POST /shutdown` or a GraphQL mutation.

A name is only a hint, so the lint `undeclared-state-change` does not go by it. Where nobody reads a request
before it is sent, a hint is reason enough to hold it back.
"""

import re
from collections.abc import Iterator

from policyql.evaluator import HttpMessage, Message
from policyql.lints.samples import url_decoded
from policyql.lints.state_changes import change_in_message

# Some servers do these on a GET.
_DESTRUCTIVE = frozenset(
    b"""delete destroy drop erase factoryreset flush halt kill poweroff purge quitquitquit reboot remove
    restart shutdown terminate truncate uninstall wipe""".split()
)
# On a GET, these are the names of forms.
_WRITING = _DESTRUCTIVE | frozenset(
    b"""add adduser cancel clear create disable drain edit enable exit import install pause quit register
    reload rename reset restore revoke save set signup stop update upgrade upload write""".split()
)
# A name that holds one of these asks about the action.
_READING = frozenset(
    b"""check css gif get help history ico info jpg js list log logs png policy preview show state stats
    status svg""".split()
)
# In a query, a form, JSON or XML-RPC.
_ACTION_FIELD = (
    rb"(?i)(?<![a-z0-9])(?:action|act|cmd|command|do|op|operation|method(?:name)?)"
    rb"""["']? ?[=:>] ?["']?([\w.-]{1,80})"""
)
_MUTATION = rb"""(?:\A|["=}\n])[\s,]{0,80}mutation\b(?!\s*\{\s*__typename\s*\})[\s\w]{0,80}[({@]"""
_ESCAPED_SPACE = rb"\\(?:[nrt]|u000[9aAdD])"


def suspected_change(message: Message) -> bytes | None:
    """The words by which the message may change its server: what the lint knows, or an action's name."""
    change = change_in_message(message)
    if change or not isinstance(message, HttpMessage) or message.method == "OPTIONS":
        return change
    path, _, query = message.target.partition(b"?")
    texts = [url_decoded(text.replace(b"+", b" ")) for text in (query, message.body)]
    if any(re.search(_MUTATION, re.sub(_ESCAPED_SPACE, b"\n", text)) for text in texts):
        return b"mutation"
    verbs = _DESTRUCTIVE if message.method in ("GET", "HEAD") else _WRITING
    for words in _names(url_decoded(path), texts):
        if _READING.isdisjoint(words) and (verb := next((word for word in words if word in verbs), None)):
            return verb
    return None


def _names(path: bytes, texts: list[bytes]) -> Iterator[list[bytes]]:
    """The words of each place that may name an action. An id may follow it, as in `/users/delete/ann`."""
    *_, before_last, last = [b"", b"", *filter(None, path.split(b"/"))]
    yield _words(last)
    yield _words(before_last) + [word for word in _words(last) if word in _READING]
    for text in texts:
        yield from map(_words, re.findall(_ACTION_FIELD, text))


def _words(name: bytes) -> list[bytes]:
    spaced = re.sub(rb"(?<=[a-z])(?=[A-Z])", b" ", name).lower()
    return re.findall(rb"[a-z]+", re.sub(rb"factory[ _-]reset", b"factoryreset", spaced))
