"""Results as JUnit XML, which CI systems display."""

from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import printable
from policyql.testing.results import Result


class Suite(NamedTuple):
    """One file. An error in it is a case of its own, so that a rule which does not compile is not green."""

    file: str
    results: Sequence[Result]
    diagnostics: Sequence[Diagnostic]


def junit_xml(suites: Sequence[Suite]) -> str:
    """ASCII, and well-formed whatever the names and traces hold."""
    root = ElementTree.Element("testsuites", name="policyql")
    for file, results, diagnostics in suites:
        suite = _add(root, "testsuite", name=file)
        for found in diagnostics:
            if found.severity == "error":
                name = f"{found.code} at {found.line}:{found.column}"
                case = _add(suite, "testcase", classname=file, name=name, file=file)
                _add(case, "error", [str(found), found.help], message=found.message)
        for result in results:
            name = result.name if result.kind == "test" else f"decoy {result.name}"
            case = _add(suite, "testcase", classname=result.rule, name=name, file=result.file or file)
            if not result.passed:
                _add(case, "skipped" if result.skipped else "failure", result.trace, message=result.reason)
        _count(suite)
    _count(root)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _add(
    parent: ElementTree.Element, tag: str, lines: Sequence[str] = (), **fields: str
) -> ElementTree.Element:
    child = ElementTree.SubElement(parent, tag, {name: printable(text) for name, text in fields.items()})
    child.text = "\n".join(map(printable, lines)) or None
    return child


def _count(element: ElementTree.Element) -> None:
    for name, tag in {
        "tests": "testcase",
        "failures": "failure",
        "errors": "error",
        "skipped": "skipped",
    }.items():
        element.set(name, str(sum(1 for _ in element.iter(tag))))
