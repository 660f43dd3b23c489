"""The names of nuclei's own variables, which an input, an extractor or a payload of that name would replace.

The importer needs them too, so they stand apart from the backend, which takes long to load.
"""

import re

# Any template may read or report these.
RESPONSE_VARIABLES = ("body", "status_code", "all_headers", "response", "error", "interactsh_protocol")
# nuclei fills a finding from these.
FINDING_FIELDS = ("host", "type", "matched", "request")
# Only a rule that uses `elapsed` reads `duration`, and only one with a tcp step reads `raw`.
RESERVED_INPUT_NAMES = frozenset((*RESPONSE_VARIABLES, *FINDING_FIELDS, "duration", "raw"))
# An extractor's value becomes a variable of its name. nuclei or a template reads these after that.
READ_VARIABLES = (
    "|".join(sorted(RESERVED_INPUT_NAMES))
    + "|ip|path|port|header|data|payloads|analyzer_details|req_url_pattern|curl-command|global-matchers"
    + "|stop-at-first-match|template-.*|interactsh.*"
    + r"|BaseURL|RootURL|Host|Hostname|Port|Path|Scheme|[A-Z][A-Z0-9]+|VAR\w+"
)
# nuclei acts on these if it finds them among a response's variables.
_KEYS_TAKEN = r"error|global-matchers|stop-at-first-match|analyzer_details|randstr.*|interactsh.*|template-.*"
# In a tcp block, a payload also replaces the variables of the answer.
_KEYS_TAKEN_IN_TCP = r"raw|data|duration|host|ip|type|matched|request|response"


def is_taken_key(key: str, is_tcp: bool) -> bool:
    """Whether `report meta(…)` cannot have this key."""
    return bool(re.fullmatch(_KEYS_TAKEN, key) or (is_tcp and re.fullmatch(_KEYS_TAKEN_IN_TCP, key)))
