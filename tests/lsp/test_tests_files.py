"""The editor on a file of tests for YAML. `‸` marks the cursor."""

import pytest

from policyql.lsp.completion import complete
from policyql.lsp.documents import Document
from policyql.lsp.files import ProjectFiles
from policyql.lsp.navigation import definitions, hover, symbols
from policyql.settings import Settings
from tests.cli.test_template_tests import TEMPLATE, TESTS


@pytest.fixture
def at(tmp_path):
    (tmp_path / "acme.yaml").write_text(TEMPLATE)

    def open_at(marked):
        path = tmp_path / "acme.tests.pql"
        files = ProjectFiles(path, list, "utf-16")
        return Document(
            marked.replace("‸", ""), "utf-16", path.as_uri(), path.as_posix(), files
        ), marked.find("‸")

    return open_at


def test_diagnostics_follow_the_template(at, tmp_path):
    document, _ = at(TESTS)
    assert document.diagnostics(Settings()) == []
    (tmp_path / "acme.yaml").write_text(TEMPLATE.replace("name: release", "name: build"))
    assert [(found.code, found.line) for found in document.diagnostics(Settings())] == [("unknown-name", 13)]


def test_the_path_leads_to_the_template(at, tmp_path):
    [(home, _)] = definitions(*at('tests "ac‸me.yaml" {}'))
    assert home.uri == (tmp_path / "acme.yaml").as_uri()
    assert "stays YAML" in hover(*at('te‸sts "acme.yaml" {}'))[1]


def test_the_tests_are_symbols_of_their_block(at):
    document, _ = at(TESTS)
    block = symbols(document.outline.file, document.positions)[-1]
    assert (block.name, [each.name for each in block.children][:2]) == ("acme.yaml", ["public", "locked"])


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        ("‸", "tests", "test"),
        ('tests "acme.yaml" { ‸', "allow", "severity"),
        ('tests "acme.yaml" { test "a" fires { ‸', "on", "http"),
        ('tests "acme.yaml" { test "a" fires { otherwise { body: ‸', "request_body", "status"),
        ('define page() {}\ntests "acme.yaml" { test "a" fires { run ‸', "page", "on"),
    ],
)
def test_completion(at, text, present, absent):
    labels = [proposal.label for proposal in complete(*at(text))[1]]
    assert (present in labels, absent in labels) == (True, False)
