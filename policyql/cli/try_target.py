"""Reads what the user tells `policyql try` about the target."""

import os
from collections.abc import Sequence

import click

from policyql import ir
from policyql.diagnostics import either, quoted
from policyql.evaluator import Scan
from policyql.evaluator.scan import missing_inputs
from policyql.evaluator.urls import Url, parse_url
from policyql.functions.paths import encode_path


def target_of(text: str, rule: ir.Rule) -> Url:
    """A URL, or a host with an optional port. The text is never quoted back: it may hold a password."""
    try:
        url = parse_url(text if "://" in text else f"http://{text}")
    except ValueError:
        raise click.UsageError("the URL is malformed: write it as http://host:port/base, in ASCII") from None
    if "@" in text.split("://", 1)[-1].partition("/")[0]:
        raise click.UsageError("the URL holds credentials: give them to the rule with `--input NAME=VALUE`")
    if b"?" in url.target:
        raise click.UsageError("the URL has a query: give only the base that the rule's paths are added to")
    if not url.is_http and any(isinstance(step.request, ir.HttpRequest) for step in rule.steps):
        raise click.UsageError("the rule has an `http` step, so the URL must start with http:// or https://")
    return url._replace(scheme=url.scheme if url.is_http else "http", target=encode_path(url.target))


def inputs_of(assignments: Sequence[str], rule: ir.Rule) -> dict[str, bytes]:
    declared = [each.name for each in rule.inputs]
    inputs = {}
    for name, equals, value in (assignment.partition("=") for assignment in assignments):
        if not equals:
            raise click.UsageError("`--input` takes NAME=VALUE")
        if name not in declared:
            known = f"its inputs are {either(declared, 'and')}" if declared else "it has none"
            raise click.UsageError(f"the rule has no input {quoted(name)}: {known}")
        inputs[name] = os.fsencode(value)
    if missing := missing_inputs(rule, Scan(inputs=inputs)):
        raise click.UsageError(f"the rule needs {' '.join(f'--input {name}=VALUE' for name in missing)}")
    return inputs
