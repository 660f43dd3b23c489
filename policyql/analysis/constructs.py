"""The constructs that a target may have or lack, and where a rule uses them.

A construct is a built-in, a kind of step, or one of the features below. Its name is the key in a target's
`supported`, `unsupported` and `limited`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

from policyql import ir
from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import field_span, rule_expressions, subexpressions
from policyql.source import Span

FindUses = Callable[[ir.Rule], Iterable[Span]]


def _option(name: str, *neutral: object) -> FindUses:
    """Finds the requests that give the field `name:` a value other than those that change nothing."""

    def find(rule: ir.Rule) -> Iterator[Span]:
        for step in rule.steps:
            request = step.request
            if name in request.kind.fields and getattr(request, name) not in neutral:
                yield field_span(request, name, request.span)

    return find


FEATURES: Mapping[str, FindUses] = {
    "input": lambda rule: [given.span for given in rule.inputs],
    "for": lambda rule: [step.loop.span for step in rule.steps if step.loop],
    "redirects": _option("redirects", "none"),
    "root": _option("root", False),
    "verbatim": _option("verbatim", False),
    "timeout": _option("timeout", None),
    "wait": _option("wait", 0),
    "tls": _option("tls", False),
}


def all_constructs() -> list[str]:
    """A test's built-ins are left out: they never reach a target."""
    builtins = [name for name, builtin in BUILTINS.items() if builtin.group is not Group.TEST]
    return [*(kind.construct for kind in STEP_KINDS.values()), *FEATURES, *builtins]


def uses_of(wanted: Mapping[str, object], rule: ir.Rule) -> Iterator[tuple[str, Span]]:
    """Each place where the rule uses one of the wanted constructs."""
    for step in rule.steps:
        if step.request.kind.construct in wanted:
            yield step.request.kind.construct, step.span
    for name in FEATURES.keys() & wanted.keys():
        yield from ((name, span) for span in FEATURES[name](rule))
    if not BUILTINS.keys().isdisjoint(wanted):
        for call in subexpressions(*rule_expressions(rule)):
            if type(call) is ir.Call and call.function in wanted:
                yield call.function, call.span
