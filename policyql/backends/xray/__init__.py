"""The xray backend. docs/xray.md explains the forms that it emits and what they were checked with."""

from functools import partial

from policyql.backends.target import Target, shipped_schema
from policyql.backends.xray.bare_evidence import UNREADABLE
from policyql.backends.xray.detail import file_stem
from policyql.backends.xray.expressions.lowering import SPELLINGS
from policyql.backends.xray.files import lower_files, lower_poc
from policyql.backends.xray.requests import TRANSPORTS

__all__ = ["TARGET"]

_NOT_IN_TCP = "not in a rule with tcp steps"
_FEATURES = (
    "input", "for", "redirects", "root", "verbatim", "timeout", "wait", "cookies", "cleanup", "read",
    "finding", "each", "for each", "steps for", "report bare", "report of a let", "scores", "metadata list",
    "report meta",
)  # fmt: skip
# Spelled together with the test that they stand in, by `expressions.lists`.
_LISTS = ("list", "header_all", "extract_all", "any", "all")
_HANDSHAKE = (
    "tls step", "tls_version", "cipher", "cert_subject", "cert_issuer", "cert_names", "cert_days_left",
    "cert_sha256",
)  # fmt: skip
_ON_HEADERS = "only on `header_all`, and against constants"


TARGET = Target(
    name="xray",
    summary="Chaitin xray PoCs in the v2 format, for 1.9.4 and later",
    lower=lower_poc,
    lower_files=lower_files,
    optimised=True,
    file_name=lambda rule: f"{file_stem(rule)}.yml",
    schema=partial(shipped_schema, "xray"),
    supported=frozenset([*TRANSPORTS, *SPELLINGS, *_FEATURES, *_LISTS, *UNREADABLE]),
    unsupported={
        "tls": "xray has no TLS for tcp steps",
        **dict.fromkeys(_HANDSHAKE, "xray shows a PoC no handshake and no certificate; compile for nuclei"),
        "for over a captured list": "a PoC's requests are fixed; use `extract` for the first item",
    },
    limited={
        **dict.fromkeys(UNREADABLE, "only in an optional capture that is reported bare, which is left out"),
        "method": "one of eleven common methods",
        "request header": "a name cannot repeat; no Transfer-Encoding, Trailer or false Content-Length",
        "redirects": "xray follows up to 5, to any host; `same_host` or another limit draws a warning",
        "verbatim": "only in a rule of one request, whose path needs no encoding",
        "cookies": "`false` only for a request that is alone in its file and follows no redirect",
        "cleanup": "a capture that it uses must come from a step that every finding needs",
        "read": "there must be a `send:` between any two",
        "finding": "a file for each, and for each row of a loop that can give several",
        "each": "a file for each part, which repeats the earlier parts unless none of them uses cookies",
        "for each": "a file for each row, which repeats the earlier rows unless it has `cookies: false`",
        "report bare": "the value stands under its name in `detail`, as any other does",
        "report meta": "the value stands under its name in `detail`, as any other does; its key is not used",
        "list": "only within the step that captures it; a bare report shows its first item",
        "header_all": "only in `any`, `all` and `count`",
        "extract_all": "only in a bare report, or in `count` with a pattern that never extracts nothing",
        "count": "only when compared with a constant",
        "any": _ON_HEADERS,
        "all": _ON_HEADERS,
        "wait": "whole seconds",
        "timeout": "whole seconds in a tcp step",
        "tcp": "not in one rule with http steps; the target must name its port",
        "input": "becomes an entry of `set`, which the operator edits",
        "int": "numbers and arithmetic that may pass 2^62 are refused",
        "lower": "on text that may hold more than ASCII, only when compared or searched directly",
        "extract": "a repeated group must not be able to match nothing",
        "favicon_hash": "xray gives another hash for 3 lengths in every 57; draws a warning",
        "called_back": "xray does not tell a DNS look-up from an HTTP request",
        "target_url": _NOT_IN_TCP,
        "target_scheme": _NOT_IN_TCP,
        "target_host": _NOT_IN_TCP,
        "target_hostname": _NOT_IN_TCP,
        "target_port": _NOT_IN_TCP,
    },
)
