"""Templates whose meaning is easy to get wrong. Each verdict here is checked on the real nuclei too."""

from tests.importers.support import Case, page, template, with_dsl


def one(matchers, more=""):
    return template(f'http:\n  - path: ["{{{{BaseURL}}}}/a"]\n{more}    matchers: [{matchers}]\n')


def case(text, fires, silent, **options):
    """For a template that asks for /a alone."""
    return Case(text, [{"*": each} for each in fires], [{"*": each} for each in silent], **options)


def sent(text, **options):
    """For a template that is about its requests, and fires on the word `hit`."""
    return Case(
        template(text + "    matchers: [{type: word, words: [hit]}]\n"), [{"*": "hit"}], [{}], **options
    )


def needs(fragment, reply="hit"):
    return lambda message: reply if fragment in message.target + message.body else "no"


MOVED = {"status": 302, "Location": "/b"}

MATCHERS = {
    "words default to or": case(one("{type: word, words: [a1, b2]}"), ["a1", "b2"], ["c3"]),
    "words with and": case(one("{type: word, words: [a1, b2], condition: and}"), ["b2 a1"], ["a1"]),
    "negative and": case(
        one("{type: word, words: [a1, b2], condition: and, negative: true}"), ["a1"], ["a1 b2"]
    ),
    "negative or": case(one("{type: word, words: [a1, b2], negative: true}"), ["c3"], ["a1", "b2"]),
    "any case": case(one("{type: word, words: [AcMé], case-insensitive: true}"), ["ACMÉ"], ["acme"]),
    "hex words": case(one("{type: word, encoding: hex, words: ['00ff', zz]}"), [b"\0\xff", "zz"], ["00ff"]),
    "binary": case(one("{type: binary, binary: ['504b03']}"), [b"PK\3"], ["504b03"]),
    "size": case(one("{type: size, size: [3, 5]}"), ["abc", "12345"], ["abcd"]),
    "numbers as words": case(one("{type: word, words: [1.10]}"), ["v1.10"], ["v1.1"]),
    "matchers default to or": case(
        one("{type: status, status: [201, 202]}, {type: regex, regex: ['^v\\d+$']}"),
        [page(status=202), "v12"],
        ["v12x"],
    ),
    "part header has the status line": case(
        one("{type: word, part: header, words: ['HTTP/1.1 201', 'X-Acme: on'], condition: and}"),
        [page(status=201, X_Acme="on")],
        [page("X-Acme: on", status=201)],
    ),
    "part all": case(
        one("{type: word, part: all, words: [inbody, inheader], condition: and}"),
        [page("inbody", X_A="inheader")],
        ["inbody"],
    ),
    "part response": case(
        one("{type: regex, part: response, regex: ['(?s)inheader.*inbody']}"),
        [page("inbody", X_A="inheader")],
        [page("inheader", X_A="inbody")],
    ),
    "part raw is not defined for http": case(
        one("{type: word, part: raw, words: [a1]}, {type: status, status: [201]}"), [page(status=201)], ["a1"]
    ),
    "a header as the part": case(
        one("{type: word, part: set_cookie, words: [second]}"),
        [page(Set_Cookie=["a=first", "b=second"])],
        ["second"],
    ),
    "an absent part fails a negative matcher": case(
        one("{type: word, part: x_acme, words: ['off'], negative: true}"),
        [page(X_Acme="on")],
        ["", page(X_Acme="off")],
    ),
    "a cookie as the part": case(
        one("{type: word, part: acmesid, words: [t0k]}"),
        [page(Set_Cookie=["a=b", "AcmeSID=t0k; Path=/"]), page(Acmesid="t0k")],
        [page(Set_Cookie="notacmesid=t0k")],
    ),
    "max-size": case(one("{type: word, words: [hit]}", "    max-size: 5\n"), ["..hit..."], ["...hit"]),
    "placeholders in words": case(
        one("{type: word, words: ['<{{md5(num)}}>', '{{unknown}}']}") + "variables: {num: 1}\n",
        ["<c4ca4238a0b923820dcc509a6f75849b>", "{{unknown}}"],
        ["<1>"],
    ),
}

DSL = {
    "an absent header fails even under not": case(
        with_dsl('!contains(x_acme, "off")'), [page(X_Acme="on")], ["", page(X_Acme="off")]
    ),
    "a failure on the left ends an or": case(
        with_dsl('contains(x_acme, "on") || contains(body, "hit")'),
        [page("hit", X_Acme="no"), page(X_Acme="on")],
        ["hit"],
    ),
    "a failure on the right is not reached": case(
        with_dsl('contains(body, "hit") || !contains(x_acme, "on")'), ["hit", page(X_Acme="no")], [""]
    ),
    "not over and": case(
        with_dsl('!(status_code == 201 && x_acme == "on")'),
        ["", page(status=201, X_Acme="no")],
        [page(status=201), page(status=201, X_Acme="on")],
    ),
    "a failure spares the next expression": case(with_dsl('x_acme != "on"', 'body == "hit"'), ["hit"], [""]),
    "a failure satisfies a negative matcher": case(
        with_dsl('x_acme == "on"', more="        negative: true\n"), [""], [page(X_Acme="on")]
    ),
    "types do not mix": case(with_dsl('status_code == "200" || body == "hit"'), ["hit"], [""]),
    "a backslash only quotes": case(with_dsl(r"""contains(body, "a\n\"b\\")"""), ['an"b\\'], ['a\n"b\\']),
    "precedence": case(
        with_dsl("len(body) + 1 * 2 == 5 && status_code in (200, 201) || status_code >= 500"),
        ["abc", page(status=503)],
        ["abcd", page("abc", status=202)],
    ),
    "lower case": case(
        with_dsl('contains_all(tolower(body), "ab", "cd") || contains(to_lower(body), "EF")'),
        ["AB Cd"],
        ["EF"],
    ),
    "edges": case(
        with_dsl('starts_with(body, "a", "b") && ends_with(body, "z") && line_starts_with(body, "m.")'),
        ["b\nm.z"],
        ["b\nmxz", "c\nm.z"],
    ),
    "patterns": case(
        with_dsl(r'regex("^v\\d", body) && body !~ "beta" && equals_any(status_code, 200, "201")'),
        ["v1", page("v1", status=201)],
        ["v1beta", "vd"],
    ),
    "trimming": case(
        with_dsl('trim(body, "[]") == "a" || trim_prefix(trim_suffix(body, "z"), "x.") == "b"'),
        ["[[a]", "x.bz", "b"],
        ["[b]", "xybz", "bzz"],
    ),
    "substr fails out of range": case(with_dsl('substr(body, 1, 3) != "bc"'), ["axyz"], ["abcd", "ab", ""]),
    "to_number fails on words": case(with_dsl("to_number(body) < 10"), ["7", "-12"], ["12", "x", ""]),
    "decoding fails": case(with_dsl('base64_decode(body) != "a"'), ["Yg==", ""], ["YQ==", "%%%"]),
    "url_decode is lenient": case(
        with_dsl('contains(url_decode(body), "a b")'), ["a%20b.", "%z a b"], ["a+b"]
    ),
    "replace_regex cuts an end": case(
        with_dsl('replace_regex(body, "^.*:", "") == "pw" && replace_regex(body, ":.*$", "") == "me"'),
        ["me:x:pw"],
        ["me:pw:x"],
    ),
    "replace_regex keeps a group": case(
        with_dsl(r'replace_regex(body, "(?s)^(?:.*?v(\\d+))?.*$", "$1") == "12"'),
        ["a\nv12 v3"],
        ["v3 v12", "12"],
    ),
    "favicon hash": case(with_dsl('"-1173581353" != mmh3(base64_py(body)) && body == "x"'), ["x"], ["y"]),
    "a version with a suffix is outside every range": case(
        with_dsl('compare_versions(body, ">= 1.2", "< 8.0")'),
        ["7.4", "v1.10.0", "1.2+b5"],
        ["7.4p1", "2.0.0-rc1", "8", "1.1.9", "acme 7.4", ""],
    ),
    "a malformed version fails under not": case(
        with_dsl('!compare_versions(body, "< 8.0")'), ["8.1", "7.4p1"], ["7.4", "acme"]
    ),
    "version inequality": case(
        with_dsl('compare_versions(body, "!= 7.4")'), ["7.5", "7.4p1"], ["7.4.0", "x"]
    ),
    "a choice": case(
        with_dsl('status_code == 200 ? body == "a" : body == "b"'), ["a", page("b", 201)], ["b"]
    ),
    "the host is an address": case(with_dsl('Host == ip && body == "a" || Host != ip'), ["a"], ["b"]),
}

REQUESTS = {
    "path encoding": sent(
        "http:\n  - path: ['{{BaseURL}}/a/../<b>(1)%2f?q=a b&r=<>#gone']\n    headers: {X-A: ' b '}\n",
        base="/app",
    ),
    "a malformed escape": sent("http:\n  - path: ['{{BaseURL}}/%u002e/%41?']\n"),
    "the root": sent("requests:\n  - path: ['{{RootURL}}/a']\n", base="/app"),
    "a body's line ends": sent('http:\n  - method: post\n    path: ["{{BaseURL}}"]\n    body: "a\\nb\\n"\n'),
    "one CRLF keeps the others": sent(
        'http:\n  - method: PUT\n    path: ["{{BaseURL}}"]\n    body: "a\\r\\nb\\n"\n'
    ),
    "raw loses its last line end": sent(
        "http:\n  - raw:\n      - |\n        POST /a HTTP/1.1\n"
        "        X-A: first\n"
        "        X-A: last\n        Content-Length: 99\n\n        one\n          {{hex_decode('0a')}}two\n",
        base="/app",
    ),
    "raw multipart keeps it": sent(
        "http:\n  - raw:\n      - |\n        @timeout: 1m30s\n        POST / HTTP/1.1\n"
        "        Content-Type: multipart/form-data; boundary=b\n\n"
        "        --b\n\n        {{v}}\n        --b--\n",
        inputs=(("v", b"x"),),
        base="/app",
    ),
    "raw with a whole URL": sent('http:\n  - raw: ["GET http://localhost/a?b=1 HTTP/1.1\\nX-A: b\\n\\n"]\n'),
    "unsafe": sent(
        "http:\n  - unsafe: true\n"
        '    raw: ["POST /a#\\\\%zz HTTP/1.1\\nHost: {{Hostname}}\\nContent-Length: 2\\n\\nab"]\n'
    ),
    "placeholders": sent(
        "variables: {user: 'a b', pair: '{{user}}:{{pw}}', n: 7}\nconstants: {pw: é}\n"
        "http:\n  - method: POST\n    path: ['{{BaseURL}}/{{url_encode(pair)}}']\n"
        "    headers: {Authorization: '{{ base64(\"{{user}}:}}\" + n) }}'}\n"
        '    body: \'{{7*7}} §n§ {"a":{"b":{{n}}}} {{to_number(n) * 3}} {{repeat("ab", 2)}} '
        '{{url_encode("a.b", true)}} {{hmac("sha1", "a", "b")}} {{base64_py(n)}}\'\n'
    ),
    "unfilled placeholders pass when told to": sent(
        "variables: {n: 7}\nhttp:\n  - method: POST\n    path: ['{{BaseURL}}']\n"
        "    skip-variables-check: true\n"
        "    body: '{{self}} {{a.b()}} {{{n}}} ${{{{n}}}}'\n"
    ),
    "random values agree": Case(
        template("""
            variables: {r: "{{rand_text_alpha(8)}}", n: "{{rand_int(10, 99)}}"}
            http:
              - path: ["{{BaseURL}}/{{r}}-{{n}}-{{randstr}}"]
                matchers: [{type: dsl, dsl: ['body == concat("/", r, "-", n, "-{{randstr}}")']}]
            """),
        [{"*": lambda message: message.target}],
        [{"*": "/"}],
        same_requests=False,
    ),
    "a random marker in a pattern": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a/{{randstr}}", "{{BaseURL}}/b/{{file}}?{{randstr}}"]
                extractors: [{type: regex, name: file, internal: true, regex: ['{{randstr}}\\.\\d']}]
                matchers: [{type: regex, part: body_2, regex: ['^/b/{{randstr}}\\.7\\?']}]
            """),
        [{"*": lambda message: message.target + b".7"}],
        [{"*": lambda message: message.target + b".8"}, {"*": "/b/other.7?"}],
        same_requests=False,
    ),
    "tcp": Case(
        template("""
            network:
              - host: ["{{Hostname}}"]
                inputs: [{data: "PING\\n"}, {type: hex, data: "00ff"}]
                read-size: 8
                matchers: [{type: word, words: [PONG]}]
            """),
        [{"*": "+PONG"}],
        [{"*": "far too late PONG"}],
    ),
}

SEQUENCES = {
    "every response is judged": Case(
        template("""
            http:
              - raw: ["POST /login HTTP/1.1\\n\\nu=1", "GET /a HTTP/1.1\\n\\n", "GET /b HTTP/1.1\\n\\n"]
                matchers: [{type: word, words: [hit]}]
            """),
        [{"/login": page(Set_Cookie="s=1"), "/b": "hit"}, {"/login": "hit"}, {"/a": "hit"}],
        [{}],
    ),
    "numbered responses": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b", "{{BaseURL}}/cleanup"]
                matchers: [{type: dsl, dsl: ['status_code_1 == 200 && len(body_2) > len(body_1)']}]
            """),
        [{"/a": "x", "/b": "xx"}],
        [{"/a": "x", "/b": "x", "/cleanup": "xxx"}, {"/b": "xx"}],
    ),
    "numbered and current responses": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b", "{{BaseURL}}/c"]
                matchers-condition: and
                matchers: [{type: word, part: body_2, words: [two]}, {type: status, status: [201]}]
            """),
        [{"/b": "two", "/c": page(status=201)}, {"/b": page("two", 201)}],
        [{"/a": page(status=201), "/b": "two"}, {"/c": page("two", 201)}],
    ),
    "a response that has not come fails an or": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b"]
                matchers: [{type: dsl, dsl: ['body_2 == "two" || body == "hit"']}]
            """),
        [{"/b": "two"}, {"/b": "hit"}],
        [{"/a": "hit"}],
    ),
    "an early match needs no token": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b?t={{token}}"]
                extractors: [{type: regex, name: token, internal: true, group: 2, regex: ['(tok|t)=(\\w+)']}]
                matchers: [{type: word, words: [hit]}]
            """),
        [{"/a": "tok=k1", "/b": needs(b"t=k1")}, {"/a": "hit"}],
        [{"/b": "hit"}, {"/a": "tok=k2", "/b": needs(b"t=k1")}],
    ),
    "an early match needs no input": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b?key={{key}}"]
                matchers: [{type: word, words: [hit]}]
            """),
        [{"/a": "hit"}],
        [{"/b": "hit"}],
        same_requests=False,
    ),
    "the latest extraction wins": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b", "{{BaseURL}}/c?t={{token}}"]
                extractors: [{type: regex, name: token, internal: true, regex: ['k\\d']}]
                matchers: [{type: word, part: body_3, words: [hit]}]
            """),
        [{"/a": "k2", "/b": "k1", "/c": needs(b"k1")}, {"/a": "k1", "/c": needs(b"k1")}],
        [{"/a": "k1", "/b": "k2", "/c": needs(b"k1")}, {"/c": "hit"}],
    ),
    "a visible extraction holds back the internal ones": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b?t={{token}}"]
                extractors:
                  - {type: regex, name: token, internal: true, regex: ['k\\d']}
                  - {type: regex, regex: ['v\\d']}
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/a": "k1", "/b": "hit v1"}],
        [{"/a": "k1 v1", "/b": "hit"}],
    ),
    "an empty group is a value": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b/{{dir}}"]
                extractors:
                  - {type: regex, part: body_1, name: dir, internal: true, group: 1, regex: ['<(.*?)>']}
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/a": "<>", "/b/": "hit"}],
        [{"/b/": "hit"}],
    ),
    "json and kval": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/a", "{{BaseURL}}/b/{{id}}/{{sid}}"]
                extractors:
                  - {type: json, name: id, internal: true, json: ['.items[0].id']}
                  - {type: kval, name: sid, internal: true, kval: [AcmeSID]}
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/a": page('{"items": [{"id": 7}]}', Set_Cookie="AcmeSID=s1; Path=/x"), "/b/7/s1": "hit"}],
        [
            {"/a": page("no json", Set_Cookie="AcmeSID=s1"), "*": "hit"},
            {"/a": "{}", "*": "hit"},
            *(
                {"/a": page(body, Set_Cookie="AcmeSID=s1"), "*": "hit"}
                for body in ("[]", '"{"', '{"items": {}}')
            ),
        ],
    ),
    "an extractor alone reports": case(
        template("""
            http:
              - path: ["{{BaseURL}}/a"]
                extractors:
                  - {type: regex, regex: ['v\\d+', 'build(\\d*)'], group: 1}
                  - {type: kval, kval: [x_acme]}
                  - {type: regex, name: hidden, internal: true, regex: [secret]}
            """),
        ["build", page(X_Acme="1"), "build secret"],
        ["v1", "secret"],
    ),
    "payloads": Case(
        template("""
            http:
              - path: ["{{BaseURL}}{{page}}?u={{user}}"]
                attack: clusterbomb
                payloads: {page: ["/a b", "/c"], user: [x y, z], unused: [1]}
                matchers: [{type: word, words: ["hello {{user}}"]}]
            """),
        [{"/a%20b?u=x+y": "hello x y"}, {"/c?u=z": "hello z"}],
        [{"/c?u=z": "hello x y"}],
        same_requests=False,
    ),
    "with payloads, only the request that lacks a value is skipped": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/form"]
                extractors: [{type: regex, name: csrf, internal: true, regex: ['k\\d']}]
              - path: ["{{BaseURL}}/login/{{csrf}}", "{{BaseURL}}/{{page}}"]
                payloads: {page: [a]}
                matchers: [{type: word, words: [hit]}]
            """),
        [{"/a": "hit"}, {"/form": "k1", "/login/k1": "hit"}],
        [{"/login/": "hit"}],
        same_requests=False,
    ),
    "a row inherits what the one before it extracted or lacked": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/{{page}}", "{{BaseURL}}/use/{{page}}/{{csrf}}"]
                payloads: {page: [a, b]}
                extractors: [{type: regex, name: csrf, internal: true, regex: ['k\\d']}]
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/a": "k1", "/use/b/k1": "hit"}, {"/a": "k1", "/b": "k2", "/use/b/k2": "hit"}],
        [{"/b": "k2", "/use/b/k2": "hit"}],
    ),
    "payloads through a sequence": Case(
        template("""
            http:
              - raw: ["GET /form HTTP/1.1\\n\\n", "POST /login HTTP/1.1\\n\\n{{user}}:{{pw}}:{{csrf}}"]
                attack: pitchfork
                payloads: {user: [a, b], pw: [1, 2]}
                extractors: [{type: regex, name: csrf, internal: true, regex: ['k\\d']}]
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/form": "k1", "/login": needs(b"b:2:k1")}],
        [{"/form": "k1", "/login": needs(b"a:2:k1")}, {"/login": "hit"}],
    ),
    "a redirect on the way is judged": Case(
        one("{type: word, part: header, words: [acme]}", "    redirects: true\n    max-redirects: 2\n"),
        [
            {"/a": page(**MOVED), "/b": page(X_A="acme")},
            {"/a": page(**MOVED, X_A="acme")},
            {"/a": page(**MOVED), "/b": page(status=301, Location="/c", X_A="acme")},
        ],
        [{"/a": page(**MOVED)}],
    ),
    "a redirect on the way has no body": Case(
        one(
            "{type: word, words: [denied], negative: true}",
            "    host-redirects: true\n    max-redirects: 1\n",
        ),
        [{"/a": "open"}, {"/a": page("denied", **MOVED), "/b": "denied"}],
        [{"/a": "denied"}],
    ),
    "a page behind a redirect": Case(
        one("{type: word, words: [hit]}", "    redirects: true\n"),
        [{"/a": page(**MOVED), "/b": "hit"}],
        [{"/a": page("hit", **MOVED)}],
    ),
}


def flow(script, *blocks):
    """Block n asks for /n and matches the word `hit`; "internal" hides it."""
    written = "".join(
        f"  - path: ['{{{{BaseURL}}}}/{n}']\n    id: b{n}\n"
        f"    matchers: [{{type: word, words: [hit], internal: {str(kind == 'internal').lower()}}}]\n"
        for n, kind in enumerate(blocks, 1)
    )
    return template((f"flow: |\n  {script}\n" if script else "") + "http:\n" + written)


def hits(*paths):
    return [{f"/{digit}": "hit" for digit in digits} for digits in paths]


FLOWS = {
    "a gate": Case(flow("http(1) && http(2)", "internal", "shown"), hits("12"), hits("1", "2")),
    "a gate that reports": Case(
        flow("http(1) && http(2)", "shown", "shown"), hits("1", "12"), hits("2"), same_requests=False
    ),
    "alternatives": Case(
        flow('http("b1") && (http(2) || http(3)) // either', "internal", "shown", "shown"),
        hits("13", "12"),
        hits("1", "23"),
    ),
    "a negated gate": Case(
        flow("if (!http(1)) { http(2); }", "internal", "shown"), hits("2"), hits("12", "")
    ),
    "an internal alternative": Case(
        flow("http(1) || http(2)", "internal", "shown"), hits("2"), hits("12", "1")
    ),
    "statements": Case(
        flow('set("error", ""); http(1); http(2) && http(3)', "internal", "internal", "shown"),
        hits("23"),
        hits("13", "12"),
    ),
    "a clean-up": Case(flow("http(1) && http(2)", "shown", "internal"), hits("1"), hits("2")),
    "no flow": Case(flow("", "internal", "shown", "shown"), hits("3", "2"), hits("1")),
    "values cross blocks": Case(
        template("""
            flow: http(1) && http(2)
            http:
              - id: first
                path: ["{{BaseURL}}/a", "{{BaseURL}}/login?t={{token}}"]
                extractors: [{type: regex, name: token, internal: true, regex: ['k\\d']}]
              - path: ["{{BaseURL}}/b?t={{token}}"]
                matchers: [{type: dsl, dsl: ['body == "hit" && first_status_code == 201']}]
            """),
        [{"/a": "k1", "/login": page(status=201), "/b": needs(b"k1")}],
        [{"/login": page(status=201), "/b": "hit"}, {"/a": "k1", "/b": "hit"}],
    ),
}


def declaring(variables, path, section="variables", **options):
    """It fires on the word `hit`, and its requests are compared."""
    return sent(f"{section}: {variables}\nhttp:\n  - path: ['{{{{BaseURL}}}}{path}']\n", **options)


AS_GUEST = (("user", b"guest"),)

VARIABLES = {
    "a default": declaring("{user: root}", "/{{user}}"),
    "the operator replaces a variable": declaring("{user: root}", "/{{user}}/{{md5(user)}}", inputs=AS_GUEST),
    "the operator cannot replace a constant": declaring("{user: root}", "/{{user}}", "constants"),
    "a derived variable is worked out at load": declaring(
        "{user: root, token: 'x{{hex_encode(user)}}'}", "/{{user}}/{{token}}", inputs=AS_GUEST
    ),
    "the operator replaces a derived variable": declaring(
        "{name: root, user: '{{md5(name)}}'}", "/{{user}}", inputs=AS_GUEST
    ),
    "a variable that seems to need the target delays them all": declaring(
        "{user: root, token: '{{hex_encode(user)}}', title: my File}", "/{{token}}", inputs=AS_GUEST
    ),
    "a default that nuclei encodes": declaring("{query: 'a b', page: '<p>'}", "/{{page}}?q={{query}}"),
    "a default that starts the path": declaring("{user: /home}", "{{user}}", inputs=(("user", b"/x"),)),
    "a variable that holds a pattern": case(
        with_dsl("regex(shape, body) && contains(body, user)")
        + "variables: {shape: '^v[0-9]', user: root}\n",
        ["v1 guest"],
        ["v1 root", "vx guest"],
        inputs=AS_GUEST,
    ),
    "an extracted value replaces a variable": Case(
        template("""
            variables: {area: public}
            http:
              - path: ["{{BaseURL}}/a/{{area}}", "{{BaseURL}}/b/{{area}}"]
                extractors: [{type: regex, name: area, internal: true, regex: ['k\\d']}]
                matchers: [{type: word, part: body_2, words: [hit]}]
            """),
        [{"/a/public": "k1", "/b/k1": "hit"}, {"/b/public": "hit"}],
        [{"/a/public": "k1", "/b/public": "hit"}],
    ),
}


def two_blocks(matcher, more=""):
    return template(
        "http:\n  - path: ['{{BaseURL}}/1']\n"
        f"  - path: ['{{{{BaseURL}}}}/2']\n{more}    matchers: [{{type: dsl, dsl: ['{matcher}']}}]\n"
    )


def version_below_3(pattern):
    extractor = (
        f"    extractors: [{{type: regex, name: found, internal: true, group: 1, regex: ['{pattern}']}}]\n"
    )
    return one("""{type: dsl, dsl: ['compare_versions(found, "< 3")']}""", extractor)


NAMES = {
    "a block names its own response": Case(
        two_blocks('http_2_status_code == 200 && http_2_body == "hit" && http_1_body != "hit"'),
        hits("2"),
        hits("1", "12"),
    ),
    "a block names itself by id": Case(
        two_blocks('own_body == "hit"', "    id: own\n"), hits("2"), hits("1")
    ),
    "one of several blocks is not called http": Case(
        two_blocks('http_body == "hit" || body == "hit"'), [{"/2": page("hit", Http_Body="no")}], hits("12")
    ),
    "a lone block under a flow is": case(
        with_dsl('http_body == "hit"') + "flow: http(1)\n", ["hit"], ["other"]
    ),
    "with payloads every response has number 0": case(
        one("{type: word, part: body_0, words: [hit]}", "    body: '{{p}}'\n    payloads: {p: [a]}\n"),
        ["hit"],
        [""],
    ),
    "several versions are no version": case(
        version_below_3(r"lib-([\d.]+)/"),
        ["lib-2.1/", "lib-2.1/ lib-2.1/"],
        ["lib-2.1/ lib-4.0/", "lib-4.0/ lib-2.1/", "lib-2.1/ lib-2.1/ lib-2.2/", "lib-4.0/", ""],
    ),
    "several versions beside a plain match": case(
        version_below_3(r"lib-(\d)").replace(
            "matchers: [", r"matchers: [{type: regex, regex: ['lib-(\d)']}, "
        ),
        ["lib-1 lib-2", "lib-4"],
        ["lib-x"],
    ),
    "one version in several places is one": case(
        version_below_3(r"\w+\.js\?(\d+)"), ["a.js?2 b.js?2"], ["a.js?2 b.js?1"]
    ),
    "other spellings of a number": case(
        one("{type: status, status: [0xc9, 202.0]}"), [page(status=201), page(status=202)], [""]
    ),
    "an unused list does not end a pitchfork": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/{{page}}"]
                attack: pitchfork
                payloads: {page: [1, 2], spare: [a]}
                matchers: [{type: word, words: [hit]}]
            """),
        hits("2", "1"),
        hits(""),
        same_requests=False,
    ),
}

PARTLY_BROKEN = {
    "a dropped request ends its block": Case(
        template("""
            http:
              - path: ["{{BaseURL}}/1", "{{BaseURL}}/2?%7B%7Bname%7D%7D", "{{BaseURL}}/3"]
                matchers: [{type: word, words: [hit]}]
            """),
        hits("1"),
        hits("2", "3"),
    ),
    "a dropped request spares the next block": Case(
        flow("", "shown", "shown").replace("/1", "/1?{{a.b()}}"), hits("2"), hits("1")
    ),
    "a missing block after the finding": Case(flow("http(1) && http(4)", "shown"), hits("1"), hits("")),
    "a missing block is false": Case(flow("http(4) || http(1)", "shown"), hits("1"), hits("")),
    "a missing block under not": Case(flow("!http('gone') && http(1)", "shown"), hits("1"), hits("")),
    "a block that cannot match is false": Case(
        flow("http(1) || http(2)", "shown", "shown").replace("words: [hit]", "part: Nope, words: [hit]", 1),
        hits("2"),
        hits("1"),
    ),
    "a word that is never worked out": case(
        one("{type: word, words: ['{{md5({{n}})}}', hit]}") + "variables: {n: 1}\n",
        ["hit"],
        ["c4ca4238a0b923820dcc509a6f75849b"],
    ),
    "a numbered response that payloads leave undefined": case(
        one(
            "{type: word, part: body_1, words: [one]}, {type: word, words: [hit]}",
            "    body: '{{p}}'\n    payloads: {p: [a]}\n",
        ),
        ["hit"],
        ["one"],
    ),
    "arithmetic on text": case(with_dsl("body * 2 == 4", 'body == "hit"'), ["hit"], ["2"]),
}

CASES = MATCHERS | DSL | REQUESTS | SEQUENCES | FLOWS | VARIABLES | NAMES | PARTLY_BROKEN
