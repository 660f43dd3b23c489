"""Gives each random draw one value, the same in both versions of a rule.

A value depends on the name of its let. A let that only one version has takes the name of one that only the
other has, if they draw alike. So renaming a let changes nothing.
"""

import re

from policyql import ir
from policyql.evaluator import pin_random
from policyql.evaluator.scan import drawn
from policyql.functions.table import RANDOM_BUILTINS
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import calls_to


def has_draws(rule: ir.Rule) -> bool:
    return any(map(_draws_in, rule.lets))


def lets_like(rule: ir.Rule, model: ir.Rule) -> tuple[ir.Let, ...]:
    """The rule's lets, under the names by which they draw the same values as the model's."""
    own_names, their_names = ({let.name for let in each.lets} for each in (rule, model))
    spare = [let for let in model.lets if let.name not in own_names]
    lets = []
    for let in rule.lets:
        twin = next((each for each in spare if _draws_in(each) == _draws_in(let)), None)
        if twin is None or let.name in their_names:
            lets.append(let)
        else:
            spare.remove(twin)
            lets.append(let.replace(name=twin.name))
    return tuple(lets)


def pinned(rule: ir.Rule, renamed: tuple[ir.Let, ...], seed: int, plain: bool) -> ir.Rule:
    """The rule with the values that `renamed` draw. `plain` ones need no quoting in a template."""
    if not has_draws(rule):
        return rule
    if plain:
        renamed = tuple(let.replace(value=rewrite(let.value, _with_plain_letters)) for let in renamed)
    lets = (let.replace(value=drawn(twin, seed)) for let, twin in zip(rule.lets, renamed, strict=True))
    return pin_random(rule.replace(lets=tuple(lets)))


def _draws_in(let: ir.Let) -> list[ir.Call]:
    return calls_to(RANDOM_BUILTINS, let.value)


def _with_plain_letters(expression: ir.Expression) -> ir.Expression:
    match expression:
        case ir.Call("random_string", (length, ir.Constant(bytes(letters)) as alphabet)):
            plain = re.sub(rb"\W", b"", letters) or letters
            return expression.replace(arguments=(length, alphabet.replace(value=plain)))
    return expression
