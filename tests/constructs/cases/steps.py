"""Conditions, captures, `for`, lets, inputs and metadata."""

import hashlib
import re
import time

from tests.constructs.model import DEAD, IS_YES, NO, OWN_TEST, YES, Sent, reply, request, rule, tcp

A, B, C = "GET /a", "GET /b", "GET /c"
LOOP = f'http a for path in ["/a", "/b", "/c"] {{ GET path {IS_YES} }}'
HOSTILE = '{{Host}} {{randstr}} §x§ ${x} \\"a\\": [b] # c\\n- id: d\\n---\\n'


def condition(name, formula, fires, silent, sent, silent_sent=None, **more):
    """Steps `a`, `b` and `c`. A server is a letter for each: y matches, n does not, x drops."""

    def server(letters):
        return {
            f"/{step}": {"y": YES, "n": NO, "x": None}[letter]
            for step, letter in zip("abc", letters, strict=False)
        }

    steps = " ".join(f'http {step} {{ GET "/{step}" {IS_YES} }}' for step in "abc"[: len(fires)])
    return rule(name, f"{steps} {formula}", server(fires), server(silent), sent, silent_sent, **more)


def passes_on(name, value, uses, sent, **more):
    """A capture of `value` goes into the next request."""
    items = f'http a {{ GET "/a" capture token = body }} http b {{ {uses} }}'
    return rule(name, items, reply(value), reply(""), [A, sent], [A], **more)


def hashes(message):
    return reply(hashlib.md5(message.target[1:]).hexdigest())


def echoes(message):
    return reply(message.target[1:])


def multiplies(message):
    left, right = message.target[1:].split(b"/")
    return reply(str(int(left) * int(right)))


class ReadyLater:
    """Says yes once a second has passed since a scan's first request, by the clock or by simulated time."""

    def __init__(self):
        self.started = {}

    def __call__(self, message):
        started = self.started.setdefault(getattr(message, "origin", None) or message.port, time.monotonic())
        return YES if message.wait >= 1000 or time.monotonic() - started >= 1 else NO


CASES = [
    rule("answered", 'http a { GET "/a" }', reply(status=500), {"/a": None}, [A]),
    rule("dead-host", 'http a { GET "/a" }', YES, DEAD, [A], []),
    condition("all-steps-by-default", "", "yy", "ny", [A, B], [A]),
    condition("and-needs-the-last", "condition: a and b", "yy", "yn", [A, B]),
    condition("order-of-the-condition", "condition: b and a", "yy", "yn", [B, A], [B]),
    condition("or-stops-at-the-first", "condition: a or b", "yy", "nn", [A], [A, B]),
    condition("or-survives-a-drop", "condition: a or b", "xy", "xx", [A, B]),
    condition("and-of-or", "condition: a and (b or c)", "yny", "nyy", [A, B, C], [A]),
    condition("or-of-and", "condition: a and b or c", "yny", "ynn", [A, B, C]),
    condition("or-then-and", "condition: (a or b) and c", "yyy", "nyn", [A, C], [A, B, C]),
    condition("not-step", "condition: not a", "n", "y", [A]),
    condition("not-a-dropped-step", "condition: not a", "n", "x", [A]),
    condition("not-then-and", "condition: not a and b", "ny", "xy", [A, B], [A]),
    condition("not-of-and", "condition: not (a and b)", "xn", "yx", [A, B]),
    condition("not-of-or", "condition: not (a or b)", "nn", "ny", [A, B]),
    rule("not-a-dead-host", f'http a {{ GET "/a" {IS_YES} }} condition: not a', NO, DEAD, [A], []),
    rule(
        "not-an-empty-capture", 'http a { GET "/a" capture x = body } condition: not a', reply(""), YES, [A]
    ),
    rule("wait", f'http a {{ GET "/a" }} http b {{ GET "/b" wait: 1s {IS_YES} }}', ReadyLater(), NO, [A, B]),
    rule(
        "tcp-wait",
        f'tcp a {{ send: "a" match body != "" }} tcp b {{ send: "b" wait: 1s {IS_YES} }}',
        ReadyLater(),
        NO,
        [tcp("a"), tcp("b")],
    ),
    passes_on("capture-in-a-path", "a b/%41#é", r'GET "/b/\(token)"', "GET /b/a%20b/%41%23%C3%A9"),
    passes_on("capture-in-a-query", 'a b&c="#', r'GET "/b?t=\(token)"', 'GET /b?t=a%20b&c="%23'),
    passes_on("capture-in-a-header", " t\t", 'GET "/b" header "X-T": token', Sent(B, {"X-T": "t"})),
    passes_on("capture-in-a-body", b"a\n\xff", 'POST "/b" body: token', Sent("POST /b", body=b"a\n\xff")),
    passes_on(
        "capture-stays-text",
        "{{Host}}§Host§{{x}}",
        'POST "/b" body: token',
        Sent("POST /b", body="{{Host}}§Host§{{x}}"),
    ),
    rule(
        "capture-cannot-split-a-header",
        'http a { GET "/a" capture token = body } http b { GET "/b" header "X-T": token }',
        YES,
        reply("a\r\nX-Evil: 1"),
        [A, Sent(B, {"X-T": "yes"})],
        [A],
    ),
    rule(
        "capture-takes-the-first-match",
        r'http a { GET "/a" capture token = extract(body, `t=(\w+)`) }'
        r' http b { GET "/b/\(token)" } report token',
        reply("t=cc t=aa t=bb"),
        reply("t="),
        [A, "GET /b/cc"],
        [A],
        reported={"token": "cc"},
    ),
    rule(
        "captures-compare-responses",
        'http a { GET "/a" capture size = length(body) capture fine = status == 200 }'
        ' http b { GET "/b" match fine and length(body) > size * 2 } report size',
        {"/a": reply("12345"), "/b": reply("x" * 11)},
        {"/a": reply("12345"), "/b": reply("x" * 9)},
        [A, B],
        reported={"size": 5},
    ),
    rule(
        "captures-of-every-type",
        'http a { GET "/a" capture fine = status == 200 capture release = version(body)'
        " capture took = elapsed }"
        ' http b { GET "/b" match release > version(body) and took < 9s } report fine, release',
        {"/a": reply("v1.10"), "/b": reply("1.9")},
        {"/a": reply("v1.9"), "/b": reply("1.10")},
        [A, B],
        reported={"fine": "true", "release": "1.10"},
    ),
    rule(
        "capture-optional",
        f'http a {{ GET "/a" {IS_YES} capture one? = header("X-A") capture two? = header("X-B") }}'
        f" report one, two",
        reply("yes", "X-B: b"),
        reply("no", "X-A: a"),
        [A],
        reported={"two": "b"},
    ),
    rule(
        "capture-of-a-step-that-failed",
        f'http a {{ GET "/a" capture lost = body match status == 201 }}'
        f' http b {{ GET "/b" capture kept = body {IS_YES} }}'
        " condition: a or b report lost, kept",
        YES,
        NO,
        [A, B],
        reported={"kept": "yes"},
    ),
    rule(
        "capture-on-both-sides",
        'http a { GET "/a" capture next = body match status == 201 } http b { GET "/b" capture next = body }'
        r' http c { GET "/\(next)" } condition: (a or b) and c report next',
        {"/a": reply("wrong"), "/b": reply("c")},
        {"/a": reply("wrong")},
        [A, B, C],
        [A, B],
        reported={"next": "c"},
    ),
    rule(
        "server-cannot-shadow-a-variable",
        'let error = random_string(1, "e") http a { GET "/a" capture token = body match error == "e" }'
        r' http b { GET "/b/\(token)/\(error)" match body == token + error }',
        lambda m: reply(
            "t" if m.target == b"/a" else "te", "Token: f", "Set-Cookie: token=f", "Set-Cookie: error=f"
        ),
        lambda m: reply("t" if m.target == b"/a" else "ff", "Token: f", "Set-Cookie: token=f", "Error: f"),
        [A, "GET /b/t/e"],
    ),
    rule("for-stops-at-the-first", LOOP, {"/b": YES, "/c": YES}, NO, [A, B], [A, B, C]),
    rule("for-survives-a-drop", LOOP, {"/a": None, "/b": YES}, {"/a": None}, [A, B], [A, B, C]),
    rule("for-under-not", f"{LOOP} condition: not a", NO, {"/b": YES}, [A, B, C], [A, B]),
    rule("for-under-not-needs-answers", f"{LOOP} condition: not a", NO, {"/c": None}, [A, B, C]),
    rule(
        "for-rows",
        r'http a for user, pin in [["a", 1], ["{{b}}", 1000000]] { POST "/" body: "\(user):\(pin)"'
        " match body == user capture who = user } report who",
        reply("{{b}}"),
        NO,
        [Sent("POST /", body="a:1"), Sent("POST /", body="{{b}}:1000000")],
        reported={"who": "{{b}}"},
    ),
    rule(
        "for-over-captures",
        r'http a { GET "/a" capture first = body } http b for name in [first, "c"] { GET "/\(name)"'
        r' capture found = name match status == 200 } http c { GET "/\(found)/more" }',
        {"/a": reply("b"), "/c": YES},
        {"/a": reply("b")},
        [A, B, C, "GET /c/more"],
        [A, B, C],
    ),
    rule(
        "random-string",
        r'let nonce = random_string(12) http a { GET "/\(nonce)" match body == md5(nonce) }',
        hashes,
        echoes,
        [re.compile(rb"GET /[a-z]{12}")],
    ),
    rule(
        "random-string-is-drawn-once",
        r'let path = random_string(24, "01") let note = "my File \(path)"'
        r' http a { GET "/\(path)" capture first = body }'
        r' http b { GET "/\(path)" match body == first and note == "my File " + body }',
        echoes,
        hashes,
        [re.compile(rb"GET /[01]{24}")] * 2,
    ),
    rule(
        "random-int",
        r'let x = random_int(40000, 50000) let y = random_int(50000, 60000) http a { GET "/\(x)/\(y)"'
        " match body == string(x * y) }",
        multiplies,
        echoes,
        [re.compile(rb"GET /4\d{4}/5\d{4}")],
    ),
    request("random-int-excludes-high", r'GET "/\(x + 1)"', "GET /6", "let x = random_int(5, 6)"),
    request("let", r'GET "/\(two)"', "GET /A1", r'let one = "a" let two = upper(one) + string(3 - 2)'),
    request("input-default", r'GET "/\(user)"', "GET /guest", 'input user = "guest"'),
    request(
        "input-given", r'GET "/\(user)"', "GET /a,b=c", 'input user = "guest"', inputs={"user": b"a,b=c"}
    ),
    request(
        "input-required",
        r'POST "/" body: upper(key)',
        Sent("POST /", body="{{HOST}}"),
        "input key",
        inputs={"key": b"{{Host}}"},
    ),
    request(
        "metadata-stays-text",
        'GET "/"',
        "GET /",
        f'name: "{{{{Host}}}}: #a" author: "{{{{x}}}}, b" description: "{HOSTILE}"'
        f' impact: "{HOSTILE}" remediation: "{HOSTILE}"'
        ' tags: ["a", "true"] references: ["https://example.com/a,b"]'
        ' cve: ["CVE-2021-44228"] cwe: ["CWE-200"]'
        ' cvss: "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:L/I:N/A:N" intrusive: true allow: ["echo"]'
        f' metadata: {{ "a: b": "{HOSTILE}", "verified": true, "count": 1 }}',
    ),
    rule(
        "tests-describe-servers",
        'http a { POST "/a?q=1" header "X-A": "h" body: "b" match body == "/a q=1 h b" + "from a file" }'
        ' test "echo" fires { on POST "/a" when request_header("X-A") == "h" {'
        r' body: "\(request_path) \(request_query) h \(request_body)" + file("beside.txt") } }'
        ' test "drop" silent { otherwise { drop: true } }',
        OWN_TEST,
        OWN_TEST,
        [Sent("POST /a?q=1", {"X-A": "h"}, "b")],
    ),
]
