"""CEL's tokens and string literals."""

import re

from policyql.diagnostics import quoted
from policyql.importers.formula import Dialect
from policyql.importers.refusal import malformed
from policyql.importers.yaml.document import to_bytes
from policyql.source import Span

DIALECT = Dialect(
    r"""(?:\s++|//.*+)*+(?:
        (?P<string>
            (?:[bB]?[rR]|[rR][bB])(?:"{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"[^"\n]*+"|'[^'\n]*+')
          | [bB]?(?: "{3}(?:[^\\]|\\[\s\S])*?"{3} | '{3}(?:[^\\]|\\[\s\S])*?'{3}
                   | "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' ))
      | (?P<number>0x[0-9a-fA-F]++u?|[0-9]++(?:\.[0-9]++|u)?)
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*+)
      | (?P<symbol>&&|\|\||[=!<>]=|[-+*/%<>!?:(),.\[\]])
    )?""",
    {
        "||": 1,
        "&&": 2,
        **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "in"), 3),
        **dict.fromkeys(("+", "-"), 4),
        **dict.fromkeys(("*", "/", "%"), 5),
    },
)
_ESCAPE = rb"(?s)\\(?:[xX]([0-9A-Fa-f]{2})|([0-3][0-7]{2})|u([0-9A-Fa-f]{4})|U([0-9A-Fa-f]{8})|(.))"
_SIMPLE_ESCAPES = dict(zip(b"abfnrtv\\?\"'`", b"\a\b\f\n\r\t\v\\?\"'`", strict=True))


def string_value(written: str, span: Span) -> bytes:
    """`"\\xff"` is a character, two bytes long; `b"\\xff"` is one byte."""
    quoted_text = written.lstrip("bBrR")
    prefix = written[: -len(quoted_text)].lower()
    is_bytes, is_raw = "b" in prefix, "r" in prefix
    fence = 3 if quoted_text[:3] in ('"""', "'''") else 1
    content = to_bytes(quoted_text[fence:-fence])

    def unescape(escape: re.Match[bytes]) -> bytes:
        hexadecimal, octal, short, long, other = escape.groups()
        if other and other[0] in _SIMPLE_ESCAPES:
            return bytes([_SIMPLE_ESCAPES[other[0]]])
        if not other:
            code = int(octal, 8) if octal else int(hexadecimal or short or long, 16)
            if is_bytes and not (short or long):
                return bytes([code])
            is_character = code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
            if not is_bytes and is_character:
                return chr(code).encode()
        raise malformed(span, f"CEL has no escape {quoted(escape[0])} here", "write a backslash as `\\\\`")

    return content if is_raw else re.sub(_ESCAPE, unescape, content)
