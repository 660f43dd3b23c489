"""Dialogues, handshakes, cookieless steps and the request of a callback."""

import re

from policyql.evaluator import Answer
from policyql.functions.tls import OLDER_CIPHER, Handshake
from tests.constructs.model import DEAD, IS_YES, NO, NOT_ON_XRAY, OWN_TEST, YES, Sent, reply, rule, tcp

HELLO = Sent("HANDSHAKE")
OLDER = {"tls_version": b"1.2", "cipher": OLDER_CIPHER}


def peer(*messages):
    """Says these, one for each turn, and then hangs up."""
    return lambda message: reply(messages[message.turn - 1]) if message.turn <= len(messages) else None


def handshake(name, clauses, fires, silent, **more):
    fires, silent = (
        Answer(handshake=Handshake(**each)) if isinstance(each, dict) else each for each in (fires, silent)
    )
    return rule(name, f"tls a {{ {clauses} }}", fires, silent, [HELLO], refused=NOT_ON_XRAY, **more)


def remembers(answer):
    return {"/in": reply("", "Set-Cookie: a=1"), "/out": reply(answer, "Set-Cookie: b=2"), "/again": YES}


CASES = [
    rule(
        "read-greeting",
        'tcp a { read greeting match greeting == "hi" }',
        peer("hi"),
        peer("ho"),
        [tcp("")],
    ),
    rule(
        "dialogue",
        r'tcp a { read hello send: "\x00" + hex(hello) read prompt send: "b" send: "c" read last '
        'match prompt == "?" and last == "yes" and body == "hi?yes" } report prompt',
        peer("hi", "?", "yes"),
        peer("hi", "?", "no"),
        [tcp(""), tcp("\x006869"), tcp("bc")],
        reported={"prompt": "?"},
    ),
    rule(
        "dialogue-echo",
        'tcp a { send: "a" read challenge send: challenge read last match last == "yes" }',
        peer(b"\xff\x00\n", "yes"),
        peer(b"\xff\x00\n", "no"),
        [tcp("a"), tcp(b"\xff\x00\n")],
    ),
    rule(
        "dialogue-echoes-a-placeholder",
        'tcp a { read challenge send: challenge read last match last == "yes" }',
        peer("{{x}}", "yes"),
        peer("{{x}}", "no"),
        [tcp(""), tcp("{{x}}")],
        habit={"nuclei": "nuclei-dialogue-marker"},
    ),
    rule(
        "dialogue-cut-short",
        'tcp a { read hello send: "a" read last match last != "no" }',
        peer("hi", "yes"),
        peer("hi"),
        [tcp(""), tcp("a")],
    ),
    rule(
        "dialogue-cut-short-under-not",
        'tcp a { read hello send: "a" read last match last == "no" } condition: not a',
        peer("hi", "yes"),
        peer("hi"),
        [tcp(""), tcp("a")],
    ),
    rule(
        "dialogue-reads-on",
        'tcp a { read hello send: "a" match body == "hiyes" }',
        peer("hi", "yes"),
        peer("hi", "no"),
        [tcp(""), tcp("a")],
        harmless={"xray": "xray-tcp-reset"},
    ),
    rule(
        "message-in-a-later-step",
        'tcp a { read hello } tcp b { send: hello read last match last == "yes" }',
        lambda message: YES if message.data else reply("hi"),
        lambda message: NO if message.data else reply("hi"),
        [tcp(""), tcp("hi")],
    ),
    rule(
        "tests-play-turns",
        'tcp a { read hello send: "a" read last match last == "2" } '
        'test "counts" fires { on tcp { body: string(request_turn) } } '
        'test "repeats" silent { on tcp { body: "1" } }',
        OWN_TEST,
        OWN_TEST,
        [tcp(""), tcp("a")],
    ),
    handshake("tls-step", "", {}, DEAD, silent_sent=[]),
    handshake("tls-version", 'match tls_version == "1.2"', {"tls_version": b"1.2"}, {}),
    handshake("tls-old", 'max_version: "1.1"', {"tls_version": b"1.0"}, {"tls_version": b"1.2"}),
    handshake("tls-new", 'min_version: "1.3"', {}, {"tls_version": b"1.2"}),
    handshake("tls-not-older", 'min_version: "1.2"', OLDER, OLDER | {"tls_version": b"1.0"}),
    handshake("tls-cipher", 'match cipher == "TLS_AES_128_GCM_SHA256"', {}, OLDER),
    handshake("cert-expiry", "match cert_days_left == 10", {"cert_days_left": 10}, {"cert_days_left": 11}),
    handshake("cert-expired", "match cert_days_left < 0", {"cert_days_left": -1}, {"cert_days_left": 0}),
    handshake(
        "cert-self-signed",
        "match cert_subject == cert_issuer and length(cert_sha256) == 64",
        {"cert_subject": b"CN=a", "cert_issuer": b"CN=a"},
        {"cert_subject": b"CN=a", "cert_issuer": b"CN=b"},
    ),
    handshake(
        "cert-names",
        'match any(cert_names) startswith "*." and target_hostname == "127.0.0.1"',
        {"cert_names": (b"a.test", b"*.a.test")},
        {"cert_names": ()},
    ),
    rule(
        "cookieless",
        'http a { GET "/in" } http b { GET "/out?a b=c" cookies: false match body == "yes" } '
        f'http c {{ GET "/again" {IS_YES} }}',
        remembers("yes"),
        remembers("no"),
        ["GET /in", Sent("GET /out?a%20b=c", {"Cookie": None}), Sent("GET /again", {"Cookie": "a=1"})],
        ["GET /in", Sent("GET /out?a%20b=c", {"Cookie": None})],
        harmless={"nuclei": "nuclei-cookieless-answer"},
        refused=NOT_ON_XRAY,
    ),
    rule(
        "cookieless-redirects",
        f'http a {{ GET "/" cookies: false redirects: true {IS_YES} }}',
        YES,
        NO,
        ["GET /"],
        refused={"nuclei": "nuclei-unsupported"} | NOT_ON_XRAY,
    ),
    rule(
        "callback-request",
        r'http a { GET "/?u=\(callback_url)" match callback_request endswith "secret" }',
        reply(callbacks=("http",), callback_body=b"a secret"),
        reply(callbacks=("http",), callback_body=b"nothing"),
        [Sent(re.compile(rb"GET /\?u=http://.*"))],
        refused=NOT_ON_XRAY,
    ),
    rule(
        "callback-address",
        r'http a { GET "/?u=\(callback_url)" capture source = callback_address } report source',
        reply(callbacks=("http",)),
        reply(),
        [Sent(re.compile(rb"GET /\?u=http://.*"))],
        reported={"source": "127.0.0.1"},
        refused=NOT_ON_XRAY,
    ),
    rule(
        "callback-request-reported",
        r'http a { GET "/?u=\(callback_url)" capture line = extract(callback_request, `user:.+`) '
        r"capture user = extract(line, `:(\w+)`) } report user",
        reply(callbacks=("http",), callback_body=b"user:www"),
        reply(callbacks=("http",), callback_body=b"nothing"),
        [Sent(re.compile(rb"GET /\?u=http://.*"))],
        reported={"user": "www"},
        refused=NOT_ON_XRAY,
    ),
]
