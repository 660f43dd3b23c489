"""Tells whether a rule is right: runs its tests and the decoys on the evaluator."""

from policyql.testing.results import Result
from policyql.testing.runner import run_rule

__all__ = ["Result", "run_rule"]
