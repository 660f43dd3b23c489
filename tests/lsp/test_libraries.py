"""The editor on findings, groups, definitions and libraries. `‸` marks the cursor."""

import random

import pytest

from policyql.lsp.completion import complete
from policyql.lsp.documents import Document
from policyql.lsp.files import ProjectFiles
from policyql.lsp.navigation import definitions, hover, symbols
from policyql.lsp.signatures import signature_help
from policyql.settings import Settings

LIBRARY = r"""use "base.pql" as base
let logins = [["admin", "admin"]]
let consoles = lines("consoles.txt")
define before(text: string, fixed: string) = version(text) < version(fixed)
define sign_in(
  user: string,  # who
  password: string,
) {
  run base.token()
  http submit {
    POST "/login"
    form: { "user": user, "password": password }
    capture session = header("X-Acme-Session")
  }
}
"""
BASE = 'define token() { http page { GET "/" capture csrf = json(".acme_csrf") match csrf != "0" } }'
RULE = r"""use "../lib/acme.pql" as acme
let limit = 5
let words = lines("../lib/consoles.txt")
define over(size: int) = length(body) > size * limit

rule acme-login {
  name: "Acme"
  severity: high
  tcp greet {
    tls: true
    port: 21
    read greeting
    send: "HELP \(greeting)"
  }
  tls certificate { match cert_days_left > 0 }
  steps attempt for each who, secret in acme.logins, console in words {
    run acme.sign_in(who, secret)
    http home {
      POST "/\(console)"
      json: { "a": { "b": [session, { "c": csrf }] } }
      match over(limit)
      finding old-release {
        capture release = header("X-Release")
        match acme.before(release, "2")
        report bare(release)
      }
      finding "Any release" { match status == 200 }
    }
  }
  report who
  test "old" fires {
    on tls { cert_days_left: 3 }
    findings: ["old-release"]
    expect release == "1"
  }
}
"""
FILES = {"lib/acme.pql": LIBRARY, "lib/base.pql": BASE, "lib/consoles.txt": "admin\n", "rules/r.pql": RULE}


@pytest.fixture
def at(tmp_path):
    """Opens a file, with the cursor in a fragment of it, or in a text that replaces it."""
    for name, text in {**FILES, "policyql.toml": "", ".hidden.pql": "let a = 1"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def open_at(marked, name="rules/r.pql"):
        plain, path = marked.replace("‸", ""), tmp_path / name
        text = FILES[name] if plain in FILES[name] else plain
        files = ProjectFiles(path, list, "utf-16")
        document = Document(text, "utf-16", path.as_uri(), path.as_posix(), files)
        return document, text.index(plain) + marked.index("‸")

    return open_at


def test_the_sample_is_sound(at):
    assert [str(found) for found in at("‸")[0].diagnostics(Settings()) if found.severity == "error"] == []


USE = 'use "../lib/acme.pql" as acme\n'


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        ("‸", "rule use let define", "run"),
        ('use "a.pql" ‸', "as", "and"),
        ("define f(a: ‸", "string list", "status"),
        ("define f(a: int,\n b: int) = ‸", "a b status tls_version not", ""),
        ("define f(a: int) { ‸", "http steps match finding on header read run", "rule"),
        ("define f(a: int) { capture c = 1 match ‸", "a c status", ""),
        ("let a = 1\nlet b = ‸\nlet c = 2", "a lines md5", "b c status random_int"),
        ("rule r { ‸", "tls steps run policy cvss_score", "finding define"),
        ("rule r { steps g { ‸", "http tls steps run condition", "match let"),
        ("rule r { steps g ‸", "for", "in"),
        ("rule r { steps g for ‸", "each", "status"),
        ("rule r { steps g for each x ‸", "in", "for"),
        ("rule r { steps g for each in [1] { http a { match ‸", "each", ""),
        ("rule r { tcp z {} steps g { tcp a {} tls b {} condition: ‸", "a b", "g z"),
        ("rule r { tcp z {} steps g { tcp a {} } condition: ‸", "g z", "a"),
        ("rule r { http a { ‸", "finding form json multipart cookies cleanup", "read"),
        ("rule r { http a { cookies: ‸", "true false", "status"),
        ("rule r { tcp a { tls: true\n ‸", "read send", "tls severity"),
        ("rule r { tls a { ‸", "min_version finding", "send header"),
        ("rule r { tls a { max_version: ‸", '"1.1"', "status"),
        ("rule r { tls a { match ‸", "cert_names tls_version any count", "status body"),
        ("rule r { http a { finding f { ‸", "severity match report", "GET finding cookies"),
        ("rule r { http a { finding f { capture x = 1 } finding g { match ‸", "status", "x"),
        ("on tls { ‸cert", "cert_names cipher drop", "status"),
        ('rule r { test "t" fires { on GET "/" { ‸', "status callback_body", "cipher"),
        ("findings: [‸", '"old-release"', "status"),
        ("HELP \\(‸greeting", "greeting limit words over acme", "who"),
        ("match ‸over", "who console session csrf greeting limit over json_all", "release user size"),
        ("report ‸who", "who session csrf greeting limit bare meta", "release status"),
        ("report bare(‸release", "release who", "bare meta"),
        ("expect ‸release", "release who", "status"),
        ("run ‸acme", "acme", "over limit md5"),
        ("run acme.‸sign_in", "sign_in", "before logins base"),
        ("match acme.be‸fore", "before logins consoles", "sign_in base status"),
        (USE + 'rule r { http a { GET "/\\(acme.‸', "logins", "acme"),
        (USE + "rule r { http a { match other.‸", "", "logins status"),
        ('use "../.hidden.pql" as h\nlet b = h.‸', "", "a"),
    ],
)
def test_completion(at, text, present, absent):
    found = {proposal.label for proposal in complete(*at(text))[1]}
    assert set(present.split()) <= found
    assert not found & set(absent.split())


def test_a_member_replaces_only_what_follows_the_dot(at):
    document, offset = at("match acme.be‸fore")
    span, proposals = complete(document, offset)
    assert document.text[span.start : span.end] == "be"
    assert "before(text: string, fixed: string)" in [proposal.detail for proposal in proposals]


@pytest.mark.parametrize(
    ("use", "file", "declaration"),
    [
        ("acme.sign‸_in", "lib/acme.pql", "define ‸sign_in"),
        ("acme.log‸ins", "lib/acme.pql", "let ‸logins"),
        ("run ac‸me.", "rules/r.pql", "as ‸acme"),
        ("[ses‸sion", "lib/acme.pql", "capture ‸session"),
        ('"c": cs‸rf', "lib/base.pql", "capture ‸csrf"),
        ('use "../li‸b', "lib/acme.pql", "‸"),
        ('lines("../li‸b', "lib/consoles.txt", "‸"),
        ("match ov‸er", "rules/r.pql", "define ‸over"),
        ("over(li‸mit", "rules/r.pql", "let ‸limit"),
        ("> si‸ze", "rules/r.pql", "over(‸size"),
        ("report w‸ho", "rules/r.pql", "each ‸who"),
        ("\\(con‸sole", "rules/r.pql", ", ‸console in"),
        ("\\(gree‸ting", "rules/r.pql", "read ‸greeting"),
        ("expect rel‸ease", "rules/r.pql", "capture ‸release"),
    ],
)
def test_definition(at, tmp_path, use, file, declaration):
    [(home, span)] = definitions(*at(use))
    expected = FILES[file].index(declaration.replace("‸", "")) + declaration.index("‸")
    assert (home.uri, span.start) == ((tmp_path / file).as_uri(), expected)


def test_the_nearest_declaration_wins(at):
    text = "let a = 1\ndefine f(a: int) = a\nrule r { let a = 2 http s { match a } }"
    for use, declared in (("= a", "a: int"), ("match a", "a = 2")):
        [(_, span)] = definitions(*at(text.replace(use, use + "‸")))
        assert span.start == text.index(declared)


@pytest.mark.parametrize("path", ["../.hidden.pql", "../../outside.pql", "absent.pql", "\0"])
def test_no_way_leads_to_a_file_that_a_rule_may_not_read(at, tmp_path, path):
    assert definitions(*at(f'use "‸{path}" as x')) == []
    assert hover(*at(f'use "‸{path}" as x')) is None


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("acme.bef‸ore", "version(text) < version(fixed)\n```\n\nIn `acme.pql`."),
        ("> si‸ze", "```pql\ndefine over(size: int)\n```"),
        ('lines("../li‸b', "admin"),
        ("t‸ls: true", "connects with TLS"),
        ("t‸ls certificate", "handshake"),
        ("js‸on: {", "A JSON body"),
        ("for ea‸ch", "every row"),
        ("ba‸re(", "without"),
        ("re‸ad greeting", "next message"),
        ("fin‸ding old", "is given when"),
        ("match cert_da‸ys_left", "cert_days_left: int"),
        ("rule r { http a { match a‸ny(x)", "any(list: list)"),
        ("rule r { http a { match x contains a‸ny [", "at least one item"),
    ],
)
def test_hover(at, use, expected):
    assert expected in hover(*at(use))[1]


@pytest.mark.parametrize(
    ("text", "label", "active"),
    [
        ("sign_in(who, ‸secret", "acme.sign_in(user: string, password: string)", 1),
        ("match over(‸", "over(size: int)", 0),
        ("let a = pack_int(length(f(1, 2)), ‸", "pack_int(i: int, size: int, order?: string): string", 1),
        ("let a = count([1, 2, ‸", "count(list: list): int", 0),
        ('let a = "\\(md5(‸', "md5(s: string): string", 0),
        ("define md5(x: int) = x\nlet a = md5(‸", "md5(x: int)", 0),
        ("let a = md5(b) ‸", None, 0),
        ("define md5(‸", None, 0),
    ],
)
def test_signature_help(at, text, label, active):
    found = signature_help(*at(text))
    assert (found and (found.signatures[0].label, found.active_parameter)) == (label and (label, active))


def test_symbols(at):
    def names(found):
        return [(symbol.name, names(symbol.children)) if symbol.children else symbol.name for symbol in found]

    document, _ = at("‸")
    home = ("home", [("old-release", ["release"]), "Any release"])
    inner = [("greet", ["greeting"]), "certificate", ("attempt", ["who", "secret", "console", home]), "old"]
    expected = ["acme", "limit", "words", ("over", ["size"]), ("acme-login", inner)]
    assert names(symbols(document.outline.file, document.positions)) == expected


def test_circles_and_deep_nests_end(at):
    circle = "define a() { steps g { run b() run a() } }\ndefine b() { tcp t { read x } run a() }\n"
    assert "x" in [each.label for each in complete(*at(circle + "rule r { run a() report ‸"))[1]]
    assert complete(*at("rule r { " + "steps g { " * 3000 + "‸"))[1]


def test_damaged_text_always_gets_an_answer(at):
    rng = random.Random(0)
    words = [
        *'{}[]()":.,=\n',
        " steps ",
        " run ",
        " define ",
        " use ",
        " as ",
        " each ",
        " finding ",
        " tls ",
    ]
    for _ in range(150):
        start = rng.randrange(len(RULE))
        junk = "".join(rng.choices(words, k=3))
        document, _ = at("‸" + RULE[:start] + junk + RULE[start + rng.choice([0, 5, 50, 900]) :])
        for offset in range(start, start + len(junk) + 1):
            span, _ = complete(document, offset)
            assert 0 <= span.start <= offset <= span.end <= len(document.text)
            assert all(found.end <= len(home.text) for home, found in definitions(document, offset))
            assert (hover(document, offset) or ("", "none"))[1]
            signature_help(document, offset)
        assert all(symbol.name for symbol in symbols(document.outline.file, document.positions))
