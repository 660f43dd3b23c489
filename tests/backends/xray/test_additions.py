"""Bodies, codecs, lists, dialogues and metadata on the runner, and what is refused among them."""

import random

import pytest
import yaml

from policyql.evaluator import Answer
from tests.backends.xray.comparing import files_of, refusals_of

HOSTILE = [
    b"",
    bytes(range(256)),
    b'a"\\\n\x7f',
    "é&amp;&#39;&eacute&#x1F600;&#0;&bogus;".encode(),
    b"\xff&lt;\0",
]


def serving(body=b"", *lines):
    headers = tuple((name.decode(), value) for name, _, value in (line.partition(b":") for line in lines))
    return lambda _: Answer(headers=headers, body=body)


@pytest.mark.parametrize(
    "value",
    [
        "json_escape(body)",
        "html_decode(body)",
        "sha512(body)",
        'hmac_sha256(body, "message")',
        r'hmac_sha256("\xff", body)',
        "string(unpack_int(body))",
        'string(unpack_int(substr(body, 0, 2), "little"))',
        "string(unpack_int(substr(body, 250, 6)))",
        "pack_int(length(body), 1)",
        'pack_int(length(body) * 1234567, 4, "little")',
        "pack_int(4 - length(body) * 99991, 8)",
        'pack_int(0 - length(body), 3, "little")',
    ],
)
def test_a_function_gives_the_same_bytes(findings, value):
    items = f'http a {{ GET "/" capture shown? = hex({value}) }} report shown'
    assert findings(items, *map(serving, HOSTILE)) == [[""]] * len(HOSTILE)


@pytest.mark.parametrize(
    "field",
    [
        'form: { "a b": text, "n": size, "l": [text, "x"] }',
        'json: { "a": text, "deep": { "n": size, "l": [text, null, 0.5] } }',
        'multipart: { "a": text, "f": { "filename": "p.txt", "body": text } }',
    ],
)
def test_a_body_is_encoded_whatever_it_holds(findings, field):
    items = f"""
        http a {{ GET "/" capture text? = body  capture size = length(body) }}
        http b {{ POST "/" {field} }}
    """
    assert findings(items, *map(serving, HOSTILE)) == [[""]] * len(HOSTILE)


ITEM_TESTS = [
    '== "a b"', '!= "a"', 'in ["a", "B"]', 'not in ["a", "a b"]', 'contains " "', 'contains "a "',
    'contains ""', r'contains "a\r\nX"', 'icontains "b"', 'not icontains "É"', 'startswith "a"',
    'startswith " "', 'endswith "a"', 'not endswith ":"', 'contains any ["b", ":"]',
    'contains all ["a", "b"]', "matches `^a`", "matches `a$`", "matches `^[^b]+$`", r"matches `a\s`",
    "matches `(?s)a.*X`", r"matches `\bb\b|^$`", "matches `(?m)^.$`", "matches `X-L`",
]  # fmt: skip


def header_servers():
    chance = random.Random(5)
    values = [b"", b" a", b" a \t", b" a b", b" B", b" b:a", b" a:", " é".encode(), b" \xff"]
    names = [b"X-L", b"x-l", b"X-L", b"X-L2", b"Y-X-L"]
    for _ in range(25):
        lines = [chance.choice(names) + b":" + chance.choice(values) for _ in range(chance.randrange(5))]
        yield serving(b"", *lines)


def test_each_header_line_is_tested_alone(findings):
    tests = [f"{word}(lines) {test}" for word in ("any", "all") for test in ITEM_TESTS]
    tests += ['"a" in lines', "1 < count(lines)", "count(lines) in [0, 2]"]
    tests += [f"count(lines) {sign} {n}" for sign in ("==", "!=", "<", "<=", ">", ">=") for n in (0, 1, 2)]
    captures = " ".join(f"capture t{n} = {test}" for n, test in enumerate(tests))
    names = ", ".join(f"t{n}" for n in range(len(tests)))
    items = f'http a {{ GET "/" capture lines? = header_all("X-L") {captures} }} report {names}'
    assert findings(items, *header_servers()) == [[""]] * 25


@pytest.mark.parametrize("pattern", ["aa", "(a)b?", "^a", r"\ba+", "a|ab", "(?m)^[ab]$", "[^a]"])
def test_matches_are_counted_without_overlap(findings, pattern):
    counts = " ".join(f"capture is{n} = count(found) == {n}" for n in range(1, 4))
    items = (
        f'http a {{ GET "/" capture found = extract_all(body, `{pattern}`) {counts} }} report is1, is2, is3'
    )
    bodies = [b"", b"aaa", b"aaaa ab", b"a\nb\na", "aéa".encode() + b"\xff"]
    assert {len(each) for each in findings(items, *map(serving, bodies))} == {0, 1}


DIALOGUE = r"""
    tcp login {
      port: 21
      read greeting
      send: "USER "  send: hex(greeting) + "\r\n"
      read prompt
      match greeting startswith "220" and prompt startswith "331"
      capture all = body
    }
"""


def peer(*messages):
    return lambda message: messages[message.turn - 1] and Answer(body=messages[message.turn - 1])


def test_a_dialogue_keeps_its_connection_and_its_messages(findings):
    peers = [peer(b"220 \xff\r\n", b"331 go"), peer(b"220", b"530"), peer(b"220", None), peer(None, None)]
    assert findings(DIALOGUE + "report prompt, all", *peers, readings=[()]) == [[""], [], [], []]


def test_what_follows_the_last_read_is_sent_with_a_warning(findings):
    items = (
        'tcp a { port: 21  read hello  send: "QUIT"  match hello == "220"  capture all = body } report all'
    )
    assert "xray-tcp-reset" in files_of(items)[2]
    assert findings(items, peer(b"220", b"221"), peer(b"500", b"221"), readings=[()]) == [[""], []]


def test_a_negated_dialogue_needs_every_message(findings):
    items = DIALOGUE + "tcp other { port: 21  read hello } condition: other and not login"
    assert findings(items, peer(b"220", b"530"), peer(b"220", None), readings=[()]) == [[""], []]


def test_scores_and_lists_reach_the_detail():
    _, files, _ = files_of("""
        policy: true  cvss_score: 9.8  epss_score: 0.0  epss_percentile: 0.97
        metadata: { "queries": ["a", 2, true], "xray.fingerprint.names": ["{{v}}", "x"] }
        http a { GET "/" capture v = title } report v
    """)
    detail = yaml.safe_load(files["sample.yml"])["detail"]
    scores = {"cvss_score": "9.8", "epss_score": "0.0", "epss_percentile": "0.97"}
    assert detail["vulnerability"] == {"level": "info", "report_v": "{{v}}", **scores}
    assert (detail["queries"], detail["fingerprint"]) == (["a", "2", "true"], {"names": ["{{v}}", "x"]})


LIST = 'http a { GET "/" capture xs = header_all("Via") %s } '


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        (LIST % "" + "report xs", "cannot report the list `xs`"),
        ('let xs = ["a", "b"]  http a { GET "/" } report xs', "cannot report the list `xs`"),
        (LIST % "finding f { report xs }", "cannot report the list `xs`"),
        (LIST % "" + 'http b { GET "/" match any(xs) == "a" }', "cannot keep this one"),
        (LIST % "" + 'http b { GET "/" match count(xs) > 1 }', "cannot keep this one"),
        (LIST % "" + 'http b for x in xs { GET "/\\(hex(x))" }', "requests are fixed"),
        (LIST % "capture n = count(xs)" + "report n", "cannot count"),
        (LIST % "match count(xs) == status", "cannot count"),
        (LIST % "match any(xs) == title", "only against constant text"),
        (LIST % r'match any(xs) contains "\xff"', "only against constant text"),
        (
            'input s  let xs = extract_all(s, `a`)  http a { GET "/" match count(xs) > 0 }',
            "cannot keep this one",
        ),
        ('http a { GET "/" match any(extract_all(body, `a+`)) == "a" }', "only the first match"),
        ('http a { GET "/" match count(extract_all(body, `a*`)) > 1 }', "empty results"),
        ('http a { GET "/" match count(json_all(".a[]")) > 1 }', "no JSON function"),
        ('http a { GET "/" } http b { GET "/" cookies: false }', "apart from the cookies"),
        ('http a { GET "/" cookies: false } http z { GET "/" cleanup: true }', "apart from the cookies"),
        ('http a { GET "/" cookies: false redirects: true }', "that a redirect sets"),
        ('steps g for p in ["/1", "/2"] { http a { GET p verbatim: true } }', "apart from the cookies"),
        ('http a { GET "/" } tcp z { port: 1 send: "x" cleanup: true }', "both http and tcp"),
        ('http a { GET "/" } http z { PURGE "/" cleanup: true }', "cannot send the method"),
        (
            'http a { GET "/?\\(callback_url)" match callback_request contains "x" }',
            "whether the callback host",
        ),
        ("tcp a { port: 1  read x  read y }", "two messages in a row"),
        ("tls a { match cert_days_left < 3 }", "no handshake"),
    ],
)
def test_what_xray_cannot_do_is_refused(items, reason):
    assert reason in refusals_of(items)
