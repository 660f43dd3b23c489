"""How an importer gives up on a document."""

from typing import TypeAlias

from policyql.source import Span

# The id of a nuclei block, and the index of a request in it.
RequestKey: TypeAlias = tuple[str, int]
_WOULD_NOT_LOAD = "the scanner would not load this either"


class RefusalError(Exception):
    """The document cannot be imported with its verdict kept. It becomes one error diagnostic."""

    def __init__(self, code: str, span: Span, message: str, help: str) -> None:
        super().__init__(message)
        self.code = code
        self.span = span
        self.message = message
        self.help = help


class UnclosedStringError(RefusalError):
    """An expression ends inside a string, so a longer piece of the same text may still parse."""

    def __init__(self, span: Span) -> None:
        message = "the expression does not parse: a string is never closed"
        super().__init__("malformed-template", span, message, _WOULD_NOT_LOAD)


class RedirectedError(RefusalError):
    """Something needs a redirect on the way. It can be had if `request` is sent without following any."""

    def __init__(self, span: Span, message: str, request: RequestKey | None = None) -> None:
        help = "a step judges only the last response; stop following redirects, or test the last one's body"
        super().__init__("unimportable-redirects", span, message, help)
        self.request = request


def malformed(span: Span, message: str, help: str = _WOULD_NOT_LOAD) -> RefusalError:
    return RefusalError("malformed-template", span, message, help)


def too_complex(span: Span, message: str) -> RefusalError:
    return RefusalError("template-too-complex", span, message, "simplify it, or split it into several files")


def unsupported_request(span: Span, message: str) -> RefusalError:
    help = "PolicyQL sends well-formed requests to the target, one at a time; keep this check on its scanner"
    return RefusalError("unimportable-request", span, message, help)


def unsupported_expression(span: Span, message: str) -> RefusalError:
    help = "docs/importing.md lists what can be imported; rewrite the expression with those forms"
    return RefusalError("unimportable-expression", span, message, help)


def unsupported_flow(span: Span, message: str) -> RefusalError:
    help = "a rule joins its steps with `and`, `or` and `not`; restate the check in those terms"
    return RefusalError("unimportable-flow", span, message, help)


def never_fires(span: Span, message: str, help: str) -> RefusalError:
    return RefusalError("template-never-fires", span, message, help)
