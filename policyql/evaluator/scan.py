"""What a rule is given besides the server's answers, and the values that follow from it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from policyql import effort, ir
from policyql.evaluator.http.urls import parse_url
from policyql.evaluator.values import Environment
from policyql.functions.table import LOWER_CASE_LETTERS
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import calls_to, clause_expressions, number_of, text_of, variables_in

# Loopback, so that a test means the same when it is served to a real scanner.
SIMULATED_ORIGIN = "http://127.0.0.1"


class Scan(NamedTuple):
    """One run against one target. The same scan always draws the same random values."""

    # Scheme, host and base path.
    url: str = SIMULATED_ORIGIN
    inputs: Mapping[str, bytes] = MappingProxyType({})
    seed: int = 0
    callback_host: bytes = b"c7k2q9x4m1v8z3b6.callback.test"


def with_scheme(url: str, scheme: str) -> str:
    return f"{scheme}://{url.partition('://')[2]}"


def schemes_for(*rules: ir.Rule) -> tuple[str, ...]:
    """The schemes to try the rules on: https too, if a clause reads `target_scheme`, or a let made of it."""
    roots = [each for rule in rules for step in rule.all_steps for each in clause_expressions(step)]
    read = {each.name for each in variables_in(*roots)}
    for let in reversed([let for rule in rules for let in rule.lets]):
        if let.name in read:
            roots.append(let.value)
            read.update(each.name for each in variables_in(let.value))
    return ("http", "https") if calls_to(("target_scheme",), *roots) else ("http",)


def missing_inputs(rule: ir.Rule, scan: Scan) -> tuple[str, ...]:
    return tuple(each.name for each in rule.inputs if each.default is None and each.name not in scan.inputs)


def target_scope(scan: Scan) -> Environment:
    """What is known of a scan whatever its rule."""
    names = _surroundings(scan.url, scan.callback_host)
    return Environment({}, lambda name, _: names[name])


def opening_scope(rule: ir.Rule, scan: Scan) -> Environment:
    """The target, the inputs and the lets. A missing input reads as empty."""
    names = _surroundings(scan.url, scan.callback_host)
    inputs = {each.name: scan.inputs.get(each.name, each.default or b"") for each in rule.inputs}
    variables: dict[str, ir.Value] = dict(inputs)
    scope = Environment(variables, lambda name, _: names[name])
    for let in rule.lets:
        variables[let.name] = scope.value(drawn(let, scan.seed))
    return scope


@effort.memoized(64)
def _surroundings(target: str, callback_host: bytes) -> Mapping[str, ir.Value]:
    """The built-ins that are the same for a whole scan."""
    url = parse_url(target)
    return {
        "target_url": url.origin.encode() + url.path.removesuffix(b"/"),
        "target_scheme": url.scheme.encode(),
        "target_host": url.host.encode(),
        "target_hostname": url.hostname.encode(),
        "target_port": url.port,
        "callback_host": callback_host,
        "callback_url": b"http://" + callback_host,
    }


def drawn(let: ir.Let, seed: int) -> ir.Expression:
    """The let's expression with its random values chosen. They depend on the seed and its name alone."""
    from random import Random

    source = Random(f"{seed} {let.name}")

    def draw(expression: ir.Expression) -> ir.Expression:
        value: ir.Value
        match expression:
            case ir.Call("random_int", (low, high)):
                value = source.randrange(number_of(low), number_of(high))
            case ir.Call("random_string", (length, *alphabet)):
                letters = text_of(alphabet[0]) if alphabet else LOWER_CASE_LETTERS
                value = bytes(source.choices(letters, k=number_of(length)))
            case _:
                return expression
        return ir.Constant(value, expression.type, expression.span)

    return rewrite(let.value, draw)
