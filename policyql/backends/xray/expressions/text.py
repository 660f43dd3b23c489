"""PolicyQL's functions on values, in CEL. Where xray's own differs at an edge, the edge is handled first."""

from collections.abc import Sequence
from functools import cache

from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.regexp2 import GROUP, or_empty
from policyql.functions import codecs, shapes, text
from policyql.functions.numbers import INT_CEILING, UNPACKED_BYTES, VERSION_PART_DIGITS
from policyql.functions.shapes import ALPHANUMERIC, LOWER_CASE_LETTERS, made_of

SPACE = r"\t-\r "
_UNRESERVED = frozenset(ALPHANUMERIC + b"-_.~")
_HEX_DIGITS = "0123456789abcdef"
_VERSION_PART = f"[0-9]{{1,{VERSION_PART_DIGITS}}}"
_VERSION = rf"{_VERSION_PART}(?:\.{_VERSION_PART})*"
_EMPTY = cel.string("")
# For the few hundred single bytes and escapes that are replaced.
_short_constant = cache(cel.data)


def matches(pattern: str, subject: Cel) -> Cel:
    return cel.method(cel.string(pattern), "bmatches" if subject.kind == "bytes" else "matches", subject)


def group_of(pattern: str, subject: Cel) -> Cel:
    """The pattern must match every text and always set `GROUP`."""
    function = "bsubmatch" if subject.kind == "bytes" else "submatch"
    return cel.index(cel.method(cel.string(pattern), function, subject), GROUP)


def whole_or_empty(pattern: str, subject: Cel) -> Cel:
    return group_of(or_empty(rf"^(?P<{GROUP}>{pattern})\z"), subject)


def replace_each(subject: Cel, pairs: Sequence[tuple[bytes, bytes]]) -> Cel:
    """Each pair is an ASCII text that is not empty, and the ASCII text to put for it."""
    if not pairs:
        return subject
    replaced = cel.as_string(subject)
    for old, new in pairs:
        replaced = cel.call("replaceAll", "string", replaced, _short_constant(old), _short_constant(new))
    known = made_of(subject.shape.alphabet.union(*(new for _, new in pairs)))
    return replaced.knowing(known._replace(valid_utf8=known.valid_utf8 or subject.shape.valid_utf8))


def replace(subject: Cel, old: Cel, new: Cel) -> Cel:
    known = shapes.after_replacing(subject.shape, old.shape, new.shape)
    replaced = cel.call("replaceAll", "string", *map(cel.as_string, (subject, old, new))).knowing(known)
    return cel.choice(cel.is_present(old), replaced, cel.as_string(subject))


def crlf(subject: Cel) -> Cel:
    if isinstance(subject.constant, bytes):
        return cel.data(text.crlf(subject.constant))
    if not subject.shape.may_hold(b"\n"):
        return subject
    undo_crlf = [(b"\r\n", b"\n")] if subject.shape.may_hold(b"\r") else []
    return replace_each(subject, [*undo_crlf, (b"\n", b"\r\n")])


def length(subject: Cel) -> Cel:
    return cel.call("size", "int", subject if subject.shape.is_ascii else cel.as_bytes(subject))


def upper(subject: Cel) -> Cel:
    return cel.call("upper", "string", cel.as_string(subject))


def lower_ascii(subject: Cel) -> Cel:
    """xray has no `lower`."""
    capitals = [letter for byte in sorted(subject.shape.alphabet) if (letter := bytes([byte])).isupper()]
    lowered = replace_each(subject, [(letter, letter.lower()) for letter in capitals])
    return lowered.knowing(shapes.after_lowering(subject.shape))


def substr(subject: Cel, start: Cel, count: Cel) -> Cel:
    """xray's may count characters, so other text goes through hex; and it fails on an empty range."""
    inside = isinstance(start.constant, int) and start.constant < subject.shape.least_length
    in_range = cel.all_of(
        _at_least(start, 0),
        _at_least(count, 1),
        cel.TRUE if inside else cel.relation(start, "<", length(subject)),
    )
    if subject.shape.is_ascii:
        piece = cel.call("substr", "string", cel.as_string(subject), start, count)
    else:
        digits = cel.call("substr", "string", hex_encode(subject), _doubled(start), _doubled(count))
        piece = cel.call("hexDecode", "bytes", digits)
    return cel.choice(in_range, piece.knowing(made_of(subject.shape.alphabet, 1)), _EMPTY)


def _at_least(value: Cel, bound: int) -> Cel:
    if isinstance(value.constant, int):
        return cel.TRUE if value.constant >= bound else cel.FALSE
    return cel.relation(value, ">=", cel.number(bound))


def _doubled(value: Cel) -> Cel:
    if isinstance(value.constant, int):
        return cel.number(min(value.constant, 2**31) * 2)
    return cel.arithmetic(value, "*", cel.number(2))


def to_int(subject: Cel) -> Cel:
    """CEL's `int` fails on what is not a number, and on overflow."""
    subject = cel.as_string(subject)
    if shapes.is_small_number(subject.shape):
        return cel.call(
            "int", "int", cel.concat([cel.string("0"), subject]) if subject.shape.may_be_empty else subject
        )
    result = cel.number(0)
    if subject.shape.may_hold(b"-"):
        result = cel.choice(matches(r"^-[0-9]+\z", subject), cel.number(-INT_CEILING), result)
    result = cel.choice(matches(r"^[0-9]+\z", subject), cel.number(INT_CEILING), result)
    return cel.choice(matches(r"^-?0*[0-9]{1,15}\z", subject), cel.call("int", "int", subject), result)


def to_string(value: Cel) -> Cel:
    return cel.call("string", "string", value)


def is_version(dotted: Cel) -> Cel:
    """Whether dotted numbers can be compared as they are: there is one, and none is too long."""
    if dotted.shape.has_numbers_within(VERSION_PART_DIGITS):
        return cel.is_present(dotted)
    return matches(rf"^{_VERSION}\z", dotted)


def to_version(subject: Cel) -> Cel:
    if subject.shape.has_numbers_within(VERSION_PART_DIGITS):
        return cel.as_string(subject)

    def pattern(opening: str) -> str:
        return rf"^[^0-9]*{opening}{_VERSION})(?!\.?[0-9])"

    version = group_of(or_empty(pattern(f"(?P<{GROUP}>")), subject).knowing(shapes.DOTTED_NUMBERS)
    # Some engines compile the pattern of `matches` in a dialect that has no `(?P<`.
    return version._replace(presence=matches(pattern("(?:"), subject))


def base64(subject: Cel) -> Cel:
    return cel.call("base64", "string", subject)


def base64_decode(subject: Cel) -> Cel:
    """xray's also takes unpadded and URL-safe text, and fails on the rest."""
    joined = replace_each(subject, [(end, b"") for end in (b"\r", b"\n") if subject.shape.may_hold(end)])
    digit = "[A-Za-z0-9+/]"
    valid = whole_or_empty(f"(?:{digit}{{4}})*(?:{digit}{{2}}==|{digit}{{3}}=)?", joined)
    return cel.call("base64Decode", "string", valid)


def hex_encode(subject: Cel) -> Cel:
    return cel.call("hex", "string", subject).knowing(shapes.after_hex(subject.shape))


def hex_decode(subject: Cel) -> Cel:
    return cel.call("hexDecode", "bytes", whole_or_empty("(?:[0-9A-Fa-f]{2})*", subject))


def percent_encode(subject: Cel, kept: frozenset[int]) -> Cel:
    """Encodes each byte that is not `kept`, by whichever way takes fewer replacements."""
    alphabet = subject.shape.alphabet
    # `%` goes first when encoding and last when restoring, so that no text is handled twice.
    unsafe = sorted(alphabet - kept, key=lambda byte: (byte != ord("%"), byte))
    if not unsafe:
        return subject
    spared = sorted(alphabet & kept - _UNRESERVED, key=lambda byte: (byte == ord("%"), byte))
    if subject.shape.is_ascii and len(unsafe) <= len(spared):
        encoded = replace_each(subject, [(bytes([byte]), b"%%%02X" % byte) for byte in unsafe])
    else:
        # `urlencode` writes a space as `+`, and also encodes the spared bytes.
        pairs = [(b"+", b"%20")] if ord(" ") in alphabet else []
        pairs += [(b"%%%02X" % byte, bytes([byte])) for byte in spared]
        encoded = replace_each(cel.call("urlencode", "string", subject), pairs)
    known = made_of((alphabet & kept).union(b"%0123456789ABCDEF"), subject.shape.least_length)
    return encoded.knowing(known._replace(stray_percent=ord("%") in kept and subject.shape.stray_percent))


def url_encode(subject: Cel) -> Cel:
    return percent_encode(subject, _UNRESERVED.union(b"!*'()"))


def mend_escapes(subject: Cel) -> Cel:
    """Encodes every `%` if one is stray. CEL cannot single that one out."""
    mended = cel.choice(_has_stray_percent(subject), replace_each(subject, [(b"%", b"%25")]), subject)
    return mended.knowing(
        mended.shape._replace(first=subject.shape.first, least_length=subject.shape.least_length)
    )


def _has_stray_percent(subject: Cel) -> Cel:
    return matches("%(?![0-9A-Fa-f]{2})", subject) if subject.shape.stray_percent else cel.FALSE


def url_decode(subject: Cel) -> Cel:
    """xray's takes `+` for a space, and fails on a malformed escape."""
    protected = replace_each(subject, [(b"+", b"%2B")]) if subject.shape.may_hold(b"+") else subject
    return cel.choice(_has_stray_percent(subject), _EMPTY, cel.call("urldecode", "string", protected))


def html_decode(subject: Cel) -> Cel:
    return cel.call("htmlUnescape", "string", subject) if subject.shape.may_hold(b"&") else subject


def json_escape(subject: Cel) -> Cel:
    # The backslash goes first, since every escape brings one.
    special = [bytes([byte]) for byte in (*b'\\"', *range(0x20)) if byte in subject.shape.alphabet]
    return replace_each(subject, [(each, codecs.json_escape(each)) for each in special])


def pack_int(number: Cel, size: Cel, order: Cel | None = None) -> Cel:
    """xray cannot write a number in hex, so each digit is looked up.

    In two's complement, a negative number has the digits of `-1 - number`, each taken from 15.
    """
    assert isinstance(size.constant, int), "the checker admits only a constant size"
    positions = range(size.constant) if _is_little_endian(order) else reversed(range(size.constant))
    places = [16 ** (2 * position + half) for position in positions for half in (1, 0)]

    def in_hex(value: Cel, digits: str) -> Cel:
        shifted = [value if place == 1 else cel.arithmetic(value, "/", cel.number(place)) for place in places]
        offsets = [cel.arithmetic(each, "%", cel.number(16)) for each in shifted]
        return cel.concat(
            [cel.call("substr", "string", cel.string(digits), at, cel.number(1)) for at in offsets]
        )

    complement = in_hex(cel.arithmetic(cel.number(-1), "-", number), _HEX_DIGITS[::-1])
    return cel.call(
        "hexDecode", "bytes", cel.choice(_at_least(number, 0), in_hex(number, _HEX_DIGITS), complement)
    )


def unpack_int(subject: Cel, order: Cel | None = None) -> Cel:
    """xray's manual does not say what `toUintString` gives for no bytes."""
    fits = cel.all_of(
        cel.is_present(subject), cel.relation(length(subject), "<=", cel.number(UNPACKED_BYTES))
    )
    direction = cel.string("<" if _is_little_endian(order) else ">")
    decimal = cel.call("toUintString", "string", cel.as_string(subject), direction)
    return cel.choice(fits, cel.call("int", "int", decimal), cel.number(0))


def _is_little_endian(order: Cel | None) -> bool:
    return order is not None and order.constant == b"little"


def hmac_sha256(key: Cel, message: Cel) -> Cel:
    return cel.call("hmacSha", "string", message, cel.as_string(key), cel.string("sha256"))


def md5(subject: Cel) -> Cel:
    return cel.call("md5", "string", subject)


def sha(algorithm: str, subject: Cel) -> Cel:
    return cel.call("sha", "string", subject, cel.string(algorithm))


def favicon_hash(subject: Cel) -> Cel:
    return cel.call("faviconHash", "int", subject)


def or_else(subject: Cel, fallback: Cel) -> Cel:
    return cel.choice(cel.is_present(subject), subject, fallback)


def has_all_letters(alphabet: bytes) -> bool:
    return all(letter in alphabet for letter in LOWER_CASE_LETTERS)


def random_string(count: int, alphabet: bytes) -> Cel:
    """Lower-case letters will do for any alphabet that has them all."""
    if count < 1:
        return _EMPTY
    if has_all_letters(alphabet):
        known = made_of(LOWER_CASE_LETTERS, count)
        return cel.call("randomLowercase", "string", cel.number(count)).knowing(known)
    position = cel.call("randomInt", "int", cel.number(0), cel.number(len(alphabet)))
    one = cel.call("substr", "string", cel.data(alphabet), position, cel.number(1))
    return cel.concat([one.knowing(made_of(alphabet, 1))] * count)
