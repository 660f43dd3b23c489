"""Decides which values of a step have a name. A name costs an extractor, and saves computing a value again.

    capture n = int(header("Age"))    match n > 5      ->  match int(header("Age")) > 5
    capture id = extract(body, `id=(\\\\d+)`)             ->  match body matches `id=(\\\\d+)`

Both hold only for a capture that nothing but its own step reads. In the other direction, a costly value that
the step computes twice is read from a capture, which is added if there is none.
"""

from collections import Counter
from collections.abc import Callable
from itertools import count

from policyql import ir
from policyql.analysis.shapes import search_for_presence
from policyql.analysis.verdicts import fails_if_empty
from policyql.ir import build
from policyql.ir.rewrite import map_step, rewrite, substitute
from policyql.ir.walk import clause_expressions, subexpressions, variables_in
from policyql.optimiser.expressions import Facts

# The most nodes in a value that is written out, which also keeps a chain of captures from nesting deeply.
_INLINE_LIMIT = 16
# Each change passes over the step's clauses, so a step gets only this many of each kind.
_MOST_CHANGES = 8
# What is worth a capture of its own, with the name for it. These are never empty, or a regex extractor gives
# them, so nuclei needs no flow to clear them.
_NAMES = {
    "extract": "extracted",
    "int": "number",
    "favicon_hash": "icon_hash",
    **dict.fromkeys(("md5", "sha1", "sha256", "sha512"), "digest"),
}


def with_best_captures(step: ir.Step, facts: Facts) -> ir.Step:
    """The same object, if nothing applies."""
    private = [each.name for each in step.captures if each.name not in facts.reported]
    for name in [name for name in private if name not in facts.read_elsewhere][:_MOST_CHANGES]:
        step = _inlined(step, name)
    for _ in range(_MOST_CHANGES if _can_add_captures(step, facts.rule) else 0):
        if (value := _repeated_value(step)) is None:
            break
        step = _computed_once(step, value, facts)
    return step


def _inlined(step: ir.Step, name: str) -> ir.Step:
    """Without this capture, if that is plainer."""
    capture = next(each for each in step.captures if each.name == name)
    value = capture.value
    if (
        isinstance(value, ir.Constant)
        or value.type is ir.Type.LIST
        or len(subexpressions(value)) > _INLINE_LIMIT
    ):
        return step
    uses = sum(variable.name == name for variable in variables_in(*clause_expressions(step)))
    needs_test = capture.must_be_filled and not fails_if_empty(step, capture)
    if needs_test and uses == 0 and (search := search_for_presence(value)):
        tests: list[ir.Expression] = [search]
    elif _is_cheap(value) or (uses + needs_test == 1 and not _is_regex_extractor(value)):
        tests = [build.is_filled(value, capture.span)] if needs_test else []
    else:
        return step
    if uses == 0 and not tests:
        return step
    matches = [ir.Match(test, capture.span) for test in tests]
    clauses = tuple(new for old in step.clauses for new in (matches if old is capture else [old]))
    return _map_clauses(step.replace(clauses=clauses), lambda root: substitute(root, {name: value}))


def _map_clauses(step: ir.Step, change: Callable[[ir.Expression], ir.Expression]) -> ir.Step:
    return map_step(step, change).replace(request=step.request)


def _is_cheap(value: ir.Expression) -> bool:
    """Backends read a version once for all the comparisons in a test."""
    match value:
        case ir.Variable() | ir.Call("status" | "body" | "headers") | ir.Call("version", (ir.Variable(),)):
            return True
    return False


def _is_regex_extractor(value: ir.Expression) -> bool:
    match value:
        case ir.Call("extract", (ir.Call("body" | "headers"), _)):
            return True
    return False


def _can_add_captures(step: ir.Step, rule: ir.Rule) -> bool:
    """Elsewhere, a capture hides from nuclei's backend what spares it a guard, or must be computed again."""
    request = step.request
    if not isinstance(request, ir.HttpRequest) or rule.cleanups:
        return False
    return request.cookies and not request.verbatim and not request.follows_redirects


def _repeated_value(step: ir.Step) -> ir.Call | None:
    """The first costly value that the clauses compute twice, and that the whole step can see."""
    hidden = {
        each.name for finding in step.findings for each in finding.clauses if isinstance(each, ir.Capture)
    }
    calls = [each for each in subexpressions(*clause_expressions(step)) if isinstance(each, ir.Call)]
    required = {each.value for each in step.captures if each.must_be_filled}
    totals = Counter(call for call in calls if call.arguments and _is_costly(call, required))
    for value, total in totals.items():
        is_visible = hidden.isdisjoint(each.name for each in variables_in(value))
        if total > 1 and is_visible and not any(isinstance(each, ir.Item) for each in subexpressions(value)):
            return value
    return None


def _is_costly(call: ir.Call, required: set[ir.Expression]) -> bool:
    if call.type is ir.Type.STRING and call in required:
        return True
    if call.function == "extract":
        return _is_regex_extractor(call)
    subject = call.arguments[0]
    return call.function in _NAMES and isinstance(subject, ir.Call) and subject.function != "body"


def _computed_once(step: ir.Step, value: ir.Call, facts: Facts) -> ir.Step:
    """Every use of the value reads one capture, which stands before the first of them."""
    captures = [each for each in step.captures if each.value == value]
    capture = next((each for each in captures if each.must_be_filled), next(iter(captures), None))
    if capture is None:
        capture = ir.Capture(_new_name(_NAMES[value.function], facts), value, True, value.span)
        facts.declare(capture.name, value)
    variable = ir.Variable(capture.name, "capture", value.type, value.span)
    first = next(at for at, root in enumerate(clause_expressions(step)) if value in subexpressions(root))
    position = min(first, len(step.clauses))
    others = step.replace(clauses=tuple(each for each in step.clauses if each is not capture))

    def read(part: ir.Expression) -> ir.Expression:
        return variable.replace(span=part.span) if part == value else part

    reading = _map_clauses(others, lambda root: rewrite(root, read))
    return reading.replace(clauses=(*reading.clauses[:position], capture, *reading.clauses[position:]))


def _new_name(stem: str, facts: Facts) -> str:
    names = (f"{stem}{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in facts.taken)
