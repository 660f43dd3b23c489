"""Mistakes that people have reported in published checks, each as a faulty and a repaired rule."""

from pathlib import Path

import pytest

from policyql.pipeline import analyse
from policyql.testing import run_rule

HERE = Path(__file__).parent

# The public report ("nt" is projectdiscovery/nuclei-templates), and what must catch the faulty rule.
PITFALLS = {
    "status-as-alternative": ("nt#4625", "warning status-only", "decoy catch-all"),
    "words-as-alternatives": ("nt#3209", "warning common-words", "decoy json-success"),
    "bounds-as-alternatives": ("nt#15356", "warning version-range", "test patched"),
    "gate-reports-by-itself": ("projectdiscovery/nuclei#4613", "test patched"),
    "only-last-step-judged": ("nt#16323", "decoy debug-page"),
    "status-alone": ("fliggyaa/fscanpoc#3", "warning status-only", "decoy catch-all"),
    "status-as-proof-of-access": ("nt#16782", "warning status-only"),
    "ordinary-words": ("nt#12206", "warning common-words", "decoy wordy-page"),
    "short-number": ("afrog#114", "warning common-words"),
    "words-from-the-url": ("nt#10261", "warning reflected-evidence", "decoy soft-404"),
    "printed-nonce": ("xray#1749", "warning reflected-evidence", "decoy echo"),
    "hash-sent-ready-made": ("afrog#191", "warning reflected-evidence", "decoy echo"),
    "markup-in-any-content-type": ("nt#677", "warning xss-without-context", "decoy echo-decoded"),
    "markup-in-any-status": ("nt#4635", "warning xss-without-context", "decoy same-site-redirect"),
    "host-anywhere-in-location": ("nt#7625", "warning unanchored-redirect", "decoy same-site-redirect"),
    "optional-scheme-in-location": ("nt#6815", "warning unanchored-redirect", "decoy relative-redirect"),
    "wildcard-across-fields": ("nt#14925", "warning wide-regex", "decoy minified-script"),
    "doubled-backslashes": ("nt#7171", "warning accidental-class", "test affected"),
    "fixed-time-threshold": ("nt#15954", "warning timing-without-baseline", "decoy slow-server"),
    "version-of-anything": ("nt#16752", "warning version-without-product", "decoy wordy-page"),
    "banner-despite-backports": ("nt#3084", "note version-from-banner"),
    "silence-as-proof": ("nt#15098", "warning absence-only", "decoy tcp-silent"),
    "pattern-in-plain-text": ("nt#16666", "warning regex-in-literal", "test affected"),
    "misspelt-status": ("nt#16668", "error unknown-name"),
    "lookahead": ("nt#16664", "error bad-regex"),
    "mismatched-quotes": ("nt#16171", "error unclosed-string"),
    "exact-json-spacing": ("nt#10119", "note exact-json-spacing", "test affected"),
    "content-type-required": ("nt#13519", "note needless-content-type", "test affected"),
    "wrong-step-in-condition": ("afrog#228", "error unknown-step"),
    "markup-in-headers": ("afrog#228", "warning wrong-part", "test affected"),
    "capture-never-shown": ("nt#16669", "warning unused-name"),
    "undeclared-side-effect": ("nt#11635", "warning undeclared-state-change"),
}


def objections(folder, name):
    """All that the checker, the lints, the decoys and the rule's own tests have against it."""
    analysis = analyse((HERE / folder / f"{name}.pql").read_bytes(), lint=True)
    found = {f"{diagnostic.severity} {diagnostic.code}" for diagnostic in analysis.diagnostics}
    results = [result for rule in analysis.rules for result in run_rule(rule, analysis.source)]
    return found | {f"{result.kind} {result.name}" for result in results if not result.passed}, analysis


@pytest.mark.parametrize("name", PITFALLS)
def test_the_faulty_rule_is_caught(name):
    _report, *expected = PITFALLS[name]
    found, _ = objections("faulty", name)
    assert set(expected) <= found


@pytest.mark.parametrize("name", PITFALLS)
def test_the_repaired_rule_is_clean_and_still_fires(name):
    found, analysis = objections("repaired", name)
    [rule] = analysis.rules
    assert found == set()
    assert any(test.fires for test in rule.tests)
    assert not rule.info.allow


@pytest.mark.parametrize("folder", ["faulty", "repaired"])
def test_every_file_is_listed(folder):
    assert {path.stem for path in (HERE / folder).iterdir()} == set(PITFALLS)
