"""Gives each random draw one value, the same in the original's text and in the imported rule."""

import json
import re
from random import Random
from typing import NamedTuple

import yaml

from policyql import ir
from policyql.functions.table import LOWER_CASE_LETTERS
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import calls_to, constant_number, constant_text

_RANDOM = ("random_int", "random_string")
_DRAW = re.compile(
    r"\{\{randstr\w*\}\}"
    r"|\b(?:rand_?(?:base|int|char|text_?[a-z]+)|randomInt|randomLowercase|get404Path)"
    r"""\((?:[^()"']|"[^"]*"|'[^']*')*\)"""
)


class UnpinnedError(Exception):
    """A draw of the rule was not found in the original."""


class Pinned(NamedTuple):
    original: str
    rule: ir.Rule


def pin(original: str, scanner: str, rule: ir.Rule, placed_rule: ir.Rule, seed: int) -> Pinned:
    """`placed_rule` is the same rule with positions in `original`.

    A draw is narrowed to one value and not removed, so the backend still has to compile it.
    """
    if not (draws := calls_to(_RANDOM, *(let.value for let in rule.lets))):
        return Pinned(original, rule)
    placed = calls_to(_RANDOM, *(let.value for let in placed_rule.lets))
    scalars = [
        token for token in yaml.scan(original, yaml.CSafeLoader) if isinstance(token, yaml.ScalarToken)
    ]
    written = list(_DRAW.finditer(original))
    values: dict[object, ir.Value] = {}
    by_draw = {}
    for draw, twin in zip(draws, placed, strict=True):
        key = _key(_written_at(twin, written))
        by_draw[draw.span] = values.setdefault(key, _draw(draw, Random(f"{seed} {key}")))

    def spelt(found: re.Match[str]) -> str:
        if (value := values.get(_key(found))) is None:
            return found[0]
        style = next((s.style for s in scalars if s.start_mark.index <= found.start() < s.end_mark.index), "")
        return _spell(value, found[0], scanner, '"' if style == "'" else "'")

    def narrowed(part: ir.Expression) -> ir.Expression:
        is_draw = isinstance(part, ir.Call) and part.function in _RANDOM
        return _narrowed(part, by_draw[part.span]) if is_draw else part

    lets = tuple(let.replace(value=rewrite(let.value, narrowed)) for let in rule.lets)
    return Pinned(_DRAW.sub(spelt, original), rule.replace(lets=lets))


def _key(found: re.Match[str]) -> object:
    """`{{randstr}}` has one value throughout a file, and a call has its own."""
    return found[0] if found[0].startswith("{") else found.start()


def _written_at(draw: ir.Call, written: list[re.Match[str]]) -> re.Match[str]:
    overlapping = [
        found for found in written if found.start() < draw.span.end and draw.span.start < found.end()
    ]
    if len({_key(found) for found in overlapping}) != 1:
        raise UnpinnedError
    return overlapping[0]


def _draw(draw: ir.Call, random: Random) -> ir.Value:
    first = constant_number(draw.arguments[0]) or 0
    if draw.function == "random_int":
        return random.randrange(first, constant_number(draw.arguments[1]) or 0)
    alphabet = constant_text(draw.arguments[-1]) or LOWER_CASE_LETTERS
    if not (plain := re.sub(rb"\W", b"", alphabet)):
        raise UnpinnedError
    return bytes(random.choices(plain, k=first))


def _narrowed(draw: ir.Expression, value: ir.Value) -> ir.Expression:
    def constant(of: ir.Value) -> ir.Constant:
        return ir.Constant(of, ir.Type.STRING if isinstance(of, bytes) else ir.Type.INT, draw.span)

    if not isinstance(value, bytes):
        return draw.replace(arguments=(constant(value), constant(value + 1)))
    last = draw.replace(arguments=(constant(len(value[-1:])), constant(value[-1:] or b"a")))
    return ir.Concat((constant(value[:-1]), last), draw.span) if value[:-1] else last


def _spell(value: ir.Value, written: str, scanner: str, quote: str) -> str:
    if not isinstance(value, bytes):
        return f"{written.partition('(')[0]}({value},{value + 1})"
    if written.startswith("{"):
        return value.decode()
    return f"{'string' if scanner == 'xray' else 'concat'}({quote}{value.decode()}{quote})"


def with_lists_inline(original: str, lists: dict[str, bytes]) -> str:
    """nuclei is started in an empty folder, so each word list is written where the template names it."""
    for name, content in lists.items():
        lines = json.dumps([line for line in content.decode(errors="replace").splitlines() if line])
        original = re.sub(
            rf"""(?m)(?<=: )["']?{re.escape(name)}["']? *$""", lambda _, text=lines: text, original
        )
    return original
