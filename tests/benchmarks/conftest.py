import pytest

from benchmarks.authoring.suite import load_served_tasks
from tests.llm.conftest import _away_from_openai  # noqa: F401


@pytest.fixture(scope="session")
def tasks():
    return {task.id: task for task in load_served_tasks()}
