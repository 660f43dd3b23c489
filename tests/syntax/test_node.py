import pickle
from typing import ClassVar

import pytest

from policyql.node import Node, node, uncompared


@node
class Pair(Node):
    left: int
    place: int = uncompared()
    right: int = 2
    note: str = uncompared(default="")
    kind: ClassVar[str] = "pair"


def test_fields_are_given_by_position_by_name_or_by_default():
    pair = Pair(1, place=7)
    assert (pair.left, pair.place, pair.right, pair.note, pair.kind) == (1, 7, 2, "", "pair")
    assert Pair.__match_args__ == ("left", "place", "right", "note")
    with pytest.raises(TypeError, match="place"):
        Pair(1)


def test_copies_keep_the_fields_that_equality_leaves_out():
    pair = Pair(1, 7, note="a")
    assert pair == Pair(1, 8) != pair.replace(right=3)
    for copy in (pair.replace(), pickle.loads(pickle.dumps(pair))):
        assert (copy, copy.place, copy.note) == (pair, 7, "a")


def test_a_required_field_cannot_follow_a_default():
    @node
    class Misordered(Node):
        first: int = 0
        second: int

    with pytest.raises(TypeError, match="no default"):
        Misordered(1, 2)
