"""The built-ins in nuclei's DSL. An error would make a whole matcher false, so every form here is total."""

import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions import lists
from policyql.backends.nuclei.expressions.escaping import escape, escape_all
from policyql.backends.nuclei.expressions.quoting import (
    CALLBACK_MARKER,
    call,
    choice,
    quote,
    string,
    substitution,
)
from policyql.backends.nuclei.expressions.scope import (
    CALLBACK_ADDRESS,
    CALLBACK_REQUEST,
    DslPlace,
    DslScope,
    body_part,
    from_text,
)
from policyql.functions import codecs
from policyql.functions.json_field import parse_path
from policyql.functions.numbers import INT_CEILING, UNPACKED_BYTES, VERSION_PART_DIGITS
from policyql.functions.shapes import Shape, is_small_number
from policyql.functions.text import WHITE_SPACE
from policyql.ir.walk import constant_number, constant_text, number_of, text_of
from policyql.regex.tokens import first_match

# How the target called back; empty while the response is first judged.
PROTOCOL = "interactsh_protocol"

# What each decoder accepts. nuclei's would fail on anything else, or pass it through.
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_HEX = r"(?:[0-9A-Fa-f]{2})*"
_PERCENT_ENCODED = r"(?:[^%]|%[0-9A-Fa-f]{2})*"
_PART = rf"\d{{1,{VERSION_PART_DIGITS}}}"
_VERSION = rf"(?s)^\D*(?:({_PART}(?:\.{_PART})*)(?:$|[^\d.]|\.$|\.\D))?.*"
_TITLE = r"(?is)^(?:.*?<title[^>]*>[\s\v]*(.*?)[\s\v]*</title>)?.*"


class CallSite(NamedTuple):
    """A call of a built-in that is being lowered."""

    node: ir.Call
    # The arguments' code, each in parentheses if there are several.
    arguments: list[str]
    scope: DslScope

    @property
    def subject(self) -> str:
        return self.arguments[0]

    @property
    def subject_shape(self) -> Shape:
        return self.scope.shape(self.node.arguments[0])

    def constant(self, position: int = 0) -> bytes:
        return text_of(self.node.arguments[position])


# Gives code that needs no parentheses around it.
Spelling = Callable[[CallSite], str]


def header_line(name: bytes) -> str:
    """A pattern for the start of a header's line. nuclei's own variable for a header may not exist."""
    return r"\n" + re.sub(r"[$*+.^|]", r"\\\g<0>", name.decode()) + ":"


def icon_hash(icon: str) -> str:
    """Gives the hash as decimal text."""
    return call("mmh3", call("base64_py", icon))


def _renamed(function: str) -> Spelling:
    return lambda site: call(function, *site.arguments)


def _header(name: bytes) -> str:
    return substitution("all_headers", rf"(?is)^(?:.*?{header_line(name)} ([^\r]*))?.*", "$1")


def _header_values(site: CallSite) -> str:
    label = header_line(site.constant()).removeprefix(r"\n")
    lines = substitution("all_headers", rf"(?i)(\n){label} (.*)\r|\n?.*", "$1$2")
    return substitution(lines, r"^\n", "")


def _has_header(site: CallSite) -> str:
    pattern = "(?i)" + header_line(site.constant())
    return f"(all_headers =~ {string(pattern.encode())})"


def _called_back(site: CallSite) -> str:
    return call("starts_with", PROTOCOL, string(site.constant())) if site.arguments else f'({PROTOCOL} != "")'


def _trim(site: CallSite) -> str:
    if site.subject_shape.is_ascii:
        return call("trim_space", site.subject)
    return call("trim", site.subject, string(WHITE_SPACE))


def _or_else(site: CallSite) -> str:
    subject = site.scope.share(site.subject)
    return choice(f'{subject} != ""', subject, site.arguments[1])


def _int(site: CallSite) -> str:
    if is_small_number(shape := site.subject_shape):
        return call("to_number", f'"0" + {site.subject}' if shape.may_be_empty else site.subject)
    padded = substitution(site.subject, r"(?s)^(?:(-?)0*([1-9]\d*)$)?.*", "${1}0$2")
    return call("to_number", substitution(padded, rf"0\d{{{len(str(INT_CEILING))},}}", str(INT_CEILING)))


def _version(site: CallSite) -> str:
    if site.subject_shape.has_numbers_within(VERSION_PART_DIGITS):
        return site.subject if site.subject.isidentifier() else f"({site.subject})"
    return substitution(site.subject, _VERSION, "$1")


def _url_encode(site: CallSite) -> str:
    if site.subject_shape.valid_utf8:
        return call("url_encode", site.subject)
    return escape(site.subject, codecs.url_encode)


def _decoded(decoder: str, subject: str, accepted: str) -> str:
    return call(decoder, substitution(subject, rf"(?s)^(?:({accepted})$)?.*", "$1"))


def _base64_decode(site: CallSite) -> str:
    subject = site.subject
    if site.subject_shape.may_hold(b"\r\n"):
        subject = substitution(subject, r"[\r\n]", "")
    return _decoded("base64_decode", subject, _BASE64)


def _url_part(variable: str, pattern: str) -> Spelling:
    """nuclei's variable, or where that is missing, the same text cut out of the URL by `pattern`."""
    return lambda site: (
        substitution("host", pattern, "$1$2") if site.scope.place is DslPlace.BARE else variable
    )


def _target_hostname(site: CallSite) -> str:
    if site.scope.place is DslPlace.TLS:
        # For an http target with no port, `Host` is the whole URL here.
        return substitution("Host", r"^\w+://|/.*", "")
    return _url_part("Host", r"^\w+://(?:[^/?#]*@)?(?:\[([^\]]*)|([^/?#:]*)).*")(site)


def _target_port(site: CallSite) -> str:
    place = site.scope.place
    if place in (DslPlace.REQUEST, DslPlace.TCP, DslPlace.DIALOGUE):
        return "to_number(Port)"
    url = "host" if place is DslPlace.BARE else "RootURL"
    named = substitution(url, r"^\w+://[^/?#]*:(\d+)(?:[/?#].*)?$", "$1")
    return call("to_number", substitution(substitution(named, "^https:.*", "443"), "^http:.*", "80"))


def _replace(site: CallSite) -> str:
    node, arguments, scope = site
    subject, old, new = arguments
    old_shape, new_shape = map(scope.shape, node.arguments[1:])
    if old_shape.may_be_empty:
        subject, old = scope.share(subject), scope.share(old)
    replaced = call("replace", subject, old, new)
    if old_shape.may_hold(b",") or new_shape.may_hold(b","):
        # nuclei caches results under the arguments joined by commas, so these must hold none.
        escaped = map(_escaped_whole, (subject, old, new), node.arguments)
        replaced = call("url_decode", call("replace", *escaped))
    return choice(f'{old} == ""', subject, replaced) if old_shape.may_be_empty else replaced


def _escaped_whole(code: str, text: ir.Expression) -> str:
    known = constant_text(text)
    return escape_all(code) if known is None else string(b"".join(b"%%%02X" % byte for byte in known))


def _substr(site: CallSite) -> str:
    node, arguments, scope = site
    subject = scope.share(arguments[0])
    start, length = (scope.share(code, ir.Type.INT) for code in arguments[1:])
    known_start, known_length = map(constant_number, node.arguments[1:])
    size = call("len", subject)
    if known_start is None or known_length is None:
        end, possible = f"({start} + {length})", f"{start} >= 0 && {length} > 0 && {start} < {size}"
    elif known_start < 0 or known_length <= 0:
        # A placeholder with no call in it would be sent as text.
        return 'hex_decode("")'
    else:
        end, possible = str(known_start + known_length), f"{start} < {size}"
    return choice(possible, call("substr", subject, start, choice(f"{end} < {size}", end, size)), '""')


def _header_all(site: CallSite) -> str:
    return lists.extract_all(
        "all_headers", rf"(?i){header_line(site.constant())} ([^\r]*)".encode(), site.scope
    )


def _json_all(site: CallSite) -> str:
    extract = partial(site.scope.extractors.json_field, part=body_part(site.scope.place))
    return lists.from_jq(lists.jq_for_all(site.constant()), extract)


def _handshake(query: str) -> Spelling:
    """A field that is empty has no variable, so each is read from the JSON of the handshake."""
    return lambda site: from_text(site.scope.extractors.handshake_field(query), site.node.type)


def _json_escape(site: CallSite) -> str:
    backslashed = substitution(escape_all(site.subject), "%(?:22|5C)", "%5C$0")
    return call("url_decode", substitution(backslashed, "%([01].)", "%5Cu00$1"))


def _hmac(site: CallSite) -> str:
    key, message = site.arguments
    # nuclei caches results under the arguments joined by commas. The other name keeps such a key apart.
    algorithm = "sha-256" if site.subject_shape.may_hold(b",") else "sha256"
    return call("hmac", quote(algorithm), message, key)


def _is_little_endian(site: CallSite, position: int) -> bool:
    return len(site.arguments) > position and site.constant(position) == b"little"


def _pack_int(site: CallSite) -> str:
    """Adds a power of two, which makes the number positive and its hex long enough, and keeps the end."""
    number, size = site.scope.share(site.subject, ir.Type.INT), number_of(site.node.arguments[1])

    def hex_of(value: str, bits: int) -> str:
        digits = call("dec_to_hex", f"{value} % {2**bits} + {2 ** (bits + 1)}")
        return call("substr", digits, "1")

    if size <= UNPACKED_BYTES:
        digits = hex_of(number, 8 * size)
    else:
        # A float cannot hold such a sum, so each half is made by itself.
        low = f"({number} % {2**32} + {2**32}) % {2**32}"
        digits = hex_of(f"(({number} - {low}) / {2**32})", 8 * size - 32) + " + " + hex_of(number, 32)
    if _is_little_endian(site, 2) and size > 1:
        digits = substitution(digits, "(..)" * size, _groups_backwards(size))
    return call("hex_decode", digits)


def _unpack_int(site: CallSite) -> str:
    if _is_little_endian(site, 1):
        fitting, digits = "(..)?" * UNPACKED_BYTES, _groups_backwards(UNPACKED_BYTES)
    else:
        fitting, digits = f"(.{{0,{2 * UNPACKED_BYTES}}})", "$1"
    return call(
        "hex_to_dec", substitution(call("hex_encode", site.subject), f"^(?:{fitting}$)?.*", "0" + digits)
    )


def _groups_backwards(count: int) -> str:
    return "".join(f"${group}" for group in range(count, 0, -1))


def _jq(path: bytes) -> str:
    """jq can index into a string and `json` cannot, so `arrays` stands before each index."""
    steps = [
        f"arrays | .[{segment}]"
        if isinstance(segment, int)
        else "."
        + (segment if re.fullmatch(r"[A-Za-z]\w*", segment, re.ASCII) else f"[{json.dumps(segment)}]")
        for segment in parse_path(path) or ()
    ]
    return " | ".join([*steps, "values", "tostring"])


# The target supports a built-in only if it is here, or in `flow.lets.REWRITTEN_BUILTINS`.
SPELLINGS: Mapping[str, Spelling] = {
    "status": lambda site: "status_code",
    "body": lambda site: body_part(site.scope.place) or "body",
    "title": lambda site: substitution("body", _TITLE, "$1"),
    "content_type": lambda site: _header(b"Content-Type"),
    "elapsed": lambda site: "((duration * 1000) - ((duration * 1000) % 1))",
    "headers": lambda site: "all_headers",
    "header": lambda site: _header(site.constant()),
    "header_values": _header_values,
    "has_header": _has_header,
    "json": lambda site: site.scope.extractors.json_field(_jq(site.constant()), body_part(site.scope.place)),
    "header_all": _header_all,
    "json_all": _json_all,
    "tls_version": _handshake('"1." + .tls_version[-1:]'),
    "cipher": _handshake('.cipher // ""'),
    "cert_subject": _handshake('.subject_dn // ""'),
    "cert_issuer": _handshake('.issuer_dn // ""'),
    "cert_names": lambda site: lists.from_jq(".subject_an[]?", site.scope.extractors.handshake_field),
    "cert_days_left": _handshake("((.not_after | fromdateiso8601) - now) / 86400 | floor | tostring"),
    "cert_sha256": _handshake(".fingerprint_hash.sha256"),
    "target_url": _url_part('trim_suffix(BaseURL, "/")', r"^([^?#]*?)/?(?:[?#].*)?$"),
    "target_scheme": _url_part("Scheme", r"^(\w*).*"),
    "target_host": _url_part("Hostname", r"^\w+://(?:[^/?#]*@)?([^/?#]*).*"),
    "target_hostname": _target_hostname,
    "target_port": _target_port,
    "length": _renamed("len"),
    "lower": _renamed("to_lower"),
    "upper": _renamed("to_upper"),
    "trim": _trim,
    "replace": _replace,
    "substr": _substr,
    "extract": lambda site: substitution(site.subject, first_match(site.constant(1)) + "(?s:.*)", "$1"),
    "or_else": _or_else,
    "if_else": lambda site: choice(*site.arguments),
    "crlf": lambda site: call("replace_regex", site.subject, quote(r"\r?\n"), string(b"\r\n")),
    "extract_all": lambda site: lists.extract_all(site.subject, site.constant(1), site.scope),
    "count": lambda site: lists.count(site.subject),
    "int": _int,
    "string": _renamed("to_string"),
    "version": _version,
    "base64": _renamed("base64"),
    "base64_decode": _base64_decode,
    "hex": _renamed("hex_encode"),
    "hex_decode": lambda site: _decoded("hex_decode", site.subject, _HEX),
    "url_encode": _url_encode,
    "url_decode": lambda site: _decoded("url_decode", site.subject, _PERCENT_ENCODED),
    "html_decode": _renamed("html_unescape"),
    "json_escape": _json_escape,
    "pack_int": _pack_int,
    "unpack_int": _unpack_int,
    "md5": _renamed("md5"),
    "sha1": _renamed("sha1"),
    "sha256": _renamed("sha256"),
    "sha512": _renamed("sha512"),
    "hmac_sha256": _hmac,
    "favicon_hash": lambda site: call("to_number", icon_hash(site.subject)),
    "callback_host": lambda site: CALLBACK_MARKER,
    "called_back": _called_back,
    "callback_address": lambda site: CALLBACK_ADDRESS,
    "callback_request": lambda site: CALLBACK_REQUEST,
}
