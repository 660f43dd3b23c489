"""Loopback dialogues and handshakes, with hand-written templates on the real nuclei."""

from policyql.engines.loopback.server import Loopback
from policyql.engines.loopback.tls import as_served
from policyql.engines.nuclei.batch import Job, PrintedFinding, run_nuclei
from policyql.evaluator import Answer, HttpMessage, TcpMessage, TlsMessage
from policyql.evaluator.messages import first_header
from policyql.functions.tls import OLDER_CIPHER, Handshake
from tests.engines.handshakes import handshake_template, seen_by_nuclei, template
from tests.engines.programs import engine, interactsh


def shows(*expressions):
    return [{"type": "dsl", "dsl": list(expressions)}]


def dialogue(*inputs):
    return template(tcp=[{"host": ["{{Hostname}}"], "inputs": inputs, "extractors": shows("a + '|' + data")}])


def turns(*sent):
    return [TcpMessage(data, turn=turn, until="message") for turn, data in enumerate(sent, 1)]


def counts_turns(message):
    return Answer(body=b"%d:%b" % (message.turn, message.data))


def scan(*cases):
    """Each case is the templates, the server, and the options of `play`."""
    with Loopback() as loopback:
        endpoints = [loopback.open().play(server, **options) for _, server, options in cases]
        jobs = [Job(case[0], endpoint.url()) for case, endpoint in zip(cases, endpoints, strict=True)]
        results = run_nuclei(engine("nuclei"), jobs)
    assert not any(result.error for result in results)
    return [(result, endpoint.received) for result, endpoint in zip(results, endpoints, strict=True)]


def test_a_dialogue_is_played_turn_by_turn():
    read = {"read": 99, "name": "a"}
    greeted = dialogue(read, {"data": "x"}, {"data": "y"})
    hinted = {"protocol": "dialogue", "expected": turns(b"", b"xy")}
    outcomes = scan(
        (greeted, counts_turns, hinted),
        (greeted, counts_turns, {"protocol": "dialogue"}),
        (greeted, counts_turns, {"protocol": "dialogue", "expected": turns(b"", b"other")}),
        (dialogue(read), counts_turns, {"protocol": "dialogue", "expected": turns(b"", b"")}),
        (dialogue({"data": "early", **read}, {"data": "xy"}), counts_turns, hinted),
    )
    assert [result.extracted for result, _ in outcomes] == [
        *[["1:|2:xy"]] * 3,
        ["1:|2:"],
        ["1:early|2:xy"],
    ]
    assert all([message.turn for message in received] == [1, 2] for _, received in outcomes)


def test_each_file_of_a_job_starts_the_expected_messages_again():
    def server(message):
        return counts_turns(message) if isinstance(message, TcpMessage) else Answer()

    greeted = dialogue({"read": 99, "name": "a"}, {"data": "x"})
    options = {"protocol": "any", "expected": [*turns(b"", b"x"), HttpMessage("GET", b"/")]}
    [(result, _)] = scan(([greeted, greeted], server, options))
    assert result.extracted == ["1:|2:x"] * 2


def test_files_share_no_cookies_and_give_their_own_names_and_severities():
    get = {"method": "GET", "path": ["{{BaseURL}}"]}
    by_matcher = template(
        "low", http=[get | {"matchers": [{"name": "m", "type": "status", "status": [200]}]}]
    )
    by_extractor = template("high", http=[get | {"extractors": [shows("body")[0] | {"name": "e"}]}])
    answer = Answer(headers=(("Set-Cookie", b"a=1"),), body=b"text")
    [(result, received)] = scan(([by_matcher, by_extractor], lambda message: answer, {}))
    assert result.printed == [
        PrintedFinding("m", "A", "low", ()),
        PrintedFinding("e", "A", "high", ("text",)),
    ]
    assert [first_header(message.headers, "Cookie") for message in received] == [b"", b""]


def speaking(handshake):
    def server(message):
        fits = message.min_version <= handshake.tls_version.decode() <= message.max_version
        return Answer(handshake=handshake if fits else None)

    return server


def test_nuclei_sees_the_handshake_that_the_server_wants():
    wanted = [
        Handshake(),
        Handshake(cipher=b"TLS_CHACHA20_POLY1305_SHA256", cert_issuer=b"CN=Root, O=Acme"),
        Handshake(b"1.0", OLDER_CIPHER, cert_days_left=-3, cert_names=()),
        Handshake(b"1.1", b"TLS_RSA_WITH_AES_256_CBC_SHA", cert_days_left=0, cert_subject=b""),
        Handshake(b"1.2", b"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", cert_names=(b"*.b.test", b"a.test")),
        Handshake(
            cert_subject="emailAddress=a@b, CN=é\\, \\<x\\>, O=\\#1\\ , C=DE, emailAddress=a@b".encode()
        ),
    ]
    outcomes = scan(*((handshake_template(), speaking(each), {"protocol": "tls"}) for each in wanted))
    for handshake, (result, _) in zip(wanted, outcomes, strict=True):
        assert seen_by_nuclei(result) == handshake._replace(cert_sha256=as_served(handshake).cert_sha256)


def test_a_refused_handshake_is_one_message_however_many_clients_nuclei_tries():
    old, new = Handshake(b"1.0", OLDER_CIPHER), Handshake()
    outcomes = scan(
        (handshake_template(min_version="tls10", max_version="tls11"), speaking(new), {"protocol": "tls"}),
        (handshake_template(min_version="tls13", max_version="tls13"), speaking(old), {"protocol": "tls"}),
        (handshake_template(), lambda message: None, {"protocol": "tls"}),
    )
    assert [result.findings for result, _ in outcomes] == [[], [], []]
    assert [[message._replace(port=0) for message in received] for _, received in outcomes] == [
        [TlsMessage(0, "1.0", "1.1")],
        [TlsMessage(0, "1.3", "1.3")],
        [TlsMessage(0, "1.0", "1.3")],
    ]


def test_a_callback_carries_its_body():
    matchers = [{"type": "word", "part": "interactsh_request", "words": ["\r\n\r\nthe secret"]}]
    asks = template(
        http=[{"method": "GET", "path": ["{{BaseURL}}/{{interactsh-url}}"], "matchers": matchers}]
    )
    answer = Answer(callbacks=("http",), callback_body=b"the secret")
    with interactsh() as listener, Loopback() as loopback:
        endpoint = loopback.open().play(lambda message: answer, call_back=listener.call_back)
        [result] = run_nuclei(engine("nuclei"), [Job(asks, endpoint.url())], callback_server=listener.url)
    assert len(result.findings) == 1
