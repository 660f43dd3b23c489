"""nuclei's helper functions. Each may also be spelt without its underscores."""

import re
from collections.abc import Callable
from functools import partial

from policyql.diagnostics import quoted
from policyql.functions import codecs
from policyql.functions.http import percent_decode
from policyql.functions.shapes import ALPHANUMERIC, DIGITS, LOWER_CASE_LETTERS
from policyql.importers import patterns
from policyql.importers.formula import FormulaNode
from policyql.importers.nuclei import constants
from policyql.importers.nuclei.java_lookup import lookup_stream
from policyql.importers.nuclei.tokens import signed_token
from policyql.importers.nuclei.values import compare, constant_of, search, text_of
from policyql.importers.nuclei.versions import compare_versions
from policyql.importers.refusal import malformed, unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.calls import BaseCall
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, derived
from policyql.importers.values.kinds import RandomTerm, Term, check_size
from policyql.importers.values.terms import FALSE, all_of, any_of
from policyql.source import Span

_LETTERS = ALPHANUMERIC.translate(None, DIGITS)
_MOST_PIECES = 100
_MANY = 10**9
_SHORTEST_DIGEST = 32
_WITHOUT_SUFFIX = b"(?s)^(.*?)(?:EDGE)?$"


class DslCall(BaseCall):
    def text(self, index: int) -> Term:
        return text_of(self.arguments[index]).term

    def texts(self) -> list[Term]:
        return [text_of(argument).term for argument in self.arguments]

    def constant(self, index: int) -> bytes:
        return constant_of(self.arguments[index], f"this argument of `{self.name}`")

    def count(self, index: int) -> int:
        if not re.fullmatch(rb"-?\d{1,18}", digits := self.constant(index)):
            message = f"`{self.name}` can be imported only with a whole number, not {quoted(digits)}"
            raise unsupported_expression(self.span, message)
        return int(digits)


def _builtin(function: str, call: DslCall) -> Fallible:
    arguments = call.texts()
    if function == "lower" and isinstance(arguments[0], RandomTerm) and len(arguments[0].args) == 1:
        # Without an alphabet of its own, a random string is in lower case already.
        return call.arguments[0]
    return call.applied(function, *arguments)


def _decode(function: str, call: DslCall) -> Fallible:
    return call.decoded(function, call.text(0))


def _searches(operator: str, join: Callable[[list[Term]], Term], call: DslCall) -> Fallible:
    subject, *needles = call.arguments
    return _joined(join, [search(operator, subject, needle, call.span) for needle in needles])


def _equals_any(call: DslCall) -> Fallible:
    subject, *options = map(text_of, call.arguments)
    return _joined(any_of, [compare("==", subject, option, call.span) for option in options])


def _regexes(join: Callable[[list[Term]], Term], call: DslCall) -> Fallible:
    pattern, *subjects = call.arguments
    return _joined(join, [search("matches", subject, pattern, call.span) for subject in subjects])


def _joined(join: Callable[[list[Term]], Term], tests: list[Fallible]) -> Fallible:
    return derived(join([test.term for test in tests]), tests)


def _line_edge(template: bytes, call: DslCall) -> Fallible:
    options = b"|".join(patterns.escape(call.constant(index)) for index in range(1, len(call.arguments)))
    return search("matches", call.arguments[0], Fallible(call.literal(template % options)), call.span)


def _trim(template: bytes, call: DslCall) -> Fallible:
    if not (edge := call.constant(1)):
        return text_of(call.arguments[0])
    if not edge.isascii():
        raise unsupported_expression(call.span, f"`{call.name}` can be imported only for ASCII characters")
    if template is _WITHOUT_SUFFIX and edge == b"/" and call.text(0).is_call("target_url"):
        # It has no final slash.
        return text_of(call.arguments[0])
    pattern = template.replace(b"EDGE", patterns.escape(edge))
    return call.applied("extract", call.text(0), call.literal(pattern))


def _substr(call: DslCall) -> Fallible:
    """nuclei takes a start and an end, and fails beyond the text. A rule takes a start and a length."""
    subject, start = call.text(0), call.count(1)
    length = call.builtin("length", subject)
    end = call.count(2) if len(call.arguments) == 3 else None
    if start < 0 or (end is not None and end < start):
        return FAILED_TEXT
    size = length if end is None else terms.number(end - start, call.span)
    needed = max(start if end is None else end, 1)
    fits = terms.comparison(">=", length, terms.number(needed, call.span), call.span)
    if subject.is_call("md5", "sha1", "sha256") and needed <= _SHORTEST_DIGEST:
        fits = terms.TRUE
    return call.result(call.builtin("substr", subject, terms.number(start, call.span), size), fits)


def _to_number(call: DslCall) -> Fallible:
    digits = call.text(0)
    number = call.whole_number(digits)
    usual = terms.with_defaults(digits)
    if usual.known_text is not None and call.whole_number(usual).ok is FALSE:
        raise unsupported_expression(call.span, f"{quoted(usual.known_text)} is not a whole number")
    if digits.known_text is None and not digits.is_call("string"):
        message = "a number with a fraction, an exponent or a plus sign counts as no number"
        call.draft.note_risk(call.span, message, "on such a number")
    return number


def _url_encode(call: DslCall) -> Fallible:
    subject = call.text(0)
    everything = len(call.arguments) == 2 and call.arguments[1].term.known not in (False, 0)
    if everything or (subject.known_text is not None and not subject.known_text.isascii()):
        return call.result(call.literal(constants.url_encode(call.constant(0), everything)))
    return call.applied("url_encode", subject)


def _url_decode(call: DslCall) -> Fallible:
    subject = call.text(0)
    decoded = call.builtin("url_decode", subject)
    if subject.known_text is not None:
        lenient = percent_decode(subject.known_text)
        return call.result(
            decoded if codecs.url_decode(subject.known_text) == lenient else call.literal(lenient)
        )
    # nuclei leaves a malformed escape as it is, where `url_decode` fails.
    return call.result(terms.or_else(decoded, subject, call.span))


def _random_text(alphabet: bytes, call: DslCall, takes_alphabet: bool = False) -> Fallible:
    """The last, optional argument is the alphabet if `takes_alphabet`, and else characters to avoid."""
    has_size = not call.name.endswith("char")
    size = call.count(0) if has_size else 1
    characters_at = 1 if has_size else 0
    if len(call.arguments) > characters_at and (given := call.constant(characters_at)).strip():
        alphabet = given if takes_alphabet else alphabet.translate(None, given)
    arguments = [terms.number(size, call.span)]
    if not set(alphabet).issuperset(LOWER_CASE_LETTERS):
        arguments.append(call.literal(alphabet))
    elif len(alphabet) > len(LOWER_CASE_LETTERS):
        message = f"`{call.name}` draws lower-case letters only"
        call.draft.note(
            call.span, message, "the original can draw the same values, and every target has them"
        )
    return Fallible(call.draft.random("random_string", call.span, *arguments))


def _random_int(call: DslCall) -> Fallible:
    low = call.count(0) if call.arguments else 0
    high = call.count(1) if len(call.arguments) == 2 else 2**31 - 1
    bounds = terms.number(low, call.span), terms.number(high, call.span)
    return Fallible(call.draft.random("random_int", call.span, *bounds))


def _folded(compute: Callable[..., bytes], call: DslCall) -> Fallible:
    """A function that a rule lacks can still be applied to constants."""
    values = [text.known_text for text in call.texts()]
    if None in values:
        raise unsupported_expression(call.span, f"`{call.name}` can be imported only on constants")
    return call.result(call.literal(compute(call.span, *values)))


def _replace_regex(call: DslCall) -> Fallible:
    if call.text(0).known_text is not None:
        return _folded(constants.replace_regex, call)
    kept = patterns.kept_by_replacing(call.constant(1), call.constant(2))
    if kept is None and (on_one_line := patterns.kept_of_one_line(call.constant(1), call.constant(2))):
        message = "`replace_regex` is applied as if its text were one line"
        call.draft.note_risk(call.span, message, "if it has several, or if nothing of it is left")
        subject, pattern = call.text(0), call.literal(on_one_line)
        return call.result(terms.or_else(call.builtin("extract", subject, pattern), subject, call.span))
    if kept is None:
        message = (
            "`replace_regex` can be imported only where it cuts off an end, or keeps one group of the whole"
        )
        raise unsupported_expression(call.span, message)
    return call.applied("extract", call.text(0), call.literal(kept))


def _hmac(call: DslCall) -> Fallible:
    if call.constant(0).replace(b"-", b"") != b"sha256":
        return _folded(constants.hmac_digest, call)
    return call.applied("hmac_sha256", call.text(2), call.text(1))


def _dec_to_hex(call: DslCall) -> Fallible:
    digits = call.text(0)
    if digits.known_text is not None or not (digits.is_call("string") and digits.args[0].is_call("length")):
        return _folded(constants.dec_to_hex, call)
    padded = call.builtin("hex", call.builtin("pack_int", digits.args[0], terms.number(4, call.span)))
    return call.applied("extract", padded, call.literal(b"^0*(.+)$"))


def _padding(call: DslCall) -> Fallible:
    subject, filler, size, side = call.text(0), call.constant(1), call.count(2), call.constant(3)
    if not filler or size <= 0 or side not in (b"prefix", b"suffix"):
        raise unsupported_expression(
            call.span, "`padding` needs a filler, a length, and `prefix` or `suffix`"
        )
    check_size(size, call.span)
    missing = terms.arithmetic("-", terms.number(size, call.span), call.builtin("length", subject), call.span)
    most = call.literal((filler * (size // len(filler) + 1))[:size])
    added = call.builtin("substr", most, terms.number(0, call.span), missing)
    return call.result(terms.concat([added, subject] if side == b"prefix" else [subject, added], call.span))


def _join(call: DslCall) -> Fallible:
    separator, first, *others = call.texts()
    return call.result(
        terms.concat([first, *(part for other in others for part in (separator, other))], call.span)
    )


def _java_gadget(call: DslCall) -> Fallible:
    url, encoding = call.text(1), call.constant(2)
    scheme = re.match(rb"(https?)://[^@]*$", terms.leaves_of(url)[0].known_text or b"")
    if call.constant(0) != b"dns" or not scheme or encoding.startswith(b"gzip"):
        message = "`generate_java_gadget` can be imported only as a `dns` look-up of a URL, without gzip"
        raise unsupported_expression(call.span, message)
    stream = lookup_stream(scheme[1], url, call.span)
    if encoding == b"raw":
        return call.result(stream)
    if encoding == b"hex":
        return call.applied("hex", stream)
    encoded = call.builtin("base64", stream)
    if encoding == b"base64-raw":
        return call.result(encoded)
    return call.applied("replace", encoded, call.literal(b"+"), call.literal(b"%2B"))


def _jwt(call: DslCall) -> Fallible:
    key = call.text(2) if len(call.arguments) == 3 else call.literal(b"")
    return call.result(signed_token(call.text(0), call.constant(1), key, call.span))


def _count(call: DslCall) -> Fallible:
    if not (sought := call.constant(1)) or not sought.isascii():
        raise unsupported_expression(call.span, "`count` can be imported only for some ASCII text")
    return call.applied(
        "count", call.builtin("extract_all", call.text(0), call.literal(patterns.escape(sought)))
    )


def _piece(call: DslCall) -> Fallible:
    """`index(split(text, separator), n)`, given as those three arguments. It fails if there are too few."""
    separator, position = call.constant(1), call.count(2)
    # nuclei takes a number for the size of the pieces.
    if (
        not separator.isascii()
        or re.fullmatch(rb"|[-+]?[0-9]+", separator)
        or not 0 <= position <= _MOST_PIECES
    ):
        raise unsupported_expression(
            call.span, "`split` can be imported only at ASCII text, for an early piece"
        )
    mark = patterns.escape(separator)
    before = b"(?s)^(?:.*?%b){%d}" % (mark, position)
    has_piece = (
        terms.search("matches", call.text(0), call.literal(before), call.span) if position else terms.TRUE
    )
    piece = call.builtin("extract", call.text(0), call.literal(b"%b(.*?)(?:%b|$)" % (before, mark)))
    return call.result(piece, has_piece)


# By name: the fewest and the most arguments, and the translation.
_FUNCTIONS: dict[str, tuple[int, int, Callable[[DslCall], Fallible]]] = {
    **{name: (1, 1, partial(_builtin, name)) for name in ("md5", "sha1", "sha256", "sha512", "base64")},
    "htmlunescape": (1, 1, partial(_builtin, "html_decode")),
    "hmac": (3, 3, _hmac),
    "dectohex": (1, 1, _dec_to_hex),
    "padding": (4, 4, _padding),
    "generatejwt": (2, 3, _jwt),
    "count": (2, 2, _count),
    "join": (3, _MANY, _join),
    "generatejavagadget": (3, 3, _java_gadget),
    "tolower": (1, 1, partial(_builtin, "lower")),
    "toupper": (1, 1, partial(_builtin, "upper")),
    "trimspace": (1, 1, partial(_builtin, "trim")),
    "hexencode": (1, 1, partial(_builtin, "hex")),
    "replace": (3, 3, partial(_builtin, "replace")),
    "replaceregex": (3, 3, _replace_regex),
    "len": (1, 1, partial(_builtin, "length")),
    "base64decode": (1, 1, partial(_decode, "base64_decode")),
    "hexdecode": (1, 1, partial(_decode, "hex_decode")),
    "urlencode": (1, 2, _url_encode),
    "urldecode": (1, 1, _url_decode),
    "contains": (2, 2, partial(_searches, "contains", any_of)),
    "containsany": (2, _MANY, partial(_searches, "contains", any_of)),
    "containsall": (2, _MANY, partial(_searches, "contains", all_of)),
    "startswith": (2, _MANY, partial(_searches, "startswith", any_of)),
    "endswith": (2, _MANY, partial(_searches, "endswith", any_of)),
    "equalsany": (2, _MANY, _equals_any),
    "linestartswith": (2, _MANY, partial(_line_edge, b"(?m)^(?:%s)")),
    "lineendswith": (2, _MANY, partial(_line_edge, b"(?m)(?:%s)$")),
    "regex": (2, 2, partial(_regexes, any_of)),
    "regexany": (2, _MANY, partial(_regexes, any_of)),
    "regexall": (2, _MANY, partial(_regexes, all_of)),
    "trim": (2, 2, partial(_trim, b"(?s)^[EDGE]*(.*?)[EDGE]*$")),
    "trimleft": (2, 2, partial(_trim, b"(?s)^[EDGE]*(.*)$")),
    "trimright": (2, 2, partial(_trim, b"(?s)^(.*?)[EDGE]*$")),
    "trimprefix": (2, 2, partial(_trim, b"(?s)^(?:EDGE)?(.*)$")),
    "trimsuffix": (2, 2, partial(_trim, _WITHOUT_SUFFIX)),
    "substr": (2, 3, _substr),
    "concat": (0, _MANY, lambda call: call.result(terms.concat(call.texts(), call.span))),
    "tostring": (1, 1, lambda call: text_of(call.arguments[0])),
    "tonumber": (1, 1, _to_number),
    "compareversions": (2, _MANY, lambda call: compare_versions(call.arguments, call.span)),
    "randbase": (1, 2, partial(_random_text, ALPHANUMERIC, takes_alphabet=True)),
    "randchar": (0, 1, partial(_random_text, ALPHANUMERIC, takes_alphabet=True)),
    "randtextalphanumeric": (1, 2, partial(_random_text, ALPHANUMERIC)),
    "randtextalpha": (1, 2, partial(_random_text, _LETTERS)),
    "randtextnumeric": (1, 2, partial(_random_text, DIGITS)),
    "randint": (0, 2, _random_int),
    **{
        name: (count, count, partial(_folded, compute))
        for name, (count, compute) in constants.FUNCTIONS.items()
    },
}
# The rest of nuclei's functions, so that a placeholder that calls one is not mistaken for plain text.
_OTHERS = frozenset(
    (
        "aescbc", "aesgcm", "cookieunsign", "datetime", "deflate", "generatedotnetgadget",
        "getNetworkPort", "gzip", "gzipdecode", "gzipmtime", "htmlescape", "index", "inflate",
        "ipformat", "jarm", "jsonminify", "jsonprettify", "llmprompt", "mmh3", "printdebug", "publicip",
        "randip", "resolve", "rsaencrypt", "sort", "split", "tobool", "totitle", "tounixtime", "uniq",
        "unixtime", "unpack", "waitfor", "xor", "zip", "zlib", "zlibdecode",
    )
)  # fmt: skip


def is_function(name: str) -> bool:
    return (plain := name.replace("_", "")) in _FUNCTIONS or plain in _OTHERS


def call_function(
    formula: FormulaNode, lower: Callable[[FormulaNode], Fallible], draft: RuleDraft, span: Span
) -> Fallible:
    """The value of a call. `lower` translates an argument."""
    name, operands = formula.text.replace("_", ""), formula.operands
    if name == "mmh3" and len(operands) == 1 and _is_call(operands[0], "base64py", 1):
        icon = text_of(lower(operands[0].operands[0]))
        return derived(terms.as_text(terms.call("favicon_hash", span, icon.term)), [icon])
    if name == "index" and len(operands) == 2 and _is_call(operands[0], "split", 2):
        given = [lower(operand) for operand in (*operands[0].operands, operands[1])]
        is_failed = any(argument.ok is FALSE for argument in given)
        return FAILED_TEXT if is_failed else _piece(DslCall("split", given, draft, span))
    if name not in _FUNCTIONS:
        if name not in _OTHERS:
            raise malformed(span, f"nuclei has no function {quoted(formula.text)}")
        raise unsupported_expression(span, f"a rule has no function like `{formula.text}`")
    fewest, most, translate = _FUNCTIONS[name]
    if not fewest <= len(operands) <= most:
        message = f"`{formula.text}` cannot be imported with this number of arguments"
        raise unsupported_expression(span, message)
    arguments = [lower(operand) for operand in operands]
    if any(argument.ok is FALSE for argument in arguments):
        return FAILED_TEXT
    return translate(DslCall(formula.text, arguments, draft, span))


def _is_call(formula: FormulaNode, name: str, arguments: int) -> bool:
    return (
        formula.kind == "call"
        and formula.text.replace("_", "") == name
        and len(formula.operands) == arguments
    )
