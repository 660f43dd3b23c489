"""Findings, groups, lists and clean-ups: each rule meets each of its servers, on nuclei and the evaluator."""

from collections import Counter
from itertools import product

import pytest
import yaml

from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.engines.nuclei.process import run_offline
from policyql.evaluator import Answer, HttpMessage, Scan, evaluate
from tests.backends.nuclei.support import analysed, codes, moved, reply
from tests.engines.programs import engine, interactsh

HOSTILE = b'{{Host}}\xc2\xa7Host\xc2\xa7,%7B%7Bx\xff+"\\'


def site(*headers, **bodies):
    """Answers `/name` with that body, hangs up if it is None, and gives 404 for the rest."""

    def serve(message):
        body = bodies.get(message.target.decode("latin-1").partition("?")[0].rpartition("/")[2], 404)
        if isinstance(body, int):
            return reply("", status=body)
        return reply(body, *headers) if isinstance(body, str | bytes) else body

    return serve


def sites(**choices):
    """A site for each combination of the pages' bodies."""
    return [site(**dict(zip(choices, bodies, strict=True))) for bodies in product(*choices.values())]


def page(name, clauses='match body contains "y"', loop="", path=""):
    return f'http {name} {loop} {{ GET "/{path or name}" {clauses} }}\n'


# Four templates: two matchers, one of another severity, two extractors, and evidence that may be empty.
EVERY_SORT = """
    finding p { match body contains "p" }
    finding "Q q" { match body contains "q" }
    finding r { severity: high name: "Other" match body contains "r" }
    finding s { capture s = extract(body, `s(.)`) report s }
    finding t { capture t = extract(body, `t(.)`) capture size = length(body) report bare(t), size }
    finding u { match body contains "u" capture u? = extract(body, `u(.)`) report u }
"""
TWO = 'finding p { match body contains "p" } finding r { severity: high match body contains "r" }'
OWN = 'finding p { match body contains "p" } finding s { capture s = extract(body, `s(.)`) report s }'
LIST = "capture ids = extract_all(body, `<([^>]*)>`)"
ROWS = 'for x in ["a", "b", "c"]'
EACH = 'for each x in ["a", "b", "c"]'
X = "\\(x)"
REMOVE = 'http remove { DELETE "/remove/\\(id)" cleanup: true } http bye { GET "/bye" cleanup: true }'
ID = 'capture id = extract(body, `i([0-9])`) match not body contains "n"'
SCORES = 'cvss_score: 9.8 epss_score: 0.00004 epss_percentile: 0 metadata: { "q": ["a", 1, true] }'

RULES = {
    "every-sort": (
        page("a", 'match not body contains "n"' + EVERY_SORT),
        [*sites(a=["", "pq", "pqrs1t2u3", "u", "npqrs1t2u3", b"s\xff"]), site(a="prs1u")],
    ),
    "rule-evidence": (
        page("a", "capture v? = extract(body, `v(.)`)" + EVERY_SORT) + "report v",
        sites(a=["pqrs1t2u3v4", "ps1u"]),
    ),
    "earlier-step": (
        page("a", EVERY_SORT) + page("b", "capture v = extract(body, `v(.)`)") + "report v",
        sites(a=["", "qs1u", "prt2u3"], b=["v1", ""]),
    ),
    "both-steps": (
        page("a", OWN) + page("b", 'finding q { match body contains "q" } finding t { severity: low }'),
        sites(a=["p", "s1"], b=["q", None]),
    ),
    "later-step-needs-a-finding-of-its-own": (
        page("a", OWN) + page("b", 'finding q { severity: low match body contains "q" }'),
        sites(a=["ps1"], b=["q", ""]),
    ),
    "or-stops-where-nothing-prints": (
        page("a", EVERY_SORT) + page("b", OWN) + page("c") + "condition: a or b or c",
        [site(a="r", b="ps1"), site(a="u1"), site(b="ps1"), site(c="y"), site(a=None, b="s2"), site()],
    ),
    "failed-way-is-forgotten": (
        page("a", OWN) + page("b") + page("c") + page("d") + "condition: ((a and b) or c) and d",
        sites(a=["ps1", ""], b=["y", ""], c=["y"], d=["y", ""]),
    ),
    "negated-step-prints": (
        page("a", TWO) + page("b", loop='for x in ["b", "c"]', path=X) + "condition: a and not b",
        sites(a=["p", "r"], b=[""], c=["y", "", None]),
    ),
    "for-stops-where-nothing-prints": (
        page("a", TWO, ROWS, X) + "report x",
        [site(a="r", b="p"), site(b="p", c="r"), site(c="pr"), site()],
    ),
    "redirect-is-not-judged": (
        page("a", "redirects: true finding p { match status == 302 } finding r { severity: low }")
        + page("b")
        + "condition: a or b",
        [site(a=moved("/end"), end="", b="y")],
    ),
    "names-of-variables": (
        page(
            "a",
            "capture v = body "
            + " ".join(f'finding "{n}" {{ report v }}' for n in ("body", "V", "error", "x")),
        ),
        sites(a=["text"]),
    ),
    "each-path": (
        page("a", loop=EACH, path=X) + "report x",
        [*sites(a=["y", None], b=[""], c=["y", ""]), site(b="y")],
    ),
    "each-own-captures": (
        page("a", 'match body contains "y" capture v? = header("V") + substr(body, 1, 2)', EACH, X)
        + "report v",
        [site(a="y1", b="y", c="y3")],
    ),
    "each-findings": (
        page("a", OWN + ' finding w { severity: low match body contains "w" report x }', EACH, X)
        + page("d")
        + "condition: a or d",
        [site(a="p", b="s1w", c="pw", d="y"), site(b="s1", d="y"), site(d="y")],
    ),
    "each-redirects": (
        page("a", "redirects: true match status != 404", EACH, X) + "report x",
        [site(a=moved("/end"), b=moved("/gone"), c="", end="")],
    ),
    "group": (
        'steps g for x in ["b", "c"] {'
        + page("a", 'capture v = header("V") + body', path=f"a?{X}")
        + page("d", path=f"{X}?\\(url_encode(v))")
        + "} report x, v",
        sites(a=["1", "", HOSTILE], b=["y", ""], c=["y"]),
    ),
    "group-shows-earlier-row": (
        'steps g for x in ["a", "b"] {'
        + page("first", path=X)
        + page("second", "capture v = body", path="c")
        + page("third", path="d")
        + "condition: first or (second and third) } report v",
        [site(b="y", c="1"), site(a="y"), site(c="2", d="y")],
    ),
    "group-findings": (
        'steps g for x in ["a", "b"] {' + page("f", OWN, path=X) + page("e", path=f"{X}2") + "}",
        [site(a="p", b="s1", b2="y"), site(a="s1", b="p", b2="y"), site(a="p", a2="y", b="s1", b2="y")],
    ),
    "negated-group": (
        'steps g for x in ["a", "b"] {' + page("f", path=X) + page("e", path=f"{X}2") + "} condition: not g",
        sites(a=["y", ""], a2=["y", ""], b=["y", "", None]),
    ),
    "nested-groups": (
        'let n = random_int(1, 2) steps g for x in ["a", "b"] { steps h for y in ["\\(n)", "2"] {'
        + page("f", path=f"{X}\\(y)")
        + "} condition: not h }",
        [site(), site(a2="y"), site(a1="y", b2="y"), site(a1=None, b1="y")],
    ),
    "each-group-keeps-rows-apart": (
        f"steps g {EACH} {{"
        + page("f", "capture v = extract(body, `v(.)`)" + OWN, path=X)
        + page("e", path="e")
        + page("d", path="d")
        + "condition: (f or e) and d } report x, v",
        [site(a="v1p", c="v3s4", e="y", d="y"), site(b="v2ps2", d="y"), site(a="v1p")],
    ),
    "scores": (SCORES + page("a"), sites(a=["y"])),
    "reported-lets": (
        'input user = "ann" let k = "x{{y}}" let n = 7 let r = random_int(5, 6) let m = upper(user) + k\n'
        'let t = target_scheme let e = "" ' + page("a") + "report user, k, bare(n), r, m, t, e",
        sites(a=["y"]),
    ),
    "reported-list": (
        page("a", LIST.replace("ids", "ids?")) + "report ids",
        sites(a=["<a><b><a>", "", b"<" + HOSTILE + b"><\n><1>", "".join(f"<{n}>" for n in range(3000))]),
    ),
    "list-under-a-name": (
        page("a", 'capture v? = header("V") finding l { ' + LIST + " report bare(ids) }" + OWN)
        + page("b")
        + page("c")
        + "condition: (a or b) and c report v",
        [site("V: 1", a="<a><b>s1", c="y"), site(a="<a>p", c="y"), site(a="s1", c="y"), site(b="y", c="y")],
    ),
    "walk": (
        page("a", LIST) + page("b", loop="for x in ids", path="\\(url_encode(x))") + "report x, ids",
        [
            site(a="<c><c><d><e>", d="y", e="y"),
            site(a=b"<" + HOSTILE + b"><12><d>", d="y"),
            site(a="<c>" * 49 + "<d><e>", e="y"),
        ],
    ),
    "each-item": (
        page("a", LIST) + "steps g for each x in ids {" + page("b", path="\\(hex(x))") + "} report bare(x)",
        [site(a="<a><b><a>", **{"61": "y"})],
    ),
    "negated-walk": (
        page("a", LIST.replace("ids", "ids?"))
        + page("b", loop="for x in ids", path="\\(url_encode(x))")
        + "condition: a and not b",
        [site(a=""), site(a="<c><d>"), site(a="<c><d>", d="y")],
    ),
    "walk-of-a-let": (
        'input text = "<a><b>" let ids = extract_all(text, `<([a-z])>`)'
        + page("a", loop="for x in ids", path=X)
        + 'http bye { GET "/bye" cleanup: true }',
        sites(b=["y", ""]),
    ),
    "nothing-sent-nothing-cleaned": (
        'input text = "none" let ids = extract_all(text, `<([a-z])>`)'
        + page("a", loop="for x in ids", path=X)
        + 'http bye { GET "/bye" cleanup: true }',
        [site()],
    ),
    "cleanup": (page("a", ID) + page("b") + REMOVE + "report id", sites(a=["i1", "i1n", None], b=["y", ""])),
    "cleanup-after-deciding-step": (
        page("a", "redirects: true " + ID + TWO) + REMOVE,
        [*sites(a=["i1p", "i2r", "i3"]), site(a=moved("/end"), end="i4r")],
    ),
    "cleanup-after-evidence": (
        page(
            "a", 'capture v = body + header("V") capture id = hex(v + "body") + string(status)' + OWN, ROWS, X
        )
        + REMOVE
        + "report x, id",
        [site("V: 1", b="p"), site(a="", c=b"s1" + HOSTILE), site(a="n")],
    ),
    "cleanup-reads-json-after-evidence": (
        page("a", 'capture id = json(".a[1].id") capture more? = json(".length")')
        + 'http remove { DELETE "/\\(hex(id))/x\\(hex(more))" cleanup: true } report id',
        sites(
            a=[
                f'{{"a": [0, {{"id": {value}}}]}}'
                for value in (
                    "7",
                    "1e21",
                    "0.5",
                    '"{{Host}}é"',
                    "false",
                    "null",
                    '{"b": [1, null], "a": "<\\u007f"}',
                )
            ]
        ),
    ),
    "forgotten-findings-stay-forgotten": (
        'steps g for x in ["a", "b"] {'
        + page("f", OWN, path=X)
        + page("never", path="never")
        + page("other", path=f"{X}2")
        + page("e", path="e")
        + 'steps h for each y in ["c", "d"] {'
        + page("row", path="\\(y)")
        + "} condition: (((f and never) or other) and e) or h }",
        [site(a="p", b2="y", e="y")],
    ),
    "callback": (
        page("a", "match called_back()" + EVERY_SORT, path="a?\\(callback_url)"),
        [site(a=reply("pqrs1t2u3", callbacks=("http",))), site(a="pqrs1t2u3")],
    ),
    "callback-after-findings": (
        page("a", OWN + LIST, path="a?\\(callback_url)")
        + page("b", "match called_back() finding z { severity: low }")
        + "report ids",
        [site(a=reply("ps1<a><b>", callbacks=("http",)), b=""), site(a="ps1<a>", b="")],
    ),
    "callback-or-answer": (
        page("a", 'match called_back() or body contains "y"' + EVERY_SORT, path="a?\\(callback_url)"),
        [site(a=reply("ps1u", callbacks=("http",))), site(a="yqrt1")],
    ),
    "callback-request-after-redirect": (
        page(
            "a",
            "redirects: true match status == 200 capture k = extract(callback_request, `k=(.)`)"
            'finding p { match callback_request contains "k=1" }'
            "finding s { capture b = body match k == b report k, b }",
            path="a?\\(callback_url)",
        ),
        [site(a=moved("/end")._replace(callbacks=("http",), callback_body=b"k=1"), end="1")],
    ),
    "callback-host-in-a-let": (
        'let told = "\\(callback_url)" let known = told startswith "http://"'
        + page("a", "match called_back()", path="a?\\(told)")
        + "report known",
        [site(a=reply("", callbacks=("http",)))],
    ),
    "callback-host-in-a-group": (
        'steps g for x in [callback_url, "\\(callback_url)/2"] {'
        + page("a", path=f"a?{X}")
        + "}"
        + page("b", "match called_back()"),
        [site(a=reply("y", callbacks=("http",)), b="")],
    ),
    "tcp": (
        'tcp a for x in ["a", "b"] { send: x '
        + EVERY_SORT
        + '} tcp bye { send: "bye" cleanup: true } report x',
        [lambda message: Answer(body={b"a": b"r", b"b": b"ps1"}.get(message.data, b"-"))],
    ),
    "tcp-list": (
        r'tcp a for each x in ["a", "b"] { send: x capture words? = extract_all(body, `[^\r\n]+`) }'
        "report words",
        [
            lambda message: Answer(
                body=b"250 one\r\n" + HOSTILE + b"\n250 one" if message.data == b"a" else b"\n"
            )
        ],
    ),
    "tcp-lists-in-findings": (
        r'tcp a { send: "a" read all finding p { capture n = length(all)'
        r" capture w = extract_all(all, `[^,]+`) report n, bare(w) }"
        r" finding q { capture d = extract_all(all, `\d`) report d } }",
        [lambda message: Answer(body=b"1\n2,," + HOSTILE)],
    ),
    "cleanup-after-each": (page("a", ID, EACH, X) + REMOVE, [site(a="i1", c="i2")]),
}
PAIRS = [(name, number) for name, (_, servers) in RULES.items() for number in range(len(servers))]


def documents(items):
    analysis = analysed(items)
    assert analysis.outputs, [found.message for found in analysis.diagnostics]
    return {output.file_name: yaml.safe_load(output.text) for output in analysis.outputs}


@pytest.fixture(scope="module")
def runs():
    pending, analyses = {}, {name: analysed(items) for name, (items, _) in RULES.items()}
    with Loopback() as loopback, interactsh() as listener:
        for name, number in PAIRS:
            analysis, server = analyses[name], RULES[name][1][number]
            if not analysis.outputs:
                continue
            rule, endpoint = analysis.rules[0], loopback.open()
            expected = evaluate(rule, server, Scan(endpoint.url("")))
            endpoint.play(
                server, protocol=protocol_for(rule), expected=expected.requests, call_back=listener.call_back
            )
            job = Job([output.text for output in analysis.outputs], endpoint.url(""))
            pending[name, number] = expected, endpoint, job
        results = run_nuclei(
            engine("nuclei"), [job for *_, job in pending.values()], callback_server=listener.url
        )
    return {key: (*pending[key], result) for key, result in zip(pending, results, strict=True)}


@pytest.mark.parametrize(("name", "number"), PAIRS)
def test_nuclei_agrees_with_the_evaluator(runs, name, number):
    documents(RULES[name][0])
    expected, endpoint, job, result = runs[name, number]
    assert result.error is None
    assert Counter((*line[:3], *sorted(line.evidence)) for line in result.printed) == Counter(
        (*found[:3], *sorted(text.decode(errors="replace") for text in found.evidence))
        for found in expected.findings
    )
    assert list(map(summary, endpoint.received)) == list(map(summary, expected.requests)) * len(job.files)


@pytest.mark.parametrize("name", sorted(RULES.keys() - {"nothing-sent-nothing-cleaned"}))
def test_each_rule_fires_on_one_of_its_servers(runs, name):
    assert any(runs[name, number][0].fired for number in range(len(RULES[name][1])))


def summary(request):
    """Without a callback's address, which the scanner draws."""
    if not isinstance(request, HttpMessage):
        return request.data
    return request.method, request.target.partition(b"http://")[0]


def test_findings_share_templates_where_that_is_exact():
    files = documents(page("a", EVERY_SORT))
    assert list(files) == ["example.yaml", "example_r.yaml", "example_s.yaml", "example_u.yaml"]
    assert [file["id"] + ".yaml" for file in files.values()] == list(files)
    assert {file["info"]["metadata"]["policyql-rule"] for file in files.values()} == {"example"}


def test_ids_differ_where_names_differ_only_in_case_or_punctuation():
    names = ["a-b", "A-b", "a b", "a.b", "中", "文"]
    findings = [
        f'finding "{name}" {{ description: "{number}" }}' for number, name in enumerate(["x", *names])
    ]
    assert len({name.lower() for name in documents(page("a", " ".join(findings)))}) == 7


def test_templates_without_evidence_share_one_request():
    analysis = analysed(page("a", "match status == 200 " + TWO))
    files = {output.file_name: output.text for output in analysis.outputs}
    with Loopback() as loopback:
        endpoint = loopback.open()
        endpoint.play(site("Error: x", a="pr"), protocol=protocol_for(analysis.rules[0]))
        lines, _ = run_offline(engine("nuclei"), files, [endpoint.url("")], ["-t", ",".join(files)])
    assert sorted((line["matcher-name"], line["info"]["severity"]) for line in lines) == [
        ("p", "info"),
        ("r", "high"),
    ]
    assert len(endpoint.received) == 1


def test_targets_do_not_share_the_flows_state():
    analysis = analysed(page("a", ID) + page("b") + REMOVE)
    with Loopback() as loopback:
        endpoints = [loopback.open() for _ in range(6)]
        for endpoint, body in zip(endpoints, ["i1", "", "i2", "", "i3", ""], strict=True):
            endpoint.play(site(a=body), protocol=protocol_for(analysis.rules[0]))
        targets = [endpoint.url("") for endpoint in endpoints]
        run_offline(
            engine("nuclei"), {"t.yaml": analysis.outputs[0].text}, targets, ["-t", "t.yaml", "-bs", "1"]
        )
    removed = [
        [each.target for each in endpoint.received if each.method == "DELETE"] for endpoint in endpoints
    ]
    assert removed == [[b"/remove/1"], [], [b"/remove/2"], [], [b"/remove/3"], []]


def test_each_is_a_list_of_paths_even_if_the_path_is_reported():
    [block] = documents(page("a", loop=EACH, path=X) + "report x")["example.yaml"]["http"]
    assert len(block["path"]) == 3
    assert "stop-at-first-match" not in block


def test_a_path_that_ends_another_is_not_read_from_the_url():
    [block] = documents(page("a", loop='for each x in ["a", "b/a"]', path=X) + "report x")["example.yaml"][
        "http"
    ]
    assert len(block["path"]) == 1


def test_scores_and_lists_keep_their_types(runs):
    [line] = runs["scores", 0][-1].findings
    scores = line["info"]["classification"]
    assert (scores["cvss-score"], scores["epss-score"]) == (9.8, 0.00004)
    assert line["info"]["metadata"]["q"] == ["a", 1, True]


def test_a_tcp_step_cannot_show_items_that_may_hold_anything():
    items = "a { %s capture all = extract_all(body, `(?s)<(.*?)>`) } report all"
    assert "nuclei-unsupported" in codes("tcp " + items % 'send: "a"')
    assert "nuclei-unsupported" not in codes("http " + items % 'GET "/"')


@pytest.mark.parametrize("sending", ['send: "a"', 'send: "a" read answer'])
def test_a_tcp_step_cannot_try_a_pattern_on_each_item(sending):
    assert "nuclei-unsupported" in codes(
        f"tcp a {{ {sending} match any(extract_all(body, `.+`)) matches `^a` }}"
    )


def test_max_request_counts_walks_and_clean_ups():
    walk = page("b", loop="for x in ids", path="\\(hex(x))")
    [document] = documents(page("a", LIST + ID) + walk + REMOVE).values()
    assert document["info"]["metadata"] == {"max-request": 53}


@pytest.mark.parametrize(
    "items",
    [
        page("a", "redirects: true " + ID + TWO) + REMOVE + "report id",
        'steps g for x in ["a", "b"] {' + page("a", TWO, path=X) + "condition: not a } condition: not g",
        page("a", ID + " match called_back()", path="?\\(callback_url)") + REMOVE,
        "let ids = extract_all(target_url, `[a-z]+`)" + page("a", loop="for x in ids", path=X),
    ],
)
def test_what_the_flow_cannot_carry_is_refused(items):
    assert "nuclei-flow" in codes(items)
