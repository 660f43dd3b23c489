"""From the URL that a template writes to the path that nuclei sends.

`{{BaseURL}}/a b?q=x y#top` is sent as `/a%20b?q=x+y`, below the target's own path. With `{{RootURL}}` the
same path starts at the root. A URL that starts in any other way is for another host, and is refused.
"""

import re
from collections.abc import Callable

from policyql.diagnostics import quoted
from policyql.functions.codecs import percent_encode
from policyql.functions.http import percent_decode
from policyql.functions.paths import encode_request_target
from policyql.importers.refusal import RefusalError, unsupported_request
from policyql.importers.values import terms
from policyql.importers.values.kinds import LetTerm, Term, TextTerm
from policyql.source import Span

_ORDINARY = rb"(?:[A-Za-z0-9!$&'()*+,\-./:;=@\[\]_~]++|%[0-9A-Fa-f]{2})*+"
_MALFORMED_ESCAPE = rb"%(?![0-9A-Fa-f]{2})"
# What Go escapes once it has decided to encode a path afresh.
_ESCAPED_BY_GO = rb"[^A-Za-z0-9\-_.~$&+,/:;=@]"


def other_host(span: Span, what: str) -> RefusalError:
    help = "a rule sends requests only to the target that it is given"
    return RefusalError("other-host", span, f"{what} names a host or port of its own", help)


def split_url(url: Term) -> tuple[Term, bool]:
    """What follows the target in a `path:` entry, and whether it starts at the root."""
    rest, root = _after_target(url)
    if rest is None or _first_byte(rest) not in (None, b"", b"/", b"?", b"#"):
        raise other_host(url.span, "the URL")
    return rest, root


def is_target(address: Term) -> bool:
    rest, _ = _after_target(address)
    return address.is_call("target_host") or (rest is not None and rest.known == b"")


def raw_path(target: Term, unsafe: bool) -> Term:
    """The path of a raw request. nuclei sends it to the target even if it is written as a whole URL."""
    rest, _ = _after_target(target)
    if rest is None:
        rest = target
        parts = _expanded(target)
        if parts and isinstance(parts[0], TextTerm) and re.match(b"https?://", parts[0].value):
            rest = terms.concat(_split(parts, rb"(?<![:/])/|\?")[1], target.span)
    if (first := _first_byte(rest)) and first not in b"/?":
        if unsafe:
            raise unsupported_request(target.span, f"the request's path starts with {quoted(first)}")
        return terms.concat([terms.text(b"/", target.span), rest], target.span)
    return rest


def _folded_parts(text: Term) -> list[Term]:
    parts = terms.parts_of(text)
    return [part if part.known_text is None else terms.text(part.known_text, part.span) for part in parts]


def folded(text: Term) -> Term:
    """The text with its constant parts computed, so that two spellings of it compare equal."""
    return terms.concat(_folded_parts(text), text.span)


def is_sent_alike(path: Term, other: Term, verbatim: bool) -> bool:
    """Whether a rule sends the same for both."""
    if path == other:
        return True
    if verbatim or path.known_text is None or other.known_text is None:
        return False
    return encode_request_target(path.known_text) == encode_request_target(other.known_text)


def as_sent(path: Term, raw: bool) -> Term:
    """Applies the encoding that nuclei does and a rule would not. Returns `path` itself if there is none."""
    parts = _folded_parts(path)
    kept, _ = _split(parts, rb"[#\s]" if raw else rb"#")
    route, query = _split(kept, rb"\?")
    # A part that is not constant counts as two digits, which also complete a `%` before it.
    outline = b"".join(part.value if isinstance(part, TextTerm) else b"00" for part in route)
    if not re.fullmatch(_ORDINARY, outline):
        decode = bytes if re.search(_MALFORMED_ESCAPE, outline) else percent_decode
        route = [_edited(part, lambda text: percent_encode(decode(text), _ESCAPED_BY_GO)) for part in route]
    query = [_edited(part, _query_as_sent) for part in query]
    if query:
        query[-1] = _edited(query[-1], lambda text: text.rstrip(b"&"))
        if len(query) == 1 and query[0].value == b"?":
            query = []
    sent = terms.concat([*route, *query], path.span)
    return path if sent == terms.concat(parts, path.span) else sent


def _query_as_sent(text: bytes) -> bytes:
    """nuclei writes a space as `+`, and escapes what is not ASCII in lower case, where a rule uses upper."""
    return re.sub(rb"[\x80-\xff]", lambda byte: b"%%%02x" % ord(byte[0]), text.replace(b" ", b"+"))


def _edited(part: Term, edit: Callable[[bytes], bytes]) -> Term:
    return terms.text(edit(part.value), part.span) if isinstance(part, TextTerm) else part


def _split(parts: list[Term], pattern: bytes) -> tuple[list[Term], list[Term]]:
    """Divides the parts just before the first match in their constant text."""
    for index, part in enumerate(parts):
        if isinstance(part, TextTerm) and (match := re.search(pattern, part.value)):
            before = terms.text(part.value[: match.start()], part.span)
            after = terms.text(part.value[match.start() :], part.span)
            return [*parts[:index], before], [after, *parts[index + 1 :]]
    return parts, []


def _expanded(url: Term) -> list[Term]:
    """The parts, with a leading variable replaced by its own."""
    parts = list(terms.parts_of(url))
    while isinstance(parts[0], LetTerm) and parts[0].type is terms.STRING:
        parts[:1] = terms.parts_of(parts[0].args[0])
    return parts


def _after_target(url: Term) -> tuple[Term | None, bool]:
    """What follows `{{BaseURL}}` or `{{RootURL}}`, or None if neither leads; and whether it is the latter."""
    parts = _expanded(url)
    if parts[0].is_call("target_url"):
        return terms.concat(parts[1:], url.span), False
    if len(parts) >= 3:
        scheme, separator, host, *rest = parts
        if scheme.is_call("target_scheme") and separator.known == b"://" and host.is_call("target_host"):
            return terms.concat(rest, url.span), True
    return None, False


def _first_byte(path: Term) -> bytes | None:
    known: bytes | None = _expanded(path)[0].known_text
    return None if known is None else known[:1]
