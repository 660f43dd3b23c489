"""Refusals and habit warnings appear where they apply, and nowhere else."""

import pytest

from tests.backends.nuclei.support import analysed, codes

CALLBACK = 'GET "/\\(callback_host)"'


def page(lines, before=""):
    return f"{before} http page {{ {lines} }}"


@pytest.mark.parametrize(
    ("code", "touched", "untouched"),
    [
        ("number-range", page('GET "/" match int(body) * 10 == 1'), page('GET "/" match int(body) * 9 == 1')),
        (
            "number-range",
            page('GET "/" match int(body) < 9007199254740993'),
            page('GET "/" match int(body) < 9007199254740992'),
        ),
        (
            "input-name",
            'input raw tcp t { port: 1 send: raw match body == "a" + raw }',
            page('POST "/" body: raw', "input raw"),
        ),
        ("timeout", page('GET "/" timeout: 301s'), page('GET "/" timeout: 300s')),
        ("timeout", page('GET "/" verbatim: true timeout: 3s'), page('GET "/" verbatim: true timeout: 10s')),
        (
            "repeated-header",
            page('GET "/"' + ' header "X": "a"' * 3),
            page('GET "/" verbatim: true' + ' header "X": "a"' * 3),
        ),
        (
            "callback",
            page(f'{CALLBACK} match called_back("dns") match called_back("http")'),
            page(f'{CALLBACK} match called_back("dns") or called_back("http")'),
        ),
        (
            "callback",
            'tcp t { port: 1 send: callback_host match called_back() or body == "a" }',
            'tcp t { port: 1 send: callback_host match called_back() and body == "a" }',
        ),
        ("query", page('GET "/?a="'), page('GET "/?a"')),
        ("query", page('GET "/?a" verbatim: true'), page('GET "/?a=" verbatim: true')),
        ("query", page('GET "/?a=1&b=2&a=3"'), page('GET "/?a=1&a=3&b=2"')),
        ("query", page('GET "/?"'), page('GET "/?a=1&&b=2"')),
        ("query", page('GET "/?a=\\(hex(x))"', 'input x = ""'), page('GET "/?a=\\(hex(x))"', "input x")),
        (
            "query",
            'http p for v in ["1", ""] { GET "/?a=\\(v)" }',
            'http p for v in ["1", "2"] { GET "/?a=\\(v)" }',
        ),
        (
            "request-header",
            page('POST "/" header "Content-Length": "2" body: "a"'),
            page('POST "/" header "Content-Length": "1" body: "a"'),
        ),
        ("request-header", page('GET "/" header "Host": "a/b"'), page('GET "/" header "Host": "a:1"')),
        (
            "decompression",
            page('GET "/" match has_header("content-encoding")'),
            page('GET "/" match has_header("content-type")'),
        ),
        (
            "charset",
            page('GET "/" match title contains "管理"'),
            page('GET "/" match headers contains "管理" and body contains "é"'),
        ),
        (
            "charset",
            page('GET "/" match body contains "\\xb9\\xdc\\xc0\\xed"'),
            page('GET "/" match body contains "\\x89PNG"'),
        ),
        (
            "charset",
            page('GET "/" match body contains "管理"'),
            page('GET "/" match body contains any ["管理", "\\xb9\\xdc\\xc0\\xed"]'),
        ),
        (
            "tcp-reset",
            "input x tcp t { port: 1 match x != body }",
            'input x tcp t { port: 1 match body contains "a" + x }',
        ),
        (
            "tcp-lost-text",
            "input x tcp t { port: 1 match body contains x }",
            'input x tcp t { port: 1 match body != "" and body contains x }',
        ),
        ("empty-body", page('POST "/" timeout: 20s'), page('POST "/"')),
        ("empty-body", page('PUT "/" body: x', 'input x = ""'), page('DELETE "/" body: x', 'input x = ""')),
        ("request-header", page('GET "/" header "User-Agent": ""'), page('GET "/" header "Accept": ""')),
        (
            "finding-field",
            page('GET "/\\(hex(type))"', "input type"),
            page('GET "/\\(hex(kind))"', "input kind"),
        ),
        (
            "empty-body",
            page('PUT "/" body: crlf(x)', 'input x = ""'),
            page('PUT "/" body: crlf("a\\n" + x)', 'input x = ""'),
        ),
        (
            "decompression",
            page('GET "/" verbatim: true header "Accept-Encoding": "gzip" match body == "a"'),
            page('GET "/" verbatim: true match has_header("Content-Length")'),
        ),
        ("query-value", page('GET "/\\(x)"', "input x"), page('GET "/\\(url_encode(x))"', "input x")),
        ("query-value", page('GET "/?\\(base64(x))"', "input x"), page('GET "/?a=\\(base64(x))"', "input x")),
        ("query", page('GET "/a#" verbatim: true'), page('GET "/a#b" verbatim: true')),
        (
            "tcp-reset",
            'tcp t { port: 1 match body contains "a" } condition: not t',
            'tcp t { port: 1 match body contains "a" }',
        ),
    ],
)
def test_a_diagnostic_appears_only_where_it_applies(code, touched, untouched):
    assert codes(touched) == [f"nuclei-{code}"]
    assert codes(untouched) == []


def test_a_value_that_would_exhaust_the_scanner_is_refused():
    lets = " ".join(f"let v{i + 1} = v{i} + v{i}" for i in range(60))
    [found] = analysed(page('POST "/" body: v60', f"input v0 {lets}")).diagnostics
    assert found.severity == "error"
    assert "large" in found.code
