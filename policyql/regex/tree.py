r"""What a pattern means, with its flags applied and its escapes read.

`^id=(\d+|x)` is this tree, where `is_extracted` marks the group that `extract` gives:

    Alternation
      Concatenation
        Anchor.TEXT_START, Character i, Character d, Character =
        Alternation, is_extracted
          Concatenation: Repetition of CharacterClass \d, at least once
          Concatenation: Character x

RE2 accepts groups that nest thousands deep, so `walk` and `fold` do not recurse.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple, TypeAlias, TypeVar

from policyql.regex.charsets import CharSet

T = TypeVar("T")


class Character(NamedTuple):
    code: int
    ignores_case: bool = False


class NamedClass(NamedTuple):
    # As RE2 spells the class when it is not negated: `\d`, `[[:alpha:]]` or `\p{Greek}`.
    name: str
    negated: bool

    @property
    def unicode_name(self) -> str:
        r"""`Greek` for `\p{Greek}`. Empty for a class that is defined within ASCII."""
        return self.name[3:-1] if self.name.startswith(r"\p") else ""


class CharacterClass(NamedTuple):
    """Any one of some characters. Listing them can be slow, so that is left to `classes.ClassExpander`."""

    # As the author wrote it.
    written: str
    ranges: CharSet = ()
    names: tuple[NamedClass, ...] = ()
    negated: bool = False
    ignores_case: bool = False


class Anchor(Enum):
    TEXT_START = auto()
    TEXT_END = auto()
    LINE_START = auto()
    LINE_END = auto()
    WORD_BOUNDARY = auto()
    NOT_WORD_BOUNDARY = auto()


class Repetition(NamedTuple):
    body: "Subpattern"
    least: int
    # None if there is no limit.
    most: int | None
    lazy: bool


class Concatenation(NamedTuple):
    parts: "tuple[Subpattern, ...]"


class Alternation(NamedTuple):
    """A group or a whole pattern. Without a `|` it has one option."""

    options: tuple[Concatenation, ...]
    # Set on one node of each tree: group 1, or the root if no group captures.
    is_extracted: bool = False


# What matches exactly one character.
Atom: TypeAlias = Character | CharacterClass
Subpattern: TypeAlias = Atom | Anchor | Repetition | Concatenation | Alternation


def children(node: Subpattern) -> tuple[Subpattern, ...]:
    if isinstance(node, Repetition):
        return (node.body,)
    if isinstance(node, Concatenation):
        return node.parts
    return node.options if isinstance(node, Alternation) else ()


def walk(root: Subpattern) -> list[Subpattern]:
    """Every node in the order of writing, each before those inside it."""
    nodes, pending = [], [root]
    while pending:
        nodes.append(node := pending.pop())
        if not isinstance(node, Character):
            pending += children(node)[::-1]
    return nodes


def fold(root: Subpattern, combine: Callable[[Subpattern, list[T]], T]) -> T:
    """Works out a value from the leaves up. `combine` gets a node and the values of its children."""
    values: list[T] = []
    for node in reversed(walk(root)):
        inner = [] if isinstance(node, Character) else [values.pop() for _ in children(node)]
        values.append(combine(node, inner))
    return values[0]


def top_level(root: Alternation) -> tuple[Subpattern, ...]:
    """The parts that every match goes through in turn. Empty if there is a `|` outside all groups."""
    return root.options[0].parts if len(root.options) == 1 else ()
