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


@effort.memoized(1024)
def always_fills(pattern: bytes) -> bool:
    """Whether `extract` gives some text whenever the pattern matches."""
    return guarantees(parse(pattern)).fills_group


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
    return {node for node in walk(_extracted_group(root)) if isinstance(node, Atom)}


def _extracted_group(root: Alternation) -> Alternation:
    return next(node for node in walk(root) if isinstance(node, Alternation) and node.is_extracted)


class Numbers(NamedTuple):
    """What may be true of a match of a subpattern that takes only digits and dots."""

    may_be_empty: bool = False
    may_start_with_dot: bool = False
    may_end_with_dot: bool = False
    may_double_dot: bool = False
    # Whether every match holds a dot.
    has_dot: bool = False
    # A bound on the digits in a row. None if there is none.
    most_digits: int | None = 0

    @property
    def is_well_formed(self) -> bool:
        return not (self.may_start_with_dot or self.may_end_with_dot or self.may_double_dot)


_NOTHING = Numbers(may_be_empty=True)
# Nested counts multiply, so a bound beyond this is given up.
_MANY_DIGITS = 1000


@effort.memoized(1024)
def extracted_numbers(pattern: bytes) -> Numbers:
    r"""For a pattern that extracts only digits and dots. `\d+\.\d+` is well formed; `[\d.]+` is not."""
    return fold(_extracted_group(parse(pattern)), _numbers_of)


def _numbers_of(node: Subpattern, inner: list[Numbers]) -> Numbers:
    match node:
        case Character() | CharacterClass():
            chars = ClassExpander().chars(node)
            may_be_dot, is_dot = charsets.holds(chars, "."), chars == charsets.of(".")
            return Numbers(False, may_be_dot, may_be_dot, False, is_dot, 0 if is_dot else 1)
        case Anchor():
            return _NOTHING
        case Repetition():
            return _repeated_numbers(inner[0], node)
        case Concatenation():
            return _numbers_in_turn(inner)
        case Alternation():
            empty, starts, ends, doubles, dots, digits = zip(*inner, strict=True)
            most = None if None in digits else max(digits)
            return Numbers(any(empty), any(starts), any(ends), any(doubles), all(dots), most)
        case _:
            assert_never(node)


def _repeated_numbers(body: Numbers, repetition: Repetition) -> Numbers:
    is_loop = repetition.most not in (0, 1)
    # If each turn has a dot, a number lies within two of them.
    turns = 2 if is_loop and body.has_dot else repetition.most
    digits = None if turns is None or body.most_digits is None else turns * body.most_digits
    return body._replace(
        may_be_empty=body.may_be_empty or repetition.least == 0,
        may_double_dot=body.may_double_dot or (is_loop and body.may_end_with_dot and body.may_start_with_dot),
        has_dot=body.has_dot and repetition.least > 0,
        most_digits=None if digits is None or digits > _MANY_DIGITS else digits,
    )


def _numbers_in_turn(parts: list[Numbers]) -> Numbers:
    whole, in_a_row = _NOTHING, 0
    for part in parts:
        is_only_dots = part.has_dot and part.most_digits == 0
        in_a_row = 0 if is_only_dots else in_a_row + (part.most_digits or 0)
        is_bounded = whole.most_digits is not None and part.most_digits is not None
        whole = Numbers(
            whole.may_be_empty and part.may_be_empty,
            whole.may_start_with_dot or (whole.may_be_empty and part.may_start_with_dot),
            part.may_end_with_dot or (part.may_be_empty and whole.may_end_with_dot),
            whole.may_double_dot
            or part.may_double_dot
            or (whole.may_end_with_dot and part.may_start_with_dot),
            whole.has_dot or part.has_dot,
            max(whole.most_digits or 0, in_a_row) if is_bounded else None,
        )
    return whole
