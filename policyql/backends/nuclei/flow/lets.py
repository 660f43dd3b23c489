"""Prepares a rule: small lets are written out where they are used, and the rest get a variable.

With `let nonce = random_string(8)` and `let digest = md5(nonce)`, the flow draws the variable `Nonce` once.
`digest` is small, so `body contains digest` becomes `contains(body, md5(Nonce))`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, assert_never

from policyql import ir
from policyql.analysis.verdicts import awaits_callback, own_verdict
from policyql.backends.nuclei.expressions.scope import CALLBACK, EMPTY_MARKER
from policyql.backends.nuclei.meta import MetaEntry, split_meta
from policyql.backends.nuclei.requests.kinds import block_kind
from policyql.functions.table import BUILTINS, Group
from policyql.ir import build
from policyql.ir.rewrite import Change, map_condition, map_step, map_steps, rewrite
from policyql.ir.rule import runs_of
from policyql.ir.walk import (
    calls_to,
    clause_expressions,
    constant_size,
    request_expressions,
    rule_expressions,
    subexpressions,
    variables_in,
)

# The most nodes in a let that is written out; a hundred bytes of repeated text count as one.
_INLINE_LIMIT = 32
# These need no spelling in the DSL: `prepare` replaces every call of them.
REWRITTEN_BUILTINS = ("callback_url", "random_int", "random_string")
_CALLBACK_BUILTINS = tuple(name for name, builtin in BUILTINS.items() if builtin.group is Group.CALLBACK)


class PreparedRule(NamedTuple):
    # Its lets are those that are too large to write out. None holds a random call.
    rule: ir.Rule
    # Each random call, by the name that replaced it.
    draws: dict[str, ir.Call]
    # Whether `callback_host` became the variable CALLBACK. A marker gives a new host wherever it stands.
    shares_callback: bool
    # For each let that only a block can compute, one call of each target or callback built-in behind it.
    # The variables of groups are listed in the same way.
    late: dict[str, dict[str, ir.Expression]]
    # The lets that were written out, but that a finding still shows under their names.
    shown_lets: list[ir.Let]
    # What `report meta(…)` shows. `rule` does not report it.
    meta: tuple[MetaEntry, ...] = ()
    # The steps that stand for their repeats too; see `hops`.
    judge_every_hop: frozenset[str] = frozenset()

    def late_values(self, *expressions: ir.Expression) -> dict[str, ir.Expression]:
        """Where these read the target or the shared callback host, directly or through lets, by name."""
        found: dict[str, ir.Expression] = {}
        for node in subexpressions(*expressions):
            if isinstance(node, ir.Call) and _is_call(node, Group.TARGET):
                found.setdefault(node.function, node)
            elif isinstance(node, ir.Variable) and node.kind in ("let", "loop"):
                found = ({CALLBACK: node} if node.name == CALLBACK else self.late.get(node.name, {})) | found
        return found


def prepare(rule: ir.Rule) -> PreparedRule:
    """Inlines the small lets, and replaces random calls and a shared callback host by variables."""
    rule, draws, shown_lets = _without_small_lets(rule)
    shares_callback = not _marker_suffices(rule)
    if shares_callback:
        lets = tuple(let.replace(value=rewrite(let.value, _name_callback)) for let in rule.lets)
        rule = _rewrite_steps(rule, _name_callback).replace(lets=lets)
    prepared = PreparedRule(rule, draws, shares_callback, {}, shown_lets)
    for name, value in _named_values(prepared):
        if values := prepared.late_values(value):
            prepared.late[name] = prepared.late.get(name, {}) | values
    if shares_callback:
        condition = map_steps(rule.condition, lambda step: _with_marker(step, prepared))
        rule = rule.replace(condition=condition)
    rule, meta = split_meta(rule)
    return prepared._replace(rule=rule, meta=meta)


def _named_values(prepared: PreparedRule) -> Iterator[tuple[str, ir.Expression]]:
    for let in (*prepared.rule.lets, *prepared.shown_lets):
        yield let.name, let.value
    for group in prepared.rule.repeats:
        for row in group.loop.rows:
            yield from zip((variable.name for variable in group.loop.variables), row, strict=True)


def _with_marker(step: ir.Step, prepared: PreparedRule) -> ir.Step:
    """A step's operators can make the shared host only if its request holds a marker."""
    request, clauses = step.request, clause_expressions(step)
    cells = [value for row in step.loop.rows for value in row] if step.loop else []
    read = prepared.late_values(*clauses, *cells, *prepared.rule.all_reported)
    needs_host = awaits_callback(*clauses) or CALLBACK in read
    has_marker = any(variable.name == CALLBACK for variable in variables_in(*request_expressions(request)))
    if has_marker or not needs_host:
        return step
    match request:
        case ir.HttpRequest():
            marker = ir.Variable(EMPTY_MARKER, "let", ir.Type.STRING, request.path.span)
            path = build.concat([request.path, marker], marker.span)
            return step.replace(request=request.replace(path=path))
        case ir.TcpRequest() | ir.TlsRequest():
            # Such a step is refused.
            return step
        case _:
            assert_never(request)


def _without_small_lets(rule: ir.Rule) -> tuple[ir.Rule, dict[str, ir.Call], list[ir.Let]]:
    """Also gives `PreparedRule.draws` and `.shown_lets`."""
    roots = rule_expressions(rule)
    if not rule.lets and not calls_to(_CALLBACK_BUILTINS, *roots):
        return rule, {}, []
    reported = {variable.name for variable in rule.all_reported}
    shown: list[ir.Let] = []
    uses = Counter(variable.name for variable in variables_in(*roots))
    inlined: dict[str, ir.Expression] = {}
    stored: dict[str, ir.Let] = {}
    draws: dict[str, ir.Call] = {}

    def expand(node: ir.Expression) -> ir.Expression:
        if isinstance(node, ir.Variable) and node.kind == "let":
            return inlined.get(node.name, node)
        if isinstance(node, ir.Call) and node.function == "callback_url":
            host = build.call("callback_host", (), node.span)
            return build.concat([build.text(b"http://", node.span), host], node.span)
        if _is_call(node, Group.RANDOM):
            return draw(f"RANDOM{len(draws) + 1}", node)
        return node

    def draw(name: str, node: ir.Expression) -> ir.Expression:
        assert isinstance(node, ir.Call)
        draws[name] = node
        return ir.Variable(name, "let", node.type, node.span)

    for let in rule.lets:
        value = draw(let.name, let.value) if _is_call(let.value, Group.RANDOM) else rewrite(let.value, expand)
        # As a let, it counts as a use of the host, which is then shared between the request and the finding.
        shows_host = let.name in reported and _host_uses([value]) > 0
        if shows_host or _weight(value, repeated=uses[let.name] > 1) > _INLINE_LIMIT:
            stored[let.name] = let.replace(value=value)
            continue
        inlined[let.name] = value
        if let.name in reported and let.name not in draws:
            shown.append(let.replace(value=value))
    return _rewrite_steps(rule, expand).replace(lets=tuple(stored.values())), draws, shown


def _is_call(node: ir.Expression, *groups: Group) -> bool:
    return isinstance(node, ir.Call) and BUILTINS[node.function].group in groups


def _weight(value: ir.Expression, repeated: bool) -> int:
    """The cost of writing a let out, to compare with `_INLINE_LIMIT`."""
    nodes = subexpressions(value)
    if not repeated:
        return len(nodes)
    return len(nodes) + sum(constant_size(node) // 100 for node in nodes)


def _marker_suffices(rule: ir.Rule) -> bool:
    """Whether each `callback_host` can be nuclei's own marker, so that no shared host is needed.

    Each marker gives a new host, which nuclei ties to the request that holds it and hides from matchers.
    """
    uses = _host_uses(rule_expressions(rule))
    if uses == 0:
        return True
    last = rule.steps[-1]
    is_awaited = awaits_callback(own_verdict(rule.runs[-1]))
    if not block_kind(last).judges_without_callback:
        # With a marker, this block must await a callback. It has no other way to await one.
        return is_awaited and uses == _host_uses(request_expressions(last.request))
    sender = next((step for step in rule.steps if _host_uses(request_expressions(step.request))), None)
    repeated = {run.step.name for group in rule.repeats for run in runs_of(group.body)}
    if uses > 1 or sender is None or sender.loop or sender.name in repeated:
        return False
    # Only the block that sent a marker hears of its callback, and nuclei then runs its operators again. In a
    # block that does not expect that, they could print a second finding or crash nuclei.
    return sender is last and is_awaited


def _host_uses(expressions: Iterable[ir.Expression]) -> int:
    return len(calls_to(("callback_host",), *expressions))


def _name_callback(node: ir.Expression) -> ir.Expression:
    if isinstance(node, ir.Call) and node.function == "callback_host":
        return ir.Variable(CALLBACK, "let", node.type, node.span)
    return node


def _rewrite_steps(rule: ir.Rule, change: Change) -> ir.Rule:
    """Applies `change` to every node of every expression in the steps, their loops and the clean-ups."""

    def change_all(root: ir.Expression) -> ir.Expression:
        return rewrite(root, change)

    cleanups = tuple(map_step(step, change_all) for step in rule.cleanups)
    return rule.replace(condition=map_condition(rule.condition, change_all), cleanups=cleanups)
