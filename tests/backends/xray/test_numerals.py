"""The patterns for sets of versions and ints, against the language's own comparisons."""

import re
from random import Random

from policyql import ir
from policyql.analysis.value_sets import Domain, union
from policyql.backends.xray.expressions import numerals
from policyql.functions.numbers import INT_CEILING, to_int, version_key
from policyql.functions.operators import COMPARISONS
from policyql.source import NOWHERE


def finds(pattern, text):
    return re.search(pattern.replace(r"\z", r"\Z"), text) is not None


def random_set(rng, domain, constants):
    def one():
        return domain.where(rng.choice(list(COMPARISONS)), rng.choice(constants))

    return union(
        domain.intersection([one() for _ in range(rng.randint(1, 3))]) for _ in range(rng.randint(1, 3))
    )


def random_version(rng):
    numbers = ["0", "0", "0", "00", "1", "1", "2", "02", "9", "10", "11", "99", "100", "426", "1999"]
    return ".".join(rng.choices(numbers, k=rng.randint(1, 4)))


def test_a_version_matches_just_if_it_is_in_the_set():
    rng = Random(1)
    for _ in range(1500):
        bounds = [random_version(rng) for _ in range(3)]
        constants = [ir.Constant(bound.encode(), ir.Type.VERSION, NOWHERE) for bound in bounds]
        if not (versions := random_set(rng, Domain(), constants)):
            continue
        pattern, padding = numerals.for_versions(versions)
        pattern = f"{numerals.version_comment(versions)}^{pattern}"
        assert not finds(pattern, padding), pattern
        near = [bound + ending for bound in bounds for ending in ("", ".0", ".1", "0", ".0.0.0.0.3")]
        shorter = [bound.rpartition(".")[0] or "0" for bound in bounds]
        for version in [*near, *shorter, *(random_version(rng) for _ in range(10))]:
            is_inside = any(start <= version_key(version.encode()) < end for start, end in versions)
            assert finds(pattern, version + padding) == is_inside, (pattern, version)


def test_an_int_matches_just_if_it_is_in_the_set():
    rng, domain = Random(2), Domain((-INT_CEILING,), (INT_CEILING + 1,))
    for _ in range(600):
        bounds = [rng.choice([1, -1]) * rng.randrange(10 ** rng.randint(1, 7)) for _ in range(2)]
        bounds.append(rng.choice([0, 1000, INT_CEILING, -INT_CEILING, INT_CEILING - 1]))
        ints = random_set(rng, domain, [ir.Constant(bound, ir.Type.INT, NOWHERE) for bound in bounds])
        if not ints or any(start <= (0,) < end for start, end in ints):
            continue
        pattern = numerals.int_comment(ints, INT_CEILING) + numerals.for_ints(ints, INT_CEILING)
        near = [
            f"{bound + step:0{width}}" for bound in bounds for step in (-1, 0, 1, 10) for width in (1, 20)
        ]
        for text in [*near, "", "-", "-0", "1x", "9" * 30, "-" + "9" * 30]:
            is_inside = any(start <= (to_int(text.encode()),) < end for start, end in ints)
            assert finds(pattern, text) == is_inside, (pattern, text)
