"""`each(a, b)`: every part runs, and each that holds gives its own findings."""

from tests.constructs.model import IS_YES, NO, YES, reply, rule

A, B, C = (f'http {name} {{ GET "/{name}" {IS_YES} }}' for name in "abc")
PLAIN = (None, "info")

CASES = [
    rule(
        "each",
        f"{A} {B} {C} condition: each(a, b, c)",
        {"/a": YES, "/c": YES},
        NO,
        ["GET /a", "GET /b", "GET /c"],
        findings=[PLAIN, PLAIN],
    ),
    rule(
        "each-after-a-gate",
        f"{A} {B} {C} condition: a and each(b, c)",
        YES,
        {"/b": YES, "/c": YES},
        ["GET /a", "GET /b", "GET /c"],
        ["GET /a"],
        findings=[PLAIN, PLAIN],
    ),
    rule(
        "each-of-an-or",
        f"{A} {B} {C} condition: each(a or b, c)",
        YES,
        NO,
        ["GET /a", "GET /c"],
        ["GET /a", "GET /b", "GET /c"],
        findings=[PLAIN, PLAIN],
    ),
    rule(
        "each-shows-its-own-captures",
        f'http a {{ GET "/a" capture first = body }} {B} http c {{ GET "/c" capture second = body }} '
        "condition: each(a and b, c) report first, second",
        {"/a": reply("1"), "/b": YES, "/c": reply("2")},
        reply(""),
        ["GET /a", "GET /b", "GET /c"],
        ["GET /a", "GET /c"],
        findings=[(None, "info", "first=1"), (None, "info", "second=2")],
    ),
    rule(
        "each-with-findings",
        f'http a {{ GET "/a" finding open {{ {IS_YES} }} }} {B} condition: each(a, b)',
        YES,
        NO,
        ["GET /a", "GET /b"],
        findings=[("open", "info"), PLAIN],
    ),
]
