"""What goes on the wire."""

from tests.constructs.model import IS_YES, NO, NOT_ON_XRAY, VARIES, YES, Sent, moved, reply, request, rule


def follows(name, fields, fires, silent, sent, silent_sent=None, condition=IS_YES, **more):
    return rule(name, f"http page {{ {fields}\n{condition} }}", fires, silent, sent, silent_sent, **more)


def body_of(name, literal, sent):
    return request(name, f'POST "/" body: {literal}', Sent("POST /", body=sent), VARIES)


CASES = [
    *(
        request(f"method-{m.lower()}", f'{m} "/a"', f"{m} /a")
        for m in ("POST", "PUT", "DELETE", "OPTIONS", "PATCH", "PROPFIND")
    ),
    request("method-unusual", 'FROB "/a"', "FROB /a", refused=NOT_ON_XRAY),
    follows(
        "method-head",
        'HEAD "/a"',
        YES,
        reply(status=404),
        ["HEAD /a"],
        None,
        'match status == 200 and body == ""',
    ),
    request("path-dots", 'GET "//a/../b/./%2e%2F/..;/"', "GET //a/../b/./%2e%2F/..;/"),
    request("path-encoded", r'GET "/%2e/a b\"<\\>#é\xff"', "GET /%2e/a%20b%22%3C%5C%3E%23%C3%A9%FF"),
    request("path-malformed-escape", 'GET "/%zz/%41%"', "GET /%25zz/%41%25"),
    request("path-braces", 'GET "/{{Host}}/§Host§"', "GET /%7B%7BHost%7D%7D/%C2%A7Host%C2%A7"),
    request("query", r'GET "/a?b=1&a=%zz+;\"<{}> #é"', 'GET /a?b=1&a=%zz+;"<{}>%20%23%C3%A9'),
    request("query-braces", 'GET "/?a={{Host}}&b={{7*7}}"', "GET /?a={{Host}}&b={{7*7}}"),
    request("query-bare-key", 'GET "/a?x"', "GET /a?x"),
    request("query-empty-value", 'GET "/a?x="', "GET /a?x=", habit={"nuclei": "nuclei-query"}),
    request(
        "query-repeated-key", 'GET "/a?z=1&a=2&z=3"', "GET /a?z=1&a=2&z=3", habit={"nuclei": "nuclei-query"}
    ),
    request("path-inserted", r'GET "/a/\(text + text)?b=\(text)"', "GET /a/vv?b=v", VARIES),
    request("path-cannot-name-a-host", r'GET "\(text)/a"', "GET /v/a", VARIES),
    request("path-empty", 'GET ""', "GET /"),
    request("base", 'GET "/apple"', "GET /app/apple", base="/app"),
    request("base-with-slash", 'GET "//a"', "GET /app//a", base="/app/"),
    request("base-and-slash", 'GET "/"', "GET /app/", base="/app"),
    request("base-itself", 'GET ""', "GET /app/", base="/app/"),
    request(
        "base-and-query", 'GET "?a=1"', "GET /app?a=1", base="/app", habit={"xray": "xray-per-directory"}
    ),
    request("base-with-any-method", 'PROPFIND "/apple"', "PROPFIND /app/apple", base="/app"),
    request("base-with-escapes", 'GET "/a"', "GET /my%20app/a", base="/my%20app/"),
    request("base-with-escapes-and-any-method", 'PROPFIND "/a"', "PROPFIND /my%20app/a", base="/my%20app/"),
    request("base-with-escapes-verbatim", 'GET "/a" verbatim: true', "GET /my%20app/a", base="/my%20app/"),
    request("root", 'GET "/a" root: true', "GET /a", base="/app"),
    request("root-with-any-method", 'PROPFIND "/" root: true', "PROPFIND /", base="/app"),
    request("verbatim", r'GET "/%u002e/a\\b\"#c" verbatim: true', 'GET /%u002e/a\\b"#c', refused=NOT_ON_XRAY),
    request(
        "verbatim-under-base", 'GET "/a<b" verbatim: true', "GET /app/a<b", base="/app", refused=NOT_ON_XRAY
    ),
    request("verbatim-root", 'GET "/" verbatim: true root: true', "GET /", base="/app"),
    request(
        "verbatim-with-body",
        r'POST "/<" verbatim: true body: "é\n\(text)"',
        Sent("POST /<", body="é\nv"),
        VARIES,
        refused=NOT_ON_XRAY,
    ),
    request("https", 'GET "/a"', "GET /a", scheme="https"),
    request(
        "header",
        'GET "/" header "X-A": "1" header "x-b": " a: b "',
        Sent("GET /", {"X-A": "1", "X-B": "a: b"}),
    ),
    request(
        "header-repeated",
        'GET "/" header "X-A": "1" header "X-A": "2"',
        Sent("GET /", {"X-A": ["1", "2"]}),
        refused=NOT_ON_XRAY,
    ),
    request(
        "header-replaces-a-default",
        'GET "/" header "user-agent": "mine"',
        Sent("GET /", {"User-Agent": "mine"}),
    ),
    request("header-host", 'GET "/" header "Host": "other.test"', Sent("GET /", {"Host": "other.test"})),
    request(
        "header-awkward",
        r'GET "/" header "X-A": "{{Host}}§Host§\xff"',
        Sent("GET /", {"X-A": "{{Host}}§Host§".encode() + b"\xff"}),
    ),
    body_of("body", '"a=1&b"', "a=1&b"),
    body_of("body-line-feeds", r'"a\nb\n"', "a\nb\n"),
    body_of("body-crlf", 'crlf("""\n  a\n  \\(text)\n\n  """)', "a\r\nv\r\n"),
    body_of("body-bytes", r'"\x00\xff\r\(text)"', b"\x00\xff\rv"),
    body_of(
        "body-template-syntax",
        '"{{Host}} {{nope}} §Host§ {{randstr}} ${x}"',
        "{{Host}} {{nope}} §Host§ {{randstr}} ${x}",
    ),
    body_of("body-braces-round-a-value", r'"{{\(text)}} {\(text)} {{text}}"', "{{v}} {v} {{text}}"),
    request("body-with-get", 'GET "/" body: "a"', Sent("GET /", body="a")),
    request("body-with-any-method", r'PROPFIND "/" body: "a\r\n"', Sent("PROPFIND /", body="a\r\n")),
    request(
        "body-like-an-annotation",
        r'PROPFIND "/" body: "\n@Host: http://127.0.0.1:<other>\n"',
        Sent("PROPFIND /", body="\n@Host: http://127.0.0.1:<other>\n"),
    ),
    request(
        "target",
        r'POST "/"'
        r' body: "\(target_url) \(target_scheme) \(target_host) \(target_hostname) \(target_port + 0)"',
        Sent("POST /app/", body="http://127.0.0.1:<port>/app http 127.0.0.1:<port> 127.0.0.1 <port>"),
        base="/app/",
    ),
    follows(
        "target-in-a-match",
        'GET "/"',
        reply("127.0.0.1:<port>"),
        reply("127.0.0.1", "Set-Cookie: Hostname=127.0.0.1"),
        ["GET /"],
        None,
        "match body == target_host and target_port == <port>",
    ),
    # Times leave seconds to spare on each side, so that a busy machine changes no verdict.
    follows("timeout-short", 'GET "/" timeout: 6s', YES, reply("yes", delay=9500), ["GET /"]),
    follows("timeout-long", 'GET "/" timeout: 60s', reply("yes", delay=10500), NO, ["GET /"]),
    follows(
        "redirects-off",
        'GET "/a"',
        {"/a": moved("/b", body="yes")},
        {"/a": moved("/b"), "/b": YES},
        ["GET /a"],
    ),
    follows(
        "redirects",
        'GET "/a" redirects: true',
        {"/a": moved("/b"), "/b": YES},
        {"/a": moved("/b", body="yes"), "/b": NO},
        ["GET /a", "GET /b"],
    ),
    follows(
        "redirects-judge-only-the-last",
        'GET "/a" redirects: true',
        {"/a": moved("/b"), "/b": moved("/c"), "/c": YES},
        {"/a": moved("/b"), "/b": moved("/c"), "/c": NO},
        ["GET /a", "GET /b", "GET /c"],
        condition='match not body contains "no"',
    ),
    rule(
        "redirects-capture-the-last",
        'http page { GET "/a" redirects: true capture mark = header("X-Mark") } report mark',
        {"/a": moved("/b", "X-Mark: first"), "/b": reply("", "X-Mark: last")},
        {"/a": moved("/b", "X-Mark: first")},
        ["GET /a", "GET /b"],
        reported={"mark": "last"},
    ),
    follows(
        "redirects-and-methods",
        'POST "/a" body: "b" redirects: true',
        {"/a": moved("/b", status=307), "/b": moved("/c"), "/c": YES},
        NO,
        [Sent("POST /a", body="b"), Sent("POST /b", body="b"), "GET /c"],
        [Sent("POST /a", body="b")],
    ),
    follows(
        "redirects-to-another-host",
        'GET "/a" redirects: true',
        {"/a": moved("http://127.0.0.1:<other>/b"), "/b": YES},
        {"/a": moved("http://127.0.0.1:<other>/b"), "/b": None},
        ["GET /a", Sent("GET /b", {"Host": "127.0.0.1:<other>"})],
    ),
    follows(
        "redirects-on-the-same-host",
        'GET "/a" redirects: same_host',
        {"/a": moved("http://127.0.0.1:<port>/b"), "/b": YES},
        {"/a": moved("http://127.0.0.1:<other>/b"), "/b": YES},
        ["GET /a", "GET /b"],
        ["GET /a"],
        habit={"xray": "xray-redirect-host"},
    ),
    follows(
        "max-redirects",
        'GET "/a" redirects: true max_redirects: 1',
        {"/a": moved("/b"), "/b": moved("/c"), "/c": YES},
        {"/a": moved("/b"), "/b": YES},
        ["GET /a", "GET /b"],
        condition="match status == 302",
        habit={"xray": "xray-redirect-limit"},
    ),
    rule(
        "cookies",
        f'http login {{ GET "/a" }} http page {{ GET "/b" header "Cookie": "own=1" {IS_YES} }}',
        {"/a": reply("", "Set-Cookie: session=1", "Set-Cookie: far=1; Path=/far"), "/b": YES},
        {},
        [Sent("GET /a", {"Cookie": None}), Sent("GET /b", {"Cookie": "own=1; session=1"})],
        ["GET /a", Sent("GET /b", {"Cookie": "own=1"})],
    ),
    rule(
        "cookies-skip-verbatim-steps",
        f'http a {{ GET "/a" }} http b {{ GET "/b" verbatim: true }} http c {{ GET "/c" {IS_YES} }}',
        {"/a": reply("", "Set-Cookie: a=1"), "/b": reply("", "Set-Cookie: b=1"), "/c": YES},
        {"/a": reply("", "Set-Cookie: a=1")},
        ["GET /a", Sent("GET /b", {"Cookie": None}), Sent("GET /c", {"Cookie": "a=1"})],
        refused=NOT_ON_XRAY,
    ),
]
