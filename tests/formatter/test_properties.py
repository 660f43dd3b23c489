import random

import pytest

from policyql.diagnostics import Report
from policyql.formatter import format_source, format_tree, string_literal
from policyql.source import Source
from policyql.syntax import nodes, parse
from policyql.syntax.lalr import parser_for
from tests.formatter.trees import random_bytes, random_file

SEEDS = range(4)


def parsed(text):
    report = Report(Source(text))
    tree = parse(report.source, report)
    assert not report.diagnostics, text
    return tree


def formatted(text):
    report = Report(Source(text))
    result = format_source(report.source, report)
    assert not report.diagnostics, text
    return result


def respaced(text, gap):
    tokens, _ = parser_for("policyql").tokenise(text.replace("CVE-2024-1", "id"))
    # `any` before the name of a list must stand on the same line.
    gaps = [" " if token.text == "markers" else gap() for token in tokens]
    return "".join(before + token.text for before, token in zip(gaps, tokens, strict=True))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tree_reads_back_and_is_already_formatted(seed):
    rng = random.Random(seed)
    for _ in range(100):
        tree = random_file(rng)
        text = format_tree(tree)
        assert parsed(text) == tree, text
        assert formatted(text) == text
        assert all(line.isprintable() and not line.endswith(" ") for line in text.split("\n")), text


@pytest.mark.parametrize("seed", SEEDS)
def test_spacing_has_no_effect_on_the_layout(seed):
    rng = random.Random(seed)
    for _ in range(40):
        text = format_tree(random_file(rng)).replace("CVE-2024-1", "id")
        assert formatted(respaced(text, lambda: rng.choice([" ", "\t", "\n", "\n\n\n  "]))) == text


@pytest.mark.parametrize("seed", SEEDS)
def test_comments_between_any_tokens_survive_and_settle_at_once(seed):
    rng = random.Random(seed)
    density = [0.02, 0.05, 0.2, 0.6][seed % 4]

    def gap():
        comment = f'# {rng.randrange(1000)} "`{{\n'
        return rng.choice([" ", "\n", " # two\n"]) + comment if rng.random() < density else " "

    for _ in range(80):
        text = respaced(format_tree(random_file(rng)), gap)
        once = formatted(text)
        assert parsed(once) == parsed(text)
        assert formatted(once) == once, text


def test_any_bytes_have_a_literal_in_every_style():
    rng = random.Random(0)
    for value in [bytes([byte]) for byte in range(256)] + [random_bytes(rng) for _ in range(700)]:
        texts = [nodes.Text((value,), style) for style in ("quoted", "raw", "block")]
        rule = nodes.Rule(nodes.Name("r"), tuple(map(nodes.Match, texts)))
        assert parsed(format_tree(nodes.File((rule,)))).rules == (rule,)
        assert parsed(f"rule r {{ match {string_literal(value)} }}").rules[0].items == rule.items[:1]


def test_block_strings_as_people_write_them_keep_their_value():
    rng = random.Random(0)
    pieces = [
        " ",
        "  ",
        "\t",
        "\n",
        "\n",
        "\n  ",
        "a",
        '\\"',
        '"a',
        "\\\\",
        "\\x20",
        "\\( f( a ) )",
        ")",
        "\u200b",
    ]
    for _ in range(600):
        inside = "".join(rng.choices(pieces, k=rng.randint(0, 8))) + '"' * rng.choice([0, 0, 1, 2, 3])
        text = f'rule r {{ body: """{inside}""" }}'
        once = formatted(text)
        assert parsed(once) == parsed(text)
        assert formatted(once) == once
