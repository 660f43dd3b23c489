"""The nuclei backend. docs/nuclei.md explains the forms that it emits."""

import json

from policyql.backends.nuclei.rendering import render
from policyql.backends.nuclei.template import lower_rule
from policyql.backends.target import Document, Target
from policyql.resources import read_resource

__all__ = ["TARGET"]


def _schema() -> Document:
    schema: Document = json.loads(read_resource("targets/nuclei/schema.json"))
    return schema


TARGET = Target(
    name="nuclei",
    summary="ProjectDiscovery nuclei templates, for v3.10.0",
    lower=lower_rule,
    file_name=lambda rule: f"{rule.id}.yaml",
    render=render,
    schema=_schema,
    limited={
        "int": "numbers and arithmetic that may pass 2^53 are refused",
        "timeout": "at most 300s, and not on a tcp or verbatim step",
        "input": "cannot be named after a response variable, such as `status_code`",
        "called_back": "cannot require both dns and http; in a tcp step, only as a required match",
        "tcp": "a reset connection counts as an empty answer",
    },
)
