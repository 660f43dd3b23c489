"""Bare evidence that xray cannot show is cut down, unless the verdict needs it."""

import pytest

from policyql.pipeline import analyse

EVERY = "extract_all(body, `v([0-9]+)`)"
MAYBE_EMPTY = "extract_all(body, `v([0-9]*)`)"


def compiled(clauses, report="report bare(x)"):
    rule = (
        f'rule a {{ name: "A" severity: info http a {{ GET "/" match status == 200 {clauses} }} {report} }}'
    )
    analysis = analyse(rule, targets=["xray"])
    return [output.text for output in analysis.outputs], {each.code for each in analysis.diagnostics}


@pytest.mark.parametrize(
    ("clauses", "report"),
    [
        (f"capture x = {EVERY}", "report bare(x)"),
        (f"capture x? = {MAYBE_EMPTY}", "report bare(x)"),
        (f'finding release {{ capture x = {MAYBE_EMPTY} report bare(x) }} finding "" {{}}', ""),
    ],
)
def test_a_list_shows_its_first_item(clauses, report):
    files, codes = compiled(clauses, report)
    assert codes == {"xray-partial-evidence"}
    assert (files, set()) == compiled(clauses.replace("extract_all", "extract"), report)


def test_optional_json_is_left_out():
    assert compiled('capture x? = json(".a")') == (compiled("", "")[0], {"xray-partial-evidence"})


@pytest.mark.parametrize(
    ("clauses", "report"),
    [
        (f"capture x = {EVERY}", "report x"),
        (f"capture x = {MAYBE_EMPTY}", "report bare(x)"),
        (f"capture x = {EVERY} match count(x) > 1", "report bare(x)"),
        (f"finding release {{ capture x = {MAYBE_EMPTY} report bare(x) }}", ""),
        ('capture x = json(".a")', "report bare(x)"),
        ('capture x? = json(".a") match x != "b"', "report bare(x)"),
    ],
)
def test_a_value_that_counts_for_more_is_refused(clauses, report):
    assert compiled(clauses, report) == ([], {"xray-unsupported"})
