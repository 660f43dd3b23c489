import pytest

from policyql.evaluator import Answer
from policyql.evaluator.http.urls import parse_url, resolve
from policyql.evaluator.messages import first_header
from tests.evaluator.running import redirect, run, targets


@pytest.mark.parametrize(
    ("base", "request_fields", "sent"),
    [
        ("", 'GET ""', "/"),
        ("/app/", 'GET ""', "/app/"),
        ("/app/", 'GET "/x"', "/app/x"),
        ("/app/", 'GET "?q"', "/app?q"),
        ("", 'GET "?q"', "/?q"),
        ("/app", 'GET "/x" root: true', "/x"),
        ("", 'GET "//a/../%2e/b c%?d e#"', "//a/../%2e/b%20c%25?d%20e%23"),
        ("/app", 'GET "/a b%#" verbatim: true', "/app/a b%#"),
        ("", "GET path", "/@other.test"),
    ],
)
def test_request_targets(base, request_fields, sent):
    outcome = run(f'input path = "@other.test" http a {{ {request_fields} }}', url="http://site.test" + base)
    assert (targets(outcome), outcome.requests[0].origin) == ([sent], "http://site.test")


def test_header_values_are_trimmed_and_a_line_break_cancels_the_request():
    items = 'input v http a { GET "/" header "X": v }'
    assert first_header(run(items, inputs={"v": b" a\tb "}).requests[0].headers, "X") == b"a\tb"
    outcome = run(items + " condition: not a", inputs={"v": b"a\r\nb"})
    assert (outcome.fired, outcome.requests) == (False, [])


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_only_307_and_308_keep_the_method_and_body(status):
    items = 'http a { POST "/a" header "Content-Type": "t/x" body: "data" redirects: true }'
    second = run(items, {b"/a": redirect(b"b", status)}).requests[1]
    expected = ("POST", b"data", b"t/x") if status > 303 else ("GET", b"", b"")
    assert (second.method, second.body, first_header(second.headers, "Content-Type")) == expected


@pytest.mark.parametrize(
    ("fields", "location", "requests"),
    [
        ("", b"/", 1),
        ("redirects: true", b"/", 11),
        ("redirects: true max_redirects: 2", b"/", 3),
        ("redirects: true", b"", 1),
        ("redirects: same_host", b"http://other.test/", 1),
        ("redirects: same_host", b"http://site.test:81/", 1),
        ("redirects: same_host max_redirects: 1", b"https://site.test:443/", 2),
    ],
)
def test_the_last_response_received_is_judged(fields, location, requests):
    items = f'http a {{ GET "/" {fields} match status == 302 }}'
    outcome = run(items, lambda _: redirect(location), url="http://site.test")
    assert (outcome.fired, len(outcome.requests)) == (True, requests)


@pytest.mark.parametrize("location", [b"/%zz", b"ftp://site.test/", b"http://a b/", b"/gone"])
def test_a_redirect_that_leads_nowhere_is_unanswered(location):
    assert not run('http a { GET "/" redirects: true }', {b"/": redirect(location), b"/gone": None}).fired


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (b"c", b"http://h/a/c"),
        (b"../../../c/.", b"http://h/c/"),
        (b"?z#f", b"http://h/a/b?z"),
        (b"#f", b"http://h/a/b?q"),
        (b"//o:8", b"http://o:8/"),
        (b"HTTPS://u:p@o/%2e/a", b"https://o/%2e/a"),
        (b"/a b", b"http://h/a%20b"),
    ],
)
def test_locations_resolve(location, expected):
    url = resolve(parse_url("http://h/a/b?q"), location)
    assert url.origin.encode() + url.target == expected


@pytest.mark.parametrize(
    ("asked", "location", "expected"),
    [
        ("/a/..///", b"x", b"//x"),
        ("/a/..//b", b"?q", b"/b?q"),
        ("/a/b/..//", b"x", b"/a//x"),
        ("/a/b", b"../..//x", b"/x"),
        ("/a/b", b"/.././/x", b"//x"),
        ("/a/b", b"http://o/..//x", b"/x"),
        ("//a/b", b"../x", b"//x"),
        ("/a?", b"#f", b"/a"),
        ("/a?q", b"?", b"/a?"),
    ],
)
def test_empty_segments_and_queries_resolve_as_in_go(asked, location, expected):
    """The values are those of Go 1.26.8's `URL.Parse`."""
    assert resolve(parse_url("http://h" + asked), location).target == expected


def test_credentials_do_not_follow_a_redirect_to_another_host():
    items = 'http a { GET "/" header "Authorization": "k" header "X": "v" redirects: true }'
    headers = dict(run(items, {b"/": redirect(b"http://other.test/x")}).requests[1].headers)
    assert headers == {"Host": b"other.test", "X": b"v", "Referer": b"http://127.0.0.1/"}


@pytest.mark.parametrize(
    ("set_cookies", "sent"),
    [
        ([b"a=1", b"b=2; Path=/"], b"b=2"),
        ([b"a=1; Path=/", b"b=2; path=/y", b"c=3; Path=/y/pa"], b"b=2; a=1"),
        ([b"a=1; Path=/", b"b=2; Path=/", b"a=3; Path=/"], b"a=3; b=2"),
        ([b"a=1; Path=/", b"a=; Path=/; Max-Age=0"], b""),
        ([b"a=1; Path=/; Expires=Thu, 01 Jan 1970 00:00:00 GMT"], b""),
        ([b"a=1; Path=/; Expires=Fri, 01-Jan-2999 00:00:00 GMT"], b"a=1"),
        ([b"a=1; Path=/; Secure"], b""),
        ([b"a=1; Path=/; Domain=.site.test", b"b=2; Path=/; Domain=other.test"], b"a=1"),
        ([b"a=x y; Path=/", b"b=\xff; Path=/", b"no name; Path=/"], b'a="x y"'),
    ],
)
def test_cookies_carry_to_the_next_step(set_cookies, sent):
    answer = Answer(headers=tuple(("Set-Cookie", value) for value in set_cookies))
    items = 'http a { GET "/x/login" } http b { GET "/y/page" }'
    outcome = run(items, {b"/x/login": answer}, url="http://www.site.test")
    assert first_header(outcome.requests[1].headers, "Cookie") == sent


def test_cookies_carry_from_hop_to_hop_and_replace_the_rules_own():
    answer = Answer(302, (("Location", b"/b"), ("Set-Cookie", b"id=new")))
    outcome = run('http a { GET "/a" header "Cookie": "id=old; k=v" redirects: true }', {b"/a": answer})
    assert first_header(outcome.requests[1].headers, "Cookie") == b"k=v; id=new"


def test_a_verbatim_step_neither_reads_nor_writes_cookies():
    items = 'http a { GET "/a" } http b { GET "/b" verbatim: true } http c { GET "/c" }'
    outcome = run(items, lambda m: Answer(headers=(("Set-Cookie", m.target[1:] + b"=1"),)))
    assert [first_header(request.headers, "Cookie") for request in outcome.requests] == [b"", b"", b"a=1"]


@pytest.mark.parametrize(("delay", "fired"), [(1500, False), (2000, True), (2499, True), (2500, False)])
def test_time_adds_up_over_redirects_until_the_timeout(delay, fired):
    items = 'http a { GET "/a" redirects: true timeout: 5s match elapsed > 4s }'
    assert run(items, {b"/a": redirect(b"/b", delay=delay), b"/b": Answer(delay=delay)}).fired is fired


def test_some_responses_have_no_body():
    assert run('http a { HEAD "/" match body == "" }', lambda _: Answer(body=b"x")).fired
    assert run('http a { GET "/" match body == "" }', lambda _: Answer(204, body=b"x")).fired


@pytest.mark.parametrize(("url", "port"), [("http://site.test", 6379), ("http://site.test:7000", 7000)])
def test_tcp_sends_everything_on_one_connection(url, port):
    outcome = run('tcp a { port: 6379 send: "a" send: "b" }', lambda _: Answer(), url=url)
    assert [(request.data, request.port) for request in outcome.requests] == [(b"ab", port)]


@pytest.mark.parametrize(
    ("body", "protocol", "fired"),
    [
        ("callback_url", "", True),
        ("url_encode(callback_url)", '"dns"', True),
        ('base64("x " + callback_host)', "", True),
        ("hex(base64(callback_host))", "", True),
        ("callback_url", '"http"', False),
        ("md5(callback_host)", "", False),
    ],
)
def test_a_callback_needs_the_host_to_have_been_sent(body, protocol, fired):
    items = f'http a {{ POST "/" body: {body} match called_back({protocol}) }}'
    assert run(items, lambda _: Answer(callbacks=("dns",))).fired is fired


def test_a_callback_that_an_earlier_step_caused_counts():
    items = 'http a { POST "/" body: callback_url } http b { GET "/" match called_back() }'
    assert run(items, lambda _: Answer(callbacks=("dns",))).fired
