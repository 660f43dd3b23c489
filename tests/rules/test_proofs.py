"""What the library says it was proved on agrees with the lab's declarations and with the recordings."""

from collections import Counter, defaultdict

import pytest

from lab import figures, proofs
from lab.cross_checks import CrossCheck, all_cross_checks
from lab.declaration import all_products
from lab.discovery import declared_in
from lab.library import PATHS, rule_named
from lab.proofs import Recorded, declared, recordings_of

DECLARED = defaultdict(list)
for product in all_products():
    for instance in product.instances:
        for rule, fires in product.verdicts(instance).items():
            DECLARED[rule].append(declared(product, instance, fires))


@pytest.mark.parametrize("name", PATHS)
def test_a_rule_holds_the_declared_recordings_and_says_so(name):
    rule = rule_named(name)
    assert sorted(recordings_of(rule)) == sorted(DECLARED[name]), "run `python -m lab PRODUCT`"
    assert dict(rule.info.metadata)["tested-on"] == proofs.tested_on(recordings_of(rule))


@pytest.mark.parametrize("product", all_products(), ids=lambda product: product.name)
def test_a_declaration_is_sound(product):
    assert [each.name.lower() for each in all_products()].count(product.name.lower()) == 1
    assert "," not in product.name
    assert len({instance.state for instance in product.instances}) == len(product.instances)
    for instance in product.instances:
        assert {*product.verdicts(instance), *instance.also} <= set(PATHS)
        assert set(instance.fires).isdisjoint(instance.secures)


def test_each_policy_has_one_cross_check():
    checks = Counter(check.rule for _, check in declared_in("lab.cross_checks", CrossCheck))
    assert [rule for rule, count in checks.items() if count > 1 or rule not in PATHS] == []
    assert [name for name in PATHS if rule_named(name).info.policy and name not in all_cross_checks()] == []


def test_a_proof_takes_both_sides_of_one_product():
    exposed, secured = Recorded("Acme", "1.0", "exposed", True), Recorded("Acme", "1.0", "secured", False)
    patched, other = Recorded("Acme", "1.1", "patched", False), Recorded("Zed", "2", "secured", False)
    assert proofs.tested_on([]) == "written replies only"
    assert proofs.tested_on([other, exposed]) == "Acme 1.0 (exposed only), Zed 2 (secured only)"
    assert proofs.tested_on([patched, exposed]) == "Acme 1.0, Acme 1.1"
    assert (proofs.proved_on([exposed, other]), proofs.proved_on([exposed, secured])) == (set(), {"Acme"})
    pairs = ([exposed, secured], [exposed, other], [exposed, patched])
    assert list(map(proofs.is_proved_on_two_releases, pairs)) == [False, False, True]


def test_the_manuals_tables_are_current():
    page = figures.MANUAL.read_text(encoding="utf-8")
    assert "| Rules proved |" in page
    assert page == figures.with_tables(page), "run `python -m lab --tables`"
