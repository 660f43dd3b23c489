"""Writes tests for a rule, from the servers that the solver finds. They pin what the rule does today.

`choosing` says which servers, and `naming` what to call them. `transcribing` turns the run on each into a
typed test, with `routes` for its requests and `values` for what differs from run to run. `wording` gives that
its syntax, and `insertion` puts it into a file's text. `obstacles` says why a rule could not be made to fire.
`offers` writes the one test that an `untested-clause` note asks for.
"""

from typing import NamedTuple

from policyql import ir
from policyql.effort import EffortError
from policyql.evaluator import EvaluationError
from policyql.evaluator.scan import schemes_for
from policyql.ir.build import TooLargeError
from policyql.syntax import nodes
from policyql.testing.generation.choosing import Chooser
from policyql.testing.generation.obstacles import why_it_cannot_fire
from policyql.testing.generation.wording import as_syntax

__all__ = ["Generated", "generate_tests"]


class Generated(NamedTuple):
    tests: list[nodes.Test]
    # Why there are none.
    obstacle: str = ""


def generate_tests(rule: ir.Rule) -> Generated:
    """At least one test that fires, or no test at all. The same rule always gets the same tests."""
    try:
        for scheme in schemes_for(rule):
            chooser = Chooser(rule, scheme)
            if tests := chooser.choose():
                break
        obstacle = "" if tests else why_it_cannot_fire(chooser.formula, chooser.scan)
    except (TooLargeError, EffortError, RecursionError):
        return Generated([], "it is too large to work back from")
    except EvaluationError as error:
        return Generated([], error.message)
    return Generated(list(map(as_syntax, tests)), obstacle)
