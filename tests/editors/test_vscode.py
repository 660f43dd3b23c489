import json
import re
from pathlib import Path

import pytest

from policyql.functions.table import BUILTINS
from policyql.lsp.vocabulary import CHOICES, KEYWORDS, MODIFIERS, OPERATORS, VERDICTS
from policyql.syntax.vocabulary import DEFINITION_KEYWORDS, ITEM_KEYWORDS, SEARCH_OPERATORS

EXTENSION = Path(__file__).parents[2] / "editors" / "vscode"
MANIFEST = json.loads((EXTENSION / "package.json").read_text(encoding="utf-8"))
[CONTRIBUTED] = MANIFEST["contributes"]["grammars"]
GRAMMAR_TEXT = (EXTENSION / CONTRIBUTED["path"]).read_text(encoding="utf-8")
GRAMMAR = json.loads(GRAMMAR_TEXT)


def words(*rules):
    lists = [re.search(r"\(\?:([\w|]+)\)", GRAMMAR["repository"][rule]["match"])[1] for rule in rules]
    return set("|".join(lists).split("|"))


@pytest.mark.parametrize(("rule", "called"), [("function", True), ("builtin", False)])
def test_built_ins_are_those_of_the_table(rule, called):
    assert words(rule) == {name for name, b in BUILTINS.items() if (b.parameters is not None) == called}


def scope_at(marked):
    """The scope of the word after `‸`. As in TextMate, the earliest match wins, and then the first rule."""
    line, offset = marked.replace("‸", ""), marked.index("‸")
    rules = list(flattened(GRAMMAR["patterns"]))
    done = 0
    while found := [(match, rule) for rule in rules if (match := rule["regex"].search(line, done))]:
        match, rule = min(found, key=lambda pair: pair[0].start())
        if offset < match.end():
            groups = rule.get("captures", {}).items()
            named = [group["name"] for number, group in groups if match.start(int(number)) == offset]
            return next(iter(named), rule.get("name", "")) if match.start() <= offset else ""
        done = match.end()
    return ""


def flattened(patterns):
    for rule in patterns:
        if "include" in rule:
            yield from flattened([GRAMMAR["repository"][rule["include"][1:]]])
        elif "match" in rule or "begin" in rule:
            yield rule | {"regex": re.compile(rule.get("match") or f"{rule['begin']}.*?(?:{rule['end']})")}
        else:
            yield from flattened(rule["patterns"])


# The words that are not reserved, each where it is a keyword.
PLACED = {
    "use": '‸use "a.pql" as a',
    "as": 'use "a.pql" ‸as a',
    "define": "‸define f(a: int) = a",
    "steps": "‸steps login for x in xs {",
    "tls": "‸tls certificate {",
    "finding": "‸finding no-csp {",
    "read": "  ‸read greeting",
    "tests": '‸tests "acme.yaml" {',
    "run": "‸run acme.login(1)",
    "each": "http a for ‸each x in xs {",
    "bare": "report ‸bare(x)",
    "meta": 'report ‸meta(x, "key")',
}


def test_keywords_are_those_of_the_language():
    starting = {"rule", "tests", *ITEM_KEYWORDS, *DEFINITION_KEYWORDS}
    assert {word for block in KEYWORDS.values() for word in block} == starting
    assert set(SEARCH_OPERATORS) <= set(OPERATORS)
    coloured = words("keyword", "word-operator") | {"header", *PLACED}
    assert coloured == {*starting, *OPERATORS, *VERDICTS, *MODIFIERS}
    assert words("constant") == {word for choices in CHOICES.values() for word in choices if '"' not in word}


@pytest.mark.parametrize("word", PLACED)
def test_a_word_that_is_not_reserved_is_a_keyword_only_in_its_place(word):
    assert scope_at(PLACED[word]).startswith(("keyword.control", "storage.type"))
    for line in (f'  ‸{word} contains "a"', f"match ‸{word} and f(x)", f"http a for ‸{word} in xs {{"):
        assert scope_at(line) == ""


@pytest.mark.parametrize(
    ("line", "scope"),
    [
        ("finding ‸no-csp {", "entity.name.type"),
        ('‸finding "Apache Tomcat" {', "keyword.control"),
        ("on ‸tls when x {", "keyword.control"),
        ("‸tls: true", "support.type.property-name"),
        ('‸cert_sha256: "a"', "support.type.property-name"),
        ("define f(‸a: version, b: list) {", "variable.parameter"),
        ("define f(a: version, b: ‸list) {", "support.type"),
        ("match acme.‸status", "variable.other.member"),
        ("match ‸any(x) == 1", "support.function"),
        ("match x contains ‸any [", "keyword.operator.word"),
        ("cvss_score: 9.‸8", "constant.numeric"),
    ],
)
def test_scopes(line, scope):
    assert scope_at(line) == f"{scope}.policyql"


def test_every_rule_of_the_grammar_is_defined_and_used():
    assert set(re.findall(r'"include": "#([\w-]+)"', GRAMMAR_TEXT)) == set(GRAMMAR["repository"])


def test_the_manifest_names_files_that_exist():
    [language] = MANIFEST["contributes"]["languages"]
    assert (CONTRIBUTED["language"], CONTRIBUTED["scopeName"]) == (language["id"], GRAMMAR["scopeName"])
    assert (EXTENSION / MANIFEST["main"]).is_file()
    assert json.loads((EXTENSION / language["configuration"]).read_text())["comments"]["lineComment"] == "#"
