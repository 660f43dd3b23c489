import pytest

from tests.differential.clustered.scans import run_clustered
from tests.differential.test_differential import sabotage


def test_a_seeded_run_has_no_unexplained_disagreement():
    tally = run_clustered(pairs=600, seed=0)
    assert not tally.faults, "\n".join(map(str, tally.faults[:3]))
    assert 0.3 <= tally.fired / tally.compared <= 0.8
    assert tally.results["agreed"] >= 0.95 * tally.compared, tally
    assert tally.behind_stranger >= 0.1 * tally.compared, tally
    # The count includes the hand-written templates' requests, so only clustering can bring it this low.
    assert tally.requests <= 0.8 * tally.unclustered_requests, tally


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("  - name: page\n    method:", "  - method:"), ("    max-redirects: 10\n", "")],
    ids=["a `for` that shares", "same-host redirects that share with none"],
)
def test_a_fault_that_shows_only_in_a_cluster_is_caught(right, wrong, monkeypatch):
    sabotage(monkeypatch, right, wrong)
    assert run_clustered(pairs=750, seed=0).faults
