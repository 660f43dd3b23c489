"""The keys that `report meta(…)` cannot have: each payload becomes a variable of that name."""

import re

# nuclei acts on these if it finds them among a response's variables.
_TAKEN = r"error|global-matchers|stop-at-first-match|analyzer_details|randstr.*|interactsh.*|template-.*"
# In a tcp block, a payload also replaces the variables of the answer.
_TAKEN_IN_TCP = r"raw|data|duration|host|ip|type|matched|request|response"


def is_taken(key: str, is_tcp: bool) -> bool:
    return bool(re.fullmatch(_TAKEN, key) or (is_tcp and re.fullmatch(_TAKEN_IN_TCP, key)))
