r"""Writes a text as an expression that is right in every run: `"id=\(md5(nonce))"` or `"\(target_url)/x"`."""

import re
from collections.abc import Iterator

from policyql import ir
from policyql.evaluator import Scan
from policyql.evaluator.scan import opening_scope
from policyql.functions.table import BUILTINS, CALLBACK_DESTINATIONS, RANDOM_BUILTINS
from policyql.ir import build
from policyql.ir.walk import calls_to, rule_expressions, subexpressions, variables_in
from policyql.source import NOWHERE
from policyql.testing.literals import SHORTEST_NAMED

# What differs between a simulated test and one on a real scanner.
SURROUNDINGS = (*CALLBACK_DESTINATIONS, "target_url", "target_host", "target_hostname", "target_port")


class ValueNames:
    """Only random values and the surroundings are named. The rest is written out, and so pinned."""

    def __init__(self, rule: ir.Rule, scan: Scan) -> None:
        scope = opening_scope(rule, scan)
        self._names: dict[bytes, ir.Expression] = {}
        for expression in _varying(rule):
            as_text = call("string", expression) if expression.type is ir.Type.INT else expression
            if len(value := scope.value(as_text)) >= SHORTEST_NAMED:
                self._names.setdefault(value, as_text)
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = (
            re.compile(b"(%b)" % b"|".join(map(re.escape, longest_first))) if self._names else None
        )

    def text(self, data: bytes) -> ir.Expression:
        if self._pattern is None:
            return text(data)
        pieces = self._pattern.split(data)
        return build.concat(
            (self._names[each] if at % 2 else text(each) for at, each in enumerate(pieces)), NOWHERE
        )


def reads_surroundings(rule: ir.Rule) -> bool:
    return bool(calls_to(SURROUNDINGS, *rule_expressions(rule)))


def _varying(rule: ir.Rule) -> Iterator[ir.Expression]:
    """The strings and ints that are known before any request, and that a test can write."""
    if reads_surroundings(rule):
        yield from map(call, SURROUNDINGS)
    lets: set[str] = set()
    for let in rule.lets:
        is_random = bool(calls_to(RANDOM_BUILTINS, let.value)) or any(
            each.name in lets for each in variables_in(let.value)
        )
        is_varying = is_random and not calls_to(CALLBACK_DESTINATIONS, let.value)
        # The let of a definition has a name that its user cannot write.
        if is_varying and re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", let.name):
            lets.add(let.name)
            if let.value.type in (ir.Type.STRING, ir.Type.INT):
                yield ir.Variable(let.name, "let", let.value.type, NOWHERE)
    for each in subexpressions(*rule_expressions(rule)):
        is_computed = isinstance(each, ir.Call | ir.Arithmetic) and each.type in (ir.Type.STRING, ir.Type.INT)
        if is_computed and all(_is_known(part, lets) for part in subexpressions(each)):
            yield each


def _is_known(part: ir.Expression, lets: set[str]) -> bool:
    match part:
        case ir.Variable(name, kind):
            return kind == "let" and name in lets
        case ir.Call(function):
            # A scanner draws its own callback host, which cannot be recognised once it is encoded.
            is_target = function in SURROUNDINGS and function not in CALLBACK_DESTINATIONS
            return is_target or (BUILTINS[function].compute is not None and function not in RANDOM_BUILTINS)
    return isinstance(part, ir.Constant | ir.Concat | ir.Arithmetic)


def text(data: bytes) -> ir.Constant:
    return build.text(data, NOWHERE)


def number(value: int, kind: ir.Type = ir.Type.INT) -> ir.Constant:
    return ir.Constant(value, kind, NOWHERE)


def call(function: str, *arguments: ir.Expression) -> ir.Expression:
    return build.call(function, arguments, NOWHERE)


def equals(left: ir.Expression, right: ir.Expression) -> ir.Expression:
    return ir.Compare("==", left, right, NOWHERE)


def all_of(tests: list[ir.Expression]) -> ir.Expression:
    return build.logic("and", tests, NOWHERE)
