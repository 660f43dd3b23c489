"""Recognises a rule that judges each redirect on the way, which is what nuclei does by itself.

A step judges only its last answer, so such a rule asks again and follows less far. `import` writes this:

    http home       { GET ""  redirects: true  max_redirects: 2  match headers contains "acme" }
    http redirect_1 { GET ""                                     match headers contains "acme" }
    http redirect_2 { GET ""  redirects: true  max_redirects: 1  match headers contains "acme" }
    condition: home or redirect_1 or redirect_2

The block of `home` alone gives the same verdict, if nothing keeps it from the redirects.
"""

from policyql import ir
from policyql.analysis import verdicts
from policyql.backends.nuclei.alternatives import terms_of
from policyql.backends.nuclei.flow.lets import PreparedRule
from policyql.backends.nuclei.flowless.lines import WrittenStep, write_out
from policyql.backends.nuclei.flowless.operators import redirect_facts
from policyql.backends.nuclei.flowless.sharing import tests_redirect
from policyql.backends.nuclei.requests.http import follows_redirects
from policyql.functions.http import REDIRECT_STATUSES
from policyql.functions.table import CALLBACK_DETAILS
from policyql.ir import build
from policyql.ir.rewrite import attempts
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS, runs_of
from policyql.ir.walk import calls_to, clause_expressions, constant_number

_UNKNOWN_OF_A_REDIRECT = ("body", "title", "json", "json_all", "elapsed")
# In a flow, these read a variable that an earlier run of the block's operators may have set.
_NEED_STATE = ("json", "json_all", "called_back", *CALLBACK_DETAILS)
# For each line that can be printed: its name, its tests and its values.
_Behaviour = set[tuple[str, frozenset[ir.Expression], frozenset[tuple[bytes, ir.Expression]]]]


def run_for_every_hop(condition: ir.Condition, prepared: PreparedRule) -> ir.Run | None:
    """The first step of an `or`, if the others only repeat it for each of its redirects."""
    rule = prepared.rule
    first, *repeats = runs = runs_of(condition)
    request = first.step.request
    if not (
        isinstance(condition, ir.Branch) and condition.operator == "or" and list(condition.operands) == runs
    ):
        return None
    if not (follows_redirects(request) and isinstance(request, ir.HttpRequest)):
        return None
    if request.method not in ("GET", "HEAD") or tests_redirect(rule):
        return None
    if len(repeats) != (request.max_redirects or DEFAULT_MAX_REDIRECTS) or any(run.negated for run in runs):
        return None
    if prepared.meta and not _shows_the_same_row(runs):
        return None
    whole = write_out(rule, first, prepared.shown_lets)
    for hops, repeat in enumerate(repeats):
        written = write_out(rule, repeat, prepared.shown_lets)
        if not (whole and written and _stops_after(hops, first.step, repeat.step) and _agree(whole, written)):
            return None
    return first


def with_hops_merged(prepared: PreparedRule) -> tuple[ir.Rule, list[ir.Step]]:
    """For a flow: the rule without such repeats, and the steps whose blocks must judge every redirect.

    Only a step that gives a verdict and nothing else is merged, since each redirect would replace its values.
    """
    merged: list[ir.Step] = []
    if prepared.meta:
        # A block with payloads would stop at the last answer, if an internal extractor has a value there.
        return prepared.rule, merged

    def merge(condition: ir.Condition) -> ir.Condition:
        if isinstance(condition, ir.Repeat):
            return condition.replace(body=merge(condition.body))
        if isinstance(condition, ir.Run):
            return condition
        gives_only_verdict = not condition.each and all(map(_gives_only_verdict, runs_of(condition)))
        if gives_only_verdict and (first := run_for_every_hop(condition, prepared)):
            merged.append(first.step)
            return first
        return condition.replace(operands=tuple(map(merge, condition.operands)))

    return prepared.rule.replace(condition=merge(prepared.rule.condition)), merged


def _gives_only_verdict(run: ir.Run) -> bool:
    step = run.step
    keeps_values = step.captures or step.findings or step.loop
    return not keeps_values and not calls_to(_NEED_STATE, *clause_expressions(step))


def _shows_the_same_row(runs: list[ir.Run]) -> bool:
    """The steps try all rows for one hop and then the next hop, and nuclei all hops for one row."""
    first, *others = (run.step.loop for run in runs)
    is_order_free = first is None or len(first.rows) == 1 or first.at_once != 1
    return is_order_free and all(other == first for other in others)


def _stops_after(hops: int, first: ir.Step, repeat: ir.Step) -> bool:
    """Whether `repeat` sends the requests of `first`, and follows just that many redirects."""
    limit: dict[str, object] = (
        {"max_redirects": hops} if hops else {"redirects": "none", "max_redirects": None}
    )
    expected = [attempt.request.replace(**limit) for attempt in attempts(first)]
    return expected == [attempt.request for attempt in attempts(repeat)]


def _agree(whole: WrittenStep, repeat: WrittenStep) -> bool:
    """Whether the repeat prints for a redirect what the whole step would, and nothing new for a page."""
    lines = repeat.lines.values()
    read = [
        repeat.own,
        *(line.test for line in lines),
        *(each.expression for line in lines for each in line.values),
    ]
    if calls_to(_UNKNOWN_OF_A_REDIRECT, *read):
        return False
    has_same_tests = repeat.own == whole.own and all(
        line.name in whole.lines and line.terms == whole.lines[line.name].terms for line in lines
    )
    if not (has_same_tests or any(map(_asks_for_redirect, terms_of(repeat.own)))):
        return False
    return all(_behaviour(whole, facts) == _behaviour(repeat, facts) for facts in redirect_facts())


def _asks_for_redirect(term: ir.Expression) -> bool:
    match term:
        case ir.Member(ir.Call("status"), options):
            return set(map(constant_number, options)) <= set(REDIRECT_STATUSES)
    return False


def _behaviour(step: WrittenStep, facts: dict[str, ir.Value]) -> _Behaviour:
    behaviour: _Behaviour = set()
    for line in step.lines.values():
        test = verdicts.assuming(build.logic("and", [step.own, line.test], step.own.span), facts)
        values = [(label, verdicts.assuming(value, facts)) for label, value in line.values]
        shown = [(label, value) for label, value in values if not _is_empty(value)]
        if not verdicts.is_false(test):
            behaviour.add((line.name, frozenset(terms_of(test)), frozenset(shown)))
    return behaviour


def _is_empty(value: ir.Expression) -> bool:
    return isinstance(value, ir.Constant) and value.value in (b"", ())
