import pytest

from policyql.testing.loopback import Loopback
from tests.engines.xray import XrayRunner


@pytest.fixture(scope="module")
def xray():
    with XrayRunner() as runner:
        yield runner


@pytest.fixture
def loopback():
    with Loopback() as servers:
        yield servers
