"""Facts about HTTP that several stages need."""

import re

REDIRECT_STATUSES = (301, 302, 303, 307, 308)
# A header's name, a cookie's name or a method.
TOKEN = rb"[A-Za-z0-9!#$%&'*+.^_`|~-]+"


def is_token(name: bytes) -> bool:
    return re.fullmatch(TOKEN, name) is not None


def percent_decode(data: bytes) -> bytes:
    """Decodes each `%XX` and leaves any other `%` alone, as a lenient server does."""
    from urllib.parse import unquote_to_bytes

    return unquote_to_bytes(data)
