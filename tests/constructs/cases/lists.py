"""Lists from a response, and the built-ins for binary protocols and encodings."""

import hashlib
import hmac

from tests.constructs.model import NOT_ON_XRAY, Sent, as_bytes, match, reply, request, rule, values

WORDS = "extract_all(body, `<([^<>]*)>`)"
EVERY_BYTE = bytes(range(256))


def items(name, expression, answer, expected, other="", refused=NOT_ON_XRAY):
    """The list must hold exactly these items; the walks and the reports have cases of their own."""
    options = ", ".join('"' + "".join(f"\\x{byte:02x}" for byte in as_bytes(item)) + '"' for item in expected)
    tests = [f"count({expression}) == {len(expected)}", f"all({expression}) in [{options}]"]
    tests += [f"any({expression}) == {option}" for option in options.split(", ")]
    return match(name, " and ".join(tests), answer, other, refused=refused)


def quantified(name, test, fires, silent):
    return match(name, test.replace("()", f"({WORDS})"), fires, silent, refused=NOT_ON_XRAY)


def hashed(name, expression, function, **more):
    rows = [(body, function(body)) for body in (b"a,b", b"", EVERY_BYTE)]
    return values(name, expression, *rows, **more)


def posts(name, expression, body, sent, **more):
    """A value that may hold any byte is checked where it is sent."""
    steps = (
        'http a { GET "/" capture text? = body } '
        f'http b {{ POST "/b" body: "=" + {expression} match status == 200 }}'
    )
    requests = ["GET /", Sent("POST /b", body=b"=" + sent)]
    return rule(name, steps, reply(body), {"/": reply(body)}, requests, **more)


def packs(name, arguments, number, sent):
    expression = f"pack_int(int(text) - 1000, {arguments})"
    return posts(name, expression, str(number + 1000), sent)


CASES = [
    items("extract-all", WORDS, "x<a> <b,c><>y<{{d}}><a>", ["a", "b,c", "{{d}}", "a"], "<a>"),
    items("extract-all-whole", "extract_all(body, `[0-9]*`)", "a12b3", ["12", "3"]),
    items("extract-all-bytes", WORDS, b"<\xff\x00><\xc3\xa9\n>", [b"\xff\x00", "é\n"]),
    items("extract-all-anchored", "extract_all(body, `(?m)^a(.)`)", "a1a2\na3", ["1", "3"]),
    items(
        "header-all",
        'header_all("set-cookie")',
        reply("", "Set-Cookie: a=1; Path=/", "X-Set-Cookie: c", "Set-Cookie: b=2,3"),
        ["a=1; Path=/", "b=2,3"],
        refused={},
    ),
    items(
        "json-all",
        'json_all(".users[].name")',
        r'{"users": [{"name": "a b+%41"}, 3, {"name": 7}, {"name": ""}, {}, {"name": "é\"\n"}]}',
        ["a b+%41", "7", 'é"\n'],
        '{"users": "text"}',
    ),
    items(
        "json-all-nested", 'json_all(".[][]")', '[[true], {"a": 1}, ["b", null]]', ["true", "b"], "no JSON"
    ),
    quantified("count-none", "count() == 0", "<>", "<a>"),
    quantified("all-of-none", 'all() == "a"', "", "<b>"),
    quantified("any-differs", 'any() != "a"', "<a><b>", "<a><a>"),
    quantified("any-contains", 'any() contains "\\x11"', "<a><b\x11>", "<a\x10>"),
    quantified("any-contains-nothing", 'any() contains ""', "<a>", ""),
    quantified("any-spans-no-items", 'any() contains "ab"', "<cab>", "<a><b>"),
    quantified("any-not-icontains", 'any() not icontains "httpÉ"', "<HTTPé><http>", "<HTTPé><a httpÉ>"),
    quantified("all-icontains", 'all() icontains "Ki-z"', "<kI-Z><a\u212a\u0130-z>", "<ki-z><ki\rz>"),
    quantified("all-startswith", 'all() startswith "a"', "<ab><a>", "<ab><ba>"),
    quantified("any-endswith", 'any() endswith "a"', "<ab><ba>", "<ab>"),
    quantified("any-not-in", 'any() not in ["a", "b"]', "<a><c>", "<a><b>"),
    quantified("any-contains-all", 'any() contains all ["a", "b"]', "<c><ba>", "<a><b>"),
    quantified("all-contains-all", 'all() contains all ["a", "b"]', "<ab><ba>", "<ab><b>"),
    quantified("all-contains-any", 'all() contains any ["a", "b"]', "<a><b>", "<a><c>"),
    quantified("any-computed", "any() == substr(body, 0, 1)", "b<a><b>", "c<a><b>"),
    quantified("any-matches", "any() matches `^a.\\\\$`", '<b><a"\\>', '<ba"\\><a>'),
    quantified("all-matches", "all() matches `(?i)^\\(?<?a{2}$`", "<aA><(aa>", "<aa><a>"),
    match("any-constant-list", 'any(["a", "b"]) == body', "b", "c"),
    rule(
        "list-in-a-later-step",
        f'http a {{ GET "/" capture words = {WORDS} }} '
        'http b { GET "/\\(count(words))" match any(words) == body }',
        {"/": reply("<x><y>"), "/2": reply("y")},
        {"/": reply("<x><y>"), "/2": reply("z")},
        ["GET /", "GET /2"],
        refused=NOT_ON_XRAY,
    ),
    rule(
        "pattern-on-captured-items",
        f'http a {{ GET "/" capture words = {WORDS} }} http b {{ GET "/b" match any(words) matches `^y` }}',
        {"/": reply("<x><y>")},
        {"/": reply("<x>")},
        ["GET /", "GET /b"],
        refused=NOT_ON_XRAY,
    ),
    *hashed("sha512", "sha512(body)", lambda body: hashlib.sha512(body).hexdigest()),
    *hashed(
        "hmac",
        'hmac_sha256(body, "text")',
        lambda body: hmac.new(body, b"text", "sha256").hexdigest(),
    ),
    *values(
        "html-decode",
        "html_decode(body)",
        ("a&amp;b&#39;&#x41;&eacute", "a&b'Aé"),
        ("&amp;lt; &xyz; &#0;&#", "&lt; &xyz; \ufffd&#"),
    ),
    posts(
        "json-escape",
        "json_escape(text)",
        'a"\\\n\x1f%22+é\x7f',
        'a\\"\\\\\\u000A\\u001F%22+é\x7f'.encode(),
    ),
    packs("pack-int", "2", 258, b"\x01\x02"),
    packs("pack-int-wraps", "1", 257, b"\x01"),
    packs("pack-int-negative", '3, "little"', -2, b"\xfe\xff\xff"),
    packs("pack-int-wide", '8, "big"', 2**40 + 1, b"\x00\x00\x01\x00\x00\x00\x00\x01"),
    packs("pack-int-wide-negative", '7, "little"', -2, b"\xfe" + b"\xff" * 6),
    *values(
        "unpack-int",
        "unpack_int(body)",
        (b"\x01\x02", 258),
        (b"\xff" * 6, 2**48 - 1),
        (b"\x01" * 7, 0),
        (b"", 0),
    ),
    *values(
        "unpack-int-little",
        'unpack_int(body, "little")',
        (b"\x01\x02\x00", 513),
        (b"\x01" * 7, 0),
    ),
    request(
        "form",
        'POST "/" form: { "a b": text + "&=", "n": [1, 2] }',
        Sent("POST /", {"Content-Type": "application/x-www-form-urlencoded"}, "a%20b=v%26%3D&n=1&n=2"),
        'let text = random_string(1, "v")',
    ),
    request(
        "json-body",
        'POST "/" json: { "a": text + "\\"", "b": { "c": [1, 0.5, true, null] } }',
        Sent("POST /", {"Content-Type": "application/json"}, '{"a":"v\\"","b":{"c":[1,0.5,true,null]}}'),
        'let text = random_string(1, "v")',
    ),
]
