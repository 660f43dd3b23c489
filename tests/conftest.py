import os

import pytest

from policyql.engines.loopback.server import Loopback
from tests.engines.xray import XrayRunner
from tests.support import SHARED


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def loopback():
    with Loopback() as servers:
        yield servers


@pytest.fixture(scope="module")
def xray():
    with XrayRunner() as runner:
        yield runner


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skip((yield))


def _without_skip(report):
    """In CI a skip is a failure: it would mean that a promised check did not run.

    The exception is a test that needs the corpus, on a clone that has no SHARED folder at all.
    """
    if not (report.skipped and os.environ.get("CI")):
        return report
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    needs_shared = f"{SHARED}{os.sep}" in reason or "the corpus" in reason
    if SHARED.exists() or not needs_shared:
        report.outcome = "failed"
        report.longrepr = f"a skip is a failure in CI. {reason}"
    return report
