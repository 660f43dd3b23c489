import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import policyql
from benchmarks.authoring.__main__ import main
from benchmarks.authoring.baseline import EXAMPLE, run_templates, score_templates
from benchmarks.authoring.confinement import escape_route, fenced_in
from benchmarks.authoring.rules import score_rule
from benchmarks.authoring.suite import load_tasks
from policyql import ir
from policyql.evaluator import Answer, HttpMessage
from policyql.llm import handle_call
from policyql.llm.batch import read_tasks
from tests.engines.programs import engine
from tests.llm.scripted import MISTYPED, completion, failure, scripted
from tests.support import rule_with


@pytest.fixture(scope="module")
def tasks():
    return load_tasks()


def benchmark(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def firing_on_everything(task):
    is_tcp = isinstance(task.reference.steps[0].request, ir.TcpRequest)
    return rule_with(
        'tcp a { port: 1 send: "x" match length(body) >= 0 }' if is_tcp else 'http a { GET "/" }'
    )


def test_the_tasks_are_many_and_are_a_batch(tasks):
    batch, faults = read_tasks(benchmark("tasks").stdout)
    assert (len(batch), faults) == (len(tasks), [])
    assert len(tasks) >= 30


def test_each_reference_is_accepted_and_solves_its_task(tasks):
    for task in tasks:
        text = task.path.read_text()
        assert handle_call(text, "nuclei").ok, handle_call(text, "nuclei").text
        assert score_rule(task, text).solved


def test_no_hidden_server_depends_on_the_reference(tasks):
    for test in (test for task in tasks for test in task.reference.tests):
        assert not any(isinstance(node, ir.Variable) for node in test.walk())


def test_firing_on_everything_or_nothing_or_the_wrong_thing_solves_no_task(tasks):
    never = rule_with('http a { GET "/" match body contains "on no server" }')
    for task, other in zip(tasks, [*tasks[1:], tasks[0]], strict=True):
        wanted = tuple(test.fires for test in task.reference.tests)
        assert score_rule(task, firing_on_everything(task)).verdicts == wanted
        for text in (firing_on_everything(task), never, other.path.read_text()):
            score = score_rule(task, text)
            assert score.compiles and not score.solved, task.id


def test_the_real_nuclei_gives_the_same_verdicts_on_the_hidden_servers(tasks):
    answers = [(task, text) for task in tasks for text in (task.path.read_text(), firing_on_everything(task))]
    # A server that sends nothing makes nuclei wait, so only the references run on tcp.
    answers = [(task, text) for task, text in answers if "tcp a {" not in text]
    scores = run_templates([(task, policyql.compile(text)) for task, text in answers], engine("nuclei"))
    assert scores == [score_rule(task, text) for task, text in answers]


RAW = "id: a\nhttp:\n  - raw:\n      - |\n        REQUEST HTTP/1.1\n        Host: {{Hostname}}\n"


# These are only read, never run.
@pytest.mark.parametrize(
    "template",
    [
        EXAMPLE.replace("{{BaseURL}}", "http://other.invalid"),
        EXAMPLE.replace("{{BaseURL}}/", "{{BaseURL}}@other.invalid/"),
        EXAMPLE + "variables:\n  BaseURL: http://other.invalid\n",
        EXAMPLE + "    payloads:\n      RootURL: [x]\n",
        EXAMPLE + "    payloads:\n      word: words.txt\n",
        EXAMPLE + "    extractors:\n      - {type: regex, name: Hostname, internal: true}\n",
        EXAMPLE + "      - {type: dsl, dsl: ['resolve(\"other.invalid\")']}\n",
        EXAMPLE + "    self-contained: true\n",
        EXAMPLE + "flow: set('BaseURL', 'x'); http(1)\n",
        EXAMPLE + "javascript: [{code: x}]\n",
        EXAMPLE + "dns: [{name: other.invalid}]\n",
        EXAMPLE + "# !include:other.yaml\n",
        "id: a\ntcp: [{host: ['other.invalid:1']}]\n",
        "id: &a a\ninfo: *a\n",
        "id: [",
        "prose",
        RAW.replace("REQUEST", "GET http://other.invalid/"),
        RAW.replace("REQUEST", "@Host: other.invalid\n        GET /"),
    ],
    ids=lambda template: ascii(template[-30:]),
)
def test_a_template_that_could_leave_the_target_is_not_run(template, tasks):
    assert escape_route(template)
    assert not score_templates([(tasks[0], template)], Path("no-program"))[0].compiles


def test_ordinary_templates_are_run():
    tcp = "id: a\ntcp: [{host: ['{{Hostname}}'], port: 1, inputs: [{data: x}]}]\n"
    for template in (EXAMPLE, EXAMPLE + "flow: http(1) && !http(2)\n", RAW.replace("REQUEST", "GET /"), tcp):
        assert escape_route(template) is None


@pytest.mark.parametrize(
    ("location", "stays"), [(b"/a", True), (b"//other.invalid", False), (b"http://a.invalid", False)]
)
def test_a_template_that_follows_redirects_is_never_sent_elsewhere(location, stays):
    answer, request = Answer(302, (("Location", location),)), HttpMessage("GET", b"/")
    assert fenced_in(lambda _: answer, EXAMPLE)(request) == answer
    assert fenced_in(lambda _: answer, EXAMPLE + "    redirects: true\n")(request) == (
        answer if stays else None
    )


def test_scores_a_folder(tasks):
    Path("env-file.pql").write_bytes(tasks[0].path.read_text().encode("utf-16"))
    Path("nginx-status.pql.draft").write_text(firing_on_everything(tasks[1]))
    Path("directory-listing.pql").write_text(MISTYPED)
    Path("env-file.yaml").write_text(policyql.compile(tasks[0].path.read_text()))
    Path("nginx-status.yaml").write_text(EXAMPLE.replace("type: status", "type: statue"))
    result = benchmark("score", ".", "--first", 4, "--nuclei", engine("nuclei"))
    assert result.stdout.splitlines()[2:] == [
        "| PolicyQL | 4 | 2 | - | 1 | 5 of 14 | - | - | - |",
        "| nuclei YAML | 4 | 1 | - | 1 | 4 of 14 | - | - | - |",
    ]


def test_asks_an_endpoint_for_both_languages(tasks):
    reference = tasks[0].path.read_text()
    broken = EXAMPLE.replace("type: status", "type: statue")
    script = [MISTYPED, reference, f"```yaml\n{broken}```", f"Sorry.\n{EXAMPLE}"]
    options = ["--protocol", "text", "--first", 1, "--nuclei", engine("nuclei"), "--details", "details.jsonl"]
    with scripted(*map(completion, script)) as server:
        result = benchmark("ask", "--base-url", server.url, *options)
    assert result.stdout.splitlines()[2:] == [
        "| PolicyQL, text | 1 | 1 | 1 | 1 | 4 of 4 | 2 | 200 | 40 |",
        "| nuclei YAML | 1 | 1 | 1 | 0 | 2 of 4 | 2 | 200 | 40 |",
    ]
    assert "statue" in server.requests[3]["messages"][-1]["content"]
    assert "hunter2" not in json.dumps(server.requests[0]), "the servers stay hidden"
    assert json.loads(Path("details.jsonl").read_text().splitlines()[0])["text"] == reference


def test_a_rejected_grammar_gives_no_figures():
    with scripted(failure(400, "Invalid lark grammar.")) as server:
        result = benchmark("ask", "--base-url", server.url, "--no-baseline", "--first", 1)
    assert (result.exit_code, result.stdout, len(server.requests)) == (1, "", 1)
