"""nuclei skips an unsigned template that has a `javascript:` or `code:` block, so no output may hold one."""

import pytest
import yaml

from policyql.pipeline import analyse
from policyql.resources import resource_path
from tests.backends.nuclei.support import codes, reply, template
from tests.constructs.staging import CASES as CONSTRUCTS
from tests.constructs.staging import Ports
from tests.harness.cases import Case, assert_agrees, run_cases

UNSIGNED_KEYS = {"id", "info", "variables", "flow", "http", "tcp", "ssl"}
# The compiler cannot fold this, and yet it is always "v".
VARIES = 'let text = random_string(1, "v")'


def large(seed):
    """An expression that is too large to write out at each use."""
    return " + ".join(f'md5({seed} + "{n}")' for n in range(30))


def echo(message):
    return reply(getattr(message, "body", None) or getattr(message, "data", b"") or b"nothing")


def chained(seed, count):
    lets = " ".join(f"let a{n + 1} = md5({large(f'a{n}')})" for n in range(count))
    return f"let a0 = {seed} {lets}"


ECHOED = 'http a { POST "/" body: big match body == big }'
ECHOED_BY_TCP = "tcp a { send: big match body == big }"
ROWS = f'for big in ["x", {large("text")}, {large("target_hostname")}]'
CASES = {
    "let": Case(f"{VARIES} let big = {large('text')} {ECHOED}", echo),
    "let-in-tcp": Case(f"{VARIES} let big = {large('text')} {ECHOED_BY_TCP}", echo),
    "let-of-input": Case(
        f"input word let big = word + {large('word')} {ECHOED}",
        echo,
        inputs=(("word", b"{{Host}} \xc2\xa7"),),
    ),
    "let-of-target": Case(f"let big = target_url + {large('target_host')} {ECHOED}", echo, base="/app"),
    "let-of-target-verbatim": Case(
        f'let big = {large("target_url")} http a {{ POST "/" verbatim: true body: big match body == big }}',
        echo,
    ),
    "let-of-target-in-tcp": Case(f"let big = {large('target_host')} {ECHOED_BY_TCP}", echo),
    "chain-of-lets": Case(f"{chained('target_host', 12)} let big = a12 {ECHOED}", echo),
    "number": Case(
        f'{VARIES} let size = length({large("text")}) * 100000 http a {{ POST "/" body: string(size) '
        "match int(body) == size }",
        echo,
    ),
    "rows": Case(
        f'{VARIES} http a {ROWS} {{ POST "/" body: big match body == big'
        f" and body == {large('target_hostname')} }}",
        echo,
    ),
    "rows-in-tcp": Case(
        f'{VARIES} tcp a for big in ["x", {large("text")}] {{ send: big match body == big and body != "x" }}',
        echo,
    ),
    "capture-in-a-long-expression": Case(
        'http a { GET "/" capture seen = body } '
        f'http b {{ POST "/" body: substr({large("seen")}, 3, 500) match length(body) == 500 }}',
        echo,
    ),
    "wait-in-tcp": Case('tcp a { send: "a" } tcp b { send: "b" wait: 2s }', echo),
    "wait-in-each-attempt": Case(
        'http a for n in ["1", "2"] { POST "/" body: n wait: 1s match body == "2" }', echo
    ),
}


def keys_of(source):
    outputs = analyse(source, targets=["nuclei"]).outputs
    return {key for output in outputs for key in yaml.load(output.text, yaml.CSafeLoader)}


def test_no_library_rule_or_construct_needs_a_signature():
    sources = [path.read_bytes() for path in resource_path("rules").rglob("*.pql")]
    sources += [Ports().fill(case.source) for case in CONSTRUCTS]
    assert set().union(*map(keys_of, sources)) == UNSIGNED_KEYS


@pytest.fixture(scope="module")
def runs():
    return run_cases(CASES, "nuclei")


@pytest.mark.parametrize("name", CASES)
def test_what_is_computed_before_a_request_is_exact(runs, name):
    assert_agrees(runs[name], True)
    assert "variables" in template(CASES[name].items) or name == "let-of-target-in-tcp"


@pytest.mark.parametrize(("name", "seconds"), [("wait-in-tcp", 2), ("wait-in-each-attempt", 1)])
def test_a_wait_comes_before_the_connection(runs, name, seconds):
    first, second = runs[name].actual.times
    assert second - first >= seconds


def test_a_value_that_a_tcp_step_must_repeat_cannot_grow_without_end():
    assert codes(f"{chained('target_hostname', 8)} let big = a8 {ECHOED_BY_TCP}") == ["constant-too-large"]


@pytest.mark.parametrize(
    ("items", "code"),
    [
        ("tcp a { send: target_scheme", "nuclei-tcp-target"),
        (f"let big = {large('target_url')} tcp a {{ send: big", "nuclei-tcp-target"),
        ("tcp a { port: 7000 send: string(target_port)", "nuclei-tcp-port"),
        ("tcp a { send: callback_host", "nuclei-callback"),
    ],
)
def test_a_tcp_step_is_told_what_it_cannot_know(items, code):
    assert codes(items + ' match body contains "ready" }') == [code]
