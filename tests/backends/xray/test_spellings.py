"""The backend's tables against the language's."""

from policyql.analysis.constructs import all_constructs
from policyql.backends.xray import TARGET


def test_each_construct_is_either_spelled_or_refused_with_a_reason():
    assert sorted([*TARGET.supported, *TARGET.unsupported]) == sorted(all_constructs())
