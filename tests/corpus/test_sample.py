"""A seeded sample of the public corpus, through every part of the benchmark."""

import pytest

from benchmarks.corpus.entries import SCANNERS, find_entries
from benchmarks.corpus.equivalence import compare_imports, equivalence_figures
from benchmarks.corpus.figures import rejections
from benchmarks.corpus.survey import survey
from tests.support import CORPUS, needs

SEED = 1


def sample(scanner, size):
    return [entry for entry in find_entries(needs(CORPUS / scanner), size, SEED) if entry.scanner == scanner]


@pytest.mark.parametrize(("scanner", "imports", "converts"), [("nuclei", 0.92, 0.70), ("xray", 0.98, 0.90)])
def test_files_import_convert_and_pass_the_decoys(scanner, imports, converts):
    surveys = [survey(("convert", "decoys"), entry) for entry in sample(scanner, 200)]
    assert len(surveys) == 200
    assert [each.crash for each in surveys if each.crash] == []
    assert sum(each.imported for each in surveys) >= imports * len(surveys)
    assert rejections(surveys) == {}
    assert sum(bool(each.converted) for each in surveys) >= converts * len(surveys)
    if scanner == "nuclei":
        judged = [each for each in surveys if each.above_info]
        fooled = [each.entry.name for each in judged if each.fooled_by]
        assert len(judged) > 100
        assert len(fooled) <= 0.02 * len(judged), fooled


@pytest.mark.parametrize("scanner", SCANNERS)
def test_imports_do_what_their_originals_do(scanner):
    compared = compare_imports(sample(scanner, 50), SEED)
    report = "\n".join(equivalence_figures(compared, details=True))
    assert not any(each.surprises for each in compared), report
    assert sum(all(each.result.counts) for each in compared) >= 40, report
