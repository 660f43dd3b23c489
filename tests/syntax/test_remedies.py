"""What people and models type, and a part of the one error that each must get."""

import pytest

import policyql
from policyql.diagnostics.fixes import apply_safe_fixes
from tests.support import rule_with


def in_step(line):
    return rule_with(f'http page {{\n GET "/"\n {line}\n}}')


def errors(text):
    return [found for found in policyql.check(text) if found.severity == "error"]


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("match status in (200, 302)", "square brackets"),
        ("match status in [200..299]", "both bounds"),
        ("match status between 200 and 299", "both bounds"),
        ("match status == 200 or 302", "status in […]"),
        ("match status is not 200", "`!=`"),
        ("match status ≥ 200", "`>=`"),
        ("match status == 200 ? true : false", "no conditional"),
        ("match length(body)/2 > 1", "no `/` operator"),
        ('match body does not contain "a"', "`not` before `contains`"),
        ('match body contains none ["a"]', "not contains any"),
        ('match body contains any of ["a"]', "takes no `of`"),
        ('match body contains all "a"', "needs a list"),
        ('match header.server contains "a"', "header(name)"),
        ('match header "Server" contains "a"', "header(name)"),
        ('match headers("Server") contains "a"', "header(name)"),
        ('match json(".a") == true', '`"true"`'),
        ('match json(".a") != null', 'is `""`'),
        (r'match body contains "a\0"', r"`\x00`"),
        (r'match body contains "<\/a>"', "write `/`"),
        (r"match body contains \"a\"", "out of JSON"),
        ("matches status == 200", "start the line with `match`"),
        ("HTTP/1.1", "no HTTP version"),
        (', "/other"', "for path in"),
        ('for path in ["/a"] { }', "for path in"),
        ('header Content-Type: "a"', "in quotes"),
        ('header "Accept" = "a"', "`:` in place of `=`"),
        ('cookie: "a=b"', 'header "Cookie"'),
    ],
)
def test_in_a_step(line, remedy):
    [found] = errors(in_step(line))
    assert remedy in f"{found.message} {found.help}"


@pytest.mark.parametrize(
    ("item", "remedy"),
    [
        ("dns lookup { }", "no `dns` step"),
        ("step page { }", "`http page {`"),
        ("const a = 1", "`let`"),
        ("cwe: [79]", '"CWE-79"'),
        ('metadata: { "a": { "b": 1 } }', "flat"),
        ('test "t" fires { GET "/" { } }', "starts with `on`"),
    ],
)
def test_in_a_rule(item, remedy):
    [found] = errors(rule_with(f'{item}\nhttp first {{ GET "/" }}'))
    assert remedy in f"{found.message} {found.help}"


def fixed(text):
    return apply_safe_fixes(text, errors(text))[0]


@pytest.mark.parametrize("line", ['header "X-Key" = "a"', 'header X-Key: "a"'])
def test_a_header_is_repaired(line):
    assert fixed(in_step(line)) == in_step('header "X-Key": "a"')


def test_removing_a_fence_never_removes_a_part_of_the_rule():
    rule = in_step("match status == 200")
    assert fixed(f"```pql\n{rule}```\n") == rule
    assert fixed(rule.rstrip() + "```\n# end\n") == rule + "# end\n"
    for text in (f"```{' '.join(rule.split())}```", in_step("match body contains ```a``` or status == 1")):
        assert errors(text) and fixed(text) == text
