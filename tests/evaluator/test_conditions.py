import pytest

from policyql.evaluator import Answer, EvaluationError, Scan, evaluate, pin_random
from tests.evaluator.running import rule_of, run, targets
from tests.support import rule_with, typed_rule

STEPS = " ".join(f'http {name} {{ GET "/{name}" match status == 200 }}' for name in "abc")
MISS = Answer(404)


@pytest.mark.parametrize(
    ("condition", "answers", "fired", "sent"),
    [
        ("a and b and c", {b"/b": MISS}, False, "ab"),
        ("a or b or c", {b"/a": MISS}, True, "ab"),
        ("a and (b or c)", {b"/b": None}, True, "abc"),
        ("not a and b and c", {b"/a": MISS}, True, "abc"),
        ("not a and b and c", {b"/a": None}, False, "a"),
        ("not (a and b) and c", {b"/a": None, b"/b": MISS}, True, "abc"),
        ("not (a or b or c)", dict.fromkeys([b"/a", b"/b", b"/c"]), False, "a"),
    ],
)
def test_the_condition_stops_once_decided(condition, answers, fired, sent):
    outcome = run(f"{STEPS} condition: {condition}", answers)
    assert (outcome.fired, targets(outcome)) == (fired, [f"/{name}" for name in sent])


LOOP = 'http a for p in ["/1", "/2", "/3"] { GET p match status == 200 capture at = p }'


def test_a_loop_passes_over_silence_and_stops_at_a_match():
    outcome = run(LOOP + " report at", {b"/1": None})
    assert (targets(outcome), outcome.reported) == (["/1", "/2"], {"at": b"/2"})


def test_a_negated_loop_needs_every_attempt_answered():
    assert run(LOOP + " condition: not a", lambda _: MISS).fired
    outcome = run(LOOP + " condition: not a", {b"/1": MISS, b"/2": None, b"/3": MISS})
    assert (outcome.fired, targets(outcome)) == (False, ["/1", "/2"])


def test_an_empty_capture_fails_its_step_unless_optional():
    assert not run('http a { GET "/" capture x = title }').fired
    outcome = run('http a { GET "/" capture x? = title capture n = length(body) } report x, n')
    assert (outcome.fired, outcome.reported) == (True, {"n": 0})


def test_a_capture_of_a_step_that_missed_is_not_reported():
    items = 'http a { GET "/a" capture x = body match status == 500 } http b { GET "/b" } condition: a or b'
    outcome = run(items + " report x", {b"/a": Answer(body=b"leak")})
    assert (outcome.fired, outcome.reported) == (True, {})


def test_without_a_required_input_nothing_is_sent():
    items = r'input user input role = "guest" http a { GET "/\(user)/\(role)" }'
    outcome = run(items)
    assert (outcome.fired, outcome.requests, outcome.missing_inputs) == (False, [], ("user",))
    assert targets(run(items, inputs={"user": b"ann"})) == ["/ann/guest"]


@pytest.mark.parametrize(
    "condition",
    [
        'header("x-one") == "a" and header_values("X-ONE") contains all ["a", "b"]',
        'has_header("X-Empty") and not has_header("X-Absent") and header("X-Absent") == ""',
        r'headers startswith "HTTP/1.1 201 Created\r\n" and headers contains "X-One: b\r\n"',
        'content_type == "application/json" and json(".a[1]") == "2" and title == "T"',
        "elapsed > 2s and elapsed < 2100ms and status in [200, 201] and status * 2 - 1 == 401",
        'version(json(".v")) < version("2.10") and not version(title) != version("1")',
        'target_url == "https://[::1]:8443/app" and target_host == "[::1]:8443"',
        'target_scheme == "https" and target_hostname == "::1" and target_port == 8443',
    ],
)
def test_names_read_the_response_and_the_target(condition):
    headers = (("x-one", b" a\t"), ("X-One", b"b"), ("X-Empty", b""), ("content-type", b"application/json"))
    answer = Answer(201, headers, b'{"a": [1, 2], "v": "2.9", "t": "<title> T </title>"}', 2000)
    for text, expected in ((condition, True), (f"not ({condition})", False)):
        items = f'http a {{ GET "/" match {text} }}'
        assert run(items, lambda _: answer, url="https://[::1]:8443/app/").fired is expected


RANDOM = r"""
let a = random_string(12) let b = random_string(12) let n = random_int(5, 7)
let mixed = a + target_scheme + random_string(3, "01")
http s for p in [a, b] { GET "/\(p)/\(n)/\(mixed)" match status == 404 }
"""


def test_random_values_follow_the_seed():
    drawn = [run(RANDOM, seed=seed).variables for seed in (0, 0, *range(1, 12))]
    assert drawn[0] == drawn[1] != drawn[2]
    assert {values["n"] for values in drawn} == {5, 6}
    assert all(values["a"] != values["b"] and set(values["mixed"][-3:]) <= set(b"01") for values in drawn)


def test_a_pinned_rule_sends_what_its_seed_would_draw():
    pinned = pin_random(rule_of(RANDOM), 7)
    assert targets(evaluate(pinned, lambda _: Answer(), Scan(seed=99))) == targets(run(RANDOM, seed=7))


@pytest.mark.parametrize("growth", ["{0} + {0}", 'replace({0}, "a", {0})', "hex({0})"])
def test_a_runaway_value_is_refused(growth):
    lets = " ".join(f"let v{n + 1} = {growth.format(f'v{n}')}" for n in range(20))
    # The checker refuses growth that it can foresee, but it takes an operator's input to be short.
    rule = typed_rule(rule_with(f'input v0 {lets} http a {{ POST "/" body: v20 }}'))
    with pytest.raises(EvaluationError, match="grows past"):
        evaluate(rule, lambda message: None, Scan(inputs={"v0": b"ab" * 64}))


TWO_CLAUSES = " ".join(
    f'http {name} {{ GET "/{name}" match status == 200 match body == "" }}' for name in "ab"
)


@pytest.mark.parametrize(
    ("condition", "fired", "judged"),
    [("a and b", False, [1]), ("a or b", True, [2, 2]), ("not a and b", True, [2, 2])],
)
def test_only_the_trace_of_a_silent_rule_is_cut_short(condition, fired, judged):
    def serve(message):
        return MISS if message.target == b"/a" else Answer()

    outcome = evaluate(rule_of(f"{TWO_CLAUSES} condition: {condition}"), serve, explains_silence=False)
    assert outcome.fired == fired
    assert [len(step.attempts[0].judgements) for step in outcome.steps] == judged
