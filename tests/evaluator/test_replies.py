import pytest

from policyql.evaluator import Answer, EvaluationError, HttpMessage, ScriptedServer, TcpMessage, scan_for_test
from tests.evaluator.running import rule_of

STEPS = 'let n = random_string(8) http a { GET "/" + n } tcp b { port: 1 }'


def server_of(replies, read_file=None):
    rule = rule_of(f'{STEPS} test "t" fires {{ {replies} }}')
    return ScriptedServer(rule, rule.tests[0], scan_for_test(rule.tests[0]), read_file)


@pytest.mark.parametrize(
    ("head", "target", "fits"),
    [
        ('on GET "/a"', b"/a?x=1", True),
        ('on POST "/a"', b"/a", False),
        ('on GET "/a"', b"/a/", False),
        ('on GET "/a?x=1"', b"/a?x=1", True),
        ('on GET "/a?x=1"', b"/a?x=1&y=2", False),
        ('on GET "/a b"', b"/a%20b", True),
        ('on GET "/a b"', b"/a b", True),
        ('on GET "/a%20b"', b"/a%20b", True),
        ('on GET "/../a"', b"/%2e%2e/a", False),
        ('base: "/app" on GET "/app/a"', b"/app/a", True),
        ('base: "/app" on GET "/a"', b"/app/a", False),
        ('on GET "/a" when request_query == "x=%41"', b"/a?x=%41", True),
        ('on GET "/a" when request_header("host") == "other"', b"/a", False),
        ("on tcp", b"/a", False),
        ("otherwise", b"/a", True),
    ],
)
def test_which_reply_fits(head, target, fits):
    assert server_of(head + " { }")(HttpMessage("GET", target)) == Answer(200 if fits else 404)


def test_the_first_fitting_reply_answers_and_sees_lets_and_the_request():
    server = server_of('on GET "/x" { drop: true } otherwise { body: n + request_path delay: 6s }')
    assert server(HttpMessage("GET", b"/x")) is None
    assert server.used == {0}
    assert server(HttpMessage("GET", b"/y?q")) == Answer(body=server.variables["n"] + b"/y", delay=6000)


def test_an_unfitting_tcp_connection_is_accepted_and_told_nothing():
    server = server_of('on tcp when request_body == "PING" { body: "PONG" }')
    assert [server(TcpMessage(data)).body for data in (b"PING", b"QUIT")] == [b"PONG", b""]


def test_files_come_only_through_the_reader():
    replies = 'otherwise { body: file("icon.ico") }'
    assert server_of(replies, {"icon.ico": b"\0"}.get)(HttpMessage("GET", b"/")).body == b"\0"
    with pytest.raises(EvaluationError, match=r"`icon\.ico`: no files can be read here"):
        server_of(replies)


def test_the_first_fitting_reply_answers_however_each_is_filed():
    server = server_of(
        """on GET "/a" when request_query contains "1" { status: 201 }
        on GET "/a" when request_query in ["1", "2"] { status: 202 }
        on GET "/a?3" { status: 203 }
        on GET "/a" when "4" == request_query and request_body == "b" { status: 204 }
        on GET request_path when request_query == "4" { status: 205 }
        on GET "/a" { status: 206 }
        on GET "/a?5" { status: 207 }"""
    )
    statuses = [server(HttpMessage("GET", b"/a?%d" % n)).status for n in range(1, 6)]
    assert statuses == [201, 202, 203, 205, 206]


@pytest.mark.parametrize(
    "head",
    [
        'on GET "/{}"',
        'on GET "/" + n + "/{}"',
        'on GET "/" when request_query == "{}"',
        'on GET "/" when request_body == "" and request_query in ["{0}", "x{0}"]',
        'on tcp when request_body == "{}"',
    ],
)
def test_a_request_tries_only_the_replies_that_may_fit(head, monkeypatch):
    server = server_of(" ".join(f"{head.format(number)} {{ }}" for number in range(200)))
    tried, fits = [], ScriptedServer._fits
    monkeypatch.setattr(ScriptedServer, "_fits", lambda *given: tried.append(given) or fits(*given))
    targets = [b"/199", b"/%b/199" % server.variables["n"], b"/?199"]
    for message in [*(HttpMessage("GET", target) for target in targets), TcpMessage(b"199")]:
        server(message)
    assert (server.used, len(tried)) == ({199}, 1)
