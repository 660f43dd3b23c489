"""A precedence parser for the expression languages inside YAML: nuclei's DSL and flows, and CEL.

expression := binary ["?" expression ":" expression]
binary     := unary {operator unary}                      by the dialect's precedence
unary      := ("!" | "-" | "~") unary | postfix
postfix    := primary {"." name [arguments] | "[" expression "]"}
primary    := number | string | name [arguments] | "(" expressions ")" | "[" expressions "]"
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, cast

from policyql.diagnostics import quoted
from policyql.importers.refusal import RefusalError, UnclosedStringError, malformed, too_complex
from policyql.importers.yaml.document import Scalar

_NESTING = 40
_LONGEST_SUM = 1000

TokenKind = Literal["number", "string", "name", "symbol", "stray", "start", "end"]
FormulaKind = Literal[
    "number", "string", "name", "call", "method", "field", "index", "list", "unary", "chain", "choice"
]


class Dialect(NamedTuple):
    # A pattern that skips blanks, then matches one of the groups `number`, `string`, `name` and `symbol`.
    tokens: str
    # Higher binds tighter.
    precedence: Mapping[str, int]


class FormulaToken(NamedTuple):
    kind: TokenKind
    text: str
    start: int
    end: int


class FormulaNode(NamedTuple):
    """A node of a parsed expression. `text` is its literal, name, first operator or opening bracket.

    A string's `text` is as written. A method's first operand is its receiver. A chain holds all operands
    at one level of precedence, with `operators` between them. Offsets are into the scalar's text.
    """

    kind: FormulaKind
    text: str
    operands: tuple[FormulaNode, ...]
    start: int
    end: int
    operators: tuple[str, ...] = ()

    @property
    def is_variable(self) -> bool:
        return self.kind == "name" and self.text not in ("true", "false")

    def written_in(self, scalar: Scalar) -> str:
        return scalar.text[self.start : self.end]

    def is_chain(self, operator: str) -> bool:
        return self.kind == "chain" and self.text == operator


def parts_of(formula: FormulaNode) -> Iterator[FormulaNode]:
    """The formula and all within it."""
    pending = [formula]
    while pending:
        yield (part := pending.pop())
        pending += part.operands


def parse_formula(dialect: Dialect, scalar: Scalar, start: int = 0, end: int | None = None) -> FormulaNode:
    parser = FormulaParser(dialect, scalar, start, end)
    formula = parser.expression()
    if parser.token.kind != "end":
        raise parser.unexpected()
    return formula


class FormulaParser:
    def __init__(self, dialect: Dialect, scalar: Scalar, start: int = 0, end: int | None = None) -> None:
        self._match = re.compile(dialect.tokens, re.VERBOSE).match
        self._precedence = dialect.precedence
        self._scalar = scalar
        self._end = len(scalar.text) if end is None else end
        self._depth = 0
        self.token = FormulaToken("start", "", start, start)
        self.advance()

    def advance(self) -> FormulaToken:
        """Returns the token that it leaves behind."""
        previous = self.token
        match = self._match(self._scalar.text, previous.end, self._end)
        assert match is not None, "a dialect's pattern also matches the empty text"
        if kind := match.lastgroup:
            self.token = FormulaToken(cast("TokenKind", kind), match[kind], match.start(kind), match.end())
        elif (at := match.end()) == self._end:
            self.token = FormulaToken("end", "", at, at)
        else:
            self.token = FormulaToken("stray", self._scalar.text[at : min(at + 20, self._end)], at, at + 1)
        return previous

    def accept(self, text: str) -> bool:
        if found := self.token.text == text:
            self.advance()
        return found

    def expect(self, text: str) -> FormulaToken:
        if self.token.text != text:
            raise self.unexpected()
        return self.advance()

    def unexpected(self) -> RefusalError:
        kind, text, start, end = self.token
        problem = "it ends too early" if kind == "end" else f"unexpected {quoted(text)}"
        if kind == "stray" and text[0] in "\"'":
            return UnclosedStringError(self._scalar.locate(start, end))
        return malformed(self._scalar.locate(start, end), f"the expression does not parse: {problem}")

    def expression(self) -> FormulaNode:
        depth = self._descend()
        formula = self._binary(0)
        if self.accept("?"):
            chosen = self.expression()
            self.expect(":")
            otherwise = self.expression()
            formula = FormulaNode("choice", "?", (formula, chosen, otherwise), formula.start, otherwise.end)
        self._depth = depth
        return formula

    def _descend(self) -> int:
        """Goes one level deeper, and returns the depth to come back to."""
        if self._depth == _NESTING:
            raise too_complex(self._scalar.span, f"the expression nests over {_NESTING} levels deep")
        self._depth += 1
        return self._depth - 1

    def _binary(self, floor: int) -> FormulaNode:
        left = self._unary()
        while (level := self._precedence.get(self.token.text, 0)) > floor:
            operators, operands = [], [left]
            while self._precedence.get(self.token.text) == level:
                operators.append(self.advance().text)
                operands.append(self._binary(level))
            if len(operands) > _LONGEST_SUM and operators[0] not in ("&&", "||"):
                raise too_complex(self._scalar.span, f"the expression joins over {_LONGEST_SUM} values")
            left = FormulaNode(
                "chain", operators[0], tuple(operands), left.start, operands[-1].end, (*operators,)
            )
        return left

    def _unary(self) -> FormulaNode:
        depth = self._depth
        if self.token.text in ("!", "-", "~"):
            self._descend()
            sign = self.advance()
            operand = self._unary()
            formula = FormulaNode("unary", sign.text, (operand,), sign.start, operand.end)
        else:
            formula = self._primary()
            while self.token.text in (".", "["):
                self._descend()
                formula = self._postfix(formula)
        self._depth = depth
        return formula

    def _postfix(self, subject: FormulaNode) -> FormulaNode:
        if self.advance().text == "[":
            key = self.expression()
            return FormulaNode("index", "[", (subject, key), subject.start, self.expect("]").end)
        if self.token.kind != "name":
            raise self.unexpected()
        name = self.advance()
        if not self.accept("("):
            return FormulaNode("field", name.text, (subject,), subject.start, name.end)
        arguments, end = self._list(")")
        return FormulaNode("method", name.text, (subject, *arguments), subject.start, end)

    def _primary(self) -> FormulaNode:
        kind, text, start, end = self.token
        if text in ("(", "["):
            self.advance()
            items, end = self._list(")" if text == "(" else "]")
            if text == "(" and len(items) == 1:
                return items[0]._replace(start=start, end=end)
            return FormulaNode("list", text, items, start, end)
        if kind not in ("number", "string", "name"):
            raise self.unexpected()
        self.advance()
        if kind == "name" and self.accept("("):
            arguments, end = self._list(")")
            return FormulaNode("call", text, arguments, start, end)
        return FormulaNode(kind, text, (), start, end)

    def _list(self, closer: str) -> tuple[tuple[FormulaNode, ...], int]:
        """The expressions up to the closing bracket, and the offset after it."""
        items = []
        while self.token.text != closer:
            items.append(self.expression())
            if not self.accept(","):
                break
        return tuple(items), self.expect(closer).end
