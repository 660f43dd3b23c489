"""Converts between offsets in a `Source` and the client's lines and columns."""

from lsprotocol import types

from policyql.source import Source, Span

# The codec and the size of a code unit, for each way in which a client may count columns.
_ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Positions:
    """pygls has converters too, but they also end lines at form feeds and U+2028, which clients do not."""

    def __init__(self, text: str, encoding: str = "utf-16") -> None:
        self.source = Source(text)
        self._codec, self._unit = _ENCODINGS[encoding]
        self._mark_width = self._width("\ufeff") if text.startswith("\ufeff") else 0
        self._line_break = "\r\n" if text.count("\r\n") * 2 > text.count("\n") else "\n"

    def offset(self, position: types.Position) -> int:
        start = self.source.offset(position.line + 1, 1)
        units = max(position.character - (0 if position.line else self._mark_width), 0)
        line = self.source.text[start : start + units].partition("\n")[0]
        while (excess := self._width(line) - units) > 0:
            line = line[: -max(excess // 4, 1)]  # no character is wider than four units
        return start + len(line)

    def position(self, offset: int) -> types.Position:
        line, column = self.source.position(offset)
        width = self._width(self.source.text[offset - column + 1 : offset])
        return types.Position(line - 1, width + (self._mark_width if line == 1 else 0))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span.start), self.position(span.end))

    def edit(self, span: Span, text: str) -> types.TextEdit:
        """A replacement that uses the document's own line breaks."""
        return types.TextEdit(self.range(span), text.replace("\n", self._line_break))

    def _width(self, text: str) -> int:
        return len(text) if text.isascii() else len(text.encode(self._codec, "surrogatepass")) // self._unit
