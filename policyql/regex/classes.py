r"""Lists the characters that an atom matches: `(?i)[^\d_a]` is all but the digits, `_`, `a` and `A`.

This is the slow part of reading a pattern. `\pL` has hundreds of ranges, and a wide range holds thousands
of letters that have another case. So it is done only for the atoms that a question reaches.
"""

from collections.abc import Callable

from policyql import effort
from policyql.regex import charsets
from policyql.regex.charsets import CharSet
from policyql.regex.tree import Atom, Character, NamedClass

# The units of effort for handling one range of a set.
RANGE_COST = 24


def case_cost(chars: CharSet) -> int:
    """The effort of finding the other case of each of these."""
    return RANGE_COST * (len(chars) + len(charsets.cased_in(chars)))


def lists_only_ascii(atom: Atom) -> bool:
    """Whether the atom is quick to expand. If it ignores case, it may still match `KELVIN` or `LONG_S`."""
    if isinstance(atom, Character):
        return atom.code < 128
    has_wide_name = any(each.negated or each.unicode_name for each in atom.names)
    return charsets.is_ascii(atom.ranges) and not atom.negated and not has_wide_name


class ClassExpander:
    """Expands each atom once, and charges `spend` for that. Keep one no longer than the budget it charges."""

    def __init__(self, spend: Callable[[int], None] = effort.spend) -> None:
        self._spend = spend
        self._expanded: dict[Atom, CharSet] = {}

    def chars(self, atom: Atom) -> CharSet:
        if (chars := self._expanded.get(atom)) is None:
            chars = self._expanded[atom] = self._expand(atom)
        return chars

    def _expand(self, atom: Atom) -> CharSet:
        if isinstance(atom, Character):
            return self._cased(((atom.code, atom.code),), atom.ignores_case)
        ranges = list(self._cased(atom.ranges, atom.ignores_case))
        for named in atom.names:
            ranges += self._named(named, atom.ignores_case)
        members = charsets.union(ranges)
        return charsets.complement(members) if atom.negated else members

    def _named(self, named: NamedClass, ignores_case: bool) -> CharSet:
        # RE2 adds the other case before it negates.
        chars = self._cased(charsets.named(named.name), ignores_case)
        self._spend(RANGE_COST * len(chars))
        return charsets.complement(chars) if named.negated else chars

    def _cased(self, chars: CharSet, ignores_case: bool) -> CharSet:
        if not ignores_case:
            return chars
        self._spend(effort.OPERATION + case_cost(chars))
        return charsets.folded(chars)
