import subprocess
import sys
from functools import cache
from itertools import chain, islice
from random import Random

import pytest

from policyql import ir, pipeline
from policyql.backends import load_target
from policyql.engines.nuclei.batch import PrintedFinding
from policyql.evaluator import Answer, Scan, TcpMessage, evaluate
from policyql.functions.table import BUILTINS, Group
from policyql.pipeline import analyse
from tests.differential.compare import FileRun, difference
from tests.differential.constructs import CONSTRUCTS, constructs_of
from tests.differential.racing import expected_of_race
from tests.differential.requests import http_request
from tests.differential.reuse import LIBRARY
from tests.differential.rules import Specimen, generate
from tests.differential.run import _with_second_tries, run, specimens
from tests.differential.servers import Script
from tests.differential.shrink import describe, shrunk
from tests.differential.terms import Term, Terms
from tests.differential.trials import compare
from tests.engines.programs import engine
from tests.harness.scanners import SCANNERS, Observation
from tests.support import ROOT


@pytest.mark.parametrize("target", SCANNERS)
def test_a_seeded_run_has_no_unexplained_disagreement(target):
    tally = run(target, pairs=1000, seed=0)
    assert not tally.faults, "\n\n".join(map(describe, shrunk(tally.faults[:3], target)))
    assert 0.3 <= tally.fired / tally.compared <= 0.7
    assert tally.results["agreed"] >= 0.9 * tally.compared, tally


def analysed(specimen, *targets):
    return analyse(specimen.source, targets=targets, loader=specimen.load)


@cache
def sample():
    return [(each, analysed(each, "nuclei")) for each in islice(specimens("nuclei", 0), 900)]


def test_every_generated_rule_is_well_formed():
    assert [each.source for each, analysis in sample() if not analysis.rules] == []


@pytest.mark.parametrize("target", SCANNERS)
def test_generated_output_fits_the_schema(target):
    for each in islice(specimens(target, 2), 300):
        analysis = analyse(each.source, targets=[target], validate=True, loader=each.load)
        assert not [found.message for found in analysis.diagnostics if "its schema" in found.message]


def test_every_construct_is_in_a_rule_that_compiles_and_fires():
    used = set()
    for each, analysis in sample():
        scan = Scan(inputs=dict(each.inputs))
        if analysis.outputs and evaluate(analysis.rules[0], each.scripts[0].server(), scan).fired:
            used |= constructs_of(each, analysis)
    assert used == set(CONSTRUCTS)


def test_the_generator_repeats_itself():
    assert generate(3, 7) == generate(3, 7) != generate(4, 7)


def test_a_header_never_gets_a_line_break_from_another_row():
    """The checker sees every row of a `for`, also through a capture, and not only the one that matches."""
    row = Term("row", b"plain", ambiguous=True)
    for seed in range(300):
        request = http_request(Terms(Random(seed), [row], frozenset()), "s0x", [])
        lines = "\n".join(request.lines)
        source = f"""rule a {{ name: "A" severity: info
            http first for each in ["plain", "a\\nb"] {{ GET "/" capture row = each }}
            http second {{ {lines} }} }}"""
        assert analyse(source).rules, source


def test_generated_servers_give_odd_answers():
    refusals, resets, encodings = set(), set(), set()
    for specimen, analysis in sample():
        [rule], script = analysis.rules, specimen.scripts[0]
        outcome = evaluate(rule, script.server(), Scan(inputs=dict(specimen.inputs)))
        refusals |= {attempt.unanswered for step in outcome.steps for attempt in step.attempts}
        for answer in filter(None, chain(*script.answers.values())):
            resets.add(answer.reset)
            encodings.add(dict(answer.headers).get("Content-Encoding"))
    for subject in ("its Location", "its header", "its Content-Length", "its status"):
        assert any(subject in refusal for refusal in refusals)
    assert resets == {None, "in the headers", "after the body"}
    assert encodings == {None, b"gzip", b"deflate", b"br", b"zstd"}


def test_every_function_survives_folding():
    """The names of tests have their cases in tests/constructs. `any`, `all` and `lines` are not calls."""
    rules = [rule for _, analysis in sample() for rule in analysis.rules]
    called = {node.function for rule in rules for node in rule.walk() if isinstance(node, ir.Call)}
    callable_names = {name for name, builtin in BUILTINS.items() if builtin.group is not Group.TEST}
    assert called == callable_names - {"any", "all", "lines"}


def sabotage(monkeypatch, right, wrong):
    def faulty(backend):
        return backend._replace(
            render=lambda document: backend.render(document).replace(right, wrong),
            configure=lambda settings: faulty(backend.configure(settings)),
        )

    monkeypatch.setattr(pipeline, "load_target", lambda name: faulty(load_target(name)))


@pytest.mark.parametrize(
    ("target", "right", "wrong", "kind"),
    [
        ("nuclei", "status_code ", "(status_code + 1) ", "findings"),
        ("nuclei", "method: POST", "method: PUT", "request line"),
        ("nuclei", "X-Test", "X-Text", "request header"),
        ("nuclei", '=" + ', '=." + ', "evidence"),
        ("nuclei", "type: dsl", "type: lsd", "load"),
        ("xray", "follow_redirects: true", "follow_redirects: false", "request count"),
        ("xray", "response.status", "(response.status + 1)", "findings"),
    ],
)
def test_a_sabotaged_backend_is_caught(target, right, wrong, kind, monkeypatch):
    touched = (
        each
        for each in specimens(target, 1)
        for output in analysed(each, target).outputs[:1]
        if right in output.text and "step1" not in each.source
    )
    chosen = list(islice(touched, 15))
    sabotage(monkeypatch, right, wrong)
    assert kind in {found.details[0] for found in compare(chosen, target) if found.result == "unexplained"}


def specimen(*lines):
    step = "".join(f"    {line}\n" for line in lines)
    source = f'rule a {{\n  name: "A"\n  severity: info\n  http step0 {{\n{step}  }}\n}}\n'
    return Specimen(source, [Script({0: [Answer(headers=(("Server", b"idle"),), body=b"a")]}, unmarked=0)])


FINDINGS = (
    'GET "/"',
    'finding first { severity: critical name: "The first" capture made = header("Server") report made }',
    "finding second { severity: medium capture text = body report text }",
    'finding absent { severity: low match body == "never" }',
)


@pytest.mark.parametrize("target", SCANNERS)
@pytest.mark.parametrize(
    ("right", "wrong", "details"),
    [
        ("no such text", "", ()),
        ('"never"', '"a"', ("findings",)),
        ("second", "other", ("name",)),
        ("The first", "The last", ("title",)),
        ("critical", "high", ("severity",)),
        ("made", "lost", ("evidence",)),
    ],
)
def test_each_part_of_a_finding_is_compared(target, right, wrong, details, monkeypatch):
    sabotage(monkeypatch, right, wrong)
    [found] = compare([specimen(*FINDINGS)], target)
    assert "several files" in found.constructs
    assert (found.result, found.details[:1]) == ("unexplained" if details else "agreed", details)


RACING = """rule a { name: "A" severity: info
  http step0 for %s user in ["one", "two", "three"] {
    GET "/\\(user)" parallel: 2 match status == 200
  }
  report meta(user, "userName")
}"""


@pytest.mark.parametrize(
    ("each", "right", "wrong", "details"),
    [
        ("", "", "", ()),
        ("each", "", "", ()),
        ("", "userName", "username", ("meta",)),
        ("", "{{BaseURL}}/", "{{BaseURL}}/other/", ("stray request",)),
        ("each", "- two", "- two\n        - two", ("stray request",)),
        ("each", "- two", "# two", ("missing request",)),
    ],
)
def test_rows_that_race_are_still_compared(each, right, wrong, details, monkeypatch):
    sabotage(monkeypatch, right, wrong)
    [found] = compare([Specimen(RACING % each, [Script({0: [Answer()]}, unmarked=0)])], "nuclei")
    assert "racing rows" in found.constructs
    assert (found.result, found.details[:1]) == ("unexplained" if details else "agreed", details)


@pytest.mark.parametrize(
    ("rows", "is_repeated", "is_allowed"),
    [("ab", True, True), ("ab", False, False), ("ac", True, False), ("a", True, False)],
)
def test_another_row_may_win_each_time_that_a_group_repeats_a_race(rows, is_repeated, is_allowed):
    def naming(winners):
        printed = [PrintedFinding(None, "A", "info", (), (("row", winner),)) for winner in winners]
        return Observation(len(printed), {}, [], printed=tuple(printed))

    actual = naming(rows)
    expected = expected_of_race([naming("aa"), naming("bb")], actual.printed, is_repeated)
    assert (difference([FileRun(expected, actual)]) is None) == is_allowed


def test_evidence_on_another_finding_is_a_difference():
    def showing(first, second):
        printed = PrintedFinding("a", "A", "info", first), PrintedFinding("b", "A", "info", second)
        return Observation(2, {}, [], printed=printed)

    assert difference([FileRun(showing(("x=1", "x=2"), ()), showing(("x=2", "x=1"), ()))]) is None
    assert difference([FileRun(showing(("x=1",), ()), showing((), ("x=1",)))])[0] == "mixed-up findings"


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        (["ab", "ac"], None),
        (["ab", "ca"], "stray request"),
        (["abc", "aa"], "stray request"),
        (["abc", "d"], "stray request"),
        (["ab", "a"], "missing request"),
    ],
)
def test_files_that_share_the_requests_out_send_them_all_and_no_others(files, kind):
    def sending(letters):
        return Observation(0, {}, [TcpMessage(letter.encode()) for letter in letters])

    found = difference([FileRun(sending("abc"), sending(file)) for file in files], every_file_sends_all=False)
    assert (found and found[0]) == kind


def test_a_warning_explains_only_its_own_kind_of_difference(monkeypatch):
    sabotage(monkeypatch, "/right", "/wrong")
    results = compare([specimen('GET "/?x="'), specimen('GET "/right?x="')], "nuclei")
    assert [(found.result, found.details[0]) for found in results] == [
        ("explained", "nuclei-query"),
        ("unexplained", "request line"),
    ]


def test_a_habit_without_its_warning_explains_nothing():
    silenced = specimen('GET "/?x="')
    [found] = compare(
        [silenced._replace(source=silenced.source.replace("info", 'info allow: ["nuclei-query"]'))], "nuclei"
    )
    assert found.result == "unexplained"


def test_a_reproduction_is_cut_down(monkeypatch):
    sabotage(monkeypatch, "sha1(", "md5(")
    needed = "match length(sha1(body)) == 40"
    large = specimen('POST "/"', 'body: "b"', "match status == 200", needed, "capture text = body")
    [small] = shrunk(compare([large], "nuclei"), "nuclei")
    assert small.specimen.source == specimen('POST "/"', needed).source
    assert "idle" not in describe(small)


def test_groups_findings_and_libraries_are_cut_down(monkeypatch):
    sabotage(monkeypatch, "sha1(", "md5(")
    library = "let unused = 1\ndefine hashed(text: string) = length(sha1(text))\n"
    source = """use "lib/common.pql" as common
rule a {
  name: "A"
  severity: info
  steps group_all for each row in ["a", "b"] {
    http step0 {
      GET "/s0x"
    }
    http step1 {
      GET "/s1x"
      finding needed {
        match common.hashed(body) == 40
      }
      finding idle {
        severity: low
      }
    }
    condition: (step0 and step1)
  }
}
"""
    large = Specimen(source, [Script({})], files=((LIBRARY, library.encode()),))
    [small] = shrunk(compare([large], "nuclei"), "nuclei")
    assert "sha1(text)" in describe(small)
    assert not any(word in describe(small) for word in ("unused", "step0", "idle", "for each"))


def test_the_command_prints_its_figures():
    engine("xray-runner")
    command = [sys.executable, "-m", "tests.differential", "--pairs", "20", "--seed", "2", "--target", "xray"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("xray: 20 pairs compared")


def test_nuclei_s_lenient_reading_without_cookies_is_explained():
    odd = Script({0: [Answer(302, (("Location", b"/%"),))]}, unmarked=0)
    [found] = compare([specimen('GET "/a b"', "cookies: false")._replace(scripts=[odd])], "nuclei")
    assert (found.result, found.details) == ("explained", ("nuclei-cookieless-answer",))


@pytest.mark.parametrize(
    ("lines", "status", "result"),
    [
        ('HEAD "/"', 200, "explained"),
        ('GET "/" verbatim: true', 204, "explained"),
        ('GET "/"', 204, "agreed"),
    ],
)
def test_connection_close_is_expected_where_nuclei_knows_no_length(lines, status, result):
    script = Script({0: [Answer(status, (("Connection", b"keep-alive"),))]}, unmarked=0)
    reading = specimen(lines, 'match header("Connection") == "keep-alive"')
    assert [found.result for found in compare([reading._replace(scripts=[script])], "nuclei")] == [result]


def test_a_habit_is_judged_on_the_server_that_the_scanner_met():
    """Past the rule's own limit, xray meets a redirect that the server withholds."""
    hops = [Answer(302, (("Location", location),)) for location in (b"/a", b"/b", b"///c")]
    limited = specimen('GET "/"', "redirects: true", "max_redirects: 1")
    [found] = compare([limited._replace(scripts=[Script({0: [*hops, Answer()]}, unmarked=0)])], "xray")
    assert (found.result, found.details) == ("explained", ("xray-redirect-limit",))


def test_a_dialogue_that_only_a_habit_reaches_is_served():
    source = """rule a { name: "A" severity: info
      tcp step0 { send: "s0x" }
      tcp step1 { send: "s1x" read one send: "more" read two }
    }"""
    script = Script({0: [None], 1: [Answer(body=b"1"), Answer(body=b"2")]}, turns={1: 2})
    [found] = compare([Specimen(source, [script])], "nuclei")
    assert (found.result, found.details) == ("explained", ("nuclei-tcp-reset",))


def test_a_verbatim_path_s_mark_before_any_white_space_is_warned_of():
    paths = [
        rf'GET "/a{mark}\u{{{space}}}b"' for mark in "#?" for space in ("20", "85", "a0", "2028", "3000")
    ]
    results = compare([specimen(path, "verbatim: true") for path in paths], "nuclei")
    assert {(found.result, found.details) for found in results} == {("explained", ("nuclei-query",))}


def test_xray_s_strict_reading_of_a_verbatim_answer_is_explained():
    odd = Script({0: [Answer(302, (("Location", b"/%"),))]}, unmarked=0)
    [found] = compare([specimen('GET "/a"', "verbatim: true")._replace(scripts=[odd])], "xray")
    assert (found.result, found.details) == ("explained", ("xray-verbatim-answer",))


@pytest.mark.parametrize("method, status", [("GET", 200), ("GET", 304), ("HEAD", 200)])
def test_a_gzip_answer_that_the_raw_client_loses_is_explained(method, status):
    zipped = Script({0: [Answer(status, (("Content-Encoding", b"gzip"),), b"a")]}, unmarked=0)
    lines = f'{method} "/"', 'header "Accept-Encoding": "gzip"', "cookies: false"
    rule = specimen(*lines, 'match body == "a" or status == 304' if method == "GET" else "match body == ``")
    [found] = compare([rule._replace(scripts=[zipped])], "nuclei")
    assert (found.result, found.details) == ("explained", ("nuclei-decompression",))


def test_the_spare_connections_of_a_failed_handshake_are_no_tcp_steps():
    source = """rule a { name: "A" severity: info
      tcp step0 { match body == "hello" }
      tls step1 { min_version: "1.2" }
    }"""
    [found] = compare([Specimen(source, [Script({0: [Answer(body=b"hello")]}, unmarked=0)])], "nuclei")
    assert (found.result, found.fired) == ("agreed", False)


def test_a_user_agent_that_may_be_only_blanks_is_warned_of():
    blank = specimen('GET "/"', r'header "User-Agent": "\(substr(target_host, 99, 1))  "')
    [found] = compare([blank], "nuclei")
    assert (found.result, found.details) == ("explained", ("nuclei-request-header",))


def test_only_a_difference_that_does_not_repeat_is_set_apart(monkeypatch):
    sabotage(monkeypatch, "sha1(", "md5(")
    differing = compare([specimen('GET "/"', "match length(sha1(body)) == 40")], "nuclei")
    assert _with_second_tries(list(differing), "nuclei")[0].result == "unexplained"
    monkeypatch.undo()
    assert _with_second_tries(list(differing), "nuclei")[0].result == "unrepeated"


def test_a_reset_that_costs_xray_a_dialogue_is_explained():
    source = 'rule a { name: "A" severity: info tcp step0 { read hello send: "more" } }'
    script = Script({0: [Answer(body=b"hello"), None]}, unmarked=0, turns={0: 2})
    [found] = compare([Specimen(source, [script])._replace(other_readings=True)], "xray")
    assert (found.result, found.details) == ("explained", ("xray-tcp-reset",))
