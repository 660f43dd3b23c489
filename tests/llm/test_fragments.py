"""Every set of fragments gives a grammar that llguidance takes, within the budget."""

from itertools import combinations

import pytest
from llguidance import LLMatcher

from policyql.llm import budget, custom_tool, grammars, guide
from policyql.llm.fragments import FRAGMENTS
from policyql.llm.selection import choose_fragments
from tests.llm import engine
from tests.llm.scripted import GOOD, custom_call, scripted
from tests.support import run_cli

USES = {
    "tcp": 'tcp s {\n    send: "a"\n  }',
    "loops": 'http s for p in ["/a"] {\n    GET p\n  }',
    "callbacks": 'test "t" fires {\n    otherwise { callback: true }\n  }',
    "metadata": 'metadata: { "a": "b" }',
}
SETS = [frozenset(names) for size in range(len(FRAGMENTS) + 1) for names in combinations(FRAGMENTS, size)]


@pytest.mark.parametrize("chosen", SETS, ids=lambda names: "+".join(sorted(names)))
def test_a_grammar_admits_the_core_and_its_own_fragments_only(chosen):
    text = custom_tool(fragments=chosen)["format"]["definition"]
    assert LLMatcher.validate_grammar(text) == ""
    assert budget.estimated_load("lark", chosen) <= 0.6
    start = LLMatcher(engine.BYTES, text, log_level=0)
    assert engine.refused_at(start, guide.SEVERAL_REQUESTS) is None
    admitted = {name for name in FRAGMENTS if not engine.refused_at(start, f"rule r {{\n  {USES[name]}\n}}")}
    assert admitted == chosen


def test_a_task_gets_what_it_asks_for():
    assert choose_fragments([], "Redis answers PING") == {"tcp", "loops"}
    assert choose_fragments([], "Redis answers PING", ["metadata"]) == {"metadata"}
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
        (["Redis answers PING"], {"tcp", "loops"}),
        (["Redis answers PING", "--fragment", "metadata"], {"metadata"}),
    ],
)
def test_author_offers_what_the_task_or_the_option_asks_for(words, offered):
    assert sent_by_author(*words)[1] == [grammars.definition("lark", frozenset(offered))]


def test_a_grammar_over_the_budget_is_never_sent(monkeypatch):
    monkeypatch.setattr(budget, "MOST_LOAD", budget.estimated_load("lark", frozenset({"tcp"})))
    assert sent_by_author("Redis answers PING")[1] == [grammars.definition("lark", frozenset({"tcp"}))]
    result, sent = sent_by_author("a page", "--fragment", "tcp", "--fragment", "loops")
    assert (result.exit_code, sent) == (2, [])
    assert "too large with the fragments loops, tcp" in result.stderr


def test_an_unknown_fragment_is_named():
    with pytest.raises(ValueError, match="unknown fragment `udp`"):
        custom_tool(fragments=["udp"])
