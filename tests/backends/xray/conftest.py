import pytest

from tests.backends.xray.comparing import Comparer


@pytest.fixture
def findings(xray, loopback):
    return Comparer(xray, loopback)
