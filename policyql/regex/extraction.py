r"""What `extract` can give with a pattern, whatever it searches.

With `id=(\d+)` it gives only digits, and at least one whenever the pattern matches. With `id=(\d+)|none`
the group may take no part in a match, and with `id=(\d*)` it may match nothing: both can give empty text.
"""

from typing import NamedTuple, assert_never

from policyql import effort
from policyql.regex import charsets
from policyql.regex.charsets import CharSet
from policyql.regex.classes import ClassExpander, lists_only_ascii
from policyql.regex.parser import parse
from policyql.regex.tree import (
    Alternation,
    Anchor,
    Atom,
    Character,
    CharacterClass,
    Concatenation,
    Repetition,
    Subpattern,
    fold,
    walk,
)


class Guarantees(NamedTuple):
    """What holds for every match of a subpattern. False means that it is not sure."""

    # The match is not empty.
    takes_text: bool
    # The extracted group takes part in the match.
    sets_group: bool
    # The extracted group takes part, and is not empty.
    fills_group: bool
    # Each turn of each loop takes some text.
    loops_advance: bool


_OF_ATOM = Guarantees(takes_text=True, sets_group=False, fills_group=False, loops_advance=True)
_OF_ANCHOR = _OF_ATOM._replace(takes_text=False)


def guarantees(root: Alternation) -> Guarantees:
    return fold(root, _guarantees_of)


def _guarantees_of(node: Subpattern, inner: list[Guarantees]) -> Guarantees:
    match node:
        case Character() | CharacterClass():
            return _OF_ATOM
        case Anchor():
            return _OF_ANCHOR
        case Repetition():
            (body,) = inner
            is_loop = node.most not in (0, 1)
            loops_advance = body.loops_advance and (body.takes_text or not is_loop)
            return (body if node.least > 0 else _OF_ANCHOR)._replace(loops_advance=loops_advance)
        case Concatenation():
            # An anchor changes none of the four, and makes sure that there is a part.
            takes, sets, fills, advance = zip(_OF_ANCHOR, *inner, strict=True)
            return Guarantees(any(takes), any(sets), any(fills), all(advance))
        case Alternation():
            shared = Guarantees(*map(all, zip(*inner, strict=True)))
            if node.is_extracted:
                return shared._replace(sets_group=True, fills_group=shared.takes_text)
            return shared
        case _:
            assert_never(node)


def extracted_chars(root: Alternation, expander: ClassExpander) -> CharSet:
    """Every character that `extract` can give."""
    return _chars_of(_extracted_atoms(root), expander)


def _chars_of(atoms: set[Atom], expander: ClassExpander) -> CharSet:
    return charsets.union([pair for atom in atoms for pair in expander.chars(atom)])


@effort.memoized(1024)
def extracted_bytes(pattern: bytes) -> frozenset[int] | None:
    """Every byte that `extract` can give, or None if the group lists more than ASCII."""
    atoms = _extracted_atoms(parse(pattern))
    if not all(map(lists_only_ascii, atoms)):
        return None
    chars = _chars_of(atoms, ClassExpander())
    return frozenset("".join(chr(code) for low, high in chars for code in range(low, high + 1)).encode())


def extracted_ascii(pattern: bytes) -> frozenset[int]:
    """The ASCII among the characters that `extract` can give."""
    chars = extracted_chars(parse(pattern), ClassExpander())
    return frozenset(code for low, high in chars for code in range(low, min(high, 127) + 1))


def _extracted_atoms(root: Alternation) -> set[Atom]:
    group = next(node for node in walk(root) if isinstance(node, Alternation) and node.is_extracted)
    return {node for node in walk(group) if isinstance(node, Atom)}
