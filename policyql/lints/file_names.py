"""Tells a request for a file on the server's disk from one for a page."""

import re

_TEXT_FILE = (
    rb"(?i)(?:/\.(?!well-known|\.|/)[\w.-]+(?:/[\w.-]+)*"
    rb"|\.(?:log|env|bak|old|orig|save|swp|sql|conf|config|cfg|cnf|ini|toml|ya?ml|properties|key|pem|lock|sh"
    rb"|rb|py|inc|dist|tf|tfvars)"
    rb"|/(?:\w*file|config|credentials|id_[a-z]+|\w+[_-]log))$"
)


def names_a_text_file(target: bytes) -> bool:
    """Whether it asks outright for a file of a kind that is never a web page. A traversal does not."""
    is_outright = len(target) < 200 and not re.search(rb"[?%;]|\.\.|cgi-bin", target)
    return is_outright and not target.endswith((b"html", b"profile")) and bool(re.search(_TEXT_FILE, target))
