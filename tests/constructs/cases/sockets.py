"""tcp steps and callbacks."""

import re

from tests.constructs.model import DEAD, IS_YES, NO, NOT_ON_XRAY, YES, Sent, reply, rule, tcp

ASKS = Sent(re.compile(rb"GET /fetch\?url=http://[a-z0-9.:-]+/x"))


def callback(name, condition, fires, silent, **more):
    items = rf'http a {{ GET "/fetch?url=\(callback_url)/x" match {condition} }}'
    return rule(name, items, fires, silent, [ASKS], **more)


def calls(*protocols, status=200):
    return reply(status=status, callbacks=protocols)


CASES = [
    rule("tcp", rf'tcp a {{ send: "PING\r\n" {IS_YES} }}', YES, NO, [tcp("PING\r\n")]),
    rule(
        "tcp-banner",
        'tcp a { match body startswith "SSH-" }',
        reply("SSH-2.0\r\n"),
        reply("220\r\n"),
        [tcp("")],
    ),
    rule("tcp-sends", rf'tcp a {{ send: "a\n" send: "\x00\xff" {IS_YES} }}', YES, NO, [tcp(b"a\n\x00\xff")]),
    rule(
        "tcp-text-stays-text",
        f'tcp a {{ send: "{{{{Host}}}}§Host§" {IS_YES} }}',
        YES,
        NO,
        [tcp("{{Host}}§Host§")],
    ),
    rule(
        "tcp-bytes",
        r'tcp a { send: "a" match body == "\x00\xff" }',
        reply(b"\x00\xff"),
        reply(b"\x00\xfe"),
        [tcp("a")],
    ),
    rule(
        "tcp-long-reply",
        'tcp a { send: "a" match body endswith "end" }',
        reply("x" * 99999 + "end"),
        reply("end" + "x" * 99999),
        [tcp("a")],
    ),
    rule(
        "tcp-tls",
        f'tcp a {{ tls: true send: "a" {IS_YES} }}',
        YES,
        NO,
        [tcp("a", tls=True)],
        refused=NOT_ON_XRAY,
    ),
    rule("tcp-port-of-the-target-wins", f'tcp a {{ port: <other> send: "a" {IS_YES} }}', YES, NO, [tcp("a")]),
    rule(
        "tcp-port",
        f'tcp a {{ port: <port> send: "a" {IS_YES} }}',
        YES,
        NO,
        [tcp("a")],
        scheme="",
        moot={"xray": "its tcp targets always name a port"},
    ),
    rule(
        "tcp-target-scheme",
        f"tcp a {{ send: target_scheme {IS_YES} }}",
        YES,
        NO,
        [tcp("http")],
        refused={"nuclei": "nuclei-tcp-target"},
        moot={"xray": "its tcp targets have no scheme"},
    ),
    rule(
        "tcp-target-port",
        f"tcp a {{ port: <port> send: string(target_port) {IS_YES} }}",
        YES,
        NO,
        [tcp("80")],
        scheme="",
        habit={"nuclei": "nuclei-tcp-port"},
        moot={"xray": "its tcp targets always name a port"},
    ),
    rule(
        "tag-that-nuclei-ignores",
        f'tags: ["dos"] tcp a {{ send: "a" {IS_YES} }}',
        YES,
        NO,
        [tcp("a")],
        harmless={"nuclei": "nuclei-ignored-tag"},
    ),
    rule(
        "tcp-timeout",
        f'tcp a {{ send: "a" timeout: 6s {IS_YES} }}',
        YES,
        reply("yes", delay=9500),
        [tcp("a")],
        refused={"nuclei": "nuclei-timeout"},
    ),
    rule("tcp-not-a-dead-host", f'tcp a {{ send: "a" {IS_YES} }} condition: not a', NO, DEAD, [tcp("a")], []),
    rule(
        "tcp-not-a-reset",
        f'tcp a {{ send: "a" {IS_YES} }} condition: not a',
        reply(""),
        lambda message: None,
        [tcp("a")],
        habit={"nuclei": "nuclei-tcp-reset"},
    ),
    rule(
        "tcp-text-before-a-reset",
        'input word = "yes" tcp a { send: "a" match body contains word }',
        reply("yes")._replace(reset="after the body"),
        NO,
        [tcp("a")],
        habit={"nuclei": "nuclei-tcp-lost-text"},
    ),
    rule(
        "tcp-captures",
        r'tcp a { send: "a" capture token = extract(body, `t=(\S+)`) }'
        r' tcp b { send: "b \(token)" } report token',
        reply("t={{Host}}"),
        NO,
        [tcp("a"), tcp("b {{Host}}")],
        [tcp("a")],
        reported={"token": "{{Host}}"},
    ),
    rule(
        "tcp-for",
        'tcp a for word in ["a", "b", "c"] { send: word match body == word }',
        reply("b"),
        NO,
        [tcp("a"), tcp("b")],
        [tcp("a"), tcp("b"), tcp("c")],
    ),
    rule(
        "tcp-after-http",
        'http a { GET "/" capture token = body } tcp b { send: token }',
        YES,
        reply(""),
        ["GET /", tcp("yes")],
        ["GET /"],
        refused=NOT_ON_XRAY,
    ),
    callback("callback", "called_back()", calls("dns"), calls()),
    callback(
        "callback-by-http",
        'called_back("http")',
        calls("dns", "http"),
        calls("dns"),
        habit={"xray": "xray-callback-protocol"},
    ),
    callback("callback-by-dns", 'called_back("dns")', calls("dns"), calls()),
    callback(
        "callback-by-dns-not-http",
        'called_back("dns")',
        calls("dns"),
        calls("http"),
        moot={"xray": "its callback hosts are names, so no request comes without a look-up"},
    ),
    callback(
        "callback-and-a-response", "status == 201 and called_back()", calls("http", status=201), calls("http")
    ),
    callback(
        "callback-cannot-be-forged",
        "called_back()",
        calls("http"),
        reply("", "Interactsh-Protocol: dns", "Set-Cookie: interactsh_protocol=http"),
    ),
    rule(
        "callback-host-after-a-step",
        f'http a {{ GET "/a" {IS_YES} capture seen = body }}'
        r' http b { POST "/b" body: "host=\(callback_host)" match called_back() } report seen',
        {"/a": YES, "/b": calls("dns", "http")},
        {"/a": NO, "/b": calls("dns", "http")},
        ["GET /a", Sent("POST /b", body=re.compile(rb"host=[a-z0-9.:-]+"))],
        ["GET /a"],
        reported={"seen": "yes"},
    ),
    rule(
        "callback-from-tcp",
        r'tcp a { send: "LOAD \(callback_host)\n" match called_back() }',
        calls("dns"),
        YES,
        [tcp(re.compile(rb"LOAD [a-z0-9.:-]+\n"))],
    ),
]
