"""Drives the tables that Lark built, calling a transformer's methods while it parses.

This is the standard shift-reduce loop. On `let x = 1` it shifts `let` and `x`, reduces `x` by calling
`transformer.name(token)`, shifts `=` and `1`, reduces `1` by `transformer.number(token)`, and then calls
`transformer.let(keyword, name, equals, value)`, just as Lark's own parser would.

A method is named after a rule or an alias of the grammar, and its arguments are the children, tokens
included. A `?rule` alternative with several children needs an alias.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, final

from policyql import effort
from policyql.source import Span, make_span
from policyql.syntax.tables import Production, load_tables

T = TypeVar("T", bound=type)

END = "$END"
# Far deeper than any nesting that is accepted; it makes the refusal of a flood of brackets immediate.
_STACK_LIMIT = 2000
# The scanner's groups that find keywords and punctuation.
_MAY_BE_LITERAL = ("NAME", "LITERAL")


@final
class Token:
    """`kind` is the terminal's name, INVALID for a character that starts none, or END."""

    __slots__ = ("kind", "start", "text")

    def __init__(self, kind: str, text: str, start: int) -> None:
        self.kind = kind
        self.text = text
        self.start = start

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def span(self) -> Span:
        return make_span((self.start, self.start + len(self.text)))


def inline_arguments(transformer: T) -> T:
    """Lets Lark's own parser call a class's public methods as this driver does.

    It has the effect of `lark.v_args(inline=True)`, without the import of Lark.
    """
    for name, method in vars(transformer).items():
        if callable(method) and not name.startswith("_"):
            method.visit_wrapper = _call_from_lark
    return transformer


def _call_from_lark(method: Callable[..., object], _rule: str, children: list[Any], _meta: None) -> object:
    # Lark's tokens are strings with a `type`.
    return method(*[Token(c.type, c.value, c.start_pos) if hasattr(c, "start_pos") else c for c in children])


class UnexpectedTokenError(Exception):
    """`tokens[index]` does not fit. `states` has one entry more than `values`, at the bottom."""

    def __init__(self, tokens: list[Token], index: int, states: list[int], values: list[Any]) -> None:
        self.tokens = tokens
        self.index = index
        self.states = states
        self.values = values
        self.token = tokens[index]


class TooDeepError(Exception):
    def __init__(self, span: Span) -> None:
        self.span = span


class Parser:
    def __init__(self, grammar: str) -> None:
        self.tables = load_tables(grammar)
        self._scanner = re.compile(self.tables.scanner)
        self._ignored = frozenset(self.tables.ignored)
        # Python unpacks a plain tuple several times faster than a named one.
        self._productions = [(*each, _passes_up(each)) for each in self.tables.productions]
        self._shortcuts: dict[tuple[int, str, str], int] = {}

    def tokenise(self, text: str, start: int = 0, end: int | None = None) -> tuple[list[Token], list[Token]]:
        """The tokens, ending with END, and those that the grammar ignores, apart from SPACE."""
        tokens: list[Token] = []
        ignored: list[Token] = []
        literal, skipped = self.tables.literals.get, self._ignored
        for match in self._scanner.finditer(text, start, len(text) if end is None else end):
            kind = match.lastgroup or ""
            if kind == "END":
                break
            offset = match.end(1)
            word = text[offset : match.end()]
            if kind in _MAY_BE_LITERAL:
                kind = literal(word, kind)
            (ignored if kind in skipped else tokens).append(Token(kind, word, offset))
        tokens.append(Token(END, "", tokens[-1].end if tokens else start))
        return tokens, ignored

    def parse(
        self,
        tokens: list[Token],
        transformer: object,
        start: str = "start",
        recover: Callable[[UnexpectedTokenError], int] | None = None,
    ) -> Any:
        """`recover` may cut the error's stacks back and return the index to go on from, or raise."""
        actions, productions, shortcuts = self.tables.actions, self._productions, self._shortcuts
        effort.spend(128 * len(tokens))
        state, accepting = self.tables.starts[start]
        states: list[int] = [state]
        values: list[Any] = []
        index = 0
        token = tokens[0]
        while state != accepting or token.kind != END:
            action = actions[state].get(token.kind)
            if action is None:
                error = UnexpectedTokenError(tokens, index, states, values)
                if recover is None:
                    raise error
                index = recover(error)
                state, token = states[-1], tokens[index]
            elif action >= 0:
                if len(states) > _STACK_LIMIT:
                    raise TooDeepError(token.span)
                state = action
                states.append(state)
                values.append(token)
                index += 1
                token = tokens[index]
            else:
                symbol, length, method, spliced, gaps, passes_up = productions[~action]
                if passes_up:
                    key = (states[-2], symbol, token.kind)
                    state = states[-1] = shortcuts.get(key) or self._pass_up(*key)
                elif length == 1 and not gaps:
                    # Most reductions have one child, and only replace the top of each stack.
                    children = values[-1] if spliced else [values[-1]]
                    values[-1] = getattr(transformer, method)(*children) if method else children
                    state = states[-1] = actions[states[-2]][symbol]
                else:
                    cut = len(values) - length
                    children = _splice(values[cut:], spliced) if spliced else values[cut:]
                    for gap in gaps:
                        children.insert(gap, None)
                    values[cut:] = [getattr(transformer, method)(*children) if method else children]
                    del states[cut + 1 :]
                    state = actions[states[-1]][symbol]
                    states.append(state)
        return values[-1]

    def _pass_up(self, below: int, symbol: str, lookahead: str) -> int:
        """The state after a whole run of `?rule` reductions: an operand climbs every level of precedence."""
        actions = self.tables.actions
        state = actions[below][symbol]
        while (action := actions[state].get(lookahead, 0)) < 0:
            outer = self.tables.productions[~action]
            if not _passes_up(outer):
                break
            state = actions[below][outer.symbol]
        self._shortcuts[below, symbol, lookahead] = state
        return state


def _passes_up(production: Production) -> bool:
    """Whether it is a `?rule` with one child, whose value stays as it is."""
    return not production.method and not production.symbol.startswith("_")


def _splice(children: list[Any], positions: list[int]) -> list[Any]:
    """Puts the items of the lists at these positions in their place."""
    for position in positions[::-1]:
        if position == 0:
            # Growing the first list in place keeps a left-recursive rule linear.
            flat: list[Any] = children[0]
            flat += children[1:]
            return flat
        children[position : position + 1] = children[position]
    return children


@cache
def parser_for(grammar: str) -> Parser:
    """The parser of `grammar/<grammar>.lark`."""
    return Parser(grammar)
