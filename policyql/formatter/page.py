"""The text being written, and the comments that wait for a place in it."""

import re
from collections import deque
from collections.abc import Iterable
from itertools import takewhile

from policyql.syntax.nodes import Comment

WIDTH = 100
INDENT = "  "
_GAP = r"(?:[\s,]|#.*)*+"


class Page:
    """Lines of output. A comment is written at the first line break that comes after it in the source."""

    def __init__(self, source: str = "", comments: Iterable[Comment] = ()) -> None:
        self._source = source
        self._waiting = deque(comments)
        self._lines: list[str] = []

    def write(self, text: str) -> None:
        self._lines[-1] += text

    def fits(self, width: int) -> bool:
        """Whether the current line has room for that many more characters."""
        return len(self._lines[-1]) + width <= WIDTH

    def has_comment_before(self, offset: int) -> bool:
        return bool(self._waiting) and self._waiting[0].span.start < offset

    def has_comment_between(self, start: int, end: int) -> bool:
        before_end = takewhile(lambda comment: comment.span.start < end, self._waiting)
        return any(comment.span.start >= start for comment in before_end)

    def next_code(self, offset: int) -> int:
        """Where the source goes on after any spaces, commas and comments, such as at a `)`."""
        gap = re.compile(_GAP).match(self._source, offset)
        return gap.end() if gap else offset

    def end_line(self, offset: int) -> None:
        """Writes the next comment before `offset` on the current line, if the author put it after code."""
        if self.has_comment_before(offset):
            start = self._waiting[0].span.start
            if self._source[self._source.rfind("\n", 0, start) + 1 : start].strip():
                self.write("  " + self._waiting.popleft().text.rstrip())

    def comment_lines(self, offset: int, depth: int) -> None:
        """Writes each comment before `offset` on a line of its own."""
        while self.has_comment_before(offset):
            self.new_line(depth, self._waiting.popleft().text.rstrip())

    def new_line(self, depth: int, text: str = "") -> None:
        self._lines.append(INDENT * depth + text)

    def blank_line(self) -> None:
        self._lines.append("")

    def break_before(self, offset: int, depth: int) -> None:
        """Starts a line for the code at `offset`."""
        if self._waiting:
            self.end_line(offset)
            self.comment_lines(offset, depth)
        self.new_line(depth)

    def close(self, bracket: str, offset: int, depth: int) -> None:
        """Puts a closing bracket on its own line, below the comments that it encloses."""
        self.end_line(offset)
        self.comment_lines(offset, depth + 1)
        self.new_line(depth, bracket)

    def text(self) -> str:
        return "\n".join([*self._lines, ""])
