"""The synthesised servers steer each kind of test both ways, and never send a scanner elsewhere."""

import pytest

from policyql.evaluator import Answer, HttpMessage, Scan, evaluate
from policyql.functions.codecs import base64
from policyql.testing.solver.callback_names import without_callback_names
from policyql.testing.solver.playbook import redirects_away
from policyql.testing.solver.scenarios import NEAR_MISS, Director
from tests.support import rule_with, typed_rule


def verdicts(clauses):
    text = f'let n = random_int(1, 99999)\nhttp page {{ GET "/\\(n)?\\(callback_host)"\n{clauses} }}'
    rule, found = typed_rule(rule_with(text)), {}
    for kind, build, *_ in Director(rule, [], True, 0).scenarios():
        if playbook := build(Scan()):
            found.setdefault(kind, []).append(evaluate(rule, playbook.server()).fired)
    return found


@pytest.mark.parametrize(
    ("clauses", "tests"),
    [
        ('match status in [201, 403] and body contains all ["alpha", "beta"]', 4),
        ('match body contains md5(string(n)) and body not icontains "demo"', 2),
        (r"match body matches `^root:[x*]:0:\d+:` and headers matches `(?m)^Server: Acme/\d`", 2),
        ('match title == "Acme" and has_header("X-Node") and content_type startswith "text/"', 3),
        ('match json(".a.b[1]") == "on" and body contains `"role":`', 2),
        (r'capture v? = extract(body, `v(\d+\.\d+\.\d+)`) match version(v) < version("2.4")', 1),
        ('match elapsed >= 6s and called_back("http")', 2),
        ('match length(body) > 40 and hex(body) startswith "1f8b"', 2),
    ],
)
def test_each_test_is_made_to_decide(clauses, tests):
    found = verdicts(clauses)
    assert found["fires"] == [True]
    assert found["one test just holds"] == [True] * tests
    assert found[NEAR_MISS] == [False] * tests


@pytest.mark.parametrize(
    ("location", "leaves"),
    [
        *((stays, False) for stays in (b"/", b"/admin?next=http://a.example", b"login.php")),
        *((away, True) for away in (b"//a.example", b"/\\a.example", b"http://a.example", b"x:y", b"/\t/a")),
    ],
)
def test_a_redirect_to_another_host_is_recognised(location, leaves):
    assert redirects_away(Answer(302, (("location", location),))) == leaves


def test_requests_that_differ_only_in_the_callback_host_are_alike():
    def sent(identifier, command):
        host = identifier * 33 + b".127.0.0.1:40001"
        return without_callback_names(HttpMessage("POST", b"/?" + host, (), b"c=" + base64(command + host)))

    assert sent(b"a", b"ping ") == sent(b"b", b"ping ") != sent(b"b", b"curl ")


def test_a_callback_host_is_known_with_other_characters_for_its_dots():
    def sent(identifier, dot):
        host = (identifier * 33 + b".127.0.0.1:40001").replace(b".", dot)
        return without_callback_names(HttpMessage("GET", b"/?" + host, (), b""))

    assert sent(b"a", b"%2e") == sent(b"b", b"%2e") != sent(b"b", b"[.]")
