"""How the backend says that xray cannot do something, and carries on to find the next."""

from collections.abc import Iterator
from contextlib import contextmanager

from policyql.backends.xray.expressions import cel
from policyql.diagnostics import Report
from policyql.source import Span


class UnsupportedError(Exception):
    def __init__(self, span: Span, message: str, help: str) -> None:
        super().__init__(message)
        self.span, self.message, self.help = span, message, help


def refuse(report: Report, error: UnsupportedError) -> None:
    report.error("xray-unsupported", error.span, error.message, error.help)


@contextmanager
def reporting(report: Report, span: Span) -> Iterator[None]:
    """Reports a refusal from within the block, and goes on after it."""
    try:
        yield
    except UnsupportedError as error:
        refuse(report, error)
    except RecursionError:
        refuse(report, too_large(span))


def within_limits(value: cel.Cel, span: Span) -> cel.Cel:
    if len(value.text) > cel.MAX_LENGTH or value.depth > cel.MAX_DEPTH:
        raise too_large(span)
    return value


def too_large(span: Span) -> UnsupportedError:
    message = "this is too long or too deeply nested for one of xray's CEL expressions"
    help = f"xray takes {cel.MAX_LENGTH:,} characters in one; shorten it, or split the rule"
    return UnsupportedError(span, message, help)
