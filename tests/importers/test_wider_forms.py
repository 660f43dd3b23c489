"""Callbacks' requests, dialogues, handshakes, loops and rarer functions, beside their originals."""

import pytest

from policyql.evaluator import Scan, evaluate
from policyql.evaluator.messages import Answer
from policyql.functions.tls import Handshake
from tests.engines.programs import interactsh
from tests.importers.side_by_side import Trial, faults_in
from tests.importers.support import findings, imported_rule, page, steps_text, template

ACME = "matchers: [{type: word, words: [acme]}]"


def sending(expression, base=""):
    """The trial compares the bodies that both versions send."""
    text = template(f"""
        http:
          - method: POST
            path: ["{{{{BaseURL}}}}/a"]
            body: |-
              <{{{{{expression}}}}}>
            {ACME}
    """)
    return Trial(text, {"*": "acme"}, [""], base=base)


def showing(expression, body, value):
    text = template(f"""
        http:
          - path: ["{{{{BaseURL}}}}/a"]
            extractors:
              - type: dsl
                dsl:
                  - |-
                    {expression}
    """)
    return Trial(text, {"*": body}, [value])


LOOP = template("""
    flow: |
      http(1);
      for (let each of iterate(template["ids"])) {
        set("id", each);
        http(2);
      }
    http:
      - path: ["{{BaseURL}}/list"]
        extractors: [{type: regex, name: ids, internal: true, group: 1, regex: ['id=(\\d+)']}]
      - path: ["{{BaseURL}}/item/{{id}}"]
        matchers: [{type: word, words: [acme]}]
        extractors: [{type: dsl, dsl: [id]}]
""")
ITERATE_ALL = template("""
    http:
      - path: ["{{BaseURL}}/list", "{{BaseURL}}/item/{{id}}"]
        iterate-all: true
        extractors: [{type: json, name: id, internal: true, part: body_1, json: ['.[].id']}]
        matchers: [{type: word, part: body_2, words: [acme]}]
""")
REDIRECTED = template("""
    http:
      - raw:
          - "POST /login HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
          - "GET /home HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
        redirects: true
        matchers: [{type: dsl, dsl: ['status_code_1 == 302 && contains(body_2, "acme")']}]
""")
XPATH = template("""
    http:
      - raw:
          - "GET /form HTTP/1.1\\nHost: {{Hostname}}\\n\\n"
          - "POST /use HTTP/1.1\\nHost: {{Hostname}}\\n\\n{{token}}"
        extractors:
          - {type: xpath, name: token, internal: true, attribute: value, xpath: ['//input[@name="token"]']}
        matchers: [{type: word, part: body_2, words: [acme]}]
""")
IDLE_STATEMENTS = '  log(template["id"]);\n  set("id", iterate(template.id)[0]);\n  http(2);\n'
TO_NEXT = page(status=302, Location="/next")
HTTP_TRIALS = {
    "a flow's loop": Trial(
        LOOP, {"/list": "id=1 id=2 id=3", "/item/1": "acme", "/item/3": "acme"}, ["1", "3"]
    ),
    "a loop over one value": Trial(LOOP, {"/list": "id=2", "/item/2": "acme"}, ["2"]),
    "a loop over nothing": Trial(LOOP, {"*": "acme"}, []),
    "iterate-all": Trial(ITERATE_ALL, {"/list": '[{"id": 1}, {"id": 2}]', "/item/2": "acme"}, [""]),
    "iterate-all, silent": Trial(ITERATE_ALL, {"/list": '[{"id": 1}, {"id": 2}]'}, []),
    "an earlier redirect": Trial(REDIRECTED, {"/login": TO_NEXT, "*": "acme"}, [""], same_requests=False),
    "no earlier redirect": Trial(REDIRECTED, {"*": "acme"}, [], same_requests=False),
    "& runs every block": Trial(
        template("""
            flow: http(1) & http(2)
            http:
              - {path: ["{{BaseURL}}/a"], matchers: [{type: word, words: [never], internal: true}]}
              - {path: ["{{BaseURL}}/b"], matchers: [{type: word, words: [acme]}]}
        """),
        {"*": "acme"},
        [""],
    ),
    "a pause": Trial(
        template(f'http: [{{path: ["{{{{BaseURL}}}}/a?x={{{{wait_for(1)}}}}"], {ACME}}}]'),
        {"*": "acme"},
        [""],
    ),
    **{
        f"{name} below {base!r}": sending(name, base)
        for name in ("Path", "File")
        for base in ("", "/x", "/x/y/z")
    },
    **{
        expression: sending(expression)
        for expression in (
            'hex_to_dec("0xff")',
            'oct_to_dec("17")',
            'bin_to_dec("101")',
            'join("-", Host, "a", 2)',
            'padding(Host, "ab", 14, "prefix")',
            'padding(Host, "x", 12, "suffix")',
            'padding(Host, "x", 3, "suffix")',
            r"""generate_jwt('{\"z\": \"<a>é\", \"n\": [1695987703, true, null]}', 'none')""",
            r"""generate_jwt('{\"b\": {\"y\": 1, \"x\": 2} }', 'hs512', 'key')""",
            r"""generate_jwt(concat('{\"to\": \"', Host, '\", \"a\": 1}'), 'HS256', 'key')""",
            "dec_to_hex(len(concat(Host, Host)))",
            *(
                f'generate_java_gadget("dns", "{scheme}://kiln.test:81/a", "{encoding}")'
                for scheme, encoding in [
                    ("http", "hex"),
                    ("https", "base64"),
                    ("http", "base64-raw"),
                    ("http", "raw"),
                ]
            ),
        )
    },
    "an address has no domain": sending("RDN")._replace(lines=[], same_requests=False),
    "count": showing('count(body, "a.")', "a.a.ab", "2"),
    "a piece": showing('index(split(body, "--"), 1)', "a--b-c--d", "b-c"),
    "the last piece": showing('index(split(body, "."), 2)', "a.b.c", "c"),
    "no such piece": showing('index(split(body, "."), 3) + "!"', "a.b.c", "")._replace(lines=[]),
    **{
        f"XPath on {tag}": Trial(XPATH, {"/form": f"<input name='a' value='x'>{tag}", "/use": "acme"}, [""])
        for tag in ('<INPUT value="k&amp;1" type="a>b" name="token">', "<input\nname = 'token' value='k2'/>")
    },
    "XPath on no such tag": Trial(
        XPATH, {"/form": '<input data-name="token" value="k">', "/use": "acme"}, []
    ),
    "statements that change nothing": Trial(
        LOOP.replace(LOOP[LOOP.index("  for (") : LOOP.index("http:")], IDLE_STATEMENTS).replace("ids", "id"),
        {"/list": "id=2", "/item/2": "acme"},
        ["2"],
    ),
    "html_unescape": showing("html_unescape(body)", "a&amp;b&#39;", "a&b'"),
    "sha512": showing("substr(sha512(body), 0, 8)", "abc", "ddaf35a1"),
    "hmac": showing(
        'substr(hmac("sha256", body, "key"), 0, 8)', "The quick brown fox jumps over the lazy dog", "f7bc83f4"
    ),
    "a line's end": showing('replace_regex(body, ".*code=", "")', "a?code=1&code=2", "2"),
    "a line's middle": showing('replace_regex(body, ".*v([0-9]+).*", "$1")', "a v12 b", "12"),
    "a line that does not fit": showing('replace_regex(body, ".*v([0-9]+).*", "$1")', "none", "none"),
}


def talking(inputs, matcher, *messages, lines=("",), more=""):
    """The peer answers each turn with the next message."""
    text = template(
        f'tcp: [{{host: ["{{{{Hostname}}}}"], inputs: [{inputs}], matchers: [{matcher}], {more}}}]'
    )

    def peer(message):
        answer = messages[message.turn - 1]
        return Answer(body=answer(message.data) if callable(answer) else answer)

    return Trial(text, peer, list(lines), same_requests=False)


GREETED = '{read: 1024, name: hello}, {data: "GO"}'
IN_DATA = "{type: word, words: [acme]}"
IN_HELLO = "{type: word, part: hello, words: [acme]}"
TCP_TRIALS = {
    "a named read": talking(GREETED, IN_HELLO, b"acme", b"other"),
    "a named read, silent": talking(GREETED, IN_HELLO, b"other", b"acme", lines=()),
    "the last read": talking(GREETED, IN_DATA, b"other", b"acme"),
    "the last read, silent": talking(GREETED, IN_DATA, b"acme", b"other", lines=()),
    "a read that takes the whole answer": talking(
        '{data: "GO", read: 1024}', IN_DATA, b"acme", b"", lines=()
    ),
    "a named read at the end": talking('{data: "GO", read: 1024, name: hello}', IN_HELLO, b"acme", b""),
    "what a short read leaves": talking('{data: "GO", read: 2}', IN_DATA, b"->acme", b""),
    "what a short read takes": talking('{data: "GO", read: 2}', IN_DATA, b"acme", b"", lines=()),
    "an echo": talking(
        '{read: 1024, name: hello}, {data: "{{md5(hello)}}", type: text}',
        IN_DATA,
        b"a",
        lambda sent: b"acme" if sent.startswith(b"0cc175b9") else b"no",
        lines=("a",),
        more="extractors: [{type: dsl, dsl: [hello]}]",
    ),
}


def shaking(operators, *lines, **handshake):
    text = template(f'ssl: [{{address: "{{{{Host}}}}:{{{{Port}}}}", {operators}}}]')
    answer = Answer(handshake=Handshake(**handshake))

    def peer(offer):
        return (
            answer
            if offer.min_version <= answer.handshake.tls_version.decode() <= offer.max_version
            else None
        )

    return Trial(text, peer, list(lines), same_requests=False)


EXPIRED = "matchers: [{type: dsl, dsl: ['expired == true']}]"
OLD_TLS = "max_version: tls12, extractors: [{type: json, json: [.tls_version]}]"
TLS_TRIALS = {
    "expired": shaking(EXPIRED, "", cert_days_left=-3),
    "valid": shaking(EXPIRED),
    "a false field is absent": shaking("matchers: [{type: dsl, dsl: ['!expired']}]"),
    "an old version": shaking(
        OLD_TLS, "tls12", tls_version=b"1.2", cipher=b"TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA"
    ),
    "only a new version": shaking(OLD_TLS),
    "names": shaking(
        "extractors: [{type: json, json: ['.subject_an[]']}]",
        "a.test b.test",
        cert_names=(b"a.test", b"b.test"),
    ),
    "the issuer": shaking(
        "matchers: [{type: word, part: issuer_dn, words: [Kiln]}], "
        "extractors: [{type: kval, kval: [subject_cn]}, {type: json, json: ['.issuer_org[]']}]",
        "Kiln app.example",
        cert_issuer=b"CN=Root, O=Kiln",
    ),
}


def calling(protocol, pattern, sent, *lines):
    text = template(f"""
        http:
          - path: ["{{{{BaseURL}}}}/a?u={{{{interactsh-url}}}}"]
            matchers-condition: and
            matchers:
              - {{type: word, part: interactsh_protocol, words: [{protocol}]}}
              - {{type: regex, part: interactsh_request, regex: ['{pattern}']}}
            extractors: [{{type: regex, part: interactsh_request, regex: ['{pattern}']}}]
    """)
    answer = Answer(callbacks=("dns", "http"), callback_body=sent)
    return Trial(text, {"*": answer}, list(lines), same_requests=False)


CALLBACK_TRIALS = {
    "an HTTP request": calling("http", r"uid=\d+", b"uid=33", "uid=33"),
    "another HTTP request": calling("http", r"uid=\d+", b"other"),
    "a DNS query": calling("dns", r"\d{6}\.[a-z]+", b"123456.Kiln", "123456.kiln"),
    "another DNS query": calling("dns", r"\d{6}\.kiln", b"123456.other"),
    "an HTTP request is no query": calling("dns", r"uid=\d+", b"uid=33"),
}


def test_both_versions_agree():
    assert not (faults := faults_in(HTTP_TRIALS | TCP_TRIALS | TLS_TRIALS)), "\n".join(faults)


def test_both_versions_read_the_same_callback():
    with interactsh() as listener:
        assert not (faults := faults_in(CALLBACK_TRIALS, listener)), "\n".join(faults)


def test_a_serialized_look_up_names_the_callback_host():
    text = template("""
        http:
          - method: POST
            path: ["{{BaseURL}}/a"]
            body: '{{generate_java_gadget("dns", "http://{{interactsh-url}}", "hex")}}'
            matchers: [{type: word, part: interactsh_protocol, words: [dns]}]
    """)
    trial = Trial(text, {"*": Answer(callbacks=("dns",))}, [""], same_requests=False)
    with interactsh() as listener:
        assert not (faults := faults_in({"look-up": trial}, listener)), "\n".join(faults)


@pytest.mark.parametrize(
    ("host", "parts"),
    [("a.b.kiln.test", b"<a.b|kiln|test|kiln.test>"), ("kiln.test", b"<|kiln|test|kiln.test>")],
)
def test_the_parts_of_a_host_name(host, parts):
    rule = imported_rule(sending("concat(SD, '|', DN, '|', TLD, '|', RDN)").text)
    outcome = evaluate(rule, lambda message: page("acme"), Scan(f"http://{host}"))
    assert outcome.fired
    assert [request.body for request in outcome.requests] == [parts]


def test_a_loop_reads_as_one():
    assert "http item for each id in every_ids {" in steps_text(LOOP)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (LOOP.replace("http(2);", "http(2); http(1);"), "unimportable-flow"),
        (LOOP.replace('set("id", each)', 'set("id", other)'), "unimportable-flow"),
        (LOOP.replace("  }\n", ""), "unimportable-flow"),
        (LOOP.replace("name: ids", "name: others"), "unimportable-request"),
        (ITERATE_ALL.replace('/list", ', '/list", "{{BaseURL}}/b", '), "unimportable-request"),
        (shaking("matchers: [{type: dsl, dsl: [self_signed]}]").text, "unimportable-expression"),
        (shaking("matchers: [{type: word, words: [a]}]").text, "unimportable-expression"),
        (shaking("min_version: sslv3, " + EXPIRED).text, "unimportable-request"),
        (shaking("tls_cipher_enum: true, " + EXPIRED).text, "unimportable-request"),
        (shaking(EXPIRED).text.replace("{{Port}}", "8443"), "other-host"),
        (sending('generate_java_gadget("groovy1", "id", "hex")').text, "unimportable-expression"),
        (
            calling("dns", "a", b"").text.replace(": and", ": or").replace("interactsh_protocol", "body"),
            "unimportable-expression",
        ),
    ],
)
def test_what_has_no_exact_form_is_refused(text, code):
    assert [found for found, *_ in findings(text, "error")] == [code]
