"""What a recording keeps by default, and that no secret is among it."""

import json
import random
import string
from urllib.parse import quote

import pytest

from lab.library import PATHS, analysis_of
from lab.proofs import recorded_in
from policyql.evaluator import Answer, Scan, ScriptedServer, evaluate, scan_for_test
from policyql.evaluator.messages import first_header, payload_of
from policyql.functions.codecs import base64, digest
from policyql.project import loader_for
from policyql.testing.narration import narrate
from policyql.testing.records.recording import RuleFile, record
from policyql.testing.records.reduction import NeedsRealText
from tests.testing.test_recording import recorded

ALNUM = string.ascii_letters + string.digits
FORMS = {
    "mixed": ALNUM,
    "hex": "0123456789abcdef",
    "digits": string.digits,
    "upper": string.ascii_uppercase,
    "base64": ALNUM + "+/",
    "punctuation": "!%&()*+,-;=?@^_|~",
    "cyrillic": "бвгджзклмнпрстфц",
}
# `<s>` is a secret of any form, and `<k>` one of 40 letters and digits.
SECRET_FILES = {
    "aws-credentials": "# <s>\n[default]\naws_access_key_id = <k>\naws_secret_access_key = <k>\nnote = <s>\n",
    "composer-installed": '{"packages": [{"url": "https://<s>@git.test", "version_normalized": "1.0.0.0"}]}',
    "dotenv-file": "APP_NAME=shop\nMAILER=<s>\nDB_PASSWORD=<s>\nSTRIPE=<k>\n",
    "git-config": '[core]\n\trepositoryformatversion = 0\n[remote "o"]\n\turl = https://<s>@git.test/a\n',
    "htpasswd-file": "# <s>\nann:$apr1$<k>\nbob:<s>\n",
    "java-web-xml": "<web-app>\n<param-value><s></param-value>\n</web-app>\n",
    "laravel-log": "[2024-05-01 10:00:00] production.ERROR: PDO->__construct('db', 'root', '<s>')\n",
    "npmrc-token": "//registry.test/:_authToken=<k>\n_other=<s>\n",
    "private-key": "-----BEGIN OPENSSH PRIVATE KEY-----\n<k>\n<k>\n-----END OPENSSH PRIVATE KEY-----\n<s>",
    "sql-dump": "-- MySQL dump 10.13\nINSERT INTO users VALUES (1,'ann','<s>');\n",
    "terraform-state": '{"terraform_version": "1.5.7", "lineage": "<k>", "outputs": {"a": {"value": "<s>"}}}',
    "vscode-sftp-password": '{"host": "files.test", "password": "<s>", "remotePath": "/<s>"}',
    "wordpress-config-backup": "<?php\ndefine('DB_PASSWORD', '<s>');\ndefine('NONCE_SALT', '<k>');\n",
}


def leaked(secret, text):
    """The stretches of five characters that the two have in common."""
    return [part for at in range(len(secret) - 4) if (part := secret[at : at + 5]) in text]


def shown(name, server, scan=None):
    """The block and the trace of a library rule, after checking that the block replays the run."""
    analysis, scan = analysis_of(name), scan or Scan()
    outcome = evaluate(analysis.rules[0], server, scan)
    file = RuleFile(analysis.tree.definitions, str(PATHS[name]), loader_for(PATHS[name]))
    block, replayed = record(analysis.rules[0], analysis.tree.rules[0], outcome, scan, file=file)
    assert replayed and replayed.fired is outcome.fired, block
    return outcome.fired, "\n".join([block, *narrate(replayed, analysis.sources), repr(replayed.reported)])


@pytest.mark.parametrize("name", SECRET_FILES)
def test_the_librarys_rules_do_not_record_the_secrets_that_they_find(name):
    for form, alphabet in FORMS.items():
        draw = random.Random(name + form)
        secret, key = "".join(draw.choices(alphabet, k=18)), "".join(draw.choices(ALNUM, k=40))
        body = SECRET_FILES[name].replace("<s>", secret).replace("<k>", key).encode()
        answer = Answer(headers=(("X-Trace", secret.encode()),), body=body)
        fired, text = shown(name, lambda _, answer=answer: answer)
        assert fired and leaked(secret, text) + leaked(key, text) == [], text


@pytest.mark.parametrize("name", PATHS)
def test_every_test_of_the_library_can_be_recorded(name):
    rule = analysis_of(name).rules[0]
    # The lab's tests are recordings already.
    for test in (test for test in rule.tests if not recorded_in(test)):
        scan = scan_for_test(test)
        assert shown(name, ScriptedServer(rule, test, scan), scan)[0] is test.fires


def test_only_what_the_clauses_need_is_kept():
    items = r'http a { GET "/" capture key = extract(body, `(?m)^(\w+_TOKEN)=\S{6}`) } report key'
    answer = Answer(headers=(("Server", b"acme"),), body=b"HOST=db\nCI_TOKEN=s3cr3t\nPORT=5432\n")
    block = recorded(items, lambda _: answer)
    assert r'body: "xx_TOKEN=xxxxxx\n"' in block and 'expect key == "xx_TOKEN"' in block
    assert "header" not in block


def test_a_document_stays_json():
    items = 'http a { GET "/" match body matches `"owner":\\s*"` and json(".n[1]") != "" }'
    document = b'{"id": 4, "owner": "ann \\"A\\"", "n": [7, 81, 9], "z": {"owner": null}}'
    assert '{"owner":"xxxxxxxxx","n":[1,11]}' in recorded(items, lambda _: Answer(body=document))


@pytest.mark.parametrize(
    ("pattern", "secret"), [("[!-/]{8}", "#$%&#$%&"), (r"\p{Greek}{6}", "αβγδεζ"), ("[g-k]{6}", "hijkih")]
)
def test_a_narrow_class_gets_a_look_alike_too(pattern, secret):
    block = recorded(
        f'http a {{ GET "/" match body matches `^{pattern}$` }}', lambda _: Answer(body=secret.encode())
    )
    assert leaked(secret, block) == []


def test_a_near_miss_stays_one():
    items = 'http a { GET "/" match body contains all ["Acme", "debug on"] }'
    assert 'body: "Acme"' in recorded(items, lambda _: Answer(body=b"<h1>Acme</h1> debug off"), fires=False)


def test_a_compared_version_is_kept():
    items = 'http a { GET "/" match version(header("Server")) < version("2.4.51") }'
    assert "2.4.49" in recorded(items, lambda _: Answer(headers=(("Server", b"Acme/2.4.49 (Unix)"),)))


SECRET = "Qw7Zk2Vb9Lm4Tr8Hs5"


@pytest.mark.parametrize(
    ("clauses", "body"),
    [
        ("capture v = body", "<s>"),
        ("capture v = title", "<title><s></title>"),
        ('capture v = json(".a[1].b")', '{"z": "<s>", "a": [7, {"c": [true, -1.5e3], "b": "<s>"}]}'),
        ('capture v = json(".a") match v contains "k"', '{"a": {"k": "<s>", "<s>": "\\u00e9"}}'),
        ('capture v = header("X-Id") match body contains v', "id<s>end <s>"),
        ("capture v = extract(headers, `X-Id: (.+)`)", ""),
        ("capture v = extract(body, `[P-R][u-z][5-8]\\w+`)", "<s>"),
        (
            'capture v = base64_decode(body) match v startswith "user:"',
            base64(b"user:" + SECRET.encode()).decode(),
        ),
        ("capture v = body match length(body) == 18", "<s>"),
        ("capture v = substr(body, 5000, 18) match length(body) > 90000", "<s>" * 6000),
        ('capture v = md5(body) match v != "0"', "<s>"),
        ("capture v = extract(body, `密码：(\\w+)`)", "用户：甲\n密码：<s>"),
    ],
    ids=range(12),
)
def test_no_way_of_reading_an_answer_gives_it_away(clauses, body):
    answer = Answer(headers=(("X-Id", SECRET.encode()),), body=body.replace("<s>", SECRET).encode())
    block = recorded(f'http a {{ GET "/" {clauses} }} report v', lambda _: answer)
    assert leaked(SECRET, block) == [] and "expect v ==" in block
    assert leaked(base64(b"user:" + SECRET.encode()).decode()[8:], block) == []
    assert digest("md5", answer.body).decode() not in block


def test_a_token_is_replaced_wherever_later_requests_carry_it():
    items = r"""http a { GET "/in" redirects: true capture t = json(".token") }
    http b { POST "/u/\(t)?t=\(url_encode(t))" header "X-T": base64(t) body: t
      match body contains all [t, md5(t)] and header("X-Echo") == t }
    http c { GET "/in" match status == 204 }
    report t"""
    token = f"{SECRET}+/=".encode()

    def server(message):
        if message.target == b"/in" and first_header(message.headers, "Cookie"):
            return Answer(204)
        if message.target == b"/in":
            return Answer(302, (("Location", b"/next?code=" + token), ("Set-Cookie", b"s=" + token)))
        if message.method == "GET":
            return Answer(body=json.dumps({"user": "ann", "token": token.decode()}).encode())
        return Answer(headers=(("X-Echo", token),), body=payload_of(message) + digest("md5", token))

    block = recorded(items, server)
    for form in (token, base64(token), digest("md5", token)):
        assert leaked(form.decode(), block) == []


def test_two_secrets_that_differ_still_differ():
    items = 'http a { GET "/a" capture one = body } http b { GET "/b" capture two = body match one != two }'
    block = recorded(items, lambda message: Answer(body=SECRET.encode() + message.target[1:]))
    assert leaked(SECRET, block) == []


def test_a_tcp_answer_is_reduced():
    items = r'tcp a { port: 1 send: "x" capture v = extract(body, `requirepass\r\n\$\d+\r\n(.+)\r`) }'
    answer = Answer(body=b"*4\r\n$11\r\nrequirepass\r\n$18\r\n%b\r\n$3\r\ndir\r\n" % SECRET.encode())
    assert leaked(SECRET, recorded(items + " report v", lambda _: answer)) == []


@pytest.mark.parametrize("whole", [False, True])
def test_an_input_is_replaced_whatever_its_name_and_encoding(whole):
    items = r"""input word
    http a { GET "/?q=\(url_encode(word))" header "X-A": base64("ann:" + word) body: md5(word)
      match body contains url_encode(word) }"""
    word = f"{SECRET} &!?*é".encode()
    block = recorded(items, lambda message: Answer(body=payload_of(message)), whole=whole, word=word)
    for form in (
        word.decode(),
        quote(word),
        base64(b"ann:" + word).decode()[6:],
        digest("md5", word).decode(),
    ):
        assert leaked(form, block) == []


@pytest.mark.parametrize(
    ("clause", "reason"),
    [
        (f'md5(body) == "{digest("md5", SECRET.encode()).decode()}"', "has this hash"),
        (f'not sha1(trim(body)) != "{digest("sha1", SECRET.encode()).decode()}"', "has this hash"),
        ('md5(body) == header("ETag")', "no look-alike"),
    ],
)
def test_a_verdict_that_needs_the_real_text_is_not_recorded(clause, reason):
    answer = Answer(headers=(("ETag", digest("md5", SECRET.encode())),), body=SECRET.encode())
    with pytest.raises(NeedsRealText, match=reason):
        recorded(f'http a {{ GET "/" match {clause} }}', lambda _: answer)


@pytest.mark.parametrize(
    "second",
    [
        'match body contains "Beta"',
        "match body contains md5(key)",
        "match body contains key",
        """match body contains "is " + key""",
    ],
)
def test_steps_that_send_the_same_request_are_reduced_together(second):
    visits = iter(range(9))
    page = b"Alpha key=hunter2secret Beta is hunter2secret " + digest("md5", b"hunter2secret")

    def server(_):
        return Answer(200, (("X-Visit", b"%d" % next(visits)),), page)

    first = r'match body contains "Alpha" capture key = extract(body, `key=(\w+) `)'
    block = recorded(f'http a {{ GET "/" {first} }} http b {{ GET "/" {second} }}', server)
    assert block.count("on GET") == 1
    assert not leaked("hunter2secret", block)


@pytest.mark.parametrize("url", ["http://site.test:8080", "http://localhost:8080", "http://127.0.0.1:8080"])
@pytest.mark.parametrize("host", ["target_host", "target_hostname"])
def test_requests_that_differ_only_by_the_live_targets_name_are_reduced(url, host):
    def server(request):
        is_local = first_header(request.headers, "Host") == b"localhost"
        return Answer(200 if is_local else 403, (), b"Acme hunter2secret")

    items = f"""http a {{ GET "/" match body contains "Acme" }}
        http b for host in [{host}, "localhost"] {{ GET "/" header "Host": host match status == 200 }}"""
    if (url, host) == ("http://localhost:8080", "target_hostname"):
        items = items.replace("status == 200", "status != 500")
    assert not leaked("hunter2secret", recorded(items, server, url=url))


def test_words_of_the_rule_that_run_together_are_no_secret():
    items = 'http a { GET "/" match body contains all ["private", "max-age", "No way", "OneException"] }'
    recorded(items, lambda _: Answer(body=b"OneException: No way; private, max-age"))
