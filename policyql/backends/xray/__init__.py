"""The xray backend. docs/xray.md explains the forms that it emits and what they were checked with."""

from functools import partial

from policyql.backends.target import Target, shipped_schema
from policyql.backends.xray.detail import file_stem
from policyql.backends.xray.expressions.lowering import SPELLINGS
from policyql.backends.xray.poc import lower_poc
from policyql.backends.xray.requests import TRANSPORTS

__all__ = ["TARGET"]

_NOT_IN_TCP = "not in a rule with tcp steps"
_FEATURES = ("input", "for", "redirects", "root", "verbatim", "timeout", "wait")


TARGET = Target(
    name="xray",
    summary="Chaitin xray PoCs in the v2 format, for 1.9.4 and later",
    lower=lower_poc,
    file_name=lambda rule: f"{file_stem(rule)}.yml",
    schema=partial(shipped_schema, "xray"),
    supported=frozenset([*TRANSPORTS, *SPELLINGS, *_FEATURES]),
    unsupported={
        "json": "xray has no JSON function; use `matches` or `extract`",
        "tls": "xray has no TLS for tcp steps",
    },
    limited={
        "method": "one of eleven common methods",
        "request header": "a name cannot repeat; no Transfer-Encoding, Trailer or false Content-Length",
        "redirects": "xray follows up to 5, to any host; `same_host` or another limit draws a warning",
        "verbatim": "only in a rule of one request, whose path needs no encoding",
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
