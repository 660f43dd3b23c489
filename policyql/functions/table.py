"""Every built-in name and function, declared once.

The checker, the evaluator, the analyses, the manual, the model's prompt and the editor all read this table.
A row needs only its first five fields and `compute`; the other properties default to "nothing is known".
A target that has no spelling for a row refuses it.
"""

from collections.abc import Callable, Mapping
from enum import Enum, StrEnum, auto
from functools import partial
from typing import NamedTuple

from policyql import limits
from policyql.functions import codecs, numbers, patterns, shapes, text
from policyql.functions.numbers import INT_CEILING, Range
from policyql.functions.shapes import LOWER_CASE_LETTERS as LOWER_CASE_LETTERS
from policyql.functions.shapes import Shape
from policyql.functions.types import INT_MAX, INT_MIN, Type, Value

BOOL, INT, STRING, DURATION, VERSION = Type.BOOL, Type.INT, Type.STRING, Type.DURATION, Type.VERSION
LIST = Type.LIST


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
    LIST = "list"
    # Read while compiling.
    SOURCE = "source"


class Format(Enum):
    """A syntax that the checker requires of a constant argument."""

    PATTERN = auto()
    HEADER_NAME = auto()
    JSON_PATH = auto()
    JSON_LIST_PATH = auto()
    ALPHABET = auto()
    RELATIVE_PATH = auto()


class Parameter(NamedTuple):
    name: str
    type: Type = STRING
    constant: bool = False
    optional: bool = False
    # For a constant: the syntax that it has, the words that it is one of, or the range that it lies in.
    format: Format | None = None
    choices: tuple[str, ...] = ()
    bounds: Range | None = None

    @property
    def label(self) -> str:
        return f"{self.name}?" if self.optional else self.name


class Builtin(NamedTuple):
    name: str
    group: Group
    # None for a name that takes no parentheses, such as `status`.
    parameters: tuple[Parameter, ...] | None
    result: Type
    help: str
    # Set when the value depends on the arguments alone.
    compute: Callable[..., Value] | None = None
    # What a string result, or each item of a list, may hold.
    # A function receives the value of each constant argument, the shape of
    # what a pattern can extract, and the shape of any other argument.
    shape: Shape | Callable[..., Shape] = shapes.ANYTHING
    # The values of an int or a duration. A function receives the arguments, which are all constants.
    range: Range | Callable[..., Range] = Range(INT_MIN, INT_MAX)
    # The size of the result, from the size of each argument or the value of a constant int. By default, the
    # sum of the sizes.
    growth: Callable[..., int] | None = None

    @property
    def usage(self) -> str:
        """Such as `substr(s, start, length)`."""
        if self.parameters is None:
            return self.name
        return f"{self.name}({', '.join(p.label for p in self.parameters)})"

    @property
    def signature(self) -> str:
        """Such as `length(s: string): int`."""
        if self.parameters is None:
            return f"{self.name}: {self.result}"
        parameters = ", ".join(f"{p.label}: {p.type}" for p in self.parameters)
        return f"{self.name}({parameters}): {self.result}"


_S = Parameter("s")
_NAME = Parameter("name", constant=True, format=Format.HEADER_NAME)
_PATTERN = Parameter("pattern", constant=True, format=Format.PATTERN)
_JSON_PATH = Parameter("path", constant=True, format=Format.JSON_PATH)
_RESPONSE, _TARGET, _TEXT, _CONVERSION, _CODEC, _RANDOM, _CALLBACK, _TEST, _LIST, _SOURCE = Group
_ITEMS = Parameter("list", LIST)
_ORDER = Parameter("order", constant=True, optional=True, choices=("big", "little"))


def _hashed(size: int) -> int:
    """A digest is short, but a scanner must first build the text, so one that is too large still counts."""
    return 1 if size <= limits.CONSTANT_BYTES else size


def _digest(algorithm: str, title: str, hex_digits: int) -> Builtin:
    compute = partial(codecs.digest, algorithm)
    help = f"{title} in lower-case hex."
    return Builtin(algorithm, _CODEC, (_S,), STRING, help, compute, shapes.digest(hex_digits), growth=_hashed)


# fmt: off
_TABLE = (
    Builtin("status", _RESPONSE, None, INT, "The status code.", range=Range(0, 999)),
    Builtin("body", _RESPONSE, None, STRING, "The response body; for tcp, all that the peer sent."),
    Builtin("title", _RESPONSE, None, STRING, "The first HTML title, trimmed; entities are not decoded."),
    Builtin("content_type", _RESPONSE, None, STRING, "The Content-Type header.", shape=shapes.ONE_LINE),
    Builtin("elapsed", _RESPONSE, None, DURATION, "The time until the response headers arrived.",
            range=Range(0, 24 * 3600 * 1000)),
    Builtin("headers", _RESPONSE, None, STRING,
            "The status line and all header lines; their order and the case of names are not promised.",
            shape=shapes.ANYTHING.filled()),
    Builtin("header", _RESPONSE, (_NAME,), STRING, "The first value of a header, named in any letter case.",
            shape=shapes.ONE_LINE),
    Builtin("header_values", _RESPONSE, (_NAME,), STRING,
            "Text to search that holds every value of a header; what separates them is not promised."),
    Builtin("header_all", _RESPONSE, (_NAME,), LIST, "The value of each line of a header.",
            shape=shapes.ONE_LINE.filled()),
    Builtin("has_header", _RESPONSE, (_NAME,), BOOL, "Whether the header is present, even if empty."),
    Builtin("json", _RESPONSE, (_JSON_PATH,), STRING,
            'A field of the JSON body, such as ".a.b[0]", as text; empty if absent or null.',
            shape=shapes.TEXT),
    Builtin("json_all", _RESPONSE, (_JSON_PATH._replace(format=Format.JSON_LIST_PATH),), LIST,
            'Several fields of the JSON body; in ".users[].name", `[]` stands for every item of an array.',
            shape=shapes.TEXT.filled()),
    Builtin("tls_version", _RESPONSE, None, STRING,
            'In a tls step: the version that was agreed, from "1.0" to "1.3".',
            shape=shapes.DOTTED_NUMBERS.filled()),
    Builtin("cipher", _RESPONSE, None, STRING, "In a tls step: the IANA name of the cipher suite."),
    Builtin("cert_subject", _RESPONSE, None, STRING,
            'In a tls step: the certificate\'s subject, such as "CN=app.example, O=Acme".'),
    Builtin("cert_issuer", _RESPONSE, None, STRING, "In a tls step: its issuer, in the same form."),
    Builtin("cert_names", _RESPONSE, None, LIST, "In a tls step: its DNS names.",
            shape=shapes.ANYTHING.filled()),
    Builtin("cert_days_left", _RESPONSE, None, INT,
            "In a tls step: the whole days until it expires; negative once it has.",
            range=Range(-4_000_000, 4_000_000)),
    Builtin("cert_sha256", _RESPONSE, None, STRING, "In a tls step: its fingerprint, in lower-case hex.",
            shape=shapes.digest(64)),

    Builtin("target_url", _TARGET, None, STRING, "The target's URL with its base path and no final slash.",
            shape=shapes.URL),
    Builtin("target_scheme", _TARGET, None, STRING, '"http" or "https".', shape=shapes.SCHEME),
    Builtin("target_host", _TARGET, None, STRING, "The host, with the port if the target names one.",
            shape=shapes.HOST),
    Builtin("target_hostname", _TARGET, None, STRING, "The host without the port.", shape=shapes.HOST),
    Builtin("target_port", _TARGET, None, INT, "The port; 80 or 443 if the target names none.",
            range=Range(0, 65535)),

    Builtin("length", _TEXT, (_S,), INT, "The number of bytes.", len, range=Range(0, 2**31)),
    Builtin("lower", _TEXT, (_S,), STRING, "In lower case; invalid UTF-8 becomes U+FFFD.", text.lower,
            shapes.after_lowering),
    Builtin("upper", _TEXT, (_S,), STRING, "In upper case; invalid UTF-8 becomes U+FFFD.", text.upper,
            shapes.after_raising),
    Builtin("trim", _TEXT, (_S,), STRING, "Without ASCII white space at either end.", text.trim,
            shapes.after_cutting),
    Builtin("replace", _TEXT, (_S, Parameter("old"), Parameter("new")), STRING,
            "With every `old` replaced; unchanged if `old` is empty.", text.replace, shapes.after_replacing),
    Builtin("substr", _TEXT, (_S, Parameter("start", INT), Parameter("length", INT)), STRING,
            "Bytes from `start`, counted from 0, cut at the end; empty if a number is negative.",
            text.substr, shapes.after_cutting, growth=max),
    Builtin("extract", _TEXT, (_S, _PATTERN), STRING,
            "Group 1 of the first match, or the whole match if there is no group.", patterns.extract,
            shapes.after_extracting, growth=max),
    Builtin("or_else", _TEXT, (_S, Parameter("fallback")), STRING, "`s`, or `fallback` if `s` is empty.",
            lambda s, fallback: s or fallback, shapes.after_or_else, growth=max),
    Builtin("if_else", _TEXT, (Parameter("test", BOOL), _S, Parameter("other")), STRING,
            "`s` if the test is true, and otherwise `other`.", lambda test, s, other: s if test else other,
            lambda _, s, other: shapes.one_of([s, other]), growth=max),
    Builtin("crlf", _TEXT, (_S,), STRING, "With each bare LF turned into CRLF.", text.crlf,
            shapes.after_crlf),

    Builtin("extract_all", _LIST, (_S, _PATTERN), LIST, "What `extract` gives for each match in turn.",
            patterns.extract_all, lambda *both: shapes.after_extracting(*both).filled(), growth=max),
    Builtin("count", _LIST, (_ITEMS,), INT, "The number of items.", len, range=Range(0, 2**31)),
    Builtin("any", _LIST, (_ITEMS,), STRING, "On the left of a test: some item passes it."),
    Builtin("all", _LIST, (_ITEMS,), STRING, "On the left of a test: no item fails it."),
    Builtin("lines", _SOURCE, (Parameter("path", constant=True),), LIST,
            "The lines of a file in the project, as a constant list. Empty lines are left out."),

    Builtin("int", _CONVERSION, (_S,), INT,
            "Decimal digits with an optional minus, capped at 10^15 either way; 0 for anything else.",
            numbers.to_int, range=Range(-INT_CEILING, INT_CEILING)),
    Builtin("string", _CONVERSION, (Parameter("i", INT),), STRING, "In decimal.", numbers.to_string,
            shapes.INTEGER),
    Builtin("version", _CONVERSION, (_S,), VERSION,
            "The first run of dotted numbers; without one, every comparison is false.", numbers.to_version),

    Builtin("base64", _CODEC, (_S,), STRING, "Standard alphabet, padded, on one line.", codecs.base64,
            shapes.after_base64, growth=lambda size: size * 4 // 3),
    Builtin("base64_decode", _CODEC, (_S,), STRING,
            "Needs the standard alphabet and padding; skips line breaks.", codecs.base64_decode),
    Builtin("hex", _CODEC, (_S,), STRING, "Two lower-case digits per byte.", codecs.hex_encode,
            shapes.after_hex, growth=lambda size: size * 2),
    Builtin("hex_decode", _CODEC, (_S,), STRING, "Needs pairs of digits, in either case.", codecs.hex_decode),
    Builtin("url_encode", _CODEC, (_S,), STRING,
            "Percent-encodes all but letters, digits and -_.!~*'().", codecs.url_encode,
            shapes.after_url_encoding),
    Builtin("url_decode", _CODEC, (_S,), STRING,
            "Decodes %XX and leaves + alone; fails on a malformed escape.", codecs.url_decode),
    Builtin("html_decode", _CODEC, (_S,), STRING, "With references such as `&amp;` and `&#39;` decoded.",
            codecs.html_decode),
    Builtin("json_escape", _CODEC, (_S,), STRING, "What stands between the quotes of `s` as a JSON string.",
            codecs.json_escape, shapes.after_json_escaping),
    Builtin("pack_int", _CODEC,
            (Parameter("i", INT), Parameter("size", INT, constant=True, bounds=Range(1, 8)), _ORDER), STRING,
            'The lowest `size` bytes of `i`; the order is "big", the default, or "little".',
            numbers.pack_int, shapes.after_packing),
    Builtin("unpack_int", _CODEC, (_S, _ORDER), INT,
            "The unsigned number in up to 6 bytes; 0 for more.", numbers.unpack_int,
            range=Range(0, 2 ** (8 * numbers.UNPACKED_BYTES) - 1)),
    _digest("md5", "MD5", 32),
    _digest("sha1", "SHA-1", 40),
    _digest("sha256", "SHA-256", 64),
    _digest("sha512", "SHA-512", 128),
    Builtin("hmac_sha256", _CODEC, (Parameter("key"), Parameter("message")), STRING,
            "HMAC-SHA-256 in lower-case hex.", codecs.hmac_sha256, shapes.digest(64)),
    Builtin("favicon_hash", _CODEC, (_S,), INT,
            "The signed MurmurHash3 by which search engines index icons.", codecs.favicon_hash,
            range=Range(-(2**31), 2**31 - 1)),

    Builtin("random_int", _RANDOM, (Parameter("low", INT, True), Parameter("high", INT, True)), INT,
            "At least `low` and less than `high`. Only in a `let`.",
            range=lambda low, high: Range(low, high - 1)),
    Builtin("random_string", _RANDOM,
            (Parameter("n", INT, constant=True, bounds=Range(1, limits.RANDOM_STRING_LENGTH)),
             Parameter("alphabet", constant=True, optional=True, format=Format.ALPHABET)),
            STRING, "`n` characters of an ASCII alphabet, by default a to z. Only in a `let`.",
            shape=shapes.after_drawing, growth=lambda n, *_: n),

    Builtin("callback_host", _CALLBACK, None, STRING, "A host name at which the scanner notices contact.",
            shape=shapes.CALLBACK_HOST),
    Builtin("callback_url", _CALLBACK, None, STRING, '"http://" followed by `callback_host`.',
            shape=shapes.joined([shapes.of_constant(b"http://"), shapes.CALLBACK_HOST])),
    Builtin("called_back", _CALLBACK,
            (Parameter("protocol", constant=True, optional=True, choices=("dns", "http")),), BOOL,
            'Whether the target contacted the callback host, optionally by "dns" or "http".'),
    Builtin("callback_request", _CALLBACK, None, STRING,
            "The HTTP request that the target sent to the callback host. The step waits for one."),
    Builtin("callback_address", _CALLBACK, None, STRING,
            "The IP address that `callback_request` came from. The step waits for one."),

    Builtin("request_path", _TEST, None, STRING, "In a reply: the path as received, without the query."),
    Builtin("request_query", _TEST, None, STRING, "In a reply: the text after `?`, not decoded."),
    Builtin("request_body", _TEST, None, STRING, "In a reply: the body; for tcp, all that was sent."),
    Builtin("request_turn", _TEST, None, INT,
            "In a reply: which `read` of a dialogue is waiting, counted from 1; otherwise 0.",
            range=Range(0, 2**31)),
    Builtin("request_header", _TEST, (_NAME,), STRING, "In a reply: the first value of a request header."),
    Builtin("file", _TEST, (Parameter("path", constant=True, format=Format.RELATIVE_PATH),), STRING,
            "In a test: the bytes of a file beside or below the rule."),
)
# fmt: on

BUILTINS: Mapping[str, Builtin] = {builtin.name: builtin for builtin in _TABLE}
# What a step can read of a callback. Each makes it wait for one.
CALLBACK_DETAILS = ("callback_request", "callback_address")
CALLBACK_READERS = ("called_back", *CALLBACK_DETAILS)
# What a request carries so that the target can call back.
CALLBACK_DESTINATIONS = ("callback_host", "callback_url")
CALLBACK_BUILTINS = (*CALLBACK_DESTINATIONS, *CALLBACK_READERS)
RANDOM_BUILTINS = tuple(builtin.name for builtin in _TABLE if builtin.group is Group.RANDOM)
# Their first argument is a header's name.
NAMED_HEADER_READERS = ("header", "header_values", "header_all", "has_header")
# A rule cannot define these names. Any other name of its own wins over a built-in, so no new row breaks it.
RESERVED_NAMES = frozenset(
    """
    status body title content_type elapsed headers target_url target_scheme target_host target_hostname
    target_port callback_host callback_url request_path request_query request_body
    """.split()  # noqa: SIM905
)
