"""Layout of expressions. Only lists, mappings, `and`/`or` chains and block strings take several lines."""

from collections.abc import Iterable, Sequence

from policyql.formatter import escapes
from policyql.formatter.page import Page
from policyql.formatter.precedence import Piece, logic_operand, pieces
from policyql.syntax import nodes


class NeedsLinesError(Exception):
    """A comment or a block string keeps this code from standing on one line."""


class ExpressionWriter:
    """Writes expressions to a page."""

    def __init__(self, page: Page) -> None:
        self.page = page

    def write(self, parts: Sequence[Piece], depth: int, tail: int = 0) -> None:
        """Continues the current line. Further lines go past `depth`; `tail` characters will follow."""
        for index, part in enumerate(parts, 1):
            if isinstance(part, str):
                self.page.write(part)
            else:
                # Closing punctuation has to fit on the same line.
                rest = parts[index : index + 2]
                closing = len(rest[0]) if len(rest) == 1 and isinstance(rest[0], str) else 0
                self._expression(part, depth, tail + closing)

    def one_line(self, parts: Iterable[Piece]) -> str:
        """The text with no line break, however long. Raises `NeedsLinesError`."""
        return "".join([part if isinstance(part, str) else self._flat(part) for part in parts])

    def escaped_parts(self, text: nodes.Text) -> list[str]:
        """The spelling of each run of bytes in a quoted or block string."""
        escape = escapes.escape_block if text.style == "block" else escapes.escape_quoted
        return [escape(part) for part in text.parts if isinstance(part, bytes)]

    def duration(self, duration: nodes.Duration) -> str:
        return escapes.duration_literal(duration.milliseconds)

    def _flat(self, expression: nodes.Expression) -> str:
        match expression:
            case nodes.Text():
                return self._flat_text(expression)
            case nodes.Name() | nodes.Decimal():
                return expression.text
            case nodes.Integer():
                return str(expression.value)
            case nodes.Boolean():
                return "true" if expression.value else "false"
            case nodes.Duration():
                return self.duration(expression)
            case nodes.ListOf() | nodes.Mapping() if self.page.has_comment_before(expression.span.end):
                raise NeedsLinesError
            case nodes.Logic() if self.page.has_comment_before(expression.operands[-1].span.start):
                raise NeedsLinesError
        return self.one_line(pieces(expression))

    def _expression(self, expression: nodes.Expression, depth: int, tail: int) -> None:
        try:
            flat = self._flat(expression)
        except NeedsLinesError:
            pass
        else:
            if self.page.fits(len(flat) + tail) or _is_unbreakable(expression):
                self.page.write(flat)
                return
        match expression:
            case nodes.Text():
                self._block(expression, depth + 1)
            case nodes.Logic():
                self._chain(expression, depth + 1, tail)
            case nodes.ListOf(items):
                self._rows("[]", [(item.span.start, [item]) for item in items], expression.span.end, depth)
            case nodes.Mapping(entries):
                rows = [(key.span.start, [key, ": ", value]) for key, value in entries]
                self._rows("{}", rows, expression.span.end, depth)
            case _:
                self.write(pieces(expression), depth, tail)

    def _chain(self, chain: nodes.Logic, depth: int, tail: int) -> None:
        for index, operand in enumerate(chain.operands):
            if index:
                self.page.break_before(operand.span.start, depth)
                self.page.write(f"{chain.operator} ")
            self.write(logic_operand(operand), depth, tail if index == len(chain.operands) - 1 else 0)

    def _rows(self, brackets: str, rows: Sequence[tuple[int, Sequence[Piece]]], end: int, depth: int) -> None:
        self.page.write(brackets[0])
        for start, row in rows:
            self.page.break_before(start, depth + 1)
            self.write([*row, ","], depth + 1)
        self.page.close(brackets[1], end, depth)

    def _flat_text(self, text: nodes.Text) -> str:
        if not text.parts:
            return '""'
        if text.style == "block":
            raise NeedsLinesError
        if text.style == "raw" and len(text.parts) == 1 and isinstance(text.parts[0], bytes):
            return escapes.raw_literal(text.parts[0]) or f'"{escapes.escape_quoted(text.parts[0])}"'
        return f'"{self._inside(text)}"'

    def _block(self, text: nodes.Text, depth: int) -> None:
        self.page.write('"""')
        for line in escapes.block_lines(self._inside(text)):
            if line:
                self.page.new_line(depth, line)
            else:
                self.page.blank_line()
        self.page.new_line(depth, '"""')

    def _inside(self, text: nodes.Text) -> str:
        spellings = self.escaped_parts(text)
        has_insertions = len(spellings) < len(text.parts)
        if not has_insertions:
            return "".join(spellings)
        escaped = iter(spellings)
        return "".join(
            [next(escaped) if isinstance(part, bytes) else _insertion(part) for part in text.parts]
        )


def _insertion(expression: nodes.Expression) -> str:
    if any(isinstance(inner, nodes.Text) for inner in expression.walk()):
        raise ValueError("an insertion cannot hold a string literal; join the parts with `+`")
    return f"\\({ExpressionWriter(Page()).one_line([expression])})"


def _is_unbreakable(expression: nodes.Expression) -> bool:
    return isinstance(expression, nodes.Text) or next(expression.children(), None) is None
