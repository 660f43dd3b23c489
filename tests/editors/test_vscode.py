import json
import re
from pathlib import Path

import pytest

from policyql.functions.table import BUILTINS
from policyql.lsp.vocabulary import CHOICES, KEYWORDS, OPERATORS, VERDICTS
from policyql.syntax.vocabulary import ITEM_KEYWORDS, SEARCH_OPERATORS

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


def test_keywords_are_those_of_the_language():
    assert {word for block in KEYWORDS.values() for word in block} == {"rule", *ITEM_KEYWORDS}
    assert set(SEARCH_OPERATORS) <= set(OPERATORS)
    assert words("keyword", "word-operator") | {"header"} == {"rule", *ITEM_KEYWORDS, *OPERATORS, *VERDICTS}
    assert words("constant") == {word for choices in CHOICES.values() for word in choices}


def test_every_rule_of_the_grammar_is_defined_and_used():
    assert set(re.findall(r'"include": "#([\w-]+)"', GRAMMAR_TEXT)) == set(GRAMMAR["repository"])


def test_the_manifest_names_files_that_exist():
    [language] = MANIFEST["contributes"]["languages"]
    assert (CONTRIBUTED["language"], CONTRIBUTED["scopeName"]) == (language["id"], GRAMMAR["scopeName"])
    assert (EXTENSION / MANIFEST["main"]).is_file()
    assert json.loads((EXTENSION / language["configuration"]).read_text())["comments"]["lineComment"] == "#"
