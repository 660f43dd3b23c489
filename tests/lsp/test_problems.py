"""The compiler's diagnostics in the protocol's terms."""

from policyql.lsp.documents import Document
from policyql.lsp.problems import to_protocol
from policyql.settings import Settings


def test_a_second_label_becomes_related_information() -> None:
    document = Document('rule r {\n  let a = "x"\n  let a = "y"\n}\n', "utf-16", "file:///r.pql")
    [found] = [each for each in document.diagnostics(Settings()) if each.code == "duplicate-name"]
    [related] = to_protocol(found, document).related_information
    start = related.location.range.start
    assert (related.location.uri, start.line, start.character) == ("file:///r.pql", 1, 6)
    assert related.message == "first defined here"
