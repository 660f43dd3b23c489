"""Spans that lie in another file, and second labels."""

import json

from policyql.diagnostics import Edit, Report
from policyql.diagnostics.ci_formats import sarif
from policyql.diagnostics.render import render
from policyql.source import Source, Span


def about_included_text():
    report = Report(Source("first\nuse here\n", "main.pql"))
    outer = report.sources.include(Source("outer", "outer.pql"), Span(6, 9))
    inner = report.sources.include(Source("\n\nsome fault", "inner.pql"), Span(0, 5).in_file(outer))
    span = Span(7, 12).in_file(inner)
    assert report.sources.text(span) == "fault"
    report.error("bad-value", span, "it is wrong", "mend it", Edit(span, "right"))
    [found] = report.diagnostics
    return found


def test_included_text_is_shown_at_its_use_and_where_it_is_written():
    found = about_included_text()
    assert found.fix is None
    assert render(found).splitlines() == [
        "error[bad-value]: it is wrong",
        " --> main.pql:2:1",
        "  |",
        "2 | use here",
        "  | ^^^",
        " ::: inner.pql:3:6",
        "  |",
        "3 | some fault",
        "  |      ----- written here",
        "  = help: mend it",
    ]


def test_programs_get_the_second_label():
    found = about_included_text()
    place = {"file": "inner.pql", "line": 3, "column": 6, "end_line": 3, "end_column": 11}
    assert found.to_json()["related"] == [{"message": "written here", **place}]
    [related] = json.loads(sarif([found], "1"))["runs"][0]["results"][0]["relatedLocations"]
    assert related["physicalLocation"]["artifactLocation"]["uri"] == "inner.pql"


def test_a_span_never_reaches_into_another_file():
    assert Span(1, 2).to(Span(5, 6).in_file(1)) == Span(1, 2)
