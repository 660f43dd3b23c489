import pytest

from policyql.pipeline import analyse
from tests.support import rule_with


@pytest.mark.parametrize("target", ["nuclei", "xray"])
@pytest.mark.parametrize(("times", "expected"), [(5, []), (60, ["constant-too-large"])])
def test_a_random_value_that_keeps_doubling_is_refused(target, times, expected):
    lets = " ".join(f"let a{n + 1} = a{n} + a{n}" for n in range(times))
    items = f'let a0 = random_string(4) {lets} http page {{ POST "/" body: a{times} }}'
    assert [found.code for found in analyse(rule_with(items), targets=[target]).diagnostics] == expected


def doubled(seed, times):
    """Lets that end in `big`, which is `seed` repeated 2**times times."""
    lets = " ".join(f"let a{n + 1} = a{n} + a{n}" for n in range(times))
    return f"let a0 = {seed} {lets} let big = a{times} "


def numbered(item, count):
    return " ".join(item.replace("#", str(n)) for n in range(count))


RANDOM = doubled("random_string(1024)", 13)
PAGE = 'http page { GET "/" match status == 200 }'
TOO_LARGE = {
    "lets": RANDOM + numbered('let b# = big + "#"', 12) + PAGE,
    "captures": RANDOM + 'http page { GET "/" ' + numbered("capture c# = big + body", 12) + " }",
    "headers": RANDOM + 'http page { GET "/" ' + numbered('header "X-#": big', 12) + " }",
    "matches": RANDOM + 'http page { GET "/" ' + numbered('match body != big + "#"', 12) + " }",
    "body": RANDOM + 'http page { POST "/" body: big + big + big }',
    "rows": RANDOM + "http page for v in [" + numbered('big + "#",', 12) + '] { POST "/" body: v }',
    "sends": RANDOM + "tcp hello { port: 7000 " + numbered("send: big", 12) + " }",
    "escaped-path": doubled('"<"', 20) + 'http page { GET "/" + big }',
    "escaped-body": doubled(r'"\x00"', 20) + 'http page { POST "/" body: big }',
    "plain-header": doubled('"k"', 23) + 'http page { GET "/" header "X-Key": big }',
    "each-attempt": doubled('"<"', 16)
    + "http page for v in ["
    + numbered('"#",', 40)
    + '] { GET "/" + big + v }',
}


@pytest.mark.parametrize("target", ["nuclei", "xray"])
@pytest.mark.parametrize("name", TOO_LARGE)
def test_the_total_is_limited(name, target):
    analysis = analyse(rule_with(TOO_LARGE[name]), targets=[target])
    assert [found.code for found in analysis.diagnostics] == ["constant-too-large"]


@pytest.mark.parametrize("target", ["nuclei", "xray"])
@pytest.mark.parametrize(
    "items",
    [
        RANDOM + 'http page { POST "/" body: big }',
        doubled('"k"', 20) + 'http page { POST "/" body: big }',
        'http page { POST "/" body: "' + "\u00e9" * 300_000 + '" }',
    ],
    ids=["random", "doubled", "written-out"],
)
def test_a_large_request_still_compiles(items, target):
    assert analyse(rule_with(items), targets=[target]).outputs
