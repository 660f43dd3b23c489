"""Runs a few steps against a table of answers."""

from policyql.evaluator import Answer, Scan, evaluate
from tests.support import typed_rule


def rule_of(items):
    return typed_rule(f'rule example {{ name: "Example" severity: high\n{items}\n}}')


def run(items, answers=None, **scan):
    """`answers` is a server, or maps request targets to answers; any other gets an empty 200."""
    server = answers if callable(answers) else lambda message: (answers or {}).get(message.target, Answer())
    return evaluate(rule_of(items), server, Scan(**scan))


def targets(outcome):
    return [request.target.decode() for request in outcome.requests]


def redirect(location, status=302, **fields):
    return Answer(status, (("Location", location),), **fields)
