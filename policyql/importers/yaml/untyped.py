"""What Go makes of a scalar that it reads with no type in view, and then prints: `0123` is "83"."""

import re

from policyql.importers.yaml.document import Scalar

_WORDS = {
    **dict.fromkeys(("True", "TRUE"), "true"),
    **dict.fromkeys(("False", "FALSE"), "false"),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), "+Inf"),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), "-Inf"),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), "NaN"),
}
_WHOLE = r"[-+]?(?:[1-9][0-9]*|0[xX][0-9A-Fa-f]+|0[oO][0-7]+|0[bB][01]+)"
_OCTAL = r"[-+]?0[0-7]*"
_FLOAT = r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
_DATE = r"([0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01]))(?:[Tt]([0-9]{2}:[0-9]{2}:[0-9]{2})Z)?"
_LONGEST_NUMBER = 400


def as_printed(scalar: Scalar) -> Scalar:
    if not scalar.plain or (text := _printed(scalar)) == scalar.text:
        return scalar
    return Scalar(text, False, scalar.span, scalar.source)


def as_json(scalar: Scalar) -> str | bool | int | float | None:
    """The value that Go writes when it puts the scalar into JSON."""
    if not scalar.plain:
        return scalar.text
    if scalar.is_null:
        return None
    if date := re.fullmatch(_DATE, scalar.text):
        return f"{date[1]}T{date[2] or '00:00:00'}Z"
    text = _printed(scalar)
    if text in ("true", "false"):
        return text == "true"
    if len(text) > _LONGEST_NUMBER or not re.fullmatch(_FLOAT, text):
        return scalar.text
    return float(text) if "." in text or "e" in text.lower() else int(text)


def _printed(scalar: Scalar) -> str:
    text = scalar.text
    if scalar.is_null:
        return ""
    if text in _WORDS or text[0] not in "0123456789+-." or len(text) > _LONGEST_NUMBER:
        return _WORDS.get(text, text)
    if date := re.fullmatch(_DATE, text):
        return f"{date[1]} {date[2] or '00:00:00'} +0000 UTC"
    digits = text.replace("_", "")
    is_octal = re.fullmatch(_OCTAL, digits)
    if is_octal or re.fullmatch(_WHOLE, digits):
        number = int(digits, 8 if is_octal else 0)
        if -(2**63) <= number < 2**64:
            return str(number)
    if re.fullmatch(_FLOAT, digits):
        from decimal import Decimal

        fraction = Decimal(repr(float(digits)))
        return f"{fraction.normalize():f}" if fraction.is_finite() else text
    return text
