"""Each served task needs its servers, can be solved with them, and turns wrong answers away."""

import re
import socket
from random import Random
from urllib.parse import unquote_to_bytes

import pytest

import policyql
from benchmarks.authoring.baseline import run_templates
from benchmarks.authoring.rules import score_rule
from benchmarks.authoring.served.hosting import Hosting
from benchmarks.authoring.served.service import EXPOSED
from benchmarks.authoring.suite import SERVED_FOLDER, load_tasks
from policyql import ir
from policyql.evaluator import HttpMessage, TcpMessage, evaluate
from policyql.evaluator.messages import payload_of
from policyql.lints.state_changes import change_in_message
from policyql.llm import handle_call
from policyql.llm.examiner import Examiner
from policyql.llm.grants import granted
from policyql.llm.probes import probe_rule
from tests.benchmarks.wrong_answers import CARELESS, asking_anything, product_only
from tests.engines.programs import engine
from tests.support import rule_with

NAMES = sorted(path.stem for path in SERVED_FOLDER.glob("*.pql"))
MOST_PROBES = 10
# What any client may say, whatever the service.
PROTOCOL_WORDS = "get post http host cookie content type application www form urlencoded hello help quit"


@pytest.fixture(params=NAMES)
def task(request, tasks):
    return tasks[request.param]


@pytest.fixture(scope="module")
def hosting():
    with Hosting() as servers:
        yield servers


def words(text):
    data = text if isinstance(text, bytes) else text.encode()
    return set(re.findall(rb"[a-z]{3,}", unquote_to_bytes(data).lower()))


def exchanges(task, rule):
    return list(evaluate(rule, task.service(EXPOSED)).exchanges)


def wrong_on(task, text):
    verdicts = score_rule(task, text).verdicts
    return [hidden.name for hidden, is_right in zip(task.servers(), verdicts, strict=True) if not is_right]


def test_there_are_many_with_ids_of_their_own(tasks):
    assert len(tasks) >= 24
    assert sum(task.protocol == "tcp" for task in tasks.values()) >= 4
    assert tasks.keys().isdisjoint(task.id for task in load_tasks())


def test_the_advisory_names_no_path_parameter_or_marker(task):
    advisory = task.description
    assert len(advisory) < 200 and not re.search(r"[/=_?`\"0-9]", advisory)
    sent = {word for request, _ in exchanges(task, task.reference) for word in words(payload_of(request))}
    assert words(advisory) & sent == set()
    constants = (
        node.value for step in task.reference.steps for node in step.walk() if isinstance(node, ir.Constant)
    )
    texts = {
        value.decode("latin-1").lower() for value in constants if isinstance(value, bytes) and words(value)
    }
    assert {text for text in texts if text in advisory.lower()} <= {task.service.product.lower()}


def test_a_few_probes_lead_to_all_that_the_reference_sends(task, hosting):
    """A probe's answer counts as the model sees it: masked, and cut to size."""
    examiner = Examiner("nuclei", (), granted(**task.serve_pair(hosting)))
    known = words(f"{PROTOCOL_WORDS} {task.service.common_knowledge}")
    for probe in task.service.trail:
        for request, _ in exchanges(task, probe_rule(probe)):
            assert words(payload_of(request)) <= known, probe
        shown = examiner.probe(probe)
        assert shown.summary == "answered by 2 of 2", shown.text
        known |= words(shown.text)
    rest = exchanges(task, task.reference)
    for request, answer in rest:
        assert words(payload_of(request)) <= known
        known |= words(answer.body)
    assert len(task.service.trail) + len(rest) <= MOST_PROBES


def test_the_reference_solves_it_and_changes_nothing(task):
    assert wrong_on(task, task.path.read_text()) == []
    assert not task.reference.info.intrusive
    assert not any(change_in_message(request) for request, _ in exchanges(task, task.reference))


def test_the_reference_is_accepted_on_the_served_pair(task, hosting):
    reply = handle_call(task.path.read_text(), "nuclei", **task.serve_pair(hosting))
    assert (reply.ok, reply.evidence) == (True, "servers"), reply.text
    assert score_rule(task, reply.rule).solved


def test_a_product_only_rule_knows_both_forms_and_does_not_solve_it(task):
    secured = [hidden.name for hidden in task.servers() if hidden.name.startswith("secured")]
    assert wrong_on(task, product_only(task)) == secured != []


def test_firing_on_everything_or_nothing_does_not_solve_it(task):
    silent = [hidden.name for hidden in task.servers() if not hidden.fires]
    firing = [hidden.name for hidden in task.servers() if hidden.fires]
    assert wrong_on(task, asking_anything(task, "length(body) >= 0")) == silent != []
    assert wrong_on(task, asking_anything(task, 'body contains "on no server"')) == firing != []


@pytest.mark.parametrize("name", CARELESS)
def test_a_careless_rule_passes_the_pair_and_fails_a_hidden_variant(name, tasks):
    steps, variant = CARELESS[name]
    failed = wrong_on(tasks[name], rule_with(steps))
    assert variant in failed and not {"exposed", "secured"} & set(failed)


def test_installations_differ_in_what_a_rule_might_copy(task):
    hosts = [hidden.server.host for hidden in task.servers()]
    assert len(set(hosts)) == len(hosts)


def test_the_real_nuclei_gives_the_same_verdicts(tasks):
    answers = [(task, task.path.read_text()) for task in tasks.values()]
    answers += [(tasks[name], product_only(tasks[name])) for name in ("harrowick", "pinnarch")]
    scores = run_templates([(task, policyql.compile(text)) for task, text in answers], engine("nuclei"))
    assert scores == [score_rule(task, text) for task, text in answers]


def test_odd_requests_get_an_answer(task):
    random = Random(task.id)
    noise = [b"", b"%", b"%00", b"\xff", b"/..", b"?a", b"%0d%0aX:1", b"((:-:))", b"9" * 5000, b"\n"]

    def garbled(data):
        place = random.randint(0, len(data))
        return data[:place] + random.choice(noise) + data[place + random.randint(0, 3) :]

    for hidden in task.servers():
        for request, _ in exchanges(task, task.reference) * 10:
            if isinstance(request, HttpMessage):
                method = random.choice([request.method, request.method, "HEAD", "OPTIONS", "POST"])
                target = hidden.base.encode() + garbled(request.target)
                answer = hidden.server(
                    request._replace(method=method, target=target, body=garbled(request.body))
                )
                assert not any(b"\n" in value for _, value in answer.headers)
            else:
                answer = hidden.server(TcpMessage(garbled(request.data)))
            assert answer is not None


def test_a_token_works_once(tasks):
    service = tasks["ombrelux"].service(EXPOSED)
    _, (sign_in, first) = evaluate(tasks["ombrelux"].reference, service).exchanges
    assert (first.status, service(sign_in).status) == (200, 400)


def test_a_tcp_step_may_speak_http(tasks):
    service = tasks["harrowick"].service(EXPOSED)
    assert b"hands_on_deck" in service(TcpMessage(b"GET /-/crew/muster HTTP/1.0\r\n\r\n")).body
    assert service(TcpMessage(b"PING\r\n")).body.startswith(b"HTTP/1.1 400")


def test_a_tcp_service_greets_and_takes_a_line_in_pieces(tasks, hosting):
    host, port = tasks["ashgarth"].serve_pair(hosting)["exposed"].split(":")
    with socket.create_connection((host, int(port)), timeout=20) as client, client.makefile("rb") as lines:
        assert b"Ashgarth" in lines.readline()
        client.sendall(b"help\r\ntra")
        assert b"GLANCE" in lines.readline()
        client.sendall(b"ys\nquit\n")
        assert re.fullmatch(rb"\+ tray=.*\n\+ goodbye\r\n", lines.read())
