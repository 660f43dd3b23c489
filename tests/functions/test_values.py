"""The edge cases that the language reference pins."""

import pytest

from policyql.functions.paths import encode_request_target
from policyql.functions.table import BUILTINS
from tests.support import rule_with, typed_rule


@pytest.mark.parametrize(
    "claim",
    [
        r'length("é\xff") == 3',
        r'lower("ÀΣİ\xff") == "àσi\u{fffd}" and upper("ßéᾀ") == "ßÉᾈ"',
        r'"STRASSE É" icontains "strasse é"',
        r'trim(" \t\r\na b\u{a0}\n") == "a b\u{a0}"',
        'replace("aaa", "aa", "b") == "ba" and replace("ab", "", "x") == "ab"',
        'substr("abc", 1, 9) == "bc" and substr("abc", 4, 1) == "" and substr("abc", -1, 2) == ""',
        'extract("a1b22", `b(\\d+)`) == "22" and extract("a1", `\\d`) == "1" and extract("a", `a|(b)`) == ""',
        r'extract("é\xff\xfeab", `é(.+)b`) == "\xff\xfea"',
        r'"\xff" matches `^\x{fffd}$` and "a\n" not matches `a$`',
        r'crlf("a\nb\r\n") == "a\r\nb\r\n"',
        'int("-007") == -7 and int(" 5") == 0 and int("+5") == 0 and int("1.5") == 0 and int("") == 0',
        'int("99999999999999999999") == 1000000000000000 and int("00000000000000000001") == 1',
        'version("OpenSSH_7.4p1") == version("7.04.0") and version("2.10") > version("2.9.9")',
        'not version("none") == version("1") and not version("none") != version("1")',
        r'base64("\xff") == "/w==" and base64_decode("YW\r\nI=") == "ab"',
        'base64_decode("YWI") == "" and base64_decode("_w==") == "" and base64_decode("YQ==YQ==") == ""',
        r'hex("\xAB") == "ab" and hex_decode("aB") == "\xab"',
        'hex_decode("abc") == "" and hex_decode("a b ") == ""',
        r"""url_encode("a b+/é\xff-_.!~*'()") == "a%20b%2B%2F%C3%A9%FF-_.!~*'()" """,
        r'url_decode("a+%2f%FF") == "a+/\xff" and url_decode("100%") == ""',
        'md5("") == "d41d8cd98f00b204e9800998ecf8427e" and sha1("a") startswith "86f7e437"',
        'sha256("a") startswith "ca978112"',
        "2 * 1500ms - 1s == 2s and 1m == 60s",
    ],
)  # fmt: skip
def test_constant_expression(claim):
    [match] = typed_rule(rule_with(f'http s {{ GET "/" match {claim} }}')).steps[0].matches
    assert match.condition.value is True


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (b"/a/../%2e//;b", b"/a/../%2e//;b"),
        (b'/a b"#%zz\xc3\xa9{}', b"/a%20b%22%23%25zz%C3%A9%7B%7D"),
        (b'/?a b"#%zz\xc3\xa9{}?\n', b'/?a%20b"%23%zz%C3%A9{}?%0A'),
    ],
)
def test_path_encoding(written, sent):
    assert encode_request_target(written) == sent


@pytest.mark.parametrize(
    ("name", "arguments", "value"),
    [
        ("pack_int", (258, 2), b"\x01\x02"),
        ("pack_int", (-2, 3, b"little"), b"\xfe\xff\xff"),
        ("pack_int", (256, 1), b"\x00"),
        ("unpack_int", (b"\x01\x02",), 258),
        ("unpack_int", (b"\x01\x02", b"little"), 513),
        ("unpack_int", (b"",), 0),
        ("unpack_int", (b"\x01" * 7,), 0),
        (
            "html_decode",
            (b"&lt;&#39;&#x41;&ampx&#128;&#0;&#1;&#9x&nope;\xff",),
            "<'A&x€\ufffd\x01&#9x&nope;".encode() + b"\xff",
        ),
        ("json_escape", (b'"\\\n\x7f\xff',), b'\\"\\\\\\u000A\x7f\xff'),
        # RFC 4231, test case 2.
        (
            "hmac_sha256",
            (b"Jefe", b"what do ya want for nothing?"),
            b"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
    ],
)
def test_codecs(name, arguments, value):
    assert BUILTINS[name].compute(*arguments) == value
