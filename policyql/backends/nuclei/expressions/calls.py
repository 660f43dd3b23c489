"""The built-ins in nuclei's DSL. An error would make a whole matcher false, so every form here is total."""

import json
import re

from policyql import ir
from policyql.backends.nuclei.expressions.escaping import escape, escape_all
from policyql.backends.nuclei.expressions.quoting import (
    CALLBACK_MARKER,
    call,
    choice,
    quote,
    string,
    substitution,
)
from policyql.backends.nuclei.expressions.scope import Place, Scope, body_part
from policyql.functions import codecs
from policyql.functions.json_field import parse_path
from policyql.functions.numbers import INT_CEILING, VERSION_PART_DIGITS
from policyql.functions.text import WHITE_SPACE
from policyql.ir.walk import constant_number, constant_text
from policyql.regex.extraction import first_match

# How the target called back; empty while the response is first judged.
PROTOCOL = "interactsh_protocol"

_RENAMED = {
    "length": "len",
    "lower": "to_lower",
    "upper": "to_upper",
    "string": "to_string",
    "hex": "hex_encode",
    **{name: name for name in ("base64", "md5", "sha1", "sha256")},
}
# What each decoder accepts. nuclei's would fail on anything else, or pass it through.
_DECODABLE = {
    "base64_decode": r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    "hex_decode": r"(?:[0-9A-Fa-f]{2})*",
    "url_decode": r"(?:[^%]|%[0-9A-Fa-f]{2})*",
}
_PART = rf"\d{{1,{VERSION_PART_DIGITS}}}"
_VERSION = rf"(?s)^\D*(?:({_PART}(?:\.{_PART})*)(?:$|[^\d.]|\.$|\.\D))?.*"
_TITLE = r"(?is)^(?:.*?<title[^>]*>[\s\v]*(.*?)[\s\v]*</title>)?.*"
# For each name: nuclei's variable, and how to cut the same text out of the target's URL.
_TARGET = {
    "target_url": ('trim_suffix(BaseURL, "/")', r"^([^?#]*?)/?(?:[?#].*)?$"),
    "target_scheme": ("Scheme", r"^(\w*).*"),
    "target_host": ("Hostname", r"^\w+://(?:[^/?#]*@)?([^/?#]*).*"),
    "target_hostname": ("Host", r"^\w+://(?:[^/?#]*@)?(?:\[([^\]]*)|([^/?#:]*)).*"),
}


def lower_call(node: ir.Call, arguments: list[str], scope: Scope) -> str:
    """`arguments` are lowered, and in parentheses if there are several. The result needs none."""
    if node.function in _RENAMED:
        return call(_RENAMED[node.function], *arguments)
    if node.function.startswith("target_"):
        return _target(node.function, scope.place)
    return _response(node, scope) or _computed(node, arguments, scope)


def header_line(name: bytes) -> str:
    """A pattern for the start of a header's line. nuclei's own variable for a header may not exist."""
    return r"\n" + re.sub(r"[$*+.^|]", r"\\\g<0>", name.decode()) + ":"


def _response(node: ir.Call, scope: Scope) -> str | None:
    argument = (constant_text(node.arguments[0]) if node.arguments else None) or b""
    match node.function:
        case "status":
            return "status_code"
        case "body":
            return body_part(scope.place) or "body"
        case "headers":
            return "all_headers"
        case "title":
            return substitution("body", _TITLE, "$1")
        case "elapsed":
            return "((duration * 1000) - ((duration * 1000) % 1))"
        case "header" | "content_type":
            line = header_line(argument or b"Content-Type")
            return substitution("all_headers", rf"(?is)^(?:.*?{line} ([^\r]*))?.*", "$1")
        case "header_values":
            lines = substitution("all_headers", rf"(?i)(\n){header_line(argument)[2:]} (.*)\r|\n?.*", "$1$2")
            return substitution(lines, r"^\n", "")
        case "has_header":
            return f"(all_headers =~ {string(f'(?i){header_line(argument)}'.encode())})"
        case "json":
            return scope.extractors.json_field(_jq(argument), body_part(scope.place))
        case "callback_host":
            return CALLBACK_MARKER
        case "called_back":
            return call("starts_with", PROTOCOL, string(argument)) if argument else f'({PROTOCOL} != "")'
    return None


def _computed(node: ir.Call, arguments: list[str], scope: Scope) -> str:
    subject, shape = arguments[0], scope.shape(node.arguments[0])
    match node.function:
        case "trim":
            return (
                call("trim_space", subject) if shape.is_ascii else call("trim", subject, string(WHITE_SPACE))
            )
        case "crlf":
            return call("replace_regex", subject, quote(r"\r?\n"), string(b"\r\n"))
        case "extract":
            return substitution(
                subject, first_match(constant_text(node.arguments[1]) or b"") + "(?s:.*)", "$1"
            )
        case "replace":
            return _replace(node, arguments, scope)
        case "substr":
            return _substr(node, arguments, scope)
        case "or_else":
            subject = scope.share(subject)
            return choice(f'{subject} != ""', subject, arguments[1])
        case "int":
            padded = substitution(subject, r"(?s)^(?:(-?)0*([1-9]\d*)$)?.*", "${1}0$2")
            return call(
                "to_number", substitution(padded, rf"0\d{{{len(str(INT_CEILING))},}}", str(INT_CEILING))
            )
        case "version":
            return substitution(subject, _VERSION, "$1")
        case "favicon_hash":
            return call("to_number", call("mmh3", call("base64_py", subject)))
        case "url_encode":
            return call("url_encode", subject) if shape.valid_utf8 else escape(subject, codecs.url_encode)
        case "base64_decode" if shape.may_hold(b"\r\n"):
            subject = substitution(subject, r"[\r\n]", "")
    return call(node.function, substitution(subject, rf"(?s)^(?:({_DECODABLE[node.function]})$)?.*", "$1"))


def _target(name: str, place: Place) -> str:
    if name != "target_port":
        variable, pattern = _TARGET[name]
        return substitution("host", pattern, "$1$2") if place is Place.BARE else variable
    if place in (Place.REQUEST, Place.TCP):
        return "to_number(Port)"
    url = "host" if place is Place.BARE else "RootURL"
    named = substitution(url, r"^\w+://[^/?#]*:(\d+)(?:[/?#].*)?$", "$1")
    return call("to_number", substitution(substitution(named, "^https:.*", "443"), "^http:.*", "80"))


def _replace(node: ir.Call, arguments: list[str], scope: Scope) -> str:
    subject, old, new = arguments
    old_shape, new_shape = map(scope.shape, node.arguments[1:])
    if old_shape.may_be_empty:
        subject, old = scope.share(subject), scope.share(old)
    replaced = call("replace", subject, old, new)
    if old_shape.may_hold(b",") or new_shape.may_hold(b","):
        # nuclei caches results under the arguments joined by commas, so these must hold none.
        replaced = call("url_decode", call("replace", *map(escape_all, (subject, old, new))))
    return choice(f'{old} == ""', subject, replaced) if old_shape.may_be_empty else replaced


def _substr(node: ir.Call, arguments: list[str], scope: Scope) -> str:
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
