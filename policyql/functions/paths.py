"""How the path of an `http` step is encoded for the wire, unless the step is `verbatim`."""

from policyql.functions.codecs import STRAY_PERCENT, percent_encode

_UNSAFE_IN_PATH = STRAY_PERCENT + rb"|[^A-Za-z0-9%!$&'()*+,\-./:;=@\[\]_~]"
_UNSAFE_IN_QUERY = rb"[\x00-\x20#\x7f-\xff]"


def encode_path(path: bytes) -> bytes:
    return percent_encode(path, _UNSAFE_IN_PATH)


def encode_query(query: bytes) -> bytes:
    return percent_encode(query, _UNSAFE_IN_QUERY)


def encode_request_target(target: bytes) -> bytes:
    """Applies to the whole text, inserted values included; the first `?` starts the query."""
    path, mark, query = target.partition(b"?")
    return encode_path(path) + mark + encode_query(query) if mark else encode_path(path)
