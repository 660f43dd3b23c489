"""`generate_jwt`. nuclei parses the claims and writes them again, with sorted keys and no spaces."""

import json
import re
from typing import NoReturn

from policyql.importers.nuclei.constants import hmac_digest
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.filling import fill_in
from policyql.importers.values.kinds import Term
from policyql.source import Span

# While the claims are parsed, a value that is not constant stands as its number between these.
_OPEN, _CLOSE = "\ue000", "\ue001"
_LARGEST_EXACT = 2**53
# Go's encoder writes these as escapes.
_ESCAPED_BY_GO = "[<>&\u2028\u2029]"


def signed_token(claims: Term, algorithm: bytes, key: Term, span: Span) -> Term:
    is_unsigned = algorithm.lower() == b"none"
    if not is_unsigned and algorithm.upper() not in (b"HS256", b"HS512"):
        raise unsupported_expression(span, "`generate_jwt` can be imported only for none, HS256 and HS512")
    name = algorithm if is_unsigned else algorithm.upper()
    header = _base64_url(terms.text(b'{"alg":"%b","typ":"JWT"}' % name, span), span)
    dot = terms.text(b".", span)
    signed = terms.concat([header, dot, _base64_url(_rewritten(claims, span), span)], span)
    if is_unsigned:
        return terms.concat([signed, dot], span)
    if name == b"HS256":
        digest = terms.call("hmac_sha256", span, key, signed)
    elif signed.known_text is not None and key.known_text is not None:
        digest = terms.text(hmac_digest(span, b"sha512", signed.known_text, key.known_text), span)
    else:
        raise unsupported_expression(span, "`generate_jwt` can be imported for HS512 only on constants")
    return terms.concat([signed, dot, _base64_url(terms.call("hex_decode", span, digest), span)], span)


def _base64_url(data: Term, span: Span) -> Term:
    encoded = terms.call("base64", span, data)
    for old, new in ((b"+", b"-"), (b"/", b"_"), (b"=", b"")):
        encoded = terms.call("replace", span, encoded, terms.text(old, span), terms.text(new, span))
    return encoded if encoded.known_text is None else terms.text(encoded.known_text, span)


def _rewritten(claims: Term, span: Span) -> Term:
    parts = terms.leaves_of(claims)
    written = "".join(
        f"{_OPEN}{index}{_CLOSE}" if part.known_text is None else part.known_text.decode(errors="replace")
        for index, part in enumerate(parts)
    )
    holds_mark = any(_OPEN.encode() in (part.known_text or b"") for part in parts) or "\\u" in written
    try:
        parsed = json.loads(written, parse_int=_whole, parse_float=_refuse, parse_constant=_refuse)
    except (ValueError, RecursionError):
        parsed = None
    if holds_mark or not isinstance(parsed, dict):
        message = "a token's claims must be a JSON object, with placeholders only inside its strings"
        raise unsupported_expression(span, message)
    compact = json.dumps(parsed, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    compact = re.sub(_ESCAPED_BY_GO, lambda found: f"\\u{ord(found[0]):04x}", compact)
    return fill_in(f"{_OPEN}([0-9]+){_CLOSE}", compact, lambda index: parts[int(index)], span)


def _whole(digits: str) -> int:
    return int(digits) if abs(int(digits)) < _LARGEST_EXACT else _refuse(digits)


def _refuse(number: str) -> NoReturn:
    raise ValueError(number)
