"""Seeded damage: the small mistakes that an edit to a rule or to a nuclei template can bring.

Nothing here asks whether a mistake can be seen. One in a test that never decides changes no finding, and
counts against whatever is being measured.
"""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from benchmarks.corpus.damage.rules import damaged_rules
from benchmarks.corpus.damage.templates import damaged_templates
from policyql.diagnostics import has_errors
from policyql.pipeline import ReadWordList, analyse
from policyql.syntax import looks_like_yaml


class Damage(NamedTuple):
    # Such as "word", "status" or "dropped matcher".
    kind: str
    text: str


def damaged(text: str, random: Random, read_word_list: ReadWordList | None = None) -> Iterator[Damage]:
    """Copies of a rule or a template with one mistake each: at most one of each kind, in random order.

    No copy has an error. A rule keeps its tests.
    """
    sound = analyse(text, read_word_list=read_word_list)
    if not sound.rules:
        return
    by_kind = damaged_templates(text) if looks_like_yaml(sound.source) else damaged_rules(sound.tree)
    for kind in random.sample(sorted(by_kind), len(by_kind)):
        for write in random.sample(by_kind[kind], min(3, len(by_kind[kind]))):
            copy = write()
            if not has_errors(analyse(copy, read_word_list=read_word_list).diagnostics):
                yield Damage(kind, copy)
                break
