"""Rules aimed at each scanner's traps, run on that scanner beside the evaluator."""

from functools import cache

import pytest

from tests.backends.nuclei.support import moved, reply
from tests.backends.xray import traps
from tests.harness.cases import Case, analysed, assert_agrees, assert_verdict, run_cases

YES = reply("yes")
IS_YES = 'match body contains "yes"'
# Everything that nuclei might take for its own syntax.
MARKERS = "{{Host}} §Host§ {{md5(Host)}} %7B%7Bx%7D%7D {{randstr}} {{interactsh-url}}"
EVERY_BYTE = bytes(range(256))
TAKE = 'http take { GET "/take" capture value? = body }'


def sends(lines, before="", **more):
    return Case(f"{before} http page {{ {lines} {IS_YES} }}", YES, **more)


def passes_on(value, lines, fires=True, **more):
    def server(message):
        return reply(value) if message.target.endswith(b"/take") else YES

    return Case(f"{TAKE} http page {{ {lines} {IS_YES} }}", server, fires, **more)


def shows(expression, answer):
    answer = reply(answer) if isinstance(answer, str | bytes) else answer
    return Case(f'http page {{ GET "/" capture seen? = {expression} }} report seen', answer)


def holds(condition, body, fires=True):
    return Case(f'http page {{ GET "/" match {condition} }}', reply(body), fires)


def over(name, make, values):
    return {f"{name}-{index}": make(value) for index, value in enumerate(values)}


CHAIN = {"/a": moved("/b"), "/b": moved("/c"), "/c": reply("end v1")}
FOLLOW = 'GET "/a" redirects: true'
NEGATED_LOOP = f'http page for p in ["/a", "/b", "/c"] {{ GET p {IS_YES} }} condition: not page'
EITHER = """
    http a { GET "/a" capture v? = extract(body, `v(\\d)`) match status == 200 }
    http b { GET "/b" capture v? = lower(extract(body, `v(\\d)`)) match status == 200 }
    http c { GET "/c/\\(v)" match status == 404 }
    condition: (a or b) and c  report v"""
LETS = "input v0 " + " ".join(f"let v{i + 1} = substr(md5(v{i} + v{i}), 1, 20)" for i in range(60))
NESTED = "substr(" * 12 + "body" + ", 1, 50)" * 12
TARGET = r"\(target_url) \(target_scheme) \(target_host) \(target_hostname) \(target_port)"
MODES = ("GET", "PROPFIND")

CASES = {
    **over(
        "literal-body", lambda m: sends(f'{m} "/" header "X": "{MARKERS}" body: "{MARKERS}\\n\\r{{"'), MODES
    ),
    **over("literal-query", lambda m: sends(f'{m} "/{{{{x}}}}?a={MARKERS}"'), MODES),
    "literal-verbatim": sends(f'POST "/%u002e/{{{{Host}}}}" verbatim: true body: "{MARKERS}\\r\\n\\xff"'),
    "imitated-placeholder": sends('POST "/" body: `{{hex_decode("01")}}` + "\\x01"'),
    "many-placeholders": sends('POST "/" body: "' + "\\(x)," * 300 + '"', 'input x = "v"'),
    "annotation-in-body": sends('PROPFIND "/" body: "a\\n@timeout: 1ms\\n@Host: 127.0.0.1:1\\n"'),
    "annotation-in-verbatim": passes_on("@Host: 127.0.0.1:1\r\n", 'POST "/x" verbatim: true body: value'),
    "known-to-be-empty": sends('POST "/" body: "a\\(substr(target_host, 0, 0))"'),
    "many-placeholders-raw": sends('PUT "/" timeout: 5s body: "' + "\\(x)," * 300 + '"', 'input x = "v"'),
    "many-preludes": Case(
        'input x = "abcdefghijklmnopqrstuvwxyz" '
        + " ".join(f'http s{i} {{ POST "/" body: "." + {NESTED.replace("body", "x")} }}' for i in range(30)),
        YES,
    ),
    "large-number": sends('GET "/\\(n)/\\(n * 2)"', "let n = random_int(3000000000000, 3000000000001)"),
    "body-ends-in-crlf": sends('PROPFIND "/" body: "a\\r\\n"'),
    "get-with-body": sends('GET "/" header "Content-Length": "1" body: "a"'),
    "repeated-headers": sends('GET "/" header "Accept": "c" header "accept": "b" header "ACCEPT": "a"'),
    "repeated-agents": sends('GET "/" header "user-agent": "z" header "User-Agent": "a"'),
    "connection-header": sends('GET "/" header "connection": "close"'),
    **{
        f"base-{index}-{mode}-{which}": sends(f'{method} "{path}" {extra}', base=base)
        for index, base in enumerate(("", "/", "/app", "/app/"))
        for mode, (method, extra) in enumerate(
            (("GET", ""), ("PROPFIND", ""), ("GET", "verbatim: true"), ("GET", "verbatim: true root: true"))
        )
        for which, path in enumerate(("", "/", "?a=1", "/apple", "//a/../b"))
    },
    **over(
        "inserted-markers",
        lambda m: passes_on(MARKERS, f'{m} "/" header "X": value body: value + base64(value)'),
        MODES,
    ),
    **over(
        "inserted-path",
        lambda v: passes_on(v, 'GET "/x/\\(value)1"'),
        (EVERY_BYTE.replace(b"?", b""), "%4", "a b?c d#", "%2541%zz"),
    ),
    **over(
        "inserted-start",
        lambda v: passes_on(v, "GET value", base="/app/"),
        ("", "@127.0.0.1:1/", "?a=1", "/x", b"\xff"),
    ),
    "inserted-query": passes_on(EVERY_BYTE, 'GET "/?a=\\(url_encode(value))&b=1\\(value)"'),
    **over(
        "control-in-header",
        lambda line: passes_on("a\r\nX-Evil: 1", f'{line} header "X": value', False),
        ('GET "/"', 'PROPFIND "/"', 'GET "/" verbatim: true'),
    ),
    **over(
        "padded-header",
        lambda line: passes_on(" a\u00a0\t", f'{line} header "X": value'),
        ('GET "/"', 'PROPFIND "/"', 'GET "/" verbatim: true'),
    ),
    "input-with-markers": sends('POST "/" body: x + md5(x)', "input x", inputs=(("x", MARKERS.encode()),)),
    "input-missing": sends('GET "/" header "X": absent', "input absent", fires=False),
    "input-defaults": sends(
        'POST "/" body: a + constructor', 'input a = "\\xff" input constructor = "{{Host}}"'
    ),
    "let-chain": sends('GET "/\\(v60)"', LETS, inputs=(("v0", b"{{x}}"),)),
    "nested-guards": shows(NESTED, "abcdefghijklmnopqrstuvwxyz"),
    "nested-guards-sent": passes_on(
        "abcdefghijklmnopqrstuvwxyz", f'POST "/" body: {NESTED.replace("body", "value")}'
    ),
    **over(
        "target",
        lambda extra: Case(
            f'http page {{ GET "/x" {extra} capture seen = "{TARGET}" }} report seen',
            YES,
            base="/app/",
        ),
        ("", "verbatim: true", "wait: 1s"),
    ),
    "tcp-target": Case(
        'tcp t { send: "\\(target_host) \\(target_port)" match body == "yes" }', YES, base="/app"
    ),
    "tcp-markers": Case(
        f'input x = "{{{{Host}}}}" tcp t {{ send: "{MARKERS}" send: x send: "\\xff\\n" {IS_YES} }}', YES
    ),
    "tcp-after-http": Case(f"{TAKE} tcp t {{ send: value capture seen = body }} report seen", YES),
    "cache-first": holds('body startswith "a,b"', "a,b"),
    "cache-second": holds('body startswith "b"', "a,b,a", False),
    "cache-replace-first": shows('replace(body, "b,c", "d")', "b,c"),
    "cache-replace-second": shows('replace(body, "c", "d")', "b,c,b"),
    "date-literals": holds('body == "2024-01-02" and body != "3:04PM"', "2024-01-02"),
    "markers-in-needles": holds(
        f'body contains "{MARKERS}" and body == "{MARKERS}" and body matches `{{{{randstr}}}}`', MARKERS
    ),
    "marker-is-not-substituted": holds('body contains "{{body}}"', "plain", False),
    **over(
        "int",
        lambda v: shows("string(int(body)) + string(int(body) * 0)", v),
        ("-007", "-0", "1e3", "5\n", "9" * 16, "-" + "9" * 15),
    ),
    **over("version", lambda v: shows("version(body)", v), ("a1.2.b", "1." + "2" * 19, "none", "1.2.")),
    **over("favicon", lambda size: shows("favicon_hash(body)", b"x" * size), (0, 56, 57, 58, 114)),
    **over(
        "json",
        lambda v: shows('json(".a")', b'{"a": %b}' % v),
        (
            b"1e21",
            b"1e-7",
            b"0.000001",
            b"12345678901234567890",
            b"-0",
            b"-0.0",
            b"1.50",
            b"100",
            b"1e999",
            b"false",
            b"null",
            b'"\\ud800"',
            b'"\xff"',
            b'"\n"',
            b'{"b": [1.0, "<\\u007f\\b\\u2028"], "a": 1e100}',
            b"1} x",
            b"NaN",
            b'1, "a": 2',
        ),
    ),
    "json-index-of-string": shows('json(".a[0]")', '{"a": "text"}'),
    "open-quote-in-pattern": shows("extract(body, `a\\Q.)`) + extract(body, `(?i)(B)|c`)", "a.) b"),
    "header-values": shows(
        'header_values("x-a")', reply("", "X-A: ", "X-B: 0", "x-a: 1", "X-A: 2", "X-Ab: 3")
    ),
    "error-header": Case('http page { GET "/" }', reply("", "Error: 1")),
    "error-cookie": Case('http page for p in ["/a", "/b"] { GET p }', reply("", "Set-Cookie: error=1")),
    "error-header-with-evidence": shows('body + header("Error")', reply("a", "Error: 1")),
    "escaped-base": sends('PROPFIND "/%2e*"', base="/a%2Fb/c%20d/"),
    "escaped-base-verbatim": sends('GET "" verbatim: true', base="/a/c%20d"),
    "header-posing-as-status": Case(
        'http status { GET "/" } http all { GET "/" match status == 200 and not has_header("X") }',
        reply("", "Code: 500", "Headers: x", "Error: 1"),
    ),
    "redirect-hop-is-not-judged": Case(
        f'http page {{ {FOLLOW} match not body contains "end" }}', CHAIN, False
    ),
    "redirect-hop-with-evidence": Case(
        f"http page {{ {FOLLOW} capture code = status match code != 200 }} report code", CHAIN, False
    ),
    "redirect-limit": Case(
        f'http page {{ {FOLLOW} max_redirects: 1 capture to = header("Location") }} report to', CHAIN
    ),
    "redirect-keeps-last-capture": Case(
        f'http a {{ {FOLLOW} capture v? = body }} http b {{ POST "/c" body: v }} report v', CHAIN
    ),
    "redirect-hop-sees-old-capture": Case(
        f"http page {{ {FOLLOW} capture v = body match status != 200 }}", CHAIN, False
    ),
    "verbatim-dropped": Case('http page { POST "/" verbatim: true }', None, False),
    "multipart-keeps-its-end": sends('PROPFIND "/" header "Content-Type": "multipart/x" body: "a\\r\\n"'),
    "escape-after-slash": passes_on("41", 'GET "/x%\\(value)"', base="/"),
    "negated-loop": Case(NEGATED_LOOP, {}),
    "negated-loop-dropped": Case(NEGATED_LOOP, {"/b": None}, False),
    "negated-loop-last-matches": Case(NEGATED_LOOP, {"/c": YES}, False),
    "loop-forgets-captures": Case(
        'http page for p in ["/a", "/b"] { GET p capture v? = header("V") match status == 200 } report v',
        {"/a": reply("", "V: stale", status=500), "/b": YES},
    ),
    "loop-values": Case(
        'input x = "i" http page for a, b, n in '
        '[["{{Host}}", "\\xff", 1], ["§", x, 20000000], ["%", target_host, 3]] '
        '{ POST "/\\(a)" body: "\\(b)\\(n)" match status == 200 and n == 3 }',
        YES,
    ),
    "either-second": Case(EITHER, {"/a": reply("v1", status=500), "/b": reply("none")}),
    "either-first": Case(EITHER, {"/a": reply("v1")}),
    "failed-step-is-not-reported": Case(
        'http a { GET "/a" capture v = body match status == 200 } http b { GET "/b" } http c { GET "/c" } '
        "condition: (a and b) or c report v",
        {"/a": reply("v1", status=500)},
    ),
    "wait": Case('http a { GET "/" } http b { GET "/" wait: 1200ms }', YES),
}

RANDOM = Case(
    'let n = random_int(9000000000, 9000000002) let s = random_string(6, "{") + random_string(12) '
    'http a { POST "/" body: "\\(n) \\(s)" match body == "\\(n) \\(s)" } '
    'http b { POST "/" body: "\\(n) \\(s)" }',
    lambda message: reply(message.body),
)


def cel_traps():
    for index, (condition, *answers) in enumerate(traps.CONDITIONS):
        for answer, fires in zip(answers, (True, False), strict=True):
            server = reply(answer) if isinstance(answer, str | bytes) else answer
            yield (
                f"condition-{index}-{fires}",
                Case(f'http page {{ GET "/" match {condition} }}', server, fires),
            )
    for index, value in enumerate(traps.FUNCTIONS):
        items = f'http a {{ GET "/" capture x = body }} http b {{ POST "/b" body: {value} }}'
        yield f"every-byte-{index}", Case(items, reply(EVERY_BYTE + b"\r\n"), base="/a%20b/")
    for index, (path, value) in enumerate(traps.PATHS):
        items = f'input x = "" http a {{ GET {path} }}'
        yield f"value-in-path-{index}", Case(items, reply(), base="/app/", inputs=(("x", value),))


CASES |= dict(cel_traps())

UNSUPPORTED_ON_XRAY = {
    *(name for name in CASES if name.startswith(("json-", "nested-guards", "repeated-"))),
    *("literal-verbatim", "annotation-in-verbatim", "control-in-header-2", "padded-header-2"),
    *("many-preludes", "tcp-target", "tcp-after-http", "wait"),
}
# The warning about the habit that makes xray differ from the evaluator.
XRAY_HABITS = {
    **{f"base-{base}-{mode}-2": "xray-per-directory" for base in (2, 3) for mode in range(3)},
    "inserted-start-2": "xray-per-directory",
    **dict.fromkeys(("inserted-path-1", "inserted-path-3", "escape-after-slash"), "xray-path-value"),
    **dict.fromkeys(("favicon-1", "favicon-2", "favicon-4"), "xray-favicon-hash"),
    "redirect-limit": "xray-redirect-limit",
}
# No command line can carry an input with a NUL byte.
MOOT_ON_NUCLEI = {"value-in-path-0", "value-in-path-1"}


@cache
def runs_on(target):
    return run_cases(CASES | {"random": RANDOM, "random-again": RANDOM}, target)


@pytest.mark.xdist_group("traps-nuclei")
@pytest.mark.parametrize("name", [name for name in CASES if name not in MOOT_ON_NUCLEI])
def test_nuclei_does_what_the_evaluator_does(name):
    run = runs_on("nuclei")[name]
    if name == "every-byte-6":
        # docs/nuclei.md: escapes in the target's own base path are decoded in `target_url`.
        assert_verdict(run, True)
        assert run.actual.requests[1].body == run.expected.requests[1].body.replace(b"/a%20b", b"/a b")
    else:
        assert_agrees(run, CASES[name].fires)


@pytest.mark.xdist_group("traps-xray")
@pytest.mark.parametrize("name", CASES)
def test_xray_does_what_the_evaluator_does(name):
    case, run = CASES[name], runs_on("xray")[name]
    if name in UNSUPPORTED_ON_XRAY:
        assert {error.code for error in run.errors} == {"xray-unsupported"}
    elif name in XRAY_HABITS:
        assert XRAY_HABITS[name] in {found.code for found in analysed(case.items, "xray").diagnostics}
        assert run.actual.error is None
        with pytest.raises(AssertionError):
            assert_agrees(run, case.fires, evidence_in_order=False)
    elif name == "header-values":
        # The language does not promise what separates the values.
        assert_verdict(run, True)
        assert run.actual.reported == {"seen": ",1,2"}
    else:
        # xray's evidence is a map, which has no order.
        assert_agrees(run, case.fires, evidence_in_order=False)


@pytest.mark.xdist_group("traps-nuclei")
def test_wait_pauses_before_sending():
    first, second = runs_on("nuclei")["wait"].actual.times
    assert second - first >= 1.19


@pytest.mark.xdist_group("traps-nuclei")
def test_random_values_are_drawn_once_for_each_target():
    runs = runs_on("nuclei")
    assert_verdict(runs["random"], True)
    first, second = (message.body for message in runs["random"].actual.requests)
    assert first == second != runs["random-again"].actual.requests[0].body
    assert first[:-12] in (b"9000000000 {{{{{{", b"9000000001 {{{{{{")
