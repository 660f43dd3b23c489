"""An imported PoC gives the verdicts, and sends the requests, of the original on the xray runner."""

import pytest

from policyql.engines.loopback.server import Loopback, protocol_for
from policyql.evaluator import Scan, evaluate
from tests.engines.xray import Job, XrayRunner
from tests.importers.support import Case, imported_rule, on_the_wire, page, poc, with_cel


def case(expression, fires, silent, more=""):
    return Case(with_cel(expression, more), [{"*": each} for each in fires], [{"*": each} for each in silent])


def joined(expression, count):
    """Rule n asks for /n and matches the word `hit`."""
    rules = "".join(
        f"  r{n}:\n    request: {{method: GET, path: /{n}}}\n"
        "    expression: response.body.bcontains(b'hit')\n"
        for n in range(count)
    )
    return poc(f"rules:\n{rules}expression: '{expression}'\n")


def hits(*paths):
    return [{f"/{digit}": "hit" for digit in digits} for digits in paths]


CASES = {
    "literals": case(
        r'response.body.bcontains(b"\xff\101") && '
        r"""response.body.bcontains(bytes("\xff" + r'\d' + '''q'''))""",
        [b"\xffA \xc3\xbf\\dq"],
        [b"\xffA \xff\\dq"],
    ),
    "the pattern is the receiver": case(r'"^v\\d+".bmatches(response.body)', ["v12"], ["^v\\d+"]),
    "an absent header fails under not": case(
        '!response.headers["x-acme"].contains("off")', [page(X_Acme="on")], ["", page(X_Acme="off")]
    ),
    "an absent header is unequal": case('!(response.headers["X-Acme"] == "on")', [""], [page(X_Acme="on")]),
    "a repeated header equals none of its values": case(
        'response.headers["content-type"] == "text/css"',
        [page(Content_Type="text/css")],
        [page(Content_Type=["text/css", "text/css"])],
    ),
    "a search sees every content type": case(
        'response.headers["content-type"].contains("css")', [page(Content_Type=["a/b", "text/css"])], [""]
    ),
    "or absorbs a failure": case(
        'response.headers["x-acme"].icontains("ON") || response.status == 201',
        [page(status=201), page(X_Acme="on")],
        [""],
    ),
    "and absorbs a failure": case(
        '!(response.headers["x-acme"].contains("on") && response.status == 201)', [""], [page(status=201)]
    ),
    "membership": case(
        '"x-acme" in response.headers && response.status in [201, 202]',
        [page(status=202, X_Acme="")],
        [page(status=202), page(X_Acme="")],
    ),
    "fields": case(
        'response.title_string == "Acme" && response.content_type.startsWith("text/")'
        " && size(response.body) < 30"
        ' && response.raw_header.ibcontains(b"x-a: b") && response.latency < 5000',
        [page("<title> Acme </title>", Content_Type="text/html", X_A="b")],
        [page("<title>Acme 2</title>", Content_Type="text/html", X_A="b")],
    ),
    "versions": case(
        'versionIn(response.body_string, ">=2.0, <2.4.1")', ["2.3.10"], ["2.10", "x", "2.1-rc1"]
    ),
    "set": case(
        "response.body.bcontains(bytes(substr(md5(string(product)), 1, 5)))",
        ["1d0c6"],
        ["a1d0c"],
        more='set: {n: "6", product: n * 7}\n',
    ),
    "a random value in a pattern": Case(
        with_cel('("=" + string(n) + "\\\\b").bmatches(response.body)', "set: {n: 'randomInt(70, 71)'}\n"),
        [{"*": "=70."}],
        [{"*": "=701"}, {"*": "=7."}],
    ),
    "requests": Case(
        poc(r"""
            set:
              form: urlencode("a b!" + request.url.scheme) + urlencode(base64("~~~"))
              plain: urldecode("a+b%21") + base64Decode("fn5-")
              binary: b"\x00\xff"
            rules:
              r0:
                request:
                  method: POST
                  path: ^/a/../b?f={{form}}
                  headers: {Content-Type: text/plain, X-A: "{{plain}}"}
                  body: "${{{plain}}} {{binary}}\n"
                expression: response.status == 200
            expression: r0()
            """),
        [{"*": ""}],
        [{"*": page(status=302, Location="/ok"), "/ok": ""}],
        base="/app/",
    ),
    "GET follows redirects": Case(
        joined("r0()", 1), [{"/0": page(status=302, Location="/b"), "/b": "hit"}], hits(""), base="/"
    ),
    "and before or": Case(joined("r0() && r1() || r2()", 3), hits("02", "01", "2"), hits("0", "1")),
    "alternative paths": Case(joined("r2() || r0() || r1()", 3), hits("1", "2"), hits("")),
    "not": Case(joined("!(r0() && r1()) && r2()", 3), hits("02", "2"), hits("012", "0")),
    "an optional rule": Case(joined("r0() && (r1() || true)", 2), hits("0", "01"), hits("1")),
    "outputs": Case(
        poc(r"""
            rules:
              r0:
                request: {method: GET, path: /a}
                expression: "true"
                output:
                  found: '"(id|key)=(?P<var>\\w*);".bsubmatch(response.body)'
                  var: found["var"]
                  length: size(response.body)
              r1:
                request: {method: GET, path: "/b/{{var}}"}
                expression: size(response.body) > length
            expression: r0() && r1()
            """),
        [{"/a": "id=7;", "/b/7": "longer"}, {"/a": "id=;", "/b/": "longer"}],
        [{"/a": "no", "*": "longer"}, {"/a": "id=7;", "/b/7": "no"}],
    ),
    "payloads for one rule": Case(
        poc("""
            payloads:
              payloads:
                unix: {file: '"passwd"', mark: 'file + ":"'}
                windows: {file: '"ini"', mark: '"fonts"'}
            rules:
              r0:
                request: {method: GET, path: "/{{file}}"}
                expression: response.body.bcontains(bytes(mark))
            expression: r0()
            """),
        [{"/ini": "fonts"}, {"/passwd": "passwd:"}],
        [{"/passwd": "fonts"}],
    ),
    "payloads for several rules": Case(
        joined("r0() && r1()", 2).replace("path: /1", "path: '/{{n}}'")
        + "payloads: {payloads: {a: {n: '1'}, b: {n: '2'}}}\n",
        hits("02", "01"),
        hits("12"),
    ),
    "tcp": Case(
        poc(r"""
            transport: tcp
            rules:
              r0:
                request: {content: "PING\r\n", read_timeout: "1"}
                expression: response.raw.bstartsWith(b"+PONG")
            expression: r0()
            """),
        [{"*": "+PONG"}],
        [{"*": "-NOAUTH +PONG"}],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_verdicts(name):
    trials, rule = CASES[name].trials, imported_rule(CASES[name].text)
    assert [evaluate(rule, server, Scan()).fired for server, _ in trials] == [fires for _, fires in trials]


@pytest.fixture(scope="module")
def xray():
    with XrayRunner() as runner:
        yield runner


@pytest.mark.parametrize("name", CASES)
def test_the_original_agrees(name, xray):
    case = CASES[name]
    rule = imported_rule(case.text)
    protocol = protocol_for(rule)
    with Loopback() as loopback:
        for server, fires in case.trials:
            endpoint = loopback.open()
            url = endpoint.url(case.base)
            requests = evaluate(rule, server, Scan(url)).requests
            endpoint.play(server, protocol=protocol, expected=requests)
            text = case.text if protocol == "tcp" else case.text + "transport: http\n"
            [result] = xray.run([Job(text, url if protocol == "http" else url.removeprefix("http://"))])
            assert (result.error, result.findings) == ("", fires)
            assert list(map(on_the_wire, endpoint.received)) == list(map(on_the_wire, requests))
