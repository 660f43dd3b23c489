"""The constructs that a target may have or lack, and where a rule uses them.

A construct is a built-in, a kind of step, or one of the features below. Its name is the key in a target's
`supported`, `unsupported` and `limited`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from policyql import ir
from policyql.functions.steps import STEP_KINDS
from policyql.functions.table import BUILTINS, Group
from policyql.ir.walk import definitions, field_span, rule_expressions, subexpressions
from policyql.source import Span

FindUses = Callable[[ir.Rule], Iterable[Span]]


def _option(name: str, *neutral: object) -> FindUses:
    """Finds the requests that give the field `name:` a value other than those that change nothing."""

    def find(rule: ir.Rule) -> Iterator[Span]:
        for step in rule.all_steps:
            request = step.request
            if name in request.kind.fields and getattr(request, name) not in neutral:
                yield field_span(request, name, request.span)

    return find


def _reported(rule: ir.Rule) -> list[tuple[ir.Variable, bool]]:
    owners: list[ir.Rule | ir.Finding] = [rule, *rule.findings]
    return [(name, name.name in owner.bare) for owner in owners for name in owner.reported]


def _lists(rule: ir.Rule) -> list[Span]:
    """A list that is named. One that is used at once is refused through the built-in that makes it."""
    return [value.span for _, value in definitions(rule) if value.type is ir.Type.LIST]


def _scores(rule: ir.Rule) -> list[Span]:
    return [span for name, span in rule.info.field_span if name.startswith(("cvss_", "epss_"))]


def _metadata_lists(rule: ir.Rule) -> list[Span]:
    has_list = any(isinstance(value, tuple) for _, value in rule.info.metadata)
    return [field_span(rule.info, "metadata", rule.span)] if has_list else []


FEATURES: Mapping[str, FindUses] = {
    "input": lambda rule: [given.span for given in rule.inputs],
    "for": lambda rule: [loop.span for loop in rule.loops],
    "redirects": _option("redirects", "none"),
    "root": _option("root", False),
    "verbatim": _option("verbatim", False),
    "timeout": _option("timeout", None),
    "wait": _option("wait", 0),
    "tls": _option("tls", False),
    "cookies": _option("cookies", True),
    "cleanup": lambda rule: [step.span for step in rule.cleanups],
    "read": lambda rule: [step.span for step in rule.all_steps if getattr(step.request, "reads", ())],
    "finding": lambda rule: [finding.span for finding in rule.findings],
    "for each": lambda rule: [loop.span for loop in rule.loops if loop.each],
    "each": lambda rule: [branch.span for branch in rule.each_branches],
    "for over a captured list": lambda rule: [loop.span for loop in rule.loops if loop.walked],
    "steps for": lambda rule: [repeat.span for repeat in rule.repeats],
    "report bare": lambda rule: [name.span for name, is_bare in _reported(rule) if is_bare],
    "report meta": lambda rule: [name.span for name in rule.reported if name.name in dict(rule.meta)],
    "report of a let": lambda rule: [name.span for name, _ in _reported(rule) if name.kind != "capture"],
    "list": _lists,
    "scores": _scores,
    "metadata list": _metadata_lists,
}


@cache
def all_constructs() -> tuple[str, ...]:
    """Built-ins that never reach a target are left out."""
    builtins = [name for name, builtin in BUILTINS.items() if builtin.group not in (Group.TEST, Group.SOURCE)]
    return (*(kind.construct for kind in STEP_KINDS.values()), *FEATURES, *builtins)


def uses_of(wanted: Mapping[str, object], rule: ir.Rule) -> Iterator[tuple[str, Span]]:
    """Each place where the rule uses one of the wanted constructs."""
    for step in rule.all_steps:
        if step.request.kind.construct in wanted:
            yield step.request.kind.construct, step.span
    for name in FEATURES.keys() & wanted.keys():
        yield from ((name, span) for span in FEATURES[name](rule))
    if not BUILTINS.keys().isdisjoint(wanted):
        for part in subexpressions(*rule_expressions(rule)):
            if type(part) is ir.Call and part.function in wanted:
                yield part.function, part.span
            elif type(part) is ir.Quantified and part.quantifier in wanted:
                yield part.quantifier, part.span
