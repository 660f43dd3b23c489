"""Every set of fragments gives a grammar that llguidance takes, within the budget."""

import random
import re
from itertools import combinations

import pytest
from llguidance import LLMatcher

from policyql.analysis.constructs import all_constructs
from policyql.backends import load_target
from policyql.llm import budget, custom_tool, grammars
from policyql.llm.fragments import ALL_FRAGMENTS, FRAGMENTS
from policyql.llm.guide import guide
from policyql.llm.selection import choose_fragments
from tests.llm import engine
from tests.llm.scripted import GOOD, custom_call, scripted
from tests.llm.test_grammar import syntax_errors, texts_in
from tests.llm.test_guide import EXAMPLE
from tests.support import ROOT, run_cli

USES = {
    "tcp": 'tcp s {\n    send: "a"\n  }',
    "loops": 'http s for p in ["/a"] {\n    GET p\n  }',
    "callbacks": 'test "t" fires {\n    otherwise { callback: true }\n  }',
    "metadata": 'metadata: { "a": ["b"] }',
    "bodies": 'http s {\n    json: { "a": [{ "b": 0.5 }, null] }\n  }',
    "findings": "http s {\n    finding a {\n      report bare(b)\n    }\n  }",
    "each": 'http s for each p in ["/a"] {\n    GET p\n  }',
    "cookies": "http s {\n    cookies: false\n  }",
    "cleanup": "http s {\n    cleanup: true\n  }",
    "dialogues": "tcp s {\n    read a\n  }",
    "tls": 'tls s {\n    max_version: "1.1"\n  }\n  test "t" fires { on tls { cert_days_left: 1 } }',
    "scores": "cvss_score: 9.8",
    "policy": "policy: true",
    "reuse": "steps s {\n    run acme.login(acme.b)\n  }",
}
# None, each alone, all but each, all, and a seeded sample of the rest.
SETS = {
    frozenset(names)
    for size in (0, 1, len(FRAGMENTS) - 1, len(FRAGMENTS))
    for names in combinations(FRAGMENTS, size)
}
SETS |= {frozenset(random.Random(seed).sample(list(FRAGMENTS), 2 + seed % 11)) for seed in range(30)}
SETS.add(ALL_FRAGMENTS - {"reuse", "findings"})


@pytest.mark.parametrize("named", sorted(SETS, key=sorted), ids=lambda names: "+".join(sorted(names)))
def test_a_grammar_admits_the_core_and_its_own_fragments_only(named):
    chosen = choose_fragments([], named=named)
    text = custom_tool(fragments=named)["format"]["definition"]
    assert LLMatcher.validate_grammar(text) == ""
    assert budget.estimated_load("lark", chosen) <= 0.6
    start = LLMatcher(engine.BYTES, text, log_level=0)
    for example in re.findall(EXAMPLE, guide(fragments=named)):
        assert engine.refused_at(start, example) is None
    admitted = {name for name, use in USES.items() if not engine.refused_at(start, f"rule r {{\n  {use}\n}}")}
    # Lists are built-ins alone, so they add only to the guide.
    assert admitted == chosen - {"lists"}
    assert [walk for seed in range(15) if syntax_errors(walk := engine.walk(start, seed))] == []


def test_with_no_task_the_whole_language_is_offered():
    assert choose_fragments([]) == ALL_FRAGMENTS


@pytest.mark.parametrize(
    ("rule_id", "named"),
    [
        ("header-policy", ["findings", "policy", "lists"]),
        ("acme-settings-backup", ["each"]),
        ("acme-public-vaults", ["lists", "loops"]),
        ("acme-default-login", ["reuse", "loops", "bodies"]),
        ("acme-anonymous-notes", ["bodies", "cookies", "cleanup"]),
        ("ftp-guest-login", ["dialogues"]),
        ("certificate-expires-soon", ["tls", "policy"]),
    ],
)
@pytest.mark.parametrize("syntax", ["lark", "gbnf"])
def test_the_manuals_examples_need_only_their_fragments(rule_id, named, syntax):
    pages = [ROOT / "docs" / f"{name}.md" for name in ("findings", "reuse", "requests")]
    [example] = [text for page in pages for text in texts_in(page) if f"rule {rule_id} {{" in text]
    start = engine.matcher(syntax, fragments=choose_fragments([], named=named))
    assert engine.refused_at(start, example) is None


def test_a_target_is_offered_only_what_it_compiles():
    for target in ("nuclei", "xray"):
        lacking = load_target(target).lacking()
        unusable = {name for name, fragment in FRAGMENTS.items() if fragment.construct in lacking}
        assert (
            choose_fragments([target])
            == choose_fragments([target], named=FRAGMENTS)
            == ALL_FRAGMENTS - unusable
        )
    assert "tls" not in choose_fragments(["xray"])
    assert {fragment.construct for fragment in FRAGMENTS.values()} <= {None, *all_constructs()}


@pytest.mark.parametrize(
    ("task", "wanted"),
    [
        ("Report each missing security header separately", {"findings", "each"}),
        ("List all users that the API shows", {"lists"}),
        ("Upload a file, then delete it", {"bodies", "cleanup"}),
        ("The page opens with no session", {"cookies"}),
        ("FTP lets a guest in", {"tcp", "dialogues"}),
        ("The certificate has expired", {"tls"}),
        ("Give it a CVSS of 9.8", {"scores"}),
        ("Try default credentials, each with a fresh CSRF token", {"reuse", "loops"}),
    ],
)
def test_a_tasks_words_ask_for_fragments(task, wanted):
    assert wanted <= choose_fragments([], task) <= ALL_FRAGMENTS - {"policy"}


def test_a_task_gets_what_it_asks_for():
    assert choose_fragments([], "memcached answers stats") == {"tcp", "loops"}
    assert choose_fragments([], "memcached answers stats", ["metadata"]) == {"metadata"}
    tool = custom_tool(task="a report is public")
    assert tool["format"]["definition"] == grammars.definition("lark", frozenset({"loops"}))
    assert "tcp" not in tool["description"]
    assert "called_back" not in tool["description"]


def sent_by_author(*words):
    with scripted(custom_call(GOOD)) as server:
        result = run_cli("author", *words, "--base-url", server.url)
    return result, [request["tools"][0]["format"]["definition"] for request in server.requests]


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["a page is public"], {"loops"}),
        (["memcached answers stats"], {"tcp", "loops"}),
        (["memcached answers stats", "--fragment", "metadata"], {"metadata"}),
    ],
)
def test_author_offers_what_the_task_or_the_option_asks_for(words, offered):
    assert sent_by_author(*words)[1] == [grammars.definition("lark", frozenset(offered))]


def test_a_grammar_over_the_budget_is_never_sent(monkeypatch):
    monkeypatch.setattr(budget, "MOST_LOAD", budget.estimated_load("lark", frozenset({"tcp"})))
    assert sent_by_author("memcached answers stats")[1] == [grammars.definition("lark", frozenset({"tcp"}))]
    result, sent = sent_by_author("a page", "--fragment", "tcp", "--fragment", "loops")
    assert (result.exit_code, sent) == (2, [])
    assert "too large with the fragments loops, tcp" in result.stderr


def test_an_unknown_fragment_is_named():
    with pytest.raises(ValueError, match="unknown fragment `udp`"):
        custom_tool(fragments=["udp"])
