"""A shape decides when escaping may be left out, so every value that a built-in gives must fit its row."""

import random
import re

import pytest

from policyql import ir
from policyql.analysis.shapes import shape_of
from policyql.functions import shapes
from policyql.functions.table import BUILTINS, Format
from policyql.functions.text import as_text
from policyql.source import NOWHERE

PIECES = [
    b"",
    b"a",
    b"Z",
    b"%",
    b"%41",
    b" ",
    b"\n",
    b"\r\n",
    b"\xff",
    b"=",
    b"00",
    *map(str.encode, "éİıſK"),
]
PATTERNS = [rb"[a-z]+", rb"(?i)(k|s)", rb"(.)", rb"%(\d*)", rb"\141", rb"[^a]"]
ON_TEXT = [
    name for name, row in BUILTINS.items() if row.compute and row.result in (ir.Type.STRING, ir.Type.LIST)
]


def misfit(value, shape):
    checks = {
        "alphabet": shape.alphabet.issuperset(value),
        "first": shape.first.issuperset(value[:1]),
        "least length": len(value) >= shape.least_length,
        "most length": shape.most_length is None or len(value) <= shape.most_length,
        "UTF-8": not shape.valid_utf8 or as_text(value) is not None,
        "percent": shape.stray_percent or not re.search(rb"%(?![0-9A-Fa-f]{2})", value),
    }
    return [name for name, holds in checks.items() if not holds]


def argument_for(parameter, chance):
    if parameter.format is Format.PATTERN:
        return chance.choice(PATTERNS)
    if parameter.choices:
        return chance.choice(parameter.choices).encode()
    if parameter.type is ir.Type.INT:
        return chance.randint(*parameter.bounds or (-1, 5))
    return b"".join(chance.choices(PIECES, k=chance.randint(0, 3)))


@pytest.mark.parametrize("name", ON_TEXT)
def test_results_fit_their_shape(name):
    row, chance = BUILTINS[name], random.Random(name)
    for _ in range(300):
        values = [argument_for(parameter, chance) for parameter in row.parameters]
        arguments = [ir.Constant(v, p.type, NOWHERE) for v, p in zip(values, row.parameters, strict=True)]
        shape = shape_of(ir.Call(name, tuple(arguments), row.result, NOWHERE), lambda _: shapes.ANYTHING)
        result = row.compute(*values)
        for value in result if row.result is ir.Type.LIST else [result]:
            assert not misfit(value, shape), values


def test_joined_texts_fit_their_shape():
    chance = random.Random(1)
    for _ in range(500):
        parts = chance.choices(PIECES, k=3)
        assert not misfit(b"".join(parts), shapes.joined([shapes.of_constant(part) for part in parts])), parts
