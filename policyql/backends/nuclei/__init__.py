"""The nuclei backend. docs/nuclei.md explains the forms that it emits."""

from collections.abc import Mapping
from functools import partial

from policyql.backends.nuclei.expressions.calls import SPELLINGS
from policyql.backends.nuclei.flow.lets import REWRITTEN_BUILTINS
from policyql.backends.nuclei.options import read_options
from policyql.backends.nuclei.rendering import render
from policyql.backends.nuclei.requests.kinds import BLOCK_KINDS
from policyql.backends.nuclei.template import lower_files, lower_rule
from policyql.backends.nuclei.versions import supported_range
from policyql.backends.target import Target, shipped_schema

__all__ = ["TARGET"]

_FEATURES = (
    "input", "for", "redirects", "root", "verbatim", "timeout", "wait", "tls",
    "list", "any", "all", "cookies", "read",
    "finding", "each", "for each", "for over a captured list", "steps for", "cleanup",
    "report bare", "report meta", "report of a let", "scores", "metadata list",
)  # fmt: skip


def _configure(settings: Mapping[str, object]) -> Target:
    options = read_options(settings)
    return TARGET._replace(
        lower=partial(lower_rule, options=options), lower_files=partial(lower_files, options=options)
    )


TARGET: Target = Target(
    name="nuclei",
    summary=f"ProjectDiscovery nuclei templates, for {supported_range()}",
    lower=lower_rule,
    lower_files=lower_files,
    optimised=True,
    configure=_configure,
    file_name=lambda rule: f"{rule.id}.yaml",
    render=render,
    schema=partial(shipped_schema, "nuclei"),
    supported=frozenset((*BLOCK_KINDS, *_FEATURES, *SPELLINGS, *REWRITTEN_BUILTINS)),
    limited={
        "int": "numbers and arithmetic that may pass 2^53 are refused",
        "timeout": "at most 300s, and not on a tcp, tls, verbatim or cookieless step",
        "cookies": "not with `redirects:`; the step is sent and read as a verbatim one",
        "input": "cannot be named after a response variable, such as `status_code`",
        "called_back": "cannot require both dns and http; in a tcp step, only as a required match",
        "tcp": "a reset connection can count as an empty answer; no `target_url` or `target_scheme`",
    },
)
