"""Rules that would never finish if a lint listed routes or expanded definitions."""

import pytest

from policyql import effort
from tests.lints.helpers import codes, step


def test_many_routes():
    lines = " ".join(f'match body contains "acme{n}" or status != {300 + n}' for n in range(200))
    assert codes(step(lines)) == "status-only"


def test_bool_captures_that_double():
    chain = " ".join(f"capture c{n + 1} = (c{n} and status != {300 + n}) or c{n}" for n in range(600))
    assert codes(step(f'capture c0 = body contains "admin" {chain} match c600')) == "common-words"


def test_strings_that_double(monkeypatch):
    # The pipeline refuses this rule before the lints see it, but they must not depend on that.
    monkeypatch.setattr("policyql.pipeline.refuse_growth", lambda _: None)
    lets = " ".join(f"let s{n + 1} = s{n} + s{n}" for n in range(100))
    main = step("match body contains s100", 'POST "/" body: s100')
    assert codes(f"let s0 = random_string(8) {lets} {main}") == "reflected-evidence"


def test_the_last_of_ten_thousand_rows():
    rows = "".join(f'"/{n}", ' for n in range(9_999)) + '"/acme_role"'
    assert (
        codes(f'http a for p in [{rows}] {{ GET p match body contains "acme_role" }}') == "reflected-evidence"
    )


def test_a_large_body_in_a_loop():
    rows = ", ".join(f'"{n}"' for n in range(60))
    lines = f'POST "/" body: "{"x" * 2**20}" header "X-Row": p match body contains "acme_role"'
    assert codes(f"http a for p in [{rows}] {{ {lines} }}") == ""


def listed(form, length, joiner=", "):
    return joiner.join(form.replace("@", str(n)) for n in range(length))


LONG = {
    "contains any": lambda n: step(f"match body contains any [{listed('`acme@`', n)}]"),
    "contains all": lambda n: step(f"match body contains all [{listed('`acme@`', n)}]"),
    "matches any": lambda n: step(f"match body matches any [{listed('`acme@`', n)}]"),
    "in": lambda n: step(f"match title in [{listed('`acme@`', n)}]"),
    "or": lambda n: step("match " + listed("length(body) == @0", n, " or ")),
    "and in an or": lambda n: step(
        f"match ({listed('body contains `a@`', n, ' or ')}) and " + listed("title != `b@`", n, " and ")
    ),
    "for": lambda n: f"http a for p in [{listed('`/acme@`', n)}] {{ GET p match body contains md5(p) }}",
}


@pytest.mark.parametrize("form", LONG)
def test_work_on_a_long_list_is_linear(form):
    def work(length):
        with effort.ceiling(10**12) as meter:
            codes(LONG[form](length))
        return meter.spent

    assert work(1600) < 4.4 * work(400)
