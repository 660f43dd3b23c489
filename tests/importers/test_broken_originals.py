"""Where nuclei does not do what a template's author meant, the import says so. nuclei shows that it is so."""

import pytest

from policyql.engines.loopback.server import Loopback
from policyql.engines.nuclei.batch import Job, run_nuclei
from policyql.evaluator import Scan, evaluate
from policyql.evaluator.messages import Answer
from policyql.pipeline import analyse
from tests.engines.programs import engine, interactsh
from tests.importers.nuclei_cases import PARTLY_BROKEN, one
from tests.importers.support import findings, imported_rule, page, site, template


def guest_book(variables, flow=""):
    blocks = """
        http:
          - path: ["{{BaseURL}}/sign/{{entry}}"]
          - path: ["{{BaseURL}}/read"]
            matchers: [{type: word, words: ["{{word}}"]}]
        """
    return (
        template(blocks)
        + f"variables: {{word: '{{{{rand_text_alpha(12)}}}}', entry: 'by-{{{{word}}}}'{variables}}}\n{flow}"
    )


def echo(variables, flow=""):
    text = one("{type: word, words: ['{{word}}']}").replace("/a", "/{{word}}")
    return text + f"variables: {{word: '{{{{rand_base(12)}}}}'{variables}}}\n{flow}"


def remembering():
    """Shows every path that it was asked for."""
    seen = []
    return lambda message: seen.append(message.target) or page(b" ".join(seen))


def export(part):
    return template("""
        http:
          - path: ["{{BaseURL}}/create", "{{BaseURL}}/run/{{job}}", "{{BaseURL}}/fetch/{{job}}"]
            extractors: [{type: json, part: PART, name: job, internal: true, json: [.job]}]
            matchers: [{type: word, part: body_3, words: [hit]}]
        """).replace("PART", part)


def exporting():
    return site({"/create": '{"job": 7}', "/run/7": '{"ok": true}', "/fetch/7": "hit"})


# The template, its server, and the warning that it draws if nuclei misses that server.
ORIGINALS = {
    "drawn once": (guest_book(""), remembering, None),
    "the target in a variable": (guest_book(", site: '{{RootURL}}'"), remembering, "random-drawn-again"),
    "a word like the target's": (guest_book(", title: a File"), remembering, "random-drawn-again"),
    "a call on another name": (guest_book(", sum: '{{md5(other)}}'"), remembering, "random-drawn-again"),
    "one request and its matcher": (echo(", site: '{{Host}}'"), remembering, None),
    "the same under a flow": (
        echo(", site: '{{Host}}'", "flow: http(1)\n"),
        remembering,
        "random-drawn-again",
    ),
    "a field of every response": (export("body"), exporting, "value-emptied-later"),
    "a field of the first response": (export("body_1"), exporting, None),
}


@pytest.mark.parametrize("lint", [False, True])
@pytest.mark.parametrize("name", ORIGINALS)
def test_only_a_broken_original_draws_the_warning(name, lint):
    text, server, warning = ORIGINALS[name]
    codes = {code for code, _, _ in findings(text, "warning", lint=lint)}
    assert codes & {"random-drawn-again", "value-emptied-later"} == {warning} - {None}
    assert evaluate(imported_rule(text), server(), Scan()).fired == (warning != "value-emptied-later")
    if warning:
        assert "the verdict stays the same" not in [
            each.help for each in analyse(text, "a.yaml").diagnostics if "variable" in each.message
        ]


def test_nuclei_misses_the_server_just_where_there_is_a_warning():
    with Loopback() as loopback:
        jobs = [Job(text, loopback.open().play(server()).url()) for text, server, _ in ORIGINALS.values()]
        results = dict(zip(ORIGINALS, run_nuclei(engine("nuclei"), jobs), strict=True))
    assert [result.error for result in results.values()] == [None] * len(results)
    fired = {name: bool(result.findings) for name, result in results.items()}
    assert fired == {name: warning is None for name, (_, _, warning) in ORIGINALS.items()}


def test_an_internal_block_reports_when_its_callback_comes():
    """The matcher of the last block is meant to, but that block has no callback of its own."""
    text = template("""
        flow: http(1) && http(2)
        http:
          - path: ["{{BaseURL}}/hook?url={{interactsh-url}}"]
            matchers: [{type: word, words: [queued], internal: true}]
          - path: ["{{BaseURL}}/flush"]
            matchers: [{type: word, part: interactsh_protocol, words: [dns]}]
        """)
    hooks = [(b"queued", ("dns",)), (b"queued", ("http",)), (b"queued", ()), (b"denied", ("dns",))]
    servers = [site({"/hook": Answer(body=body, callbacks=calls), "/flush": ""}) for body, calls in hooks]
    with Loopback() as loopback, interactsh() as listener:
        jobs = [Job(text, loopback.open().play(each, call_back=listener.call_back).url()) for each in servers]
        results = run_nuclei(engine("nuclei"), jobs, callback_server=listener.url)
    assert [bool(result.findings) for result in results] == [True, True, False, False]
    assert [evaluate(imported_rule(text), each, Scan()).fired for each in servers] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("name", PARTLY_BROKEN)
def test_a_part_that_never_fires_draws_a_warning(name):
    assert "part-never-fires" in [code for code, _, _ in findings(PARTLY_BROKEN[name].text, "warning")]


@pytest.mark.parametrize(
    "name", ["body", "data", "host", "type", "error", "duration", "status_code", "userName"]
)
def test_a_variable_of_any_name_compiles_cleanly(name):
    text = one("{type: word, words: [hit]}", f"    method: POST\n    body: 'a={{{{{name}}}}}'\n")
    analysis = analyse(text + f"variables: {{{name}: x}}\n", "a.yaml", targets=["nuclei", "xray"])
    assert [found for found in analysis.diagnostics if found.severity != "note"] == []
    assert [given.default for given in analysis.rules[0].inputs] == [b"x"]
