import pytest

from policyql.diagnostics.catalog import entries
from policyql.lints import LINTS
from tests.lints.helpers import lint

CODES = [code for codes in LINTS.values() for code in codes]


def test_the_table_and_the_catalogue_list_the_same_codes():
    assert sorted(CODES) == sorted(
        code for code, entry in entries().items() if entry.area in ("lints", "mistakes")
    )


@pytest.mark.parametrize("code", CODES)
def test_each_example_draws_its_own_lint_and_no_other(code):
    entry = entries()[code]
    assert [(found.code, found.severity) for found in lint(entry.wrong)] == [(code, entry.kind)]
    assert lint(entry.right) == []
