"""Sizes and encodings at which scanners give way, and each refusal and habit that no other case meets."""

import gzip
import json
import re

from tests.constructs.model import IS_YES, NO, NOT_ON_XRAY, VARIES, YES, Sent, match, reply, request, rule

# The evaluator is given a response after the client has undone its framing and compression.
ON_THE_WIRE = {"evaluator": "it does not read the wire"}
WORDS = [f"w{number}" for number in range(300)]
COPIES = 'http a { GET "/a" capture text = extract(body, `<(.*)>`) }'


def zipped(text):
    return reply(gzip.compress(text), "Content-Encoding: gzip")


def chunked(*chunks):
    framed = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in (*chunks, b""))
    return reply(framed, "Transfer-Encoding: chunked")


def gbk(text):
    return reply(text.encode("gbk"), "Content-Type: text/html; charset=gbk")


CASES = [
    match("chunked", 'body == "yes"', chunked(b"y", b"es"), chunked(b"yes", b"!"), moot=ON_THE_WIRE),
    match("compressed", 'body == "yes"', zipped(b"yes"), zipped(b"no"), moot=ON_THE_WIRE),
    match(
        "compression-header",
        'has_header("Content-Encoding")',
        zipped(b"yes"),
        YES,
        habit={"nuclei": "nuclei-decompression"},
        moot={"xray": "what it keeps of this header is not known"},
    ),
    rule(
        "verbatim-head",
        'http page { HEAD "/" verbatim: true match has_header("X-A") }',
        reply("", "X-A: a"),
        reply(),
        ["HEAD /"],
        harmless={"nuclei": "nuclei-awaited-body"},
    ),
    rule(
        "every-redirect",
        """http last { GET "/" redirects: true max_redirects: 1 match has_header("X-A") }
        http first { GET "/" match has_header("X-A") }
        condition: last or first""",
        reply("", "X-A: a"),
        reply(),
        ["GET /"],
        ["GET /", "GET /"],
        habit={"nuclei": "nuclei-redirect-lines"},
    ),
    match(
        "charset",
        r'body contains "\xd6\xd0\xce\xc4"',
        gbk("中文"),
        gbk("文中"),
        habit={"nuclei": "nuclei-charset"},
    ),
    request(
        "header-that-frames",
        'POST "/" header "Trailer": "X-A" body: "a"',
        Sent("POST /", {"Trailer": "X-A"}, "a"),
        habit={"nuclei": "nuclei-request-header"},
        moot={"xray": "what it does with this header is not known"},
    ),
    request(
        "body-absent",
        'POST "/" timeout: 15s',
        Sent("POST /", {"Transfer-Encoding": None}),
        habit={"nuclei": "nuclei-empty-body"},
    ),
    request("body-of-a-megabyte", f'POST "/" body: "{"x" * 2**20}"', Sent("POST /", body="x" * 2**20)),
    request(
        "body-of-many-insertions",
        'POST "/" body: "' + "".join(rf"\xff{word}\(upper(text))" for word in WORDS) + '"',
        Sent("POST /", body=b"".join(b"\xff%bV" % word.encode() for word in WORDS)),
        VARIES,
    ),
    request("insertion-of-nothing", r'GET "/a\(substr(text, 0, 0))"', "GET /a", VARIES),
    match("many-needles", f"body contains any {json.dumps(WORDS)}", "a w299", "w"),
    rule(
        "many-attempts",
        f'http a for word in {json.dumps(WORDS[:60])} {{ GET "/\\(word)" {IS_YES} }}',
        {"/w58": YES, "/w59": YES},
        NO,
        [f"GET /{word}" for word in WORDS[:59]],
        [f"GET /{word}" for word in WORDS[:60]],
    ),
    rule(
        "verbatim-header-space",
        r'http a { GET "/" verbatim: true match header("X-A") == "a\u{a0}" }',
        reply("", "X-A: a\xa0"),
        reply("", "X-A: a"),
        ["GET /"],
        habit={"nuclei": "nuclei-verbatim-header"},
    ),
    rule(
        "extracted-query",
        rf'{COPIES} http b {{ GET "/b?\(text)" }}',
        reply("<a=>"),
        NO,
        ["GET /a", "GET /b?a="],
        ["GET /a"],
        habit={"nuclei": "nuclei-query-value"},
    ),
    rule(
        "verbatim-under-not",
        f'http a {{ GET "/a" verbatim: true {IS_YES} }} condition: not a',
        NO,
        {"/a": None},
        ["GET /a"],
    ),
    match(
        "numbers-that-may-pass-2-53",
        "status * 45035996273704 == 9007199254740800",
        reply(),
        reply(status=199),
        refused={"nuclei": "nuclei-number-range"},
    ),
    match("numbers-near-2-53", "status + 9007199254739000 == 9007199254739200", reply(), reply(status=199)),
    request(
        "input-named-as-a-variable",
        r'GET "/\(status_code)"',
        "GET /a",
        'input status_code = "a"',
        refused={"nuclei": "nuclei-input-name"},
    ),
    request(
        "input-named-as-a-field",
        r'GET "/\(type)"',
        "GET /a",
        "input type",
        inputs={"type": b"a"},
        harmless={"nuclei": "nuclei-finding-field"},
    ),
    rule(
        "input-that-is-empty",
        rf'input key http a {{ GET "/a\(key)" {IS_YES} }}',
        YES,
        NO,
        ["GET /a"],
        inputs={"key": b""},
        habit={"xray": "xray-input"},
    ),
    request(
        "header-repeated-often",
        'GET "/" ' + 'header "A": "1" ' * 3,
        Sent("GET /", {"A": ["1"] * 3}),
        refused={"nuclei": "nuclei-repeated-header", **NOT_ON_XRAY},
    ),
    rule(
        "callback-by-both",
        'http a { POST "/" body: callback_url match called_back("dns") and called_back("http") }',
        reply(callbacks=("dns", "http")),
        YES,
        [Sent("POST /", body=re.compile(rb"http://.+"))],
        refused={"nuclei": "nuclei-callback"},
    ),
    rule(
        "extracted-bytes",
        f'{COPIES} http b {{ POST "/b" body: text }}',
        reply(b"<a\xff>"),
        NO,
        ["GET /a", Sent("POST /b", body=b"a\xff")],
        ["GET /a"],
        habit={"xray": "xray-invalid-utf8"},
    ),
    rule(
        "extracted-escapes",
        rf'{COPIES} http b {{ GET "/\(text)" }}',
        reply("<%41%>"),
        NO,
        ["GET /a", "GET /%41%25"],
        ["GET /a"],
        habit={"xray": "xray-path-value"},
    ),
]
