"""LALR tables: Lark builds them from a grammar, and they ship beside it as JSON.

Importing Lark and restoring a parser takes longer than all the rest of compiling a rule, so at run time
`lalr` drives the shipped tables. If they are missing, damaged or older than the grammar, they are
built in memory instead. `python -m policyql.syntax` rewrites them.
"""

import json
import re
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple
from zlib import crc32

from policyql.resources import read_resource

if TYPE_CHECKING:
    from lark import Lark


class Production(NamedTuple):
    symbol: str
    length: int
    # The transformer's method. Empty when the children pass up as they are: as a list, which is spliced
    # into the parent, for a `_rule`; alone for a `?rule` with one child.
    method: str
    # Positions of the children that are such lists.
    spliced: list[int]
    # Where to insert None for each part in [brackets] that this alternative lacks, in ascending order.
    gaps: list[int]


class Tables(NamedTuple):
    # One regex for all terminals. Group 1 is the space before a token, and an empty group after each
    # terminal that is not a fixed text names it.
    scanner: str
    # The terminal for each fixed text: keywords and punctuation.
    literals: dict[str, str]
    ignored: list[str]
    productions: list[Production]
    # By state and symbol: the state to shift to, or `~n` to reduce by production n.
    actions: list[dict[str, int]]
    # By start symbol: the first and the accepting state.
    starts: dict[str, list[int]]


@cache
def load_tables(name: str) -> Tables:
    """The tables of `grammar/<name>.lark`."""
    grammar = read_resource(f"grammar/{name}.lark")
    try:
        checksum, _, body = read_resource(f"grammar/{name}.tables").partition("\n")
    except (OSError, ValueError):
        checksum = body = ""
    if checksum != _checksum(grammar, body):
        return build_tables(grammar)
    tables = Tables(*json.loads(body))
    return tables._replace(productions=[Production(*fields) for fields in tables.productions])


def serialise(grammar: str) -> str:
    body = json.dumps(build_tables(grammar), separators=(",", ":")) + "\n"
    return f"{_checksum(grammar, body)}\n{body}"


def lark_parser(grammar: str, transformer: Any = None) -> "Lark":
    """Lark's own parser for a grammar. `start` and every rule that no other rule uses can start a parse."""
    from lark import Lark

    code = re.sub(r"(?m)^\s*//.*", "", grammar)
    rules = re.findall(r"(?m)^\??([a-z]\w*):", code)
    starts = [rule for rule in rules if rule == "start" or len(re.findall(rf"\b{rule}\b", code)) == 1]
    return Lark(
        grammar,
        parser="lalr",
        lexer="basic",
        start=starts,
        keep_all_tokens=True,
        maybe_placeholders=True,
        transformer=transformer,
    )


def build_tables(grammar: str) -> Tables:
    from lark.parsers.lalr_analysis import Shift

    lark = lark_parser(grammar)
    table = lark.parser.parser.parser.parse_table
    rules = {rule: index for index, rule in enumerate(lark.rules)}
    # Lark numbers its states in hash order; numbering them as they are reached makes the file repeatable.
    order = [table.start_states[start] for start in sorted(table.start_states)]
    numbers = {state: number for number, state in enumerate(order)}
    actions = []
    for state in order:
        row = {}
        for symbol, (action, argument) in sorted(table.states[state].items()):
            if action is Shift and argument not in numbers:
                numbers[argument] = len(order)
                order.append(argument)
            row[str(symbol)] = numbers[argument] if action is Shift else ~rules[argument]
        actions.append(row)
    productions = []
    for rule in lark.rules:
        symbol = str(rule.origin.name)
        passes_up = symbol.startswith("_") or (rule.options.expand1 and len(rule.expansion) == 1)
        method = str(rule.alias or ("" if passes_up else symbol))
        spliced = [
            at for at, child in enumerate(rule.expansion) if not child.is_term and child.name[0] == "_"
        ]
        gaps = [at for at, is_absent in enumerate(rule.options.empty_indices or ()) if is_absent]
        productions.append(Production(symbol, len(rule.expansion), method, spliced, gaps))
    starts = {
        str(start): [numbers[first], numbers[table.end_states[start]]]
        for start, first in sorted(table.start_states.items())
    }
    literals = {t.pattern.value: str(t.name) for t in lark.terminals if t.pattern.type == "str"}
    ignored = sorted(map(str, lark.ignore_tokens))
    return Tables(_scanner(lark), dict(sorted(literals.items())), ignored, productions, actions, starts)


def _scanner(lark: "Lark") -> str:
    """Tries terminals in Lark's order. A terminal called SPACE is skipped before each token."""
    patterns = {
        str(terminal.name): terminal.pattern.to_regexp()
        for terminal in sorted(
            lark.terminals, key=lambda t: (-t.priority, -t.pattern.max_width, -len(t.pattern.value), t.name)
        )
        if terminal.pattern.type == "re"
    }
    space = f"(?:{patterns.pop('SPACE')})?+" if "SPACE" in patterns else ""
    texts = sorted(
        (t.pattern.value for t in lark.terminals if t.pattern.type == "str"), key=lambda t: (-len(t), t)
    )
    punctuation = [text for text in texts if not any(re.fullmatch(p, text) for p in patterns.values())]
    if punctuation:
        patterns["LITERAL"] = "|".join(map(re.escape, punctuation))
    patterns |= {"INVALID": r"[\s\S]", "END": r"\Z"}
    # `re` skips an alternative by its first character, but not if that stands in a capturing group.
    terminals = "|".join(f"(?:{pattern})(?P<{name}>)" for name, pattern in patterns.items())
    return f"({space})(?:{terminals})"


def _checksum(grammar: str, body: str) -> str:
    return f"{crc32((grammar + body).encode()):08x}"
