"""`add-tests` on a seeded sample of public templates."""

from benchmarks.corpus.entries import find_entries
from benchmarks.generated_tests.measuring import catches, copy_templates, policyql, verdicts
from tests.support import CORPUS, needs


def test_a_sample_is_covered_and_its_damage_is_caught(tmp_path):
    copy_templates(find_entries(needs(CORPUS / "nuclei"), 24, seed=1), tmp_path)
    results = policyql(tmp_path, "add-tests", ".").results
    added = [each for each in results if each["outcome"] == "added"]
    # A test's target is an address, so these cannot be covered, and a small sample may have several.
    coverable = [each for each in results if "host name" not in each.get("reason", "")]
    assert len(added) >= 0.92 * len(coverable) > 15
    assert verdicts(policyql(tmp_path, "test", ".")) == {"passed": sum(len(each["tests"]) for each in added)}
    caught = [catch.is_caught for each in added for catch in catches(1, tmp_path, each)]
    assert sum(caught) >= 0.9 * len(caught) > 0
