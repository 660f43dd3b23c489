"""Lists in nuclei's DSL, which has none: a list is one string, of each item in hex and then a comma.

`["ab", "c"]` is "6162,63,", and the empty list is "". Hex keeps every byte of an item away from the commas,
and from nuclei's placeholders. A pattern can then pick items. For `any(names) startswith "a"`:

    replace_regex(Names, "(61\\w*,)|\\w+,", "$1") != ""

keeps the items that start with the byte 61, drops each of the others, and asks if anything is left.
"""

import json
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions.quoting import call, quote, string, substitution
from policyql.backends.nuclei.expressions.scope import DslPlace, DslScope, NoExtractorError
from policyql.functions.json_field import parse_segments
from policyql.functions.patterns import group_count
from policyql.ir import build
from policyql.ir.walk import constant_text, text_of

Lower = Callable[[ir.Expression, DslScope], str]

# For each test, what stands before and after the needle's hex in the pattern for a whole item.
_AROUND_NEEDLE = {
    "==": ("", ","),
    "contains": (r"(?:\w\w)*", r"\w*,"),
    "icontains": (r"(?:\w\w)*", r"\w*,"),
    "startswith": ("", r"\w*,"),
    "endswith": (r"(?:\w\w)*", ","),
}
# The two characters beyond ASCII whose lower case is ASCII.
_OTHER_CAPITALS = {"i": "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}", "k": "\N{KELVIN SIGN}"}


def literal(items: Sequence[bytes]) -> str:
    return quote("".join(f"{item.hex()}," for item in items))


def count(items: str) -> str:
    return call("len", substitution(items, r"\w+", ""))


def extract_all(subject: str, pattern: bytes, scope: DslScope) -> str:
    """Fences each match with the hash of the subject, which the subject cannot hold, and drops the rest."""
    subject = scope.share(subject)
    fence, group = call("md5", subject), quote("${1}" if group_count(pattern) else "${0}")
    fenced = call("replace_regex", subject, string(pattern), f"{fence} + {group} + {fence}")
    # Now "junk,item,junk,item,junk", where an item may be empty.
    alternating = call("replace", call("hex_encode", fenced), call("hex_encode", fence), '","')
    return substitution(alternating, r"\w*,(?:(\w+,)|,)|\w+", "$1")


def jq_for_all(path: bytes) -> str:
    """A jq program for the values of `json_all`. A value of the wrong kind ends only its own branch."""
    steps = []
    for segment in parse_segments(path) or ():
        if isinstance(segment, str):
            is_word = re.fullmatch(r"[A-Za-z]\w*", segment, re.ASCII)
            steps.append(f".{segment}?" if is_word else f".[{jq_string(segment)}]?")
        else:
            steps.append(f"arrays | .[{'' if segment is None else segment}]")
    return " | ".join([*steps, "values", "tostring"])


def from_jq(program: str, extract: Callable[[str], str]) -> str:
    """The list of the strings that a jq program gives. `extract` runs a program, and names its result."""
    # jq has no hex. JSON text never holds the byte FF, so that can end each item.
    encoded = extract(f'[{program} | select(. != "") | @uri + "%FF"] | join("")')
    return substitution(call("hex_encode", call("url_decode", encoded)), "((?:..)*?)ff", "$1,")


def jq_string(text: str) -> str:
    return json.dumps(text).replace("{{", r"{\u007b")


class _ItemTest(NamedTuple):
    """An operator on an item, which holds if it does for one of the needles."""

    operator: str
    needles: Sequence[ir.Expression]
    negated: bool = False


def quantified(node: ir.Quantified, scope: DslScope, lower: Lower) -> str:
    """`all` is the lack of an item that fails, so both ask whether some item passes a test."""
    ways = _ways_to_pass(node.test, negated=node.quantifier == "all")
    items = lower(node.items, scope)
    operator = ways[0][0].operator
    if operator == "matches":
        some_passes = _some_item_matches(items, ways, node, scope)
    else:
        if operator == "icontains" and not _has_ascii_needles(ways):
            items, ways = _lowered(items, scope), [list(map(_on_lowered_items, tests)) for tests in ways]
        items = scope.share(items) if len(ways) > 1 else items
        some_passes = " || ".join(f'{_passing(items, tests, scope, lower)} != ""' for tests in ways)
    return f"({some_passes})" if node.quantifier == "any" else f"(!({some_passes}))"


def _ways_to_pass(test: ir.Expression, negated: bool) -> list[list[_ItemTest]]:
    """The test in disjunctive normal form. All its searches have one operator."""
    match test:
        case ir.Not():
            return _ways_to_pass(test.operand, not negated)
        case ir.Search():
            return [[_ItemTest(test.operator, [test.needle], negated)]]
        case ir.Member():
            return [[_ItemTest("==", test.options, negated)]]
        case ir.Compare():
            return [[_ItemTest("==", [test.right], negated != (test.operator == "!="))]]
        case ir.Logic():
            tests = [_ways_to_pass(operand, negated)[0][0] for operand in test.operands]
            if test.operator == "or":
                # One pattern does for all the needles, which keeps a long list of them flat.
                return [[tests[0]._replace(needles=[each.needles[0] for each in tests])]]
            return [[each] for each in tests] if negated else [tests]
    raise TypeError(f"{test!r} is not a test of an item")


def _passing(items: str, tests: list[_ItemTest], scope: DslScope, lower: Lower) -> str:
    """The list of those items that pass all the tests."""
    for test in tests:
        needles = test.needles
        spell = _hex_in_any_case if test.operator == "icontains" else bytes.hex
        before, after = _AROUND_NEEDLE[test.operator]
        opening, closing = ("", r"|(\w+,)") if test.negated else ("(", r")|\w+,")
        known = [spell(text) for needle in needles if (text := constant_text(needle)) is not None]
        computed = [each for each in needles if not isinstance(each, ir.Constant)]
        # A computed needle is spliced into the pattern's literal, at each NUL.
        alternatives = "|".join([*known, *("\0" for _ in computed)])
        alternatives = f"(?:{alternatives})" if len(needles) > 1 else alternatives
        first, *rest = map(quote, (opening + before + alternatives + after + closing).split("\0"))
        spliced = [
            f"hex_encode({lower(needle, scope)}) + {text}"
            for needle, text in zip(computed, rest, strict=True)
        ]
        items = call("replace_regex", items, " + ".join([first, *spliced]), '"$1"')
    return items


def _has_ascii_needles(ways: list[list[_ItemTest]]) -> bool:
    texts = [constant_text(needle) for tests in ways for test in tests for needle in test.needles]
    return all(text is not None and text.isascii() for text in texts)


def _hex_in_any_case(text: bytes) -> str:
    """A pattern for the hex of whatever `lower` turns into this ASCII text: `[46]1` for "a"."""
    patterns = []
    for letter in text.decode().lower():
        small, capital = letter.encode().hex(), letter.upper().encode().hex()
        pattern = small if small == capital else f"[{capital[0]}{small[0]}]{small[1]}"
        other = _OTHER_CAPITALS.get(letter)
        patterns.append(f"(?:{pattern}|{other.encode().hex()})" if other else pattern)
    return "".join(patterns)


def _on_lowered_items(test: _ItemTest) -> _ItemTest:
    needles = [build.call("lower", [needle], needle.span) for needle in test.needles]
    return _ItemTest("contains", needles, test.negated)


def _lowered(items: str, scope: DslScope) -> str:
    """Decodes the list with its own hash between the items, lowers that text, and encodes it again."""
    items = scope.share(items)
    fence = call("hex_encode", call("md5", items))
    lowered = call("to_lower", call("hex_decode", call("replace", items, '","', fence)))
    return call("replace", call("hex_encode", lowered), fence, '","')


def _some_item_matches(items: str, ways: list[list[_ItemTest]], node: ir.Quantified, scope: DslScope) -> str:
    """Only jq can try a pattern on each item by itself, so the list becomes a JSON array for an extractor."""
    if scope.place in (DslPlace.TCP, DslPlace.DIALOGUE):
        # A tcp block loads a json extractor, but never runs it.
        raise NoExtractorError(node.span)

    def spelled(test: _ItemTest) -> str:
        # jq would take `(?<` for the start of a named group even after a backslash.
        patterns = [re.sub(r"(?<=\\\(\?)<", r"\\x3c", text_of(needle).decode()) for needle in test.needles]
        either = " or ".join(f"test({jq_string(pattern)})" for pattern in patterns)
        return f"({either} | not)" if test.negated else f"({either})"

    escaped = substitution(substitution(items, r"\w\w", "%$0"), "%([01].|22|5c)", r"\u00$1")
    strings = call("url_decode", call("replace", escaped, '","', quote('","')))
    array = " + ".join([quote('["'), strings, quote('"]')])
    passes = " or ".join(" and ".join(map(spelled, tests)) for tests in ways)
    return scope.extractors.query(array, f".[:-1] | any({passes})", node.span) + ' == "true"'
