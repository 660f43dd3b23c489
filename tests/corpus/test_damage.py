"""Seeded damage is of every kind, and is the same for the same seed."""

from random import Random

import pytest

from benchmarks.corpus.damage import damaged
from tests.comparison.samples import RULE, TEMPLATE

KINDS = {
    *("word", "pattern", "status", "and/or", "part", "negation", "dropped matcher", "added matcher"),
    *("path", "method", "body", "header", "redirects", "name", "extractor", "version bound"),
}


@pytest.mark.parametrize("text", [RULE, TEMPLATE], ids=["rule", "template"])
def test_there_is_one_copy_of_each_kind(text):
    copies = list(damaged(text, Random(1)))
    assert {copy.kind for copy in copies} == KINDS
    assert len({copy.text for copy in copies}) == len(KINDS)
    assert copies == list(damaged(text, Random(1))) != list(damaged(text, Random(2)))
