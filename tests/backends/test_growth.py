import pytest

from policyql.pipeline import analyse
from tests.support import rule_with


@pytest.mark.parametrize("target", ["nuclei", "xray"])
@pytest.mark.parametrize(("times", "expected"), [(5, []), (60, ["constant-too-large"])])
def test_a_random_value_that_keeps_doubling_is_refused(target, times, expected):
    lets = " ".join(f"let a{n + 1} = a{n} + a{n}" for n in range(times))
    items = f'let a0 = random_string(4) {lets} http page {{ POST "/" body: a{times} }}'
    assert [found.code for found in analyse(rule_with(items), targets=[target]).diagnostics] == expected
