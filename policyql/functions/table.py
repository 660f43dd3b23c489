"""Every built-in name and function, declared once.

The checker, the evaluator, the manual, the model's prompt and the editor all read this table.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from policyql.functions import codecs, numbers, patterns, text
from policyql.functions.types import Type, Value

BOOL, INT, STRING, DURATION, VERSION = Type
LOWER_CASE_LETTERS = b"abcdefghijklmnopqrstuvwxyz"


class Group(StrEnum):
    """Decides where a built-in may be used."""

    RESPONSE = "response"
    TARGET = "target"
    TEXT = "text"
    CONVERSION = "conversion"
    CODEC = "codec"
    RANDOM = "random"
    CALLBACK = "callback"
    TEST = "test"


class Parameter(NamedTuple):
    name: str
    type: Type = STRING
    constant: bool = False
    optional: bool = False


class Builtin(NamedTuple):
    name: str
    group: Group
    # None for a name that takes no parentheses, such as `status`.
    parameters: tuple[Parameter, ...] | None
    result: Type
    help: str
    # Set when the value depends on the arguments alone.
    compute: Callable[..., Value] | None = None

    @property
    def usage(self) -> str:
        """Such as `substr(s, start, length)`."""
        if self.parameters is None:
            return self.name
        return f"{self.name}({', '.join(p.name + '?' * p.optional for p in self.parameters)})"

    @property
    def signature(self) -> str:
        """Such as `length(s: string): int`."""
        if self.parameters is None:
            return f"{self.name}: {self.result}"
        parameters = ", ".join(f"{p.name}{'?' * p.optional}: {p.type}" for p in self.parameters)
        return f"{self.name}({parameters}): {self.result}"


_S = Parameter("s")
_NAME = Parameter("name", constant=True)
_RESPONSE, _TARGET, _TEXT, _CONVERSION, _CODEC, _RANDOM, _CALLBACK, _TEST = Group

# fmt: off
_TABLE = (
    Builtin("status", _RESPONSE, None, INT, "The status code."),
    Builtin("body", _RESPONSE, None, STRING, "The response body; for tcp, all that the peer sent."),
    Builtin("title", _RESPONSE, None, STRING, "The first HTML title, trimmed; entities are not decoded."),
    Builtin("content_type", _RESPONSE, None, STRING, "The Content-Type header."),
    Builtin("elapsed", _RESPONSE, None, DURATION, "The time until the response headers arrived."),
    Builtin("headers", _RESPONSE, None, STRING,
            "The status line and all header lines; their order and the case of names are not promised."),
    Builtin("header", _RESPONSE, (_NAME,), STRING, "The first value of a header, named in any letter case."),
    Builtin("header_values", _RESPONSE, (_NAME,), STRING,
            "Text to search that holds every value of a header; what separates them is not promised."),
    Builtin("has_header", _RESPONSE, (_NAME,), BOOL, "Whether the header is present, even if empty."),
    Builtin("json", _RESPONSE, (Parameter("path", constant=True),), STRING,
            'A field of the JSON body, such as ".a.b[0]", as text; empty if absent or null.'),

    Builtin("target_url", _TARGET, None, STRING, "The target's URL with its base path and no final slash."),
    Builtin("target_scheme", _TARGET, None, STRING, '"http" or "https".'),
    Builtin("target_host", _TARGET, None, STRING, "The host, with the port if the target names one."),
    Builtin("target_hostname", _TARGET, None, STRING, "The host without the port."),
    Builtin("target_port", _TARGET, None, INT, "The port; 80 or 443 if the target names none."),

    Builtin("length", _TEXT, (_S,), INT, "The number of bytes.", len),
    Builtin("lower", _TEXT, (_S,), STRING, "In lower case; invalid UTF-8 becomes U+FFFD.", text.lower),
    Builtin("upper", _TEXT, (_S,), STRING, "In upper case; invalid UTF-8 becomes U+FFFD.", text.upper),
    Builtin("trim", _TEXT, (_S,), STRING, "Without ASCII white space at either end.", text.trim),
    Builtin("replace", _TEXT, (_S, Parameter("old"), Parameter("new")), STRING,
            "With every `old` replaced; unchanged if `old` is empty.", text.replace),
    Builtin("substr", _TEXT, (_S, Parameter("start", INT), Parameter("length", INT)), STRING,
            "Bytes from `start`, counted from 0, cut at the end; empty if a number is negative.",
            text.substr),
    Builtin("extract", _TEXT, (_S, Parameter("pattern", constant=True)), STRING,
            "Group 1 of the first match, or the whole match if there is no group.", patterns.extract),
    Builtin("or_else", _TEXT, (_S, Parameter("fallback")), STRING, "`s`, or `fallback` if `s` is empty.",
            lambda s, fallback: s or fallback),
    Builtin("crlf", _TEXT, (_S,), STRING, "With each bare LF turned into CRLF.", text.crlf),

    Builtin("int", _CONVERSION, (_S,), INT,
            "Decimal digits with an optional minus, capped at 10^15 either way; 0 for anything else.",
            numbers.to_int),
    Builtin("string", _CONVERSION, (Parameter("i", INT),), STRING, "In decimal.", numbers.to_string),
    Builtin("version", _CONVERSION, (_S,), VERSION,
            "The first run of dotted numbers; without one, every comparison is false.", numbers.to_version),

    Builtin("base64", _CODEC, (_S,), STRING, "Standard alphabet, padded, on one line.", codecs.base64),
    Builtin("base64_decode", _CODEC, (_S,), STRING,
            "Needs the standard alphabet and padding; skips line breaks.", codecs.base64_decode),
    Builtin("hex", _CODEC, (_S,), STRING, "Two lower-case digits per byte.", codecs.hex_encode),
    Builtin("hex_decode", _CODEC, (_S,), STRING, "Needs pairs of digits, in either case.", codecs.hex_decode),
    Builtin("url_encode", _CODEC, (_S,), STRING,
            "Percent-encodes all but letters, digits and -_.!~*'().", codecs.url_encode),
    Builtin("url_decode", _CODEC, (_S,), STRING,
            "Decodes %XX and leaves + alone; fails on a malformed escape.", codecs.url_decode),
    Builtin("md5", _CODEC, (_S,), STRING, "MD5 in lower-case hex.", partial(codecs.digest, "md5")),
    Builtin("sha1", _CODEC, (_S,), STRING, "SHA-1 in lower-case hex.", partial(codecs.digest, "sha1")),
    Builtin("sha256", _CODEC, (_S,), STRING, "SHA-256 in lower-case hex.", partial(codecs.digest, "sha256")),
    Builtin("favicon_hash", _CODEC, (_S,), INT,
            "The signed MurmurHash3 by which search engines index icons.", codecs.favicon_hash),

    Builtin("random_int", _RANDOM, (Parameter("low", INT, True), Parameter("high", INT, True)), INT,
            "At least `low` and less than `high`. Only in a `let`."),
    Builtin("random_string", _RANDOM, (Parameter("n", INT, True), Parameter("alphabet", STRING, True, True)),
            STRING, "`n` characters of an ASCII alphabet, by default a to z. Only in a `let`."),

    Builtin("callback_host", _CALLBACK, None, STRING, "A host name at which the scanner notices contact."),
    Builtin("callback_url", _CALLBACK, None, STRING, '"http://" followed by `callback_host`.'),
    Builtin("called_back", _CALLBACK, (Parameter("protocol", STRING, True, True),), BOOL,
            'Whether the target contacted the callback host, optionally by "dns" or "http".'),

    Builtin("request_path", _TEST, None, STRING, "In a reply: the path as received, without the query."),
    Builtin("request_query", _TEST, None, STRING, "In a reply: the text after `?`, not decoded."),
    Builtin("request_body", _TEST, None, STRING, "In a reply: the body; for tcp, all that was sent."),
    Builtin("request_header", _TEST, (_NAME,), STRING, "In a reply: the first value of a request header."),
    Builtin("file", _TEST, (Parameter("path", constant=True),), STRING,
            "In a test: the bytes of a file beside or below the rule."),
)
# fmt: on

BUILTINS: Mapping[str, Builtin] = {builtin.name: builtin for builtin in _TABLE}
