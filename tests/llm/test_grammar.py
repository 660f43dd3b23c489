"""Ties the model's grammars to the formatter in one direction and to the parser in the other."""

import ast
import re
import tomllib
from functools import cache
from pathlib import Path

import pytest

from policyql.diagnostics import Report
from policyql.formatter import format_source, format_tree
from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import BUILTINS
from policyql.llm import budget, examples, grammars
from policyql.llm.fragments import ALL_FRAGMENTS
from policyql.pipeline import analyse
from policyql.resources import read_resource
from policyql.source import Source
from policyql.syntax import nodes, parse, vocabulary
from tests.llm import engine
from tests.llm.installed import installed

ROOT = Path(__file__).parents[2]
FOLDERS = ("rules", "docs", "tests", "examples", "benchmarks", "policyql")
WHOLE_LANGUAGE = Path(__file__).with_name("whole-language.pql").read_text()
NESTED_LANGUAGE = Path(__file__).with_name("nested-language.pql").read_text()
# The most that is offered while each kind of block admits only its own items.
UNNESTED = ALL_FRAGMENTS - {"reuse", "findings"}
# The fields that a model is not offered.
UNTAUGHT = {"allow", "scheme", "parallel"}


def texts_in(path):
    if path.suffix == ".pql":
        return [path.read_bytes().decode(errors="replace")]
    if path.suffix == ".md":
        return re.findall(r"(?ms)^```pql\n(.*?)^```", path.read_text())
    if path.suffix == ".toml":
        entries = [entry for entry in tomllib.loads(path.read_text()).values() if isinstance(entry, dict)]
        return [value for entry in entries for value in entry.values() if isinstance(value, str)]
    if path.suffix == ".py":
        constants = [
            node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)
        ]
        return [value for value in constants if isinstance(value, str)]
    return []


def within_subset(rule):
    return not any(
        (isinstance(node, nodes.Field) and node.name.text in UNTAUGHT)
        or (isinstance(node, nodes.Call) and node.function.text in ("file", "meta"))
        for node in rule.walk()
    )


def layouts_of(text):
    """Each valid rule of a text after the text's definitions, in two layouts."""
    analysis = analyse(text, "rule.pql")
    valid = {rule.span for rule in analysis.rules}
    definitions = analysis.tree.definitions
    bare = list(analysis.source.text)
    for comment in analysis.tree.comments:
        bare[comment.span.start : comment.span.end] = " " * (comment.span.end - comment.span.start)
    for rule in analysis.tree.rules:
        parts = (*definitions, rule)
        if rule.id.span in valid and all(map(within_subset, parts)):
            source = Source("\n".join("".join(bare[part.span.start : part.span.end]) for part in parts))
            # The first keeps the author's literals; the second spells them as an importer would.
            yield format_source(source, Report(source))
            yield format_tree(parse(source, Report(source)))


@cache
def repository_rules():
    """Every valid rule in the repository, laid out by the formatter with its comments taken out."""
    found = {}
    for path in [
        ROOT / "README.md",
        *(p for folder in FOLDERS for p in sorted((ROOT / folder).rglob("*.*"))),
    ]:
        for text in texts_in(path):
            starts_as_one = re.match(r"(?:\s|#.*\n)*+(rule \S+ \{|let |define |use )", text)
            if starts_as_one and len(text) <= 100_000:
                found |= dict.fromkeys(layouts_of(text), path.relative_to(ROOT))
    # The formatter refuses a rule that its layout would nest too deeply.
    found.pop(None, None)
    return found


def syntax_errors(text):
    report = Report(Source(text))
    parse(report.source, report)
    return report.diagnostics


@pytest.fixture(scope="module")
def o200k():
    import tiktoken
    from llguidance.tiktoken import lltokenizer_from_encoding

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", str(installed("tiktoken")))
        # tiktoken would download a vocabulary that it finds damaged.
        patch.setattr("tiktoken.load.read_file", lambda url: pytest.fail("run tests/llm/install again"))
        return lltokenizer_from_encoding(tiktoken.get_encoding("o200k_base"))


@pytest.mark.parametrize("syntax", ["lark", "regex"])
def test_the_estimated_load_is_within_the_budget(syntax):
    assert 0.2 < budget.estimated_load(syntax, grammars.ALL_FRAGMENTS) <= 0.6


def test_the_definition_keeps_to_the_lark_that_openai_accepts():
    definition = grammars.definition("lark")
    assert re.fullmatch(r"(?:\w+: .+\n)+", definition), "no directives, priorities, templates or comments"
    for pattern in re.findall(r"(?m)^[A-Z_]+: /(.*)/$", definition):
        tokens = " ".join(grammars.PATTERN_TOKEN.findall(pattern))
        assert not re.search(r"(?<!\\)(?:\( \?|[*+?}] [?+](?: |$))", tokens), f"lookaround or lazy: {pattern}"
        assert not re.search(r"(?:^| )\\[sSwWdDbZ]", tokens), f"engines read this differently: {pattern}"


def test_lark_reads_the_file_as_llguidance_does():
    from lark import Lark

    assert Lark(grammars.definition("lark")).parse(WHOLE_LANGUAGE)


@pytest.mark.parametrize("syntax", ["lark", "gbnf"])
def test_admits_every_formatted_rule_in_the_repository(syntax):
    rules = repository_rules()
    assert {WHOLE_LANGUAGE, NESTED_LANGUAGE} <= rules.keys()
    assert len(set(rules.values())) > 35
    start = engine.matcher(syntax)
    refused = [
        (str(path), at[-80:]) for text, path in rules.items() if (at := engine.refused_at(start, text))
    ]
    assert refused == []


def test_the_sample_of_the_whole_language_has_every_field():
    assert set(re.findall(r"(\w+): ", WHOLE_LANGUAGE + NESTED_LANGUAGE)) >= vocabulary.FIELDS - UNTAUGHT


def test_each_block_admits_the_fields_of_the_shared_tables_and_no_others():
    start = engine.matcher("lark", fragments=UNNESTED)

    def admitted(template):
        return {name for name in vocabulary.FIELDS if not engine.refused_at(start, template % name)}

    step_fields = {name for kind in STEP_KINDS.values() for name in kind.fields} - UNTAUGHT
    assert admitted("rule r {\n  %s: high\n}") == vocabulary.RULE_FIELDS.keys() - {"allow"}
    assert admitted('rule r {\n  test "t" fires { %s: a }\n}') == vocabulary.TEST_FIELDS.keys() - UNTAUGHT
    reply = 'rule r {\n  test "t" fires {\n    otherwise { %s: a }\n  }\n}'
    assert admitted(reply) == vocabulary.REPLY_FIELDS.keys()
    for kind in STEP_KINDS:
        assert admitted("rule r {\n  " + kind + " s {\n    %s: a\n  }\n}") == step_fields
    start = engine.matcher("lark")
    assert admitted("rule r {\n  %s: high\n}") == vocabulary.FIELDS - UNTAUGHT


def test_admits_every_built_in_but_file():
    start = engine.matcher("lark")
    uses = {name: name if builtin.parameters is None else f"{name}(a)" for name, builtin in BUILTINS.items()}
    refused = [
        name for name, use in uses.items() if engine.refused_at(start, f"rule r {{\n  let a = {use}\n}}")
    ]
    assert refused == ["file"]


def test_the_regex_admits_single_requests_and_means_the_same_to_python():
    start, pattern = engine.matcher("regex"), re.compile(grammars.definition("regex"))
    admitted = [text for text in repository_rules() if engine.refused_at(start, text) is None]
    assert examples.ONE_REQUEST in admitted
    assert len({repository_rules()[text] for text in admitted}) > 10
    assert examples.SEVERAL_REQUESTS not in admitted
    assert admitted == [text for text in repository_rules() if pattern.fullmatch(text)]


@pytest.mark.parametrize("syntax", ["lark", "regex"])
def test_masks_on_the_vocabulary_of_gpt5(syntax, o200k):
    start, by_bytes = engine.matcher(syntax, o200k), engine.matcher(syntax)
    texts = [text for text in repository_rules() if syntax == "lark" or not engine.refused_at(by_bytes, text)]
    assert texts
    for text in texts:
        walker = start.deep_copy()
        for token in o200k.tokenize_str(text):
            assert walker.compute_bitmask()[token // 8] >> token % 8 & 1, (text, walker.get_error())
            assert walker.consume_token(token), (text, walker.get_error())
        assert walker.is_accepting()


ANY_GRAMMAR_WRITES = ["http ", "test ", "match ", "capture ", "report ", "\\x4f"]
LARK_WRITES = [
    *ANY_GRAMMAR_WRITES,
    '"""\n',
    "\\(",
    " for ",
    " when ",
    "\\u{",
    "metadata: ",
    " for each ",
    "tls ",
]
WHOLE_WRITES = [
    *LARK_WRITES,
    "define ",
    'use "',
    " run ",
    " steps ",
    " finding ",
    " read ",
    " bare(",
    "json: ",
]


@pytest.mark.parametrize(
    ("syntax", "fragments", "parts"),
    [
        ("lark", ALL_FRAGMENTS, WHOLE_WRITES),
        ("lark", UNNESTED, LARK_WRITES),
        ("regex", ALL_FRAGMENTS, ANY_GRAMMAR_WRITES),
    ],
    ids=["whole", "unnested", "regex"],
)
def test_random_walks_under_the_mask_parse(syntax, fragments, parts):
    start = engine.matcher(syntax, fragments=fragments)
    walks = [engine.walk(start, seed) for seed in range(1000)]
    assert [(walk, errors[0].message) for walk in walks if (errors := syntax_errors(walk))] == []
    assert [part for part in parts if not any(part in walk for walk in walks)] == []


@pytest.mark.parametrize(
    "item",
    ["let @ = 1", "let a = @", "let a = @.b + b.@", "let a = @(b)", "report a, @", "report bare(@), bare(@)",
     "let a = b contains any @", "let a = b contains all @.b", "run @()", "read @", "finding @ {}",
     "steps @ for @, @ in a, @ in b {}", "tls a for each @ in @ {}"],
)  # fmt: skip
def test_no_keyword_is_admitted_where_it_does_not_parse(item):
    start = engine.matcher("lark")
    keywords = sorted(
        set(re.findall(r'"([a-z]+)"', read_resource("grammar/policyql.lark"))) | {"and", "or", "not"}
    )
    texts = [f"rule r {{\n  {item.replace('@', word)}\n}}" for word in [*keywords, "words"]]
    texts += [f"define {word}({word}: int) = 1\nrule r {{\n  let a = 1\n}}" for word in keywords]
    texts += [f'use "a" as {word}\nrule r {{\n  let a = 1\n}}' for word in keywords]
    assert engine.refused_at(start, texts[len(keywords)]) is None
    assert [text for text in texts if not engine.refused_at(start, text) and syntax_errors(text)] == []


@pytest.mark.parametrize(
    "item",
    [
        "# a comment",
        'allow: ["status-only"]',
        'let a = file("a")',
        "severity: grave",
        "let not = 1",
        "let true = 1",
        "let a = 1 < 2 < 3",
        "let a = b == any [1]",
        r'let a = "\d"',
        r'let a = "\u{d800}"',
        r'let a = "\u{0d800}"',
        r'let a = "\u{110000}"',
        r'let a = "\(md5("x"))"',
        "let a = 99999999999999999999",
        "let a = 1.5s",
        "report a, http",
        'http a {\n    OR "/"\n  }',
    ],
)
def test_refuses(item):
    start = engine.matcher("lark")
    assert engine.refused_at(start, "rule r {\n  let a = 1\n}") is None
    assert engine.refused_at(start, f"rule r {{\n  {item}\n}}")
