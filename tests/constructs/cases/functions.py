"""Each built-in function, computed by the scanner from a response.

Digests are the published test vectors, and favicon hashes come from the mmh3 package.
"""

from tests.constructs.model import NOT_ON_XRAY, match, reply, values

DOCUMENT = '{"a": {"b": [7, "x y", true, null, {"z": 1, "c": 2.5}]}, "k-1": "中"}'

CASES = [
    *values("status", "status", (reply(status=201), 201), (reply(status=503), 503)),
    *values(
        "body", "body", ("plain", "plain"), ("", ""), ("a\r\nb\n", "a\r\nb\n"), (b"\x00\xff", b"\x00\xff")
    ),
    *values(
        "title",
        "title",
        ("<title>One</title><title>Two</title>", "One"),
        ("<TITLE lang=en>\n a &amp; b\t</Title>", "a &amp; b"),
        ("<title>never closed", ""),
        ("<title>\xa0中文</title>", "\xa0中文"),
    ),
    *values(
        "content-type",
        "content_type",
        (reply("", "content-type: Text/X; a=b"), "Text/X; a=b"),
        ("<html>", ""),
    ),
    *values(
        "header",
        'header("x-NAME")',
        (reply("", "X-Name: one"), "one"),
        (reply("", "x-name: first", "X-Name: second"), "first"),
        (reply("", "Not-X-Name: a", "X-Name-Too: b", "X_Name: c"), ""),
        (reply("", "X-Name: a, b; c"), "a, b; c"),
    ),
    match(
        "header-values",
        'header_values("Set-Cookie") contains all ["a=1", "b=2"]',
        reply("", "Set-Cookie: a=1", "Set-Cookie: b=2"),
        reply("", "Set-Cookie: a=1", "X-Other: b=2"),
    ),
    match("has-header", 'has_header("X-Empty")', reply("", "x-empty:"), reply("x-empty: 1", "A: x-empty: 1")),
    match("headers", 'headers icontains "x-name: value"', reply("", "X-NAME: value"), "x-name: value"),
    match("elapsed", "elapsed >= 5s and elapsed < 60s", reply(delay=5100), reply()),
    *values(
        "json-number",
        'json(".a.b[0]")',
        (DOCUMENT, "7"),
        ("not json", ""),
        ('{"a": 1}', ""),
        refused=NOT_ON_XRAY,
    ),
    *values(
        "json-text",
        'json(".a.b[1]") + json(`.["k-1"]`)',
        (DOCUMENT, "x y中"),
        ("{}", ""),
        refused=NOT_ON_XRAY,
    ),
    *values(
        "json-other",
        'json(".a.b[2]") + json(".a.b[3]") + json(".a.b[4]")',
        (DOCUMENT, 'true{"c":2.5,"z":1}'),
        ("[]", ""),
        refused=NOT_ON_XRAY,
    ),
    *values("length", "length(body)", ("", 0), ("中a", 4), (b"\xff\x00", 2), ("x" * 1000000, 1000000)),
    *values("lower", "lower(body)", ("AbÉ", "abé"), ("İΣ", "iσ"), (b"A\xff", "a\ufffd"), refused=NOT_ON_XRAY),
    *values("lower-ascii", "lower(extract(body, `[A-Za-z]+`))", ("1AbC", "abc"), ("É", "")),
    match("lower-compared", 'lower(body) == "abé"', "AbÉ", "AbE"),
    *values("upper", "upper(body)", ("aBé", "ABÉ"), ("ß", "ß")),
    *values("trim", "trim(body)", (" \t\r\n\v\fa b\n", "a b"), ("\xa0a\x85", "\xa0a\x85"), (" ", "")),
    *values("replace", 'replace(body, ".", "$1")', ("a.b.", "a$1b$1"), ("ab", "ab")),
    *values(
        "replace-nothing",
        'replace(body, header("X-Old"), "-")',
        ("ab", "ab"),
        (reply("ab", "X-Old: a"), "-b"),
    ),
    *values(
        "substr", "substr(body, 1, 3)", ("abcdef", "bcd"), ("ab", "b"), ("a", ""), ("", ""), ("a中b", "中")
    ),
    *values(
        "substr-computed", "substr(body, status - 201, 2)", (reply("abcd", status=202), "bc"), ("abcd", "")
    ),
    *values(
        "extract-group", r"extract(body, `v(\d+)(x)?`)", ("v1 v22 v333", "1"), ("v", ""), ("\nv07x", "07")
    ),
    *values("extract-whole", r"extract(body, `[a-c]+`)", ("xxabcxa", "abc"), ("x", "")),
    *values("extract-unused-group", r"extract(body, `(a)|b`)", ("ba", ""), ("ab", "a")),
    *values(
        "extract-nested",
        r'extract(extract(header("X-V"), `\((.*)\)`), `\d+`)',
        (reply("", "X-V: 1 (a 23)"), "23"),
        ("(4)", ""),
    ),
    *values(
        "if-else", 'if_else(status == 200, body, "no")', ("a", "a"), (reply("a", status=404), "no"), ("", "")
    ),
    *values("or-else", 'or_else(header("X-A"), body)', (reply("b", "X-A: a"), "a"), ("b", "b"), ("", "")),
    *values("crlf", "crlf(body)", ("a\nb\r\nc\r", "a\r\nb\r\nc\r"), ("\n\n", "\r\n\r\n")),
    *values(
        "int",
        "int(body)",
        ("007", 7),
        ("-12", -12),
        ("1.5", 0),
        ("1000000", 1000000),
        ("5\n", 0),
        ("+5", 0),
        ("", 0),
        ("9" * 30, 10**15),
    ),
    *values("string", "string(status * 5000)", (reply(), "1000000"), (reply(status=201), "1005000")),
    *values("base64", "base64(body)", ("foob", "Zm9vYg=="), (b"\xfb\xff", "+/8="), ("a" * 60, "YWFh" * 20)),
    *values(
        "base64-decode",
        "base64_decode(body)",
        ("Zm9v\r\nYg==", "foob"),
        ("Zm9vYg", ""),
        ("-_8=", ""),
        ("+/8=", b"\xfb\xff"),
    ),
    *values("hex", "hex(body)", (b"\x00\xffA", "00ff41"), ("10", "3130")),
    *values("hex-decode", "hex_decode(body)", ("4a4B", "JK"), ("4a4", ""), ("zz", ""), ("ff", b"\xff")),
    *values(
        "url-encode",
        "url_encode(body)",
        ("a b+/é", "a%20b%2B%2F%C3%A9"),
        ("-_.!~*'()", "-_.!~*'()"),
        (b"\xff", "%FF"),
    ),
    *values(
        "url-decode", "url_decode(body)", ("a%20b+%2f", "a b+/"), ("100%", ""), ("%C3%A9", "é"), ("%zz", "")
    ),
    *values(
        "md5",
        "md5(body)",
        ("abc", "900150983cd24fb0d6963f7d28e17f72"),
        ("", "d41d8cd98f00b204e9800998ecf8427e"),
    ),
    *values(
        "sha1",
        "sha1(body)",
        ("abc", "a9993e364706816aba3e25717850c26c9cd0d89d"),
        ("", "da39a3ee5e6b4b0d3255bfef95601890afd80709"),
    ),
    *values(
        "sha256",
        "sha256(body)",
        ("abc", "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ("", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
    ),
    *values(
        "favicon-hash",
        "favicon_hash(body)",
        (bytes(range(256)), -757223386),
        ("icon", 1355950459),
    ),
    *values(
        "favicon-hash-of-a-full-line",
        "favicon_hash(body)",
        ("a" * 57, 1654473660),
        ("icon", 1355950459),
        habit={"xray": "xray-favicon-hash"},
    )[:1],
]
