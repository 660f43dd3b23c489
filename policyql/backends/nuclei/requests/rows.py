"""A step's `for` as several paths in one block, where it needs no loop in a flow."""

from collections.abc import Sequence

from policyql import ir
from policyql.backends.nuclei.expressions.scope import DslBinding
from policyql.backends.nuclei.meta import MetaEntry
from policyql.backends.nuclei.requests.http import follows_redirects, listed_paths


def paths_for_loop(
    run: ir.Run, rule: ir.Rule, meta: Sequence[MetaEntry], keeps_state: bool = True
) -> tuple[list[ir.Expression], dict[str, DslBinding]]:
    """The entries of `path:` that can replace the step's `for`, and how the block then tells the row."""
    step, loop = run.step, run.step.loop
    # After redirects, a flow's block must stop at the first match, and would then leave out the other paths.
    if loop is None or loop.walked or (keeps_state and loop.each and follows_redirects(step.request)):
        return [], {}
    names = {variable.name for variable in loop.variables}
    if any(entry.variable.name in names for entry in meta):
        # A payload is made before the request, so it cannot be read from the URL.
        return [], {}
    is_reported = any(variable.name in names for variable in rule.all_reported)
    if not is_reported and (paths := listed_paths(run)):
        return paths, {}
    keeps_url = not follows_redirects(step.request) and all(given.name != "matched" for given in rule.inputs)
    from policyql.backends.nuclei.flow.loops import row_from_url

    row = row_from_url(step) if keeps_url else {}
    paths = listed_paths(run.replace(step=step.replace(clauses=(), findings=()))) if row else None
    return (paths, row) if paths else ([], {})
