"""Recordings of findings, groups, lists, clean-ups, dialogues and handshakes."""

import json
from itertools import count

import pytest

from policyql.evaluator import Answer, Scan, evaluate
from policyql.functions.tls import Handshake
from policyql.pipeline import analyse
from policyql.testing.records.recording import RuleFile, record
from tests.support import rule_with
from tests.testing.test_recording import recorded

both_ways = pytest.mark.parametrize("whole", [False, True])


def test_findings_and_their_values():
    items = """input key http a { GET "/" + key finding bare { match not has_header("X-Frame-Options") }
    finding users { capture names = json_all(".u[].n") report names, key }
    finding no { match status == 1 } }"""
    body = b'{"u": [{"n": "quentin"}, {"n": "tr0ub4dor"}]}'
    block = recorded(items, lambda _: Answer(body=body), key=b"tr0ub4dor")
    assert 'findings: ["bare", "users"]' in block and "expect names == [" in block
    assert "quentin" not in block and "tr0ub4dor" not in block


@both_ways
@pytest.mark.parametrize("encoding", ["form", "json", "multipart"])
def test_a_one_time_token(whole, encoding):
    items = f"""steps g for user in ["ann", "bob", "root"] {{
      http page {{ GET "/" capture token = extract(body, `t=(\\w+)`) }}
      http submit {{ POST "/" {encoding}: {{ "t": token, "u": user }} match status == 302 }} }} report user"""
    visits, tokens = count(1), []

    def server(message):
        if message.method == "GET":
            tokens.append(b"Zq7" * next(visits))
            return Answer(body=b"t=" + tokens[-1])
        return Answer(302 if tokens[-1] in message.body and b"root" in message.body else 403)

    block = recorded(items, server, whole=whole)
    assert 'expect user == "root"' in block and block.count("on GET") == 1
    assert whole or "Zq7" not in block


def test_a_walk_over_many_items_and_a_clean_up():
    items = """http a { GET "/" capture ids = json_all(".[].id") capture first = json(".[0].id") }
    http b for each id in ids { GET "/v/" + id match status == 200 }
    http c { DELETE "/v/" + first cleanup: true } report id"""
    ids = [73_000 + 37 * n for n in range(20)]

    def server(message):
        if message.target == b"/":
            return Answer(body=json.dumps([{"id": each} for each in ids]).encode())
        return Answer(200 if message.target.endswith(b"7") else 403)

    block = recorded(items, server)
    assert "findings: 2" in block and "on DELETE" in block
    assert [each for each in ids if str(each) in block] == []


@both_ways
def test_a_dialogue(whole):
    items = """input word tcp a { port: 21 read hello send: "PASS " + word read reply
    match hello startswith "220" and reply startswith "230" }"""
    said = {1: b"220 vault7.corp ready\r\n", 2: b"230 tr0ub4dor is right\r\n"}
    block = recorded(items, lambda sent: Answer(body=said[sent.turn]), whole=whole, word=b"tr0ub4dor")
    assert "on tcp when request_turn == 2" in block and "tr0ub4dor" not in block
    assert ("vault7" in block) == whole


@both_ways
def test_handshakes(whole):
    items = """tls old { max_version: "1.1" } tls a { capture days = cert_days_left capture names = cert_names
    match days < 30 and cert_issuer contains "Acme" and target_hostname in names } report days, names"""
    names = (b"vault7.corp", b"intranet.site.test")
    modern = Handshake(cert_issuer=b"CN=Acme vault7", cert_names=names, cert_days_left=-3)

    def server(offer):
        return Answer(handshake=modern._replace(tls_version=offer.max_version.encode()))

    block = recorded(items, server, whole=whole)
    assert "cert_days_left: -3" in block and "expect days == -3" in block and block.count("on tls") == 2
    assert ("vault7" in block) == whole


def test_a_certificates_names_stay_names():
    items = "tls a { capture subject = cert_subject match subject == cert_issuer } report subject"
    name = b"CN=vault7.corp, O=Acme"
    block = recorded(items, lambda _: Answer(handshake=Handshake(cert_subject=name, cert_issuer=name)))
    look_alike = "CN=1".ljust(len(name), "x")
    assert f'cert_subject: "{look_alike}"' in block and f'cert_issuer: "{look_alike}"' in block


def test_a_rule_with_definitions_replays_and_one_with_hidden_state_says_why_not():
    library = 'define probe() { http a { GET "/" match status == 200 } }'
    text = 'use "lib.pql" as lib\n' + rule_with("steps g for n in [1, 2] { run lib.probe() }")
    analysis = analyse(text, "main.pql", loader=lambda _: library)
    [rule], file = analysis.rules, RuleFile(analysis.tree.definitions, "main.pql", lambda _: library)

    def recording(*statuses):
        answers = map(Answer, statuses)
        outcome = evaluate(rule, lambda _: next(answers))
        return record(rule, analysis.tree.rules[0], outcome, Scan(), file=file)

    assert recording(200).replayed.fired
    block, replayed = recording(403, 200)
    assert replayed is None and "different answers to the same request" in block
