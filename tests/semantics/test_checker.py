import itertools
import random

import pytest

import policyql
from policyql import ir, limits
from policyql.pipeline import analyse
from tests.support import rule_with, typed_rule


def faults(items):
    """The code and the underlined text of each error."""
    analysis = analyse(rule_with(items))
    source = analysis.source
    return [
        (
            found.code,
            source.text[
                source.offset(found.line, found.column) : source.offset(found.end_line, found.end_column)
            ],
        )
        for found in analysis.diagnostics
        if found.severity == "error"
    ]


def step(lines, name="page"):
    return f'http {name} {{ GET "/" {lines} }}'


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        (step("match true + 1 == 2"), [("type-mismatch", "true")]),
        (step("match elapsed * elapsed > 1s"), [("type-mismatch", "elapsed")]),
        (step("match elapsed - 1 > 1s"), [("type-mismatch", "1")]),
        (step('match body == "\\(elapsed)"'), [("type-mismatch", "elapsed")]),
        (step('match body - "a" == ""'), [("type-mismatch", "body")]),
        (step("match body matches `\\C`"), [("bad-regex", "`\\C`")]),
        (step('match body matches "\\xff"'), [("bad-regex", '"\\xff"')]),
        (step('match extract(body, `(a`) == ""'), [("bad-regex", "`(a`")]),
        (step('match header("Server:") == ""'), [("bad-header", '"Server:"')]),
        (step('match header(title) == ""'), [("not-constant", "title")]),
        (step('match request_body == ""'), [("not-available-here", "request_body")]),
        (step("body: body"), [("not-available-here", "body")]),
        (step("timeout: 0s"), [("bad-value", "0s")]),
        (step("verbatim: true redirects: true"), [("conflicting-fields", "redirects: true")]),
        (step("port: 80"), [("misplaced-item", "port")]),
        ("let a = status " + step(""), [("not-available-here", "status")]),
        ("let a = b let b = 1 " + step(""), [("used-before-defined", "b")]),
        ("let a = random_int(5, 5) " + step(""), [("bad-argument", "5")]),
        ("let a = 9223372036854775807 + 1 " + step(""), [("integer-overflow", "9223372036854775807 + 1")]),
        ('let a = random_string(2) + "\\n" ' + step('header "X": a'), [("bad-header", "a")]),
        ('input a = "x\\ry" ' + step('header "X": "\\(a)!"'), [("bad-header", '"\\(a)!"')]),
        ('http s for v in ["a", "b\\n"] { GET "/" header "X": v }', [("bad-header", "v")]),
        ('http s for v in ["/a", "b"] { GET v }', [("bad-path", '"b"')]),
        ('http s for v in ["", "/b"] { GET "\\(v)x" }', [("bad-path", '"\\(v)x"')]),
        ('http s for v in ["/a", 1] { GET v }', [("type-mismatch", "1")]),
        ('http s { GET target_url + "/a" }', [("bad-path", "target_url")]),
        ('http s for v in ["/a"] { GET v } http t { GET v }', [("not-available-here", "v")]),
        ("tcp s { port: 1 match status == 200 }", [("not-available-here", "status")]),
        ("tcp s { port: 65536 }", [("bad-value", "65536")]),
        (step("capture a = body") + step("capture a = body", "next"), [("duplicate-name", "a")]),
        (
            step("capture a = body") + step("capture a = 1", "b") + "condition: page or b",
            [("type-mismatch", "a")],
        ),
        (step("body: callback_url match called_back()") + step("", "b"), [("bad-callback", "called_back()")]),
        (
            step("body: callback_url match called_back()") + "condition: not page",
            [("bad-callback", "called_back()")],
        ),
        (step("body: callback_url match called_back() == false"), [("bad-callback", "called_back()")]),
        (step("match called_back()"), [("bad-callback", "called_back()")]),
        (step("capture a = body") + 'test "t" fires { expect a == "" }', [("not-available-here", "a")]),
        (
            step("capture a = body") + 'test "t" fires { otherwise { body: a } }',
            [("not-available-here", "a")],
        ),
        (step("") + 'test "t" fires { otherwise { body: file("../x") } }', [("bad-argument", '"../x"')]),
        (step("") + 'test "t" fires { input x = "" }', [("unknown-name", "x")]),
        (
            step("") + 'tags: ["a,b"] references: ["example.com"]',
            [("bad-metadata", '"a,b"'), ("bad-metadata", '"example.com"')],
        ),
        (step("") + 'cvss: "9.8"', [("bad-metadata", '"9.8"')]),
        (step("") + 'description: "\\xff"', [("bad-metadata", '"\\xff"')]),
        (step("") + 'metadata: { "a": [["b"]] }', [("type-mismatch", '["b"]')]),
    ],
)
def test_errors_point_at_their_cause(items, expected):
    assert faults(items) == expected


def test_every_error_is_reported_and_none_cascades():
    items = (
        "let a = nope(1)"
        + step('body: a match staus == 200 capture c = md5() match c == 1 and "x"')
        + "report c"
    )
    codes = [code for code, _ in faults(items)]
    assert codes == ["unknown-function", "unknown-name", "wrong-argument-count", "type-mismatch"]


def test_constants_are_folded_and_constant_lets_vanish():
    rule = typed_rule(rule_with('let n = 6 * 7 let p = "/\\(n)/" + upper(hex("z")) http s { GET p }'))
    assert rule.lets == ()
    assert rule.steps[0].request.path.value == b"/42/7A"


def test_not_is_pushed_down_to_the_steps():
    steps = "".join(step("", name) for name in "abc")
    condition = typed_rule(rule_with(steps + "condition: not (c and not (a and b))")).condition
    first, rest = condition.operands
    assert (condition.operator, first.step.name, first.negated) == ("or", "c", True)
    assert (rest.operator, [run.negated for run in rest.operands]) == ("and", [False, False])


def random_condition(chance, names):
    if len(names) == 1:
        return names[0], chance.random() < 0.25
    cut = chance.randrange(1, len(names))
    return (
        chance.choice(["and", "or"]),
        random_condition(chance, names[:cut]),
        random_condition(chance, names[cut:]),
    )


def spell(condition):
    if len(condition) == 2:
        return "not " * condition[1] + condition[0]
    return f"({spell(condition[1])} {condition[0]} {spell(condition[2])})"


def run(condition, outcomes, reached):
    if len(condition) == 2:
        reached.append(condition[0])
        return outcomes[condition[0]] == ("missed" if condition[1] else "matched")
    left = run(condition[1], outcomes, reached)
    return left if left == (condition[0] == "or") else run(condition[2], outcomes, reached)


def test_a_capture_is_visible_exactly_where_every_run_has_set_it():
    chance, verdicts = random.Random(1), set()
    for _ in range(150):
        names = chance.sample("abcd", 4)
        condition = random_condition(chance, names)
        always_set = "not a" not in spell(condition)
        for combination in itertools.product(["matched", "missed", "dropped"], repeat=4):
            outcomes, reached = dict(zip(names, combination, strict=True)), []
            run(condition, outcomes, reached)
            if "b" in reached and not ("a" in reached[: reached.index("b")] and outcomes["a"] == "matched"):
                always_set = False
        steps = step("capture x = body", "a") + step("body: x", "b") + step("", "c") + step("", "d")
        expected = [] if always_set else [("capture-may-be-unset", "x")]
        assert faults(f"{steps} condition: {spell(condition)}") == expected, spell(condition)
        verdicts.add(always_set)
    assert verdicts == {True, False}


def test_alternatives_may_capture_one_name():
    steps = step("capture v = body", "a") + step("capture v = title", "b") + step("body: v", "c")
    rule = typed_rule(rule_with(steps + "condition: (a or b) and c report v"))
    assert rule.reported == (ir.Variable("v", "capture", ir.Type.STRING, rule.span),)


def doubling(seed, times):
    return f"let a0 = {seed} " + " ".join(f"let a{n + 1} = a{n} + a{n}\n" for n in range(times))


@pytest.mark.parametrize(
    ("items", "code"),
    [
        (step("match " + "(" * 100_000), "too-deep"),
        (step("match " + "not " * 100_000 + "true"), "too-deep"),
        (step("match " + "status + " * 5000 + "1 == 1"), "too-deep"),
        (step("match " + "lower(" * 65 + "body" + ")" * 65 + ' == ""'), "too-deep"),
        ("http a { " * 5000, "too-deep"),
        (doubling('"ab"', 60) + step("body: a60"), "constant-too-large"),
        (doubling('"ab"', 20) + step("body: replace(a20, `a`, a20)"), "constant-too-large"),
        (
            doubling('"ab"', 20) + f'http s for n in [{"1," * 9999}] {{ GET "/\\(n)" body: a20 }}',
            "constant-too-large",
        ),
        (step("match status == " + "9" * 10_000), "bad-number"),
    ],
    ids=range(9),
)
def test_input_past_a_limit_is_refused(items, code):
    assert {found for found, _ in faults(items)} == {code}


@pytest.mark.parametrize("target", ["nuclei", "xray"])
@pytest.mark.parametrize(
    "items",
    [
        step(f'body: "{"A" * limits.MIB}" match status == 200'),
        step("match " + "md5(" * 62 + "body" + ")" * 62 + ' == ""'),
        step("match " + " or ".join(f'body contains "w{n}"' for n in range(500))),
        step(
            "match "
            + "".join(f"(status != {n} {('and', 'or')[n % 2]} " for n in range(30))
            + "true"
            + ")" * 30
        ),
    ],
    ids=["1 MB body", "deep calls", "long chain", "deep logic"],
)
def test_input_within_the_limits_compiles(items, target):
    assert "sample" in policyql.compile(rule_with(items), target)


def test_a_flood_of_unknown_names_is_reported_without_guessing_at_each():
    lets = " ".join(f"let known{n} = true" for n in range(300))
    lines = " ".join(f"match knwon{n}" for n in range(300))
    helps = [found.help for found in analyse(rule_with(lets + " " + step(lines))).diagnostics]
    assert len(helps) == 300
    assert "did you mean" in helps[0] and "did you mean" not in helps[-1]


def test_a_reply_cannot_be_an_interim_response():
    test = 'test "t" silent { otherwise { status: %d } }'
    assert [faults(step("") + test % status) for status in (101, 103)] == [[], [("bad-value", "103")]]
