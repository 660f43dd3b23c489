import operator
import random

import pytest

from tests.lints.helpers import codes, lint, rule, step

MARK = 'match body contains "acme_role" '
NEVER, ALWAYS, CLASH = "never true", "always true", "contradict"


def dead(lines):
    found = lint(rule(step(MARK + lines)))
    return " ".join(d.message for d in found if d.code in ("dead-logic", "version-range"))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("match 1 == 2", NEVER),
        ('match "a" != "b"', ALWAYS),
        ("match status == 2000", NEVER),
        ("match status in [200, 20]", NEVER),
        ("match status > 0", ALWAYS),
        ("match length(body) >= 0", ALWAYS),
        ("match elapsed > 15s", NEVER),
        ("match status == status", ALWAYS),
        ('match body contains ""', ALWAYS),
        ('match lower(body) contains "Acme"', NEVER),
        ('match upper(title) == "Acme"', NEVER),
        ('match md5(body) == "0123456789ABCDEF0123456789ABCDEF"', NEVER),
        ('match sha1(body) == "0123456789abcdef0123456789abcdef"', NEVER),
        ("match status == 200 and status == 404", CLASH),
        ("match status == 200 match 404 == status", CLASH),
        ("match status > 200 and status < 201", CLASH),
        ("match status in [200, 204] and not status < 300", CLASH),
        ('match title == "a" and title == "b"', CLASH),
        ('match not body contains "acme_role"', CLASH),
        ("capture ok = status == 200 match ok and status == 404", CLASH),
        ("match status != 200 or status != 404", ALWAYS),
        ("match status >= 200 or status < 300", ALWAYS),
        ('match version(title) >= version("4.6") or version(title) <= version("5.4")', "every version"),
        ('match version(title) >= version("5.4") and version(title) < version("4.6")', "no version"),
        ('match version(title) > version("2.0") and version(title) <= version("2")', "no version"),
        ('match version(title) < version("latest")', NEVER),
    ],
)
def test_dead(lines, expected):
    assert expected in dead(lines)


@pytest.mark.parametrize(
    "lines",
    [
        "match status >= 200 and status < 300",
        "match status == 200 or status == 404",
        'match lower(body) icontains "Acme"',
        'match header("A") == "a" and header("B") == "b"',
        'match version(title) < version("4.6") or version(title) > version("5.4")',
        'match version(title) > version("2") and version(title) < version("2.0.0.1")',
        'match version(title) >= version("0") and version(title) < version("2")',
    ],
)
def test_alive(lines):
    assert dead(lines) == ""


def test_the_answer_to_head_has_no_body():
    assert codes(step(MARK, 'HEAD "/"')) == "dead-logic"
    assert codes(step('match has_header("X-Acme-Build")', 'HEAD "/"')) == ""


def test_a_longer_timeout_makes_room_for_a_delay():
    assert "dead-logic" not in codes(step("timeout: 20s match elapsed > 15s"))


def test_steps_have_their_own_responses_but_share_captures():
    first = step(MARK + 'match status == 200 capture v = version(title) match v > version("3")', name="first")
    assert codes(first + step("match status == 404")) == ""
    assert codes(first + step('match v < version("2")')) == "version-range"


def test_a_row_may_decide_a_test():
    lines = f'GET path {MARK} match path == "/a" or status == 200'
    assert codes(f'http a for path in ["/a", "/b"] {{ {lines} }}') == ""


def test_agrees_with_trying_every_status():
    generator = random.Random(4)
    operators = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
    statuses = frozenset(range(198, 207))

    def formula(depth):
        """The text, the statuses that satisfy it, and whether any part of it is dead."""
        if depth == 0:
            symbol, limit = generator.choice(list(operators)), generator.randrange(200, 204)
            return f"status {symbol} {limit}", {s for s in statuses if operators[symbol](s, limit)}, False
        (left, a, dead_a), (right, b, dead_b) = formula(depth - 1), formula(generator.randrange(depth))
        word, true = generator.choice([("and", a & b), ("or", a | b)])
        return f"not ({left} {word} {right})", statuses - true, dead_a or dead_b or true in (set(), statuses)

    cases = [formula(generator.randrange(1, 4)) for _ in range(150)]
    assert 30 < sum(is_dead for _, _, is_dead in cases) < 120
    for text, _, is_dead in cases:
        assert bool(dead(f"match {text}")) == is_dead, text
