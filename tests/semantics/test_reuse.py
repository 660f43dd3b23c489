"""Constants, functions, blocks, groups and libraries: each means what its expansion means."""

import time

import pytest

import policyql
from policyql.diagnostics import has_errors
from policyql.pipeline import analyse
from tests.support import rule_with

LIBRARY = """
let logins = [["admin", "admin"], ["root", "acme"]]
let consoles = lines("words/consoles.txt")
let marker = "Acme " + "Console"

define before(text: string, fixed: string) = version(text) < version(fixed)
define is_acme() = title == marker

define sign_in(user: string, password: string) {
  http page {
    GET "/login"
    capture csrf = extract(body, `csrf=(\\w+)`)
  }
  http submit {
    POST "/login"
    form: { "csrf": csrf, "user": user, "password": password }
    match status == 302
  }
}
"""
FILES = {
    "lib/acme.pql": LIBRARY,
    "lib/words/consoles.txt": b"\xef\xbb\xbf/console\r\n\r\n \t\r\n/admin\r\n",
    "lib/outer.pql": 'use "acme.pql" as inner\nlet marker = inner.marker + "!"',
    "lib/ping.pql": 'use "pong.pql" as pong',
    "lib/pong.pql": 'use "ping.pql" as ping',
    "lib/broken.pql": "let a = 1\nlet b = (",
    "lib/latin.txt": b"/caf\xe9\n",
    "lib/bad-paths.txt": "/fine\nno-slash\n",
}
ACME = 'use "../lib/acme.pql" as acme\n'


def load(path):
    if path not in FILES:
        raise FileNotFoundError(2, "No such file")
    return FILES[path]


def checked(definitions, items):
    return analyse(definitions + "\n" + rule_with(items), "rules/a.pql", loader=load)


def typed(definitions, items):
    analysis = checked(definitions, items)
    assert not has_errors(analysis.diagnostics), list(map(str, analysis.diagnostics))
    return analysis.rules[0]


def matching(test):
    return f'http a {{ GET "/" match {test} }}'


@pytest.mark.parametrize(
    ("definitions", "items", "expanded"),
    [
        ('let word = "a" + "b"', matching("body contains word"), matching('body contains "ab"')),
        ("let ok = [200, 204]", matching("status in ok"), matching("status in [200, 204]")),
        ('let w = ["a", "b"]', matching("body contains all w"), matching('body contains all ["a", "b"]')),
        ('let w = ["a", "b"]', matching("body contains any(w)"), matching('body contains any ["a", "b"]')),
        ('let w = ["a", "b"]', matching("any(w) == title"), matching('"a" == title or "b" == title')),
        ('let w = ["a", "b"]', matching("status == count(w)"), matching("status == 2")),
        (
            "",
            'let w = ["a", "b"] ' + matching("body contains any w"),
            matching('body contains any ["a", "b"]'),
        ),
        ('let w = ["x", "y"]', "tags: w " + matching("true"), 'tags: ["x", "y"] ' + matching("true")),
        ('let word = "file"', 'let word = "rule" ' + matching("body == word"), matching('body == "rule"')),
        (ACME, matching('acme.before(title, "2")'), matching('version(title) < version("2")')),
        (ACME, 'let marker = "own" ' + matching("acme.is_acme()"), matching('title == "Acme Console"')),
        (ACME, "http a for p in acme.consoles { GET p }", 'http a for p in ["/console", "/admin"] { GET p }'),
        ('use "../lib/outer.pql" as o', matching("body == o.marker"), matching('body == "Acme Console!"')),
        (
            "define grab(p: string) = extract(body, p)",
            matching('grab(`\\d`) == "1"'),
            matching('extract(body, `\\d`) == "1"'),
        ),
        (
            "define has(w: list) = body contains any w",
            matching('has(["a", "b"])'),
            matching('body contains any ["a", "b"]'),
        ),
        ("define md5(s: string) = s", matching('md5(body) == "a"'), matching('body == "a"')),
        (
            "define outer(s: string) = inner(s)\ndefine inner(s: string) = lower(s)",
            matching('outer(body) == "a"'),
            matching('lower(body) == "a"'),
        ),
        (
            "define page(code: int) { match status == code }",
            'http a { GET "/" run page(200) }',
            matching("status == 200"),
        ),
        (
            'let w = ["a"]',
            matching('body contains any w + ["b"] + w'),
            matching('body contains any ["a", "b", "a"]'),
        ),
        (
            'let steps = ["a", "b"]',
            matching("body contains any steps"),
            matching('body contains any ["a", "b"]'),
        ),
        ('let any = ["a", "b"]', matching("any(any) == title"), matching('"a" == title or "b" == title')),
        (
            'use "../lib/acme.pql" as tls\nuse "../lib/acme.pql" as http',
            matching("body contains any tls.consoles or title contains all http.consoles"),
            matching('body contains any ["/console", "/admin"] or title contains all ["/console", "/admin"]'),
        ),
        (
            'define need(name: string, level: string) { finding "no-\\(name)" { severity: level } }',
            'http a { GET "/" run need("csp", "high") }',
            'http a { GET "/" finding no-csp { severity: high } }',
        ),
        (
            "define options(keep: bool) { cookies: keep }",
            'http a { GET "/" run options(false) }',
            'http a { GET "/" cookies: false }',
        ),
        (
            "",
            'steps g for u in ["a"] { let token = base64(u) http a { GET "/" body: token + token } }',
            'steps g for u in ["a"] { http a { GET "/" body: base64(u) + base64(u) } }',
        ),
        (
            'define probe() { let n = random_string(8) http a { GET "/" body: n } }',
            "steps x { run probe() } steps y { run probe() }",
            "let x_n = random_string(8) let y_n = random_string(8) "
            'http x_a { GET "/" body: x_n } http y_a { GET "/" body: y_n }',
        ),
        (
            "",
            matching("true") + ' test "t" silent { findings: [] }',
            matching("true") + ' test "t" silent { }',
        ),
        ("define ask(path: string) { http a { GET path } }", 'run ask("/x")', 'http a { GET "/x" }'),
        (
            'define site(text: string) { on GET "/" { body: text } }',
            matching("true") + ' test "t" fires { run site("hi") }',
            matching("true") + ' test "t" fires { on GET "/" { body: "hi" } }',
        ),
        (
            "",
            'http a for x in ["/1", "/2"], y in ["a", "b"] { GET x + y }',
            'http a for x, y in [["/1", "a"], ["/1", "b"], ["/2", "a"], ["/2", "b"]] { GET x + y }',
        ),
        (
            "",
            'steps g { http a { GET "/a" } http b { GET "/b" } condition: a or b } '
            'http c { GET "/c" } condition: not g and c',
            'http g_a { GET "/a" } http g_b { GET "/b" } '
            'http c { GET "/c" } condition: not g_a and not g_b and c',
        ),
    ],
)
def test_a_use_is_its_expansion(definitions, items, expanded):
    assert typed(definitions, items) == typed("", expanded)


def test_two_groups_can_run_one_definition():
    rule = typed(ACME, 'steps one { run acme.sign_in("a", "1") } steps two { run acme.sign_in("b", "2") }')
    assert [step.name for step in rule.steps] == ["one_page", "one_submit", "two_page", "two_submit"]
    first, second = (step.captures[0].name for step in rule.steps[::2])
    assert first != second
    assert second in repr(rule.steps[3].request.body)


@pytest.mark.parametrize(
    ("definitions", "items", "code", "words"),
    [
        ('use "/etc/x.pql" as x', matching("true"), "bad-use", "not a relative path"),
        ('use "none.pql" as x', matching("x.f()"), "bad-use", "no such file"),
        ('use "../lib/words/consoles.txt" as x', matching("true"), "bad-use", "`.pql` file"),
        ('use "../lib/ping.pql" as x', matching("true"), "bad-use", "use each other"),
        ('use "../lib/broken.pql" as x', matching("true"), "unbalanced-bracket", ""),
        (ACME, matching("body == acme.markr"), "unknown-name", "does not define"),
        ("", matching("body == acme.marker"), "unknown-name", "no library"),
        (ACME, matching('acme.before("1")'), "wrong-argument-count", "takes 2 arguments"),
        (ACME, matching('acme.before(1, "2")'), "type-mismatch", "argument for `text`"),
        (ACME, 'run acme.sign_in(1, "2")', "type-mismatch", "argument for `user`"),
        (ACME, matching("acme.sign_in"), "type-mismatch", "is not a value"),
        (ACME, matching("true") + " run acme.before()", "type-mismatch", "cannot be run"),
        (ACME, 'run acme.sign_in("a", "1") run acme.sign_in("b", "2")', "duplicate-name", "already defined"),
        (
            ACME,
            'steps a { run acme.sign_in("a", "1") } steps b { run acme.sign_in("b", "2") } report csrf',
            "duplicate-name",
            "unclear",
        ),
        (ACME, 'http a { GET "/" body: string(length(body)) }', "not-available-here", "a request"),
        ("define f() = g()\ndefine g() = f()", matching("true"), "recursive-definition", "uses itself"),
        ("define f() { run f() }", matching("true"), "recursive-definition", "uses itself"),
        ("define f() = bdy", matching("true"), "unknown-name", "`bdy`"),
        ("define f(n: int) { match body contains n }", matching("true"), "type-mismatch", "right side"),
        ("define f(n: integer) = n", matching("true"), "bad-definition", "no type"),
        ("define f() = nonce", "input nonce " + matching('f() == "a"'), "unknown-name", "`nonce`"),
        (
            "define two(s: string) = s + s",
            'let x = two(random_string(4)) http a { GET "/" body: x }',
            "not-available-here",
            "random",
        ),
        ('let a = b\nlet b = "x"', matching("true"), "used-before-defined", "`b`"),
        ("let a = target_host", matching("true"), "not-available-here", "`target_host`"),
        ("", 'steps g { let n = "a" http a { GET "/" } } http b { GET "/" body: n }', "unknown-name", "`n`"),
        (
            "",
            'steps g for u in ["a"] { let n = u + random_string(4) http a { GET "/" body: n } }',
            "not-available-here",
            "random",
        ),
        (
            "",
            'steps g { let n = target_host + "\\n" http a { GET "/" header "A": n } }',
            "bad-header",
            "line break",
        ),
        (
            'let level = "huge"',
            'http a { GET "/" finding f { severity: level } }',
            "bad-value",
            "`severity:`",
        ),
        ("let last = true", matching("true") + ' http b { GET "/" cleanup: last }', "bad-value", "no name"),
        ("let a = 1\nlet a = 2", matching("true"), "duplicate-name", "`a`"),
        ('define f() { allow: ["echo"] }', "run f() " + matching("true"), "misplaced-item", "`allow:`"),
        (
            "",
            'http a for x in [1, 2], y in header_all("A") { GET "/" }',
            "not-available-here",
            "`header_all`",
        ),
    ],
)
def test_a_mistake_is_named_and_no_rule_is_left(definitions, items, code, words):
    analysis = checked(definitions, items)
    assert any(found.code == code and words in found.message for found in analysis.diagnostics), list(
        map(str, analysis.diagnostics)
    )
    assert analysis.rules == []


@pytest.mark.parametrize(
    ("definitions", "items", "remedy"),
    [
        (ACME, 'run sign_in("a", "b") report csrf', "`acme.sign_in`"),
        (ACME, matching('before(title, "2")'), "`acme.before`"),
        (ACME, "http a for p in consoles { GET p }", "`acme.consoles`"),
        (ACME, 'acme.sign_in("a", "b")', "`run acme.sign_in(…)`"),
        (ACME, 'run acme.sign_in(user: "a")', "no names"),
        (ACME, 'let csrf = "a" run acme.sign_in("a", "b")', "another name"),
        (ACME, "http a for user in acme.logins { GET user }", "one value in every row"),
        ('use "none.pql" as x', "run x.f()", "starts at the folder"),
        ("", 'http a for p in lines("../lib/latin.txt") { GET p }', "save it as UTF-8"),
        ('import "a.pql" as a', matching("true"), '`use "lib/acme.pql"'),
        ("def f(x: string) = x", matching("true"), "`define name("),
        ("define f(x: int): int = x", matching("true"), "type of its result"),
        ("define f(x: int) -> int = x", matching("true"), "type of its result"),
        ("define f(x: int = 1) = x", matching("true"), "no default"),
        ("define f(x: int) { return x }", matching("true"), "no `return`"),
        ("define f { match true }", matching("true"), "`f()`"),
        ('let m = { "a": 1 }', matching("true"), "map cannot be named"),
        ("", ACME + matching("true"), "top of the file"),
        ("", 'steps for a in ["a"] { }', "`steps name for …`"),
        ("", 'http a foreach p in ["/"] { GET p }', "`for each`"),
        ("", 'cleanup a { GET "/" }', "`cleanup: true`"),
        ("", 'http a { POST "/" form { "a": 1 } }', "`form:`"),
        ("", 'tcp a { read x until "a" }', "only a name"),
        ("", "tcp a { port: 1 read x capture t = trim(x) send: t }", "compute the value there"),
        ("", matching('header_all("A") contains "a"'), '`any(header_all("A")) == …`'),
        ("", matching('header_all("A")[0] == "a"'), "cannot be indexed"),
        ("", matching("count(body) == 1"), "`length`"),
        ("", "http a for p in [] { GET p } report p", "add a value"),
        ("", "steps g for each p in [] { http a { GET p } } report p", "add a value"),
        ("", "tls a { } report cipher", "`capture cipher = cipher`"),
        ("", matching("true") + ' test "t" fires { findings: [] }', "`silent`"),
    ],
)
def test_one_mistake_gets_one_error_with_its_remedy(definitions, items, remedy):
    [found] = checked(definitions, items).diagnostics
    assert remedy in f"{found.message} {found.help}"


def test_a_test_can_echo_the_nonce_of_a_group():
    rule = typed(
        'define probe() { let n = random_string(8) http a { GET "/" body: n match body == n } }',
        'steps first { run probe() } test "t" fires { otherwise { body: first_n } }',
    )
    assert rule.tests[0].replies[0].body.name == rule.lets[0].name == rule.steps[0].request.body.name


def test_a_capture_may_take_the_name_of_the_built_in_that_it_keeps():
    rule = typed("", 'tls a { match cipher contains "CBC" capture cipher = cipher } report cipher')
    [capture] = rule.steps[0].captures
    assert (capture.name, capture.value.function) == ("cipher", "cipher")


def test_a_diagnostic_shows_the_use_and_the_definition():
    [found] = checked(ACME, "tcp a { port: 1 match acme.is_acme() }").diagnostics
    assert (found.file, found.excerpt[found.column - 1 : found.end_column - 1]) == (
        "rules/a.pql",
        "acme.is_acme()",
    )
    [label] = found.related
    assert (label.file, label.excerpt[label.column - 1 : label.end_column - 1]) == ("lib/acme.pql", "title")


def test_a_bad_line_of_a_word_list_is_shown_in_its_file():
    [found] = checked(
        'let paths = lines("../lib/bad-paths.txt")', "http a for p in paths { GET p }"
    ).diagnostics
    assert (found.code, found.related[0].file, found.related[0].line) == ("bad-path", "lib/bad-paths.txt", 2)


def test_the_api_reads_files_only_through_a_loader():
    text = 'use "lib/acme.pql" as acme\n' + rule_with(matching("acme.is_acme()"))
    assert "Acme Console" in policyql.compile(text, loader=load)
    assert [found.code for found in policyql.check(text)] == ["bad-use"]
    assert policyql.compile(LIBRARY, filename="lib/acme.pql", loader=load) == ""


def chain(first, link):
    return "\n".join([first, *(link.format(n=n, before=n - 1) for n in range(1, 60))])


@pytest.mark.parametrize(
    ("definitions", "items"),
    [
        (
            chain("define f0(s: string) = s", "define f{n}(s: string) = f{before}(s + s)"),
            matching('f59(body) == ""'),
        ),
        (chain('define f0() = body == "a"', "define f{n}() = f{before}() or f{before}()"), matching("f59()")),
        (
            chain("define f0() { match true }", "define f{n}() {{ " + "run f{before}() " * 9 + "}}"),
            'http a { GET "/" run f59() }',
        ),
        (chain('let l0 = ["a"]', "let l{n} = [l{before}, l{before}]"), matching("count(l59) == 2")),
        (chain('let s0 = "a"', "let s{n} = s{before} + s{before}"), matching("body == s59")),
        (chain('let l0 = ["a"]', "let l{n} = l{before} + l{before}"), matching("count(l59) == 2")),
        (
            "",
            'steps g for s0 in ["a"] { '
            + chain("", "let s{n} = s{before} + s{before}")
            + ' http a { GET "/" } }',
        ),
        ("let l = [" + "1, " * 1000 + "]", 'http a for x in l, y in l, z in l { GET "/" }'),
        ("let l = [" + "1, " * 1000 + "]", 'steps g for x in l { http a for y in l { GET "/" } }'),
    ],
    ids=["arguments", "calls", "runs", "lists", "strings", "joins", "lets", "combinations", "groups"],
)
def test_expansion_past_a_limit_is_refused_quickly(definitions, items):
    started = time.process_time()
    analysis = checked(definitions, items)
    limits = {"expansion-too-large", "constant-too-large", "loop-too-large", "too-deep"}
    assert {found.code for found in analysis.diagnostics} & limits
    assert analysis.rules == []
    assert len(analysis.diagnostics) <= 2
    assert time.process_time() - started < 5
