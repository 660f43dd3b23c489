import pytest

from policyql.evaluator import Answer, Scan, evaluate
from policyql.evaluator.messages import first_header, payload_of
from policyql.functions.codecs import base64, digest
from policyql.pipeline import analyse
from policyql.testing import run_rule
from policyql.testing.records.recording import record

HEAD = 'rule example { name: "Example" severity: high\n'


def recorded(items, server, fires=True, url="https://intranet.site.test:8443", whole=False, **inputs):
    """The block, after checking that it passes when pasted into the rule."""
    analysis, scan = analyse(HEAD + items + "\n}"), Scan(url, inputs)
    assert analysis.rules, analysis.diagnostics
    outcome = evaluate(analysis.rules[0], server, scan)
    assert outcome.fired is fires
    block, replayed = record(analysis.rules[0], analysis.tree.rules[0], outcome, scan, whole)
    pasted = analyse(f"{HEAD}{items}\n{block}}}")
    assert pasted.rules, (block, pasted.diagnostics)
    assert [result.passed for result in run_rule(pasted.rules[0], pasted.source, decoys=False)] == [True], (
        block
    )
    assert replayed.fired is fires
    return block


def test_any_bytes_replay():
    body = bytes(range(256)) + b'\n  """ \\(x) `\r\n'
    items = f'http a {{ GET "/a b" match md5(body) == "{digest("md5", body).decode()}" }}'
    assert 'base: "/app"' in recorded(
        items, lambda _: Answer(body=body), url="http://site.test/app", whole=True
    )


def test_random_values_turn_back_into_names():
    items = r"""let nonce = random_string(8) let n = random_int(10000, 99999)
    http a { GET "/\(nonce)?\(n)" match body contains all [md5(nonce), string(n * 3), md5("s" + nonce)] }"""

    def server(message):
        nonce, _, number = message.target[1:].partition(b"?")
        return Answer(body=b"%b %d %b" % (digest("md5", nonce), int(number) * 3, digest("md5", b"s" + nonce)))

    block = recorded(items, server)
    assert all(text in block for text in (r"/\(nonce)?", "md5(nonce)", "string(n * 3)", 'md5("s" + nonce)'))


@pytest.mark.parametrize("whole", [False, True])
def test_cookies_and_credentials_are_masked_and_still_flow(whole):
    items = r"""input password
    http login {
      POST "/login" header "Authorization": "Basic " + base64("ann:" + password) body: "p=" + password
      capture csrf = extract(header_values("Set-Cookie"), `csrf=([a-f0-9]{12})`)
      match header_values("Set-Cookie") contains "rememberMe=deleteMe"
    }
    http page { GET "/page?c=\(csrf)" match body contains csrf and body matches `AKIA[A-Z0-9]{16}` }
    report csrf"""
    cookies = (
        b"sid=Zm9vYmFyU2Vzc2lvbg; Secure; Domain=site.test",
        b"csrf=0f3c9b7d21e4",
        b"rememberMe=deleteMe",
    )
    leaks = b' {"api_key": "k3y-Value9"} DB_PASSWORD=tr0ub4dor pg://u:urlPass1@db AKIAQWERTYUIOP123456'

    def server(message):
        headers = (*(("Set-Cookie", cookie) for cookie in cookies), ("X-Auth-Token", b"tok3nInHeader"))
        return Answer(headers=headers, body=payload_of(message) + leaks)

    block = recorded(items, server, whole=whole, password=b"hunter2!x")
    secrets = ["hunter2", "Zm9vYmFy", "0f3c9b7d21e4", "tok3n", "k3y", "tr0ub4dor", "urlPass1", "QWERTY"]
    assert [text for text in [*secrets, base64(b"ann:hunter2!x").decode(), "intranet"] if text in block] == []


def test_requests_to_one_path_are_told_apart():
    items = """http a { POST "/x" body: "1" match status == 403 }
    http b { POST "/x" body: "1" header "X-Role": "admin" match status == 200 }
    http c { POST "/x?q" match status == 500 }"""

    def server(message):
        return Answer(
            500 if b"?" in message.target else 200 if first_header(message.headers, "X-Role") else 403
        )

    assert 'when request_header("X-Role") == "admin"' in recorded(items, server)


def test_an_absolute_redirect_and_a_reflected_host_replay():
    def server(message):
        if message.target == b"/":
            return Answer(302, (("Location", message.origin.encode() + b"/in"),))
        return Answer(body=b"at " + first_header(message.headers, "Host"))

    recorded('http a { GET "/" redirects: same_host match body == "at " + target_host }', server)


def test_a_long_body_is_kept_only_on_request():
    answer = Answer(body=b"." * 50_000 + b"marker" + b"." * 50_000)
    items = 'http a { GET "/" match body contains "marker" match status == 500 }'
    assert 'body: "marker"' in recorded(items, lambda _: answer, fires=False)
    assert answer.body.decode() in recorded(items, lambda _: answer, fires=False, whole=True)


def test_silence_delay_and_tcp_are_recorded():
    assert "drop: true" in recorded('http a { GET "/" }', lambda _: None, fires=False)
    assert "delay: 6s" in recorded('http a { GET "/" match elapsed > 5s }', lambda _: Answer(delay=6000))
    assert "on tcp" in recorded('tcp a { port: 1 match body == "hi" }', lambda _: Answer(body=b"hi"))


def test_a_run_that_no_test_can_describe_is_marked():
    analysis = analyse(
        HEAD + 'http a { GET "/" match status == 200 } http b { GET "/" match status == 429 } }'
    )
    answers = iter([Answer(200), Answer(429)])
    outcome = evaluate(analysis.rules[0], lambda _: next(answers))
    assert record(analysis.rules[0], analysis.tree.rules[0], outcome, Scan()).replayed is None


def test_the_servers_name_stays_where_the_rule_needs_it():
    page = Answer(body=b"a web page at http://web:81/x of site.test")
    block = recorded(
        'http a { GET "/" match body contains "page" }', lambda _: page, url="http://web:81", whole=True
    )
    assert "a web page at http://127.0.0.1/x" in block
    recorded('http a { GET "/" match body endswith "site.test" }', lambda _: page, url="http://site.test")


@pytest.mark.parametrize(
    "line",
    [
        b"SECRET_KEY_BASE=tr0ub4dor",
        b"DB_PASSWORD_2=tr0ub4dor",
        b"DB_PASS=a&tr0ub4dor",
        b"  password: two tr0ub4dor",
        b"requirepass tr0ub4dor",
        b"machine db login ann password tr0ub4dor",
        b"root:$6$salt$tr0ub4dor:19000:0",
    ],
)
def test_secrets_in_configuration_files_are_masked(line):
    answer = Answer(body=b"HOST=db\n%b\nPORT=5432\n" % line)
    block = recorded('http a { GET "/" match body contains "HOST=" }', lambda _: answer, whole=True)
    assert "tr0ub4dor" not in block and "PORT=5432" in block


def test_an_input_inside_basic_credentials_is_masked_whatever_its_name():
    items = 'input word http a { GET "/" header "Authorization": "Basic " + base64("ann:" + word) }'
    assert "tr0ub4dor" not in recorded(items, lambda _: Answer(), word=b"tr0ub4dor")
