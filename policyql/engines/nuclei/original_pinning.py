"""Gives each random draw one value, the same in a template's text and in its import.

A test's reply may use a random value, as in `body: md5(nonce)`, so its server has to know what nuclei draws.
`{{rand_int(1, 9)}}` becomes, say, `{{rand_int(4,5)}}` in the template, and `4` in the rule.
"""

import re
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

import yaml

from policyql import ir
from policyql.functions.table import LOWER_CASE_LETTERS, RANDOM_BUILTINS
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import calls_to, constant_number, constant_text
from policyql.source import Span

_DRAW = re.compile(
    r"\{\{randstr\w*\}\}|\b(?:rand_?(?:base|int|char|text_?[a-z]+)|randomInt|randomLowercase|get404Path)"
    r"""\((?:[^()"']|"[^"]*"|'[^']*')*\)"""
)


class UnpinnedError(Exception):
    """A draw of the rule was not found in the template."""


class Pinned(NamedTuple):
    text: str
    rule: ir.Rule


def pin_original(text: str, rule: ir.Rule, seed: int = 0, chosen: Mapping[Span, bytes | int] = {}) -> Pinned:
    """`rule` is the import of `text`, with its spans in that text. Raises `UnpinnedError`.

    `chosen` gives the value for the draw at a span.
    """
    written = list(_DRAW.finditer(text))
    by_key: dict[str | int, bytes | int] = {}
    by_span = {}
    # As in the evaluator, a value depends on the seed and its let's name alone.
    sources = {let.name: Random(f"{seed} {let.name}") for let in rule.lets}
    for name, draw in [
        (let.name, draw) for let in rule.lets for draw in calls_to(RANDOM_BUILTINS, let.value)
    ]:
        start, end = draw.span.in_file(0)
        keys = {_key(found) for found in written if found.start() < end and start < found.end()}
        if len(keys) != 1:
            raise UnpinnedError
        [key] = keys
        value = chosen[draw.span] if draw.span in chosen else _draw(draw, sources[name])
        by_span[draw.span] = by_key.setdefault(key, value)
    if not by_key:
        return Pinned(text, rule)
    single_quoted = _single_quoted(text)

    def spelt(found: re.Match[str]) -> str:
        if (value := by_key.get(_key(found))) is None:
            return found[0]
        return _spell(value, found[0], '"' if any(found.start() in each for each in single_quoted) else "'")

    def fixed(part: ir.Expression) -> ir.Expression:
        is_draw = isinstance(part, ir.Call) and part.function in RANDOM_BUILTINS
        return ir.Constant(by_span[part.span], part.type, part.span) if is_draw else part

    lets = tuple(let.replace(value=rewrite(let.value, fixed)) for let in rule.lets)
    return Pinned(_DRAW.sub(spelt, text), rule.replace(lets=lets))


def _key(found: re.Match[str]) -> str | int:
    """`{{randstr}}` has one value throughout a file, and a call has its own."""
    return found[0] if found[0].startswith("{") else found.start()


def _single_quoted(text: str) -> list[range]:
    try:
        scalars = [token for token in yaml.scan(text) if getattr(token, "style", "") == "'"]
    except yaml.YAMLError:
        raise UnpinnedError from None
    return [range(token.start_mark.index, token.end_mark.index) for token in scalars]


def _draw(draw: ir.Call, random: Random) -> bytes | int:
    first = constant_number(draw.arguments[0]) or 0
    if draw.function == "random_int":
        return random.randrange(first, constant_number(draw.arguments[1]) or 0)
    # Other characters would need quoting, in the expression and in the YAML.
    if not (plain := re.sub(rb"\W", b"", constant_text(draw.arguments[-1]) or LOWER_CASE_LETTERS)):
        raise UnpinnedError
    return bytes(random.choices(plain, k=first))


def _spell(value: bytes | int, written: str, quote: str) -> str:
    if not isinstance(value, bytes):
        return f"{written.partition('(')[0]}({value},{value + 1})"
    # nuclei's helpers start with `rand`, and xray's have a capital letter.
    wrapper = "concat" if written.partition("(")[0].islower() else "string"
    return value.decode() if written.startswith("{") else f"{wrapper}({quote}{value.decode()}{quote})"
