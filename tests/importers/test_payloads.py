"""Payloads are shown under `meta`, and compile back to `payloads:` of about the original's size."""

import pytest
import yaml

from policyql.evaluator.messages import Answer
from policyql.pipeline import compile_outputs
from tests.importers.side_by_side import Trial, faults_in
from tests.importers.support import findings, imported_rule, imported_text, steps_text, template
from tests.support import typed_rule

ACME = "matchers: [{type: word, words: [acme]}]"
STOP = "stop-at-first-match: true"
TOKEN = "extractors: [{type: regex, name: token, internal: true, regex: ['t\\d']}]"


def raw(*targets):
    requests = ", ".join(f'"GET {target} HTTP/1.1\\nHost: {{{{Hostname}}}}\\n\\n"' for target in targets)
    return f"raw: [{requests}]"


def http(*blocks, flow=""):
    listed = ", ".join("{" + ", ".join(block) + "}" for block in blocks)
    return template(f"{flow and 'flow: ' + flow}\nhttp: [{listed}]")


def over(target, *values, more=()):
    return http([raw(target), f"payloads: {{page: {list(values)}}}", ACME, *more])


def compiled(text):
    (output,) = compile_outputs(imported_text(text), "a.pql", "nuclei")
    return output.text


GATE = [raw("/home"), "matchers: [{type: word, words: [home], internal: true}]"]
AREAS = [raw("/form", "/{{area}}/in/{{token}}"), "payloads: {area: [one, two]}", STOP, ACME, TOKEN]
OWN_FORMS = [AREAS[0].replace("/form", "/{{area}}/form"), *AREAS[1:]]
WRITTEN_OUT = http(OWN_FORMS)
CROSSED = http(
    [
        'path: ["{{BaseURL}}{{file}}{{suffix}}"]',
        "attack: clusterbomb, payloads: {file: [/a, /b], suffix: [.old, .bak, '~']}",
        ACME,
    ]
)
BASIC = http(
    [
        """path: ["{{BaseURL}}/a"], headers: {Authorization: "Basic {{base64(user + ':' + key)}}"}""",
        "attack: pitchfork, payloads: {user: [ann, bob], key: [k1, k2]}",
        ACME,
    ]
)
UNSENT = http(
    [
        raw("/a"),
        "payloads: {latest: ['5']}",
        """matchers: [{type: dsl, dsl: ['contains(body, latest)']}]""",
    ]
)
TCP = template("""
    tcp:
      - host: ["{{Hostname}}"]
        inputs: [{data: "HI {{user}}\\r\\n"}]
        attack: pitchfork
        payloads: {user: [ann, bob], unused: [x, y]}
        stop-at-first-match: true
        matchers: [{type: word, words: [acme]}]
""")
UNQUOTED = {
    "000000": "0", "0123": "83", "089": "89", "1.50": "1.5", "1e3": "1000", "-0x1f": "-31", "1_001": "1001",
    "~": "", "yes": "yes", "True": "true", "2020-01-01": "2020-01-01 00:00:00 +0000 UTC", "1e-7": "0.0000001",
    "1.2.3": "1.2.3", "'007'": "007", "123456789012345678901234": "123456789012345690000000",
}  # fmt: skip
EVERYWHERE = {"*": "acme"}
TRIALS = {
    "a key that is no name": Trial(
        http([raw("/{{fileName}}-{{a-b}}"), "attack: pitchfork, payloads: {fileName: [x], a-b: [y]}", ACME]),
        EVERYWHERE,
        ["meta:a-b=y meta:fileName=x"],
    ),
    "a payload that only a matcher reads": Trial(UNSENT, {"*": "5"}, ["meta:latest=5"]),
    "a payload named only by a matcher's key": Trial(
        http([raw("/a"), "payloads: {word: [x]}", ACME]), EVERYWHERE, ["meta:word=x"]
    ),
    "a payload that nuclei drops": Trial(http([raw("/a"), "payloads: {spare: [x]}", ACME]), EVERYWHERE, [""]),
    "whole paths": Trial(over("{{page}}", "/a", "/b"), {"/app/b": "acme"}, ["meta:page=/b"], base="/app"),
    "a path with a fragment": Trial(over("{{page}}", "/a#1", "/b"), {"/a": "acme"}, ["meta:page=/a#1"]),
    "paths with no slash": Trial(over("{{page}}", "a", "b"), {"/b": "acme"}, ["meta:page=b"]),
    "a space in a query": Trial(
        http(['path: ["{{BaseURL}}/a?q={{q}}"]', "payloads: {q: ['x y', z]}", ACME]),
        {"/a?q=x+y": "acme"},
        ["meta:q=x y"],
    ),
    "a query that is not ASCII": Trial(
        over("/a?q={{page}}", "é", "z"), {"/a?q=%c3%a9": "acme"}, ["meta:page=é"]
    ),
    "unquoted values": Trial(
        http(
            [raw("/a"), "headers: {X-Key: '<{{key}}>'}", f"payloads: {{key: [{', '.join(UNQUOTED)}]}}", ACME]
        ),
        EVERYWHERE,
        [printed and f"meta:key={printed}" for printed in UNQUOTED.values()],
    ),
    "an unquoted variable": Trial(
        http([raw("/{{pin}}"), ACME]) + "\nvariables: {pin: 0123}", {"/83": "acme"}, [""]
    ),
    **{
        f"a payload within another, {attack}": Trial(
            http(
                [
                    raw("/{{user}}/{{key}}"),
                    f"attack: {attack}",
                    "payloads: {user: [ann, bob], key: ['{{user}}1', k]}",
                    ACME,
                ]
            ),
            {"/bob/k": "acme", "/ann/ann1": "acme"},
            ["meta:key=k meta:user=bob"],
        )
        for attack in ("clusterbomb", "pitchfork")
    },
    "every combination": Trial(CROSSED, {"/b.bak": "acme"}, ["meta:file=/b meta:suffix=.bak"]),
    "an expression over a row": Trial(
        BASIC, EVERYWHERE, ["meta:key=k1 meta:user=ann", "meta:key=k2 meta:user=bob"]
    ),
    "blocks with a row each": Trial(
        http(
            [raw("/{{user}}"), "payloads: {user: [ann]}", ACME],
            [raw("/b"), ACME],
            [raw("/c/{{user}}", "/d/{{user}}"), "payloads: {user: [bob]}", ACME],
        ),
        EVERYWHERE,
        ["meta:user=ann", "", "meta:user=bob", "meta:user=bob"],
    ),
    "a block beside a running verdict": Trial(
        http([raw("/a"), ACME], [raw("/form", "/in/{{token}}"), STOP, ACME, TOKEN]),
        {"/form": "t7", "*": "acme"},
        ["", ""],
    ),
    "a gate's row is not shown": Trial(
        http(
            [raw("/{{at}}"), "payloads: {at: [home]}", GATE[1]], [raw("/a"), ACME], flow="http(1) && http(2)"
        ),
        {"*": "home acme"},
        [""],
    ),
    "a sequence behind a gate": Trial(
        http(GATE, AREAS, flow="http(1) && http(2)"),
        {"/two/in/t7": "acme", "*": "home t7"},
        ["meta:area=two"],
    ),
    "a sequence behind a closed gate": Trial(
        http(GATE, AREAS, flow="http(1) && http(2)"), {"*": "acme t7"}, []
    ),
    "a sequence after a block that reports": Trial(
        http([raw("/{{area}}"), "payloads: {area: [top]}", ACME], AREAS, flow="http(1); http(2)"),
        {"/top": "acme", "/two/in/t7": "acme", "*": "t7"},
        ["meta:area=top", "meta:area=two"],
    ),
    "a sequence whose paths need encoding": Trial(
        http(
            [
                raw("/form", "/{{area}}/in", "/{{area}}/out"),
                "payloads: {area: ['a#1', 'b%2f<']}",
                STOP,
                ACME,
                TOKEN,
            ]
        ),
        {"/b/%3C/in": "acme"},
        ["meta:area=b%2f<"],
    ),
    **{
        f"rows that are written out, {area}": Trial(
            WRITTEN_OUT, {f"/{area}/in/t7": "acme", "*": "t7"}, [f"meta:area={area}"], same_requests=False
        )
        for area in ("one", "two")
    },
    "tcp stops at no row": Trial(
        TCP, lambda _: Answer(body=b"acme"), ["meta:unused=x meta:user=ann", "meta:unused=y meta:user=bob"]
    ),
}


def test_both_versions_show_the_same_rows():
    assert not (faults := faults_in(TRIALS)), "\n".join(faults)


@pytest.mark.parametrize(
    "text", [over("{{page}}", "/a", "/b"), over("{{page}}", "/a#1", "/b"), CROSSED, BASIC, UNSENT]
)
def test_one_request_compiles_back_with_no_flow_and_no_note(text):
    document = yaml.safe_load(compiled(text))
    assert "flow" not in document
    assert document["http"][0]["payloads"] == yaml.safe_load(text)["http"][0]["payloads"]
    assert [message for *_, message in findings(text, "note") if "one slash" not in message] == []


def test_a_bound_that_is_a_payload_is_stated_once():
    text = UNSENT.replace("contains(body, latest)", 'compare_versions(body, concat("< ", latest))')
    assert steps_text(text).count('"5"') == 1


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (http([raw("/in/{{key}}", "/home"), "payloads: {key: [a]}", ACME]), "side by side"),
        (over("/{{page}}", "a", "b", more=["extractors: [{type: dsl, dsl: [page]}]"]), "cookies of"),
    ],
)
def test_cookies_that_nuclei_would_not_pass_on_draw_a_note(text, phrase):
    assert any(phrase in message for _, _, message in findings(text, "note"))


def test_rows_behind_a_gate_go_side_by_side_and_draw_no_note():
    text = http(GATE, [raw("/{{key}}"), "payloads: {key: [a, b]}", ACME], flow="http(1) && http(2)")
    assert yaml.safe_load(compiled(text))["http"][-1]["payloads"] == {"key": ["a", "b"]}
    assert not any("cookies of" in message for _, _, message in findings(text, "note"))


def test_a_clusterbomb_is_written_as_its_lists():
    assert 'for each file in ["/a", "/b"], suffix in [".old", ".bak", "~"] {' in steps_text(CROSSED)


@pytest.mark.parametrize(("setting", "at_once"), [((), None), (["threads: 1"], 1), (["threads: 7"], 7)])
def test_rows_are_as_parallel_as_on_nuclei(setting, at_once):
    (step,) = imported_rule(over("/{{page}}", "a", "b", more=setting)).steps
    assert step.loop.at_once == at_once


def test_a_sequence_behind_a_gate_does_not_grow_with_its_rows():
    many = [each.replace("[one, two]", str([f"a{number}" for number in range(300)])) for each in OWN_FORMS]
    assert len(imported_rule(http(GATE, many, flow="http(1) && http(2)")).steps) == 3


def test_a_row_that_is_compared_with_the_gate_is_written_out():
    matchers = """matchers: [{type: dsl, dsl: ['contains(http_1_body, area) && contains(body, "acme")']}]"""
    text = http(GATE, [*AREAS[:3], matchers, TOKEN], flow="http(1) && http(2)")
    assert not imported_rule(text).repeats


@pytest.mark.parametrize(
    ("loop", "lines", "shown"),
    [
        ('for page in ["/a", "/b"]', "GET page", "meta(page)"),
        ('for each page in ["/a", "/b"]', "GET page\nparallel: 5", 'meta(page, "pageName")'),
        (
            'for each a in ["x", "y"], b in ["1", "2"]',
            'GET "/\\(a)?q=\\(b)"\nparallel: true',
            "meta(a), meta(b)",
        ),
        ('for a, b in [["x", "1"], ["y", "2"]]', 'POST "/in"\nbody: base64(a + ":" + b)', "meta(a), meta(b)"),
        ('for each a, b in [["x", "1"], ["y", "2"]]', 'GET "/\\(a)"', "meta(a), meta(b)"),
        ("", 'GET "/a"', "meta(latest)"),
    ],
)
def test_compiled_payloads_import_back_to_the_same_rule(loop, lines, shown):
    let = "" if loop else 'let latest = "5"\n'
    step = f'http probe {loop} {{\n{lines}\nmatch body contains "acme"\n}}'
    source = f'rule sample {{\nname: "Sample"\nseverity: info\n{let}{step}\nreport {shown}\n}}'
    (output,) = compile_outputs(source, "a.pql", "nuclei")
    rule, again = typed_rule(source), imported_rule(output.text)
    assert [key for _, key in again.meta] == [key for _, key in rule.meta]
    assert [(each.rows, each.each, each.at_once) for each in again.loops] == [
        (each.rows, each.each, each.at_once) for each in rule.loops
    ]
    assert yaml.safe_load(compiled(output.text))["http"] == yaml.safe_load(output.text)["http"]
