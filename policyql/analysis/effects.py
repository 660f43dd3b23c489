"""What a request may do to its target."""

from typing import assert_never

from policyql import ir

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "TRACE", "PROPFIND")


def may_change_target(request: ir.Request) -> bool:
    """Whether sending it twice may differ from sending it once."""
    match request:
        case ir.HttpRequest():
            return request.method not in _SAFE_METHODS
        case ir.TcpRequest():
            return bool(request.sends)
        case ir.TlsRequest():
            return False
        case _:
            assert_never(request)
