"""No text can make `handle_call` slow or large, and the count of its work is the same on every call."""

import json
import re
import subprocess
import sys
import time

import pytest

from policyql import effort
from policyql.functions.patterns import admit_pattern, find
from policyql.llm import review, services
from policyql.llm.grants import Grants
from policyql.pipeline import analyse
from tests.llm.costly_rules import COSTLY, LOOPED, doubled, each, pattern, rows, rule
from tests.support import ROOT

BOTH = ("nuclei", "xray")
# Twice the promised time, because a busy machine also spends more processor time.
SECONDS = 4


def judged(text, targets=BOTH):
    """The verdict and the work that it took, with no ceiling and past the cache of verdicts."""
    with effort.ceiling(10**12) as meter:
        verdict = review._judge(
            review.analyse_untrusted(text, targets, (), Grants(policy=True)), targets, frozenset()
        )
    return verdict, meter.spent


def in_a_new_process(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, capture_output=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_text_takes_little_time(name):
    assert len(COSTLY[name]) <= review.MOST_CHARACTERS
    started = time.process_time()
    assert not review.review(COSTLY[name], BOTH).ok
    assert time.process_time() - started < SECONDS


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_memory_is_bounded_across_calls():
    peak = in_a_new_process(r"""
import re
from policyql.llm import handle_call
from policyql.llm.grants import Grants
from policyql.pipeline import analyse
from tests.llm.costly_rules import COSTLY
for name in ["many groups", "doubled classes", "cookie attributes", "url_decode folded", "json path"]:
    handle_call(COSTLY[name])
for n in range(4):
    handle_call(COSTLY["many states"].replace("{20}c", "{20}c%d" % n))
print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
""")
    assert peak < 300 * 1024


def test_a_product_too_large_to_print_is_refused_in_words():
    found = analyse(rule(loop="for p in [1], " + each("q@ in [0,1,2,3,4,5,6,7,8,9]", 4400, ","))).diagnostics
    assert [each.message for each in found] == ["`for` has over a trillion values, and the limit is 10,000"]


def test_large_patterns_get_one_answer():
    answers = {services.check(COSTLY["large programs"]).text for _ in range(3)}
    assert len(answers) == 1
    assert "too much work" in answers.pop()


def test_the_first_call_of_a_process_counts_as_much_as_the_next():
    text = rule(
        match="title matches `(?i)é\\p{Greek}+` capture id = extract(body, `id=([a-f]+)`)",
        request='GET "/a b/\\(target_host)?\\(target_host)"',
        reply='header "Set-Cookie": "a=1" body: `{"a": "<title>x</title>"}`',
        more='http next { GET "/\\(id)" match json(".a") icontains "É" }',
    )
    first, second = in_a_new_process(
        f"from tests.llm.test_effort import judged\nprint([judged({text!r})[1] for _ in range(2)])"
    )
    assert first == second > 0


def test_ordinary_rules_stay_far_below_the_ceiling():
    paths = [*ROOT.glob("rules/**/*.pql"), *ROOT.glob("benchmarks/authoring/tasks/*.pql")]
    texts = [path.read_text() for path in paths]
    spent = [judged(text)[1] for text in texts if not re.search(r'allow:|file\(|lines\(|\buse "', text)]
    assert len(spent) > 80
    assert max(spent) < review._EFFORT / 6


@pytest.mark.parametrize(
    "text",
    [
        pattern("Larkspur[\\s\\S]{0,1000}version"),
        pattern("[\\s\\S]{0,500}Larkspur"),
        pattern("\\pL+ Larkspur"),
        rule(loop=rows(100), request='GET "/\\(p)"', match="body matches `[Ll]arkspur [0-9.]+`"),
        rule(match="body contains any [" + each('"Larkspur @"', 300, ",") + "]"),
        rule(doubled('"1,"', 15), each('json(".[@]") == "x"', 30, " or "), reply='body: "[" + big + "1]"'),
        rule(match="true " + each('finding f@ { severity: high match not has_header("X-@") }', 30)),
        rule(loop=rows(50).replace("for", "for each"), request=LOOPED, more="report p"),
        rule(
            match="true capture ids = extract_all(body, `id=([0-9]+)`)",
            reply=f'body: "{each("id=@", 60, " ")}"',
            more='http item for id in ids { GET "/\\(id)" match body contains "Larkspur" }',
        ),
        rule(loop=f"{rows(10)}, q in [{each('@', 10, ',')}]", request='GET "/\\(p)/\\(q)"'),
        rule(more="tcp t { port: 1 " + each('read r@ send: "a"', 12) + "}", reply='body: "Larkspur"'),
    ],
    ids=[
        "gap",
        "leading gap",
        "Unicode class",
        "loop",
        "list",
        "many fields",
        "findings",
        "each row",
        "walk",
        "product",
        "dialogue",
    ],
)
def test_large_but_plausible_rules_are_judged(text):
    assert judged(text)[1] < review._EFFORT


def cost_of_search(subject, searched_for):
    with effort.ceiling(10**12) as meter:
        admit_pattern(searched_for)
        before = meter.spent
        find(subject, searched_for)
    return meter.spent - before


@pytest.mark.parametrize("opening", [b"x?", b"x*", b"x{0}", b"x|", b"x(?i)?", rb"x\Q\E?", b"(?i)A"])
def test_a_search_is_cheap_only_if_it_cannot_start(opening):
    subject, rest = b"ab" * 500, b"[ab]*a[ab]{50}c"
    assert cost_of_search(subject, opening + rest) > 10 * cost_of_search(subject, b"x" + rest)


def test_a_memoized_function_is_paid_for_once_under_each_ceiling():
    @effort.memoized(8)
    def costly(size):
        effort.spend(size, operations=0)
        return size

    costly(1000)
    for _ in range(2):
        with effort.ceiling(1500) as meter:
            assert costly(1000) == costly(1000) == meter.spent
        assert not meter.results
