"""The tokens around a syntax error."""

from policyql.diagnostics import Report
from policyql.syntax.lalr import END, Token, UnexpectedTokenError

STRINGS = ("STRING", "BLOCK_STRING", "RAW_STRING", "FOREIGN_STRING")
CLOSERS = {"{": "}", "[": "]", "(": ")"}
METHODS = ("get", "post", "put", "head", "delete", "patch", "options", "trace")


class Site:
    """The surroundings of the error. `at(0)` is the token that does not fit."""

    def __init__(self, error: UnexpectedTokenError, report: Report) -> None:
        self.error = error
        self.report = report
        self.text = report.source.text
        self.token, self.previous = self.at(0), self.at(-1)
        # The tokens of the constructs that are still unfinished.
        self.pending = [value for value in error.values if isinstance(value, Token)]
        self.openers = open_brackets(error)

    def at(self, distance: int) -> Token:
        index, tokens = self.error.index + distance, self.error.tokens
        return tokens[index] if 0 <= index < len(tokens) else Token(END, "", 0)

    def starts_line(self, distance: int) -> bool:
        return "\n" in self.text[self.at(distance - 1).end : self.at(distance).start]

    def touches(self, distance: int) -> bool:
        """Whether a token follows the one before it with no space."""
        return self.at(distance - 1).end == self.at(distance).start and self.at(distance).kind != END

    @property
    def after_lone_word(self) -> bool:
        """The previous token is a word that was taken for the name of a field."""
        return (
            self.previous.kind in ("NAME", "TESTS")
            and self.error.values[-1] is self.previous
            and len(self.openers) > 0
        )


def open_brackets(error: UnexpectedTokenError) -> list[Token]:
    """The brackets that are open at the error. One that was just closed may still be on the stack."""
    openers: list[Token] = []
    for value in error.values:
        if isinstance(value, Token) and value.text in CLOSERS:
            openers.append(value)
        elif isinstance(value, Token) and value.text in CLOSERS.values():
            openers.pop()
    return openers
