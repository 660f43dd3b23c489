"""Expressions that are hard to lower to CEL. They run on both scanners."""

from policyql.evaluator import Answer

EVERY_BYTE = bytes(range(256))


def headers(*lines):
    return Answer(
        headers=tuple((name.decode(), value) for name, _, value in (x.partition(b": ") for x in lines))
    )


# A condition, an answer on which it holds, and one on which it does not.
CONDITIONS = [
    (r'body contains "\xff\x00"', b"a\xff\x00", "ÿ\0"),
    ('body icontains "ÉCOLE"', "école", "ecole"),
    ('body endswith "a.$"', "xa.$", "a.$\n"),
    (r'body endswith "\xfe"', b"a\xfe", b"a\xff"),
    ('lower(body) contains "ok"', "O\u212a", "o k"),
    ('lower(body) contains "OK" or body == "x"', "x", "OK"),
    ('lower(body) == "é.i"', "É.İ", "Éxi"),
    ('lower(body) in ["a", "b"]', "B", "ab"),
    ("lower(body) matches `^[^a]+$`", "BC", "BA"),
    ('lower(extract(body, `[A-Z]+`)) + "!" == "ab!"', "xABx", "xACx"),
    ('title == "a &amp; b"', "<TITLE x>\n a &amp; b\v</title><title>c</title>", "<title>a & b</title>"),
    ('trim(body) == "\\u{a0}a"', "\t\u00a0a \n", " a"),
    ('header("X-A") == "1"', headers(b"x-a: 1", b"X-A: 2"), headers(b"X-A: 2", b"X-A: 1")),
    (r'header("X!A") == "\xff +"', headers(b"X!A: \xff +"), headers(b"X!A: \xfe +")),
    ('not header("X-A") contains "1"', headers(), headers(b"X-A: 1")),
    ('header_values("X-A") contains "2"', headers(b"X-A: 1", b"X-A: 2"), headers()),
    ('header_values("X-A") matches `^$`', headers(), headers(b"X-A: 1")),
    ("int(body) == 1000000000000000", "9" * 30, "+1000000000000000"),
    ("int(body) + 7 == 0", "-" + "0" * 20 + "7", "-7\n"),
    ('version(body) != version("1.2")', "v1.2.1-rc", "none"),
    ('version(body) >= version("1.0.2")', "1.0.02k", "1." + "9" * 19),
    (r'substr(body, 1, 2) == "\xa9a"', "éab", "é"),
    ('substr(body, 3, status - 200) == ""', "abcd", Answer(201, body=b"abcd")),
    ("length(body) == 2", "é", "éa"),
    (r'replace(body, header("X-A"), "-") == "\xffa"', b"\xffa", b"\xff"),
    ('base64_decode(body) == "a"', "Y\r\nQ==", "YQ"),
    ('hex_decode(body) == ""', "abc", "AB"),
    ('url_decode(body) == "a+ "', "a+%20", "a+ %"),
    ('extract(body, `a(b)?`) == ""', "a ab", "ab"),
]
# Of a capture `x`.
FUNCTIONS = [
    "url_encode(x)",
    "crlf(x)",
    "upper(x)",
    "hex(x)",
    "sha1(x)",
    "string(favicon_hash(x))",
    "x + target_url",
]
# A path, and the value of `x` in it.
PATHS = [
    (r'"/a?q=\(x)&é"', EVERY_BYTE),
    (r'"/a/\(x)/|"', EVERY_BYTE.replace(b"?", b"")),
    (r'"/a/\(x)"', b"../%2e"),
    ("x", b"//other.test/a"),
    (r'"\(x)/a"', b"@other.test"),
    (r'"\(x)/a"', b""),
]
