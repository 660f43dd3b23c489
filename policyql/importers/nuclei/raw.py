"""Takes apart a raw HTTP request whose placeholders have been filled in."""

import re
from typing import NamedTuple

from policyql.diagnostics import quoted
from policyql.importers.refusal import RefusalError, unsupported_request
from policyql.importers.values import terms
from policyql.importers.values.filling import fill_in
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.yaml.document import Scalar, to_text

# While the text is split, a value that is not constant stands as its number between two lone
# surrogates, which no YAML text can hold.
_OPEN, _CLOSE = "\ud800", "\ud801"
_STAND_IN = f"{_OPEN}([0-9]+){_CLOSE}"
_BLANKS = " \t\r\n\v\f"


class RawRequest(NamedTuple):
    annotations: list[tuple[str, Term]]
    method: Term
    target: Term
    headers: list[tuple[Term, Term]]
    body: Term


def parse_raw(rendered: Term, scalar: Scalar, unsafe: bool) -> RawRequest:
    parts = terms.parts_of(rendered)
    text = "".join(
        to_text(part.value) if isinstance(part, TextTerm) else f"{_OPEN}{index}{_CLOSE}"
        for index, part in enumerate(parts)
    )

    def term_of(piece: str) -> Term:
        span = scalar.locate_text(piece.partition(_OPEN)[0].partition("\r")[0])
        return fill_in(_STAND_IN, piece, lambda index: parts[int(index)], span)

    lines = iter(text.split("\n"))
    annotations = []
    while (line := next(lines, "")).startswith("@"):
        name, _, value = line.partition(":")
        annotations.append((name.strip(_BLANKS), term_of(value.strip(_BLANKS))))
    fields = re.findall(f"[^{_BLANKS}]+", line)
    if len(fields) == 2 and "HTTP" in fields[1]:
        # `GET HTTP/1.1` has an empty path.
        fields.insert(1, "")
    if len(fields) < 3 or "\n" not in text:
        message = "the request does not start with a method, a path and a version"
        raise unsupported_request(scalar.span, message)
    headers = []
    while line := next(lines, "").strip(_BLANKS):
        name, colon, value = line.partition(":")
        if not colon:
            message = f"{quoted(line.replace(_OPEN, '').replace(_CLOSE, ''))} is not a header"
            help = "a rule sends only well-formed headers; leave an empty line before a body"
            raise RefusalError("unimportable-request", term_of(line).span, message, help)
        headers.append((term_of(name), term_of(value.strip(_BLANKS))))
    body = "\n".join(lines)
    if not unsafe and not any(map(_announces_multipart, headers)):
        body = body.removesuffix("\r\n")
    return RawRequest(annotations, term_of(fields[0]), term_of(fields[1]), headers, term_of(body))


def _announces_multipart(header: tuple[Term, Term]) -> bool:
    name, value = header
    fixed = b"".join(part.known_text or b"" for part in terms.parts_of(terms.with_defaults(value)))
    return b"Content-Type" in (name.known_text or b"") and b"multipart/" in fixed
