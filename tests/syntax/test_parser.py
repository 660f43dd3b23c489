import random

import lark
import pytest

import policyql
from policyql.diagnostics import Report
from policyql.diagnostics.catalog import entries
from policyql.resources import read_resource
from policyql.source import Source
from policyql.syntax import nodes, parse, tables
from policyql.syntax.lalr import parser_for
from policyql.syntax.transformer import Transformer
from tests.support import ROOT, rule_with

GRAMMAR = read_resource("grammar/policyql.lark")
SAMPLES = [path.read_text(encoding="utf-8") for path in sorted((ROOT / "rules").rglob("*.pql"))] + [
    entry.right for entry in entries().values() if entry.right and entry.extension == "pql"
]


def tree_of(text):
    report = Report(Source(text))
    tree = parse(report.source, report)
    assert report.diagnostics == []
    return tree


def value_of(spelling):
    return tree_of(f"rule r {{ let x = {spelling} }}").rules[0].items[0].value


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        (r'"a\n\x00\u{4e2d}\"\\"', b'a\n\x00\xe4\xb8\xad"\\'),
        (r'"\xff\r\t"', b"\xff\r\t"),
        ('"{{x}} ${x} §x§ # text"', "{{x}} ${x} §x§ # text".encode()),
        (r'`name="(\w+)" \(x)`', rb'name="(\w+)" \(x)'),
        ('"""\n    a\n      b\n\n    c\n    """', b"a\n  b\n\nc"),
        ('"""\n\ta\n\t\tb\n\t"""', b"a\n\tb"),
        ('"""\r\n  a\r\n  b\r\n  """', b"a\nb"),
        ('"""\n  a\n\n  """', b"a\n"),
        ('"""\n  \\x20a\n  b\n"""', b" a\nb"),
        ('"""say "hi""""', b'say "hi"'),
        ('"""\n  a""b\n  """', b'a""b'),
    ],
)
def test_string_values(spelling, value):
    assert value_of(spelling) == nodes.Text((value,))


def test_an_insertion_keeps_its_place_in_the_file():
    text = 'rule r {\n  let x = """\n    id=\\(md5(name))!\n    """ }'
    before, inserted, after = tree_of(text).rules[0].items[0].value.parts
    assert (before, Source(text)[inserted.span], after) == (b"id=", "md5(name)", b"!")


@pytest.mark.parametrize(
    ("written", "grouped"),
    [
        ("a or b and not c == d", "a or (b and (not (c == d)))"),
        ("not body contains x", "not (body contains x)"),
        ("a + b * -c < d", "(a + (b * (-c))) < d"),
        ("a not in [b, c,] and d not matches any [e]", "(a not in [b, c]) and (d not matches any [e])"),
    ],
)
def test_precedence(written, grouped):
    assert value_of(written) == value_of(grouped)


@pytest.mark.parametrize(
    "rule_id", ["git-config", "CVE-2024-23897", "74cms-sqli_1", "not-in-test", "007", "rule"]
)
def test_ids(rule_id):
    assert tree_of(f"rule {rule_id}{{}}").rules[0].id.text == rule_id


def test_commas_and_line_breaks_carry_no_meaning():
    items = [
        'name: "n"',
        "report a, b",
        "severity: low",
        "report test, header",
        'test "t" fires {}',
        "input x",
    ]
    trees = [tree_of(f"rule r {{ {gap.join(items)}{gap} }}") for gap in (" ", "\n", ", ", " # note\n")]
    assert all(tree.rules == trees[0].rules for tree in trees)
    assert [len(item.names) for item in trees[0].rules[0].items if isinstance(item, nodes.Reported)] == [2, 2]


def test_keywords_and_functions_are_free_as_names():
    items = """let input = random_string(3) let name = input
      http test for header in ["/"] { M-SEARCH header capture version = name capture match = version }
      report version, match"""
    assert [found for found in policyql.check(rule_with(items)) if found.severity == "error"] == []


def test_lark_builds_the_same_trees():
    transformer = Transformer(Source(""), Report(Source("")))
    reference = tables.lark_parser(GRAMMAR, transformer)
    for text in SAMPLES:
        transformer.source = transformer.report.source = Source(text)
        assert reference.parse(transformer.source.text, start="start") == tuple(tree_of(text).items)


def damaged_samples(count):
    chance = random.Random(3)
    for _ in range(count):
        text = chance.choice(SAMPLES)
        words = [token.text for token in parser_for("policyql").tokenise(chance.choice(SAMPLES))[0]]
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            noise = chance.choice([*words, *"\"`'\\(){}[]:,.-\n\0é“", '"""', "\\("])
            text = (
                text[:at] + chance.choice([noise, f" {noise} ", ""]) + text[at + chance.choice([0, 1, 9]) :]
            )
        yield text


def test_lark_accepts_and_refuses_the_same_texts():
    reference = tables.lark_parser(GRAMMAR)
    verdicts = set()
    for text in damaged_samples(400):
        report = Report(Source(text))
        kept = len(parse(report.source, report).items)
        try:
            accepted = len(reference.parse(text, start="start").children) == kept
            assert accepted, text
        except lark.UnexpectedInput:
            accepted = False
            assert report.error_count, text
        verdicts.add(accepted)
    assert verdicts == {True, False}


def test_damaged_text_gets_diagnostics_and_never_a_crash():
    for text in damaged_samples(2000):
        for found in policyql.check(text, "nuclei"):
            assert found.code in entries()
            assert found.help
            assert (1, 1) <= (found.line, found.column) <= (found.end_line, found.end_column), text


@pytest.mark.parametrize("shipped", sorted((ROOT / "grammar").glob("*.tables")), ids=lambda path: path.stem)
def test_shipped_tables_match_their_grammar(shipped):
    grammar = read_resource(f"grammar/{shipped.stem}.lark")
    checksum, _, body = shipped.read_text(encoding="utf-8").partition("\n")
    assert checksum == tables._checksum(grammar, body), "run `python -m policyql.syntax`"


def test_the_grammar_has_no_conflict(caplog):
    with caplog.at_level("DEBUG", logger="lark"):
        lark.Lark(GRAMMAR, parser="lalr", lexer="basic", start=["start", "insertion"], debug=True)
    assert "conflict" not in caplog.text


@pytest.mark.parametrize(
    "damage", [lambda text: text[:999], lambda text: text.replace("-7", "-8"), lambda _: ""]
)
def test_damaged_tables_do_not_matter(damage, monkeypatch):
    def read(name):
        return damage(read_resource(name)) if name.endswith(".tables") else read_resource(name)

    monkeypatch.setattr(tables, "read_resource", read)
    assert tables.load_tables.__wrapped__("policyql") == tables.build_tables(GRAMMAR)


@pytest.mark.parametrize("piece", ['"a\\', "'a\\", '"""a\\'])
def test_an_unclosed_string_of_many_escaped_quotes_is_read_once(piece):
    # Starting again at each quote would take many minutes.
    tokens, _ = parser_for("policyql").tokenise(piece * 60_000)
    assert tokens[0].kind == "INVALID"
