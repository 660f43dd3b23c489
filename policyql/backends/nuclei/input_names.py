"""The names that an input should not have: `-var` overrides nuclei's own variable of that name."""

# Any template may read or report these.
RESPONSE_VARIABLES = ("body", "status_code", "all_headers", "response", "error", "interactsh_protocol")
# nuclei fills a finding from these.
FINDING_FIELDS = ("host", "type", "matched", "request")
# Only a rule that uses `elapsed` reads `duration`, and only one with a tcp step reads `raw`.
RESERVED_INPUT_NAMES = frozenset((*RESPONSE_VARIABLES, *FINDING_FIELDS, "duration", "raw"))
