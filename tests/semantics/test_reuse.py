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
    "lib/words/consoles.txt": b"\xef\xbb\xbf/console\r\n\r\n/admin\r\n",
    "lib/outer.pql": 'use "acme.pql" as inner\nlet marker = inner.marker + "!"',
    "lib/ping.pql": 'use "pong.pql" as pong',
    "lib/pong.pql": 'use "ping.pql" as ping',
    "lib/broken.pql": "let a = 1\nlet b = (",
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
        ("let l = [" + "1, " * 1000 + "]", 'http a for x in l, y in l, z in l { GET "/" }'),
        ("let l = [" + "1, " * 1000 + "]", 'steps g for x in l { http a for y in l { GET "/" } }'),
    ],
    ids=["arguments", "calls", "runs", "lists", "strings", "combinations", "groups"],
)
def test_expansion_past_a_limit_is_refused_quickly(definitions, items):
    started = time.process_time()
    analysis = checked(definitions, items)
    limits = {"expansion-too-large", "constant-too-large", "loop-too-large", "too-deep"}
    assert {found.code for found in analysis.diagnostics} & limits
    assert analysis.rules == []
    assert time.process_time() - started < 5
