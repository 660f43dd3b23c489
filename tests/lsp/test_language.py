"""Completion, hover and definitions as functions of text. `‸` marks the cursor."""

import random

import pytest
from lsprotocol import types

from policyql.lsp.completion import complete
from policyql.lsp.documents import Document
from policyql.lsp.navigation import definitions, hover, symbols
from policyql.lsp.outline import FileOutline
from policyql.lsp.positions import Positions

RULE = r'''
rule acme-1 {
  name: "Acme"
  metadata: { "a": 1 }
  input user
  let nonce = random_string(8)
  http about for base, other in [["", "a"], ["/b", "c"]] {
    GET "\(base)/about"
    capture version = extract(body, `v(\d+)`)
    match version(version) < version("2")
  }
  tcp banner {
    send: """
      { \(md5(nonce)) } # "
      """
    capture line? = body
  }
  condition: about and banner
  report version, line
  test "old" fires { input user = "u" on GET "/" when request_body == user { body: nonce } }
}
'''


def at_cursor(text):
    return Document(text.replace("‸", ""), "utf-16"), text.index("‸")


def labels(text):
    return {proposal.label for proposal in complete(*at_cursor(text))[1]}


def marked(fragment):
    assert fragment.replace("‸", "") in RULE
    return RULE.replace(fragment.replace("‸", ""), fragment, 1)


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        ("‸", "rule", "name"),
        ('rule a { name: "x"\n sev‸', "severity http let", "name match status"),
        ("rule a { severity: ‸", "high info", "status true"),
        ("rule a { http s {\n ‸", "GET header match redirects", "port severity"),
        ('rule a { http s { GET "/"\n ‸', "match body", "GET"),
        ('rule a { tcp s { send: "a"\n ‸', "send port", "header GET"),
        ("rule a { http s { match ‸", "status header md5 not called_back", "random_int request_path match"),
        ("rule a { tcp s { match ‸", "body", "status"),
        ("rule a { http s { match body ‸", "contains and", "status"),
        ("rule a { http s { match body not ‸", "contains in", "status"),
        ("rule a { http s { match a and not ‸", "status", "contains"),
        ("rule a { http s { match body contains ‸", "any all md5", "and"),
        ("rule a { http s { match a ==\n match (b\n capture c = 1\n match ‸", "c status", ""),
        ("rule a { let x = 1 let y = ‸\n let z = 2 }", "x random_int", "y z status"),
        ('rule a { input u http s for p in ["a"] { GET "/\\(‸', "u p target_host", "status s"),
        ("rule a { http s { match (\n http t {}\n condition: s and ‸", "s t not", "status"),
        ("rule a { let x = 1\nrule b { let y = 1 http s { body: ‸", "y", "x"),
        ("rule a { http s ‸", "for", "and"),
        ("rule a { http s for p ‸", "in", "for"),
        ('rule a { test "t" ‸', "fires silent", "on"),
        ('rule a { test "t" fires { ‸', "on otherwise expect base", "match"),
        ('rule a { test "t" fires { on ‸', "GET tcp", "status"),
        ('rule a { test "t" fires { on GET "/" ‸', "when", ""),
        ('rule a { let n = 1 test "t" fires { on tcp { body: ‸', "n request_body target_host", "status"),
        ('rule a { test "t" fires { otherwise { ‸', "status delay header", "match"),
        (marked("report version, ‸line"), "version line nonce base bare meta", "about status"),
        (marked("md5(‸nonce"), "nonce version user", "base line"),
    ],
)
def test_completion(text, present, absent):
    found = labels(text)
    assert set(present.split()) <= found
    assert not found & set(absent.split())


@pytest.mark.parametrize(
    "text",
    [
        "rule a { # na‸",
        'rule a { name: "na‸',
        'rule a { name: "na‸"',
        "rule a { let ‸",
        "rule ‸",
        "rule a { x: 5‸",
    ],
)
def test_nothing_is_proposed_in_comments_literals_and_new_names(text):
    assert labels(text) == set()


@pytest.mark.parametrize(
    ("use", "declaration"),
    [
        ("\\(ba‸se)", "for ‸base"),
        ("md5(nonce‸)", "let ‸nonce"),
        ("version(‸version)", "capture ‸version"),
        ("and ‸banner", "tcp ‸banner"),
        ("version, li‸ne", "capture ‸line"),
        ('input us‸er = "u"', "input ‸user"),
        ("== us‸er", "input ‸user"),
        ("let no‸nce", "let ‸nonce"),
        ("match ver‸sion(", None),
        ("/ab‸out", None),
    ],
)
def test_definition(use, declaration):
    expected = [marked(declaration).index("‸")] if declaration else []
    assert [span.start for _, span in definitions(*at_cursor(marked(use)))] == expected


def test_a_name_captured_by_two_steps_has_two_definitions_outside_them():
    text = "rule a { tcp s { capture v = body } tcp t { capture v = body match v } report v }"
    assert len(definitions(Document(text, "utf-16"), text.index("v }"))) == 1
    assert len(definitions(Document(text, "utf-16"), text.rindex("v }"))) == 2


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("match ver‸sion(", "version(s: string): version"),
        ("version(‸version)", "```pql\ncapture version = extract(body, `v(\\d+)`)\n```"),
        ("\\(ba‸se)", '```pql\nhttp about for base, other in [["", "a"], ["/b", "c"]]\n```'),
        ("extract(bo‸dy", "body: string"),
        ("se‸nd:", "Bytes to send"),
        ("fi‸res", "must report"),
        ("cap‸ture", "keeps a value"),
    ],
)
def test_hover(use, expected):
    assert expected in hover(*at_cursor(marked(use)))[1]


def test_symbols_nest():
    def names(found):
        return [(symbol.name, names(symbol.children)) if symbol.children else symbol.name for symbol in found]

    inner = ["user", "nonce", ("about", ["base", "other", "version"]), ("banner", ["line"]), "old"]
    assert names(symbols(FileOutline(RULE).file, Positions(RULE))) == [("acme-1", inner)]


def test_damaged_text_always_gets_an_answer_within_the_text():
    rng = random.Random(0)
    for _ in range(400):
        start = rng.randrange(len(RULE))
        junk = "".join(
            rng.choices([*'{}[]()"`\\#,\n', '"""', "\\(", " on ", " http ", " test ", " rule "], k=3)
        )
        text = RULE[:start] + junk + RULE[start + rng.choice([0, 5, 50, 900]) :]
        document = Document(text, "utf-16")
        for offset in range(start, start + len(junk) + 1):
            span, _ = complete(document, offset)
            assert 0 <= span.start <= offset <= span.end <= len(text)
            assert "\n" not in text[span.start : span.end]
            assert all(text[slice(*found)].strip() for _, found in definitions(document, offset))
            assert (hover(document, offset) or ("", "none"))[1]
        for rule in symbols(document.outline.file, Positions(text)):
            for symbol in (rule, *rule.children):
                assert symbol.range.start <= symbol.selection_range.start
                assert symbol.selection_range.end <= symbol.range.end


@pytest.mark.parametrize("opener", ["http a {", "on {", "rule a {", 'test "t" {', "{", '"\\('])
def test_unclosed_blocks_do_not_pile_up(opener):
    text = f"{opener}\n" * 2000
    blocks = {place.block for place in FileOutline(text).places}
    assert all(block.parent is None or block.parent.head == "file" for block in blocks)


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 11), ("utf-16", 5), ("utf-32", 4)])
def test_columns_count_the_clients_units(encoding, column):
    positions = Positions("\ufeffa\r\n😀\u2028\f中x\r\n", encoding)
    offset = positions.source.text.index("x")
    assert positions.position(offset) == types.Position(1, column)
    for offset in range(len(positions.source.text) + 1):
        assert positions.offset(positions.position(offset)) == offset
    assert positions.offset(types.Position(0, 99)) == 1
    assert positions.offset(types.Position(99, 0)) == len(positions.source.text)
