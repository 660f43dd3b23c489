"""Moves a template's tests into the rule that it is imported as, so that a migration keeps them.

The tests are copied as text, so their comments stay. Their definitions go above the rule, with each path
written from the rule's folder. A `file()` becomes its content, since a rule reads only in its own folder.
"""

import os
import posixpath
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import dedent

from policyql.cli.companions import Companion
from policyql.cli.files import InputFile
from policyql.diagnostics import Diagnostic, Report, quoted
from policyql.formatter import format_source, string_literal
from policyql.pipeline import analyse
from policyql.semantics.allowing import allowed_by
from policyql.source import NOWHERE, Source, Span
from policyql.syntax import nodes, parse

_HELP = "repair the tests, or move them out of the way to import the template without them"


def carry_tests(
    rule_text: str, companions: Sequence[Companion], destination: Path
) -> tuple[str, list[Diagnostic]]:
    """The rule with the tests in it, as a file at `destination`. After an error the text is of no use."""
    if faults := [found for each in companions for found in _errors_in(each)]:
        return rule_text, faults
    try:
        text = _spliced(rule_text, companions, destination.parent)
    except OSError as error:
        return rule_text, [_fault(companions[0], str(error))]
    report = Report(Source(text, str(destination)))
    formatted = format_source(report.source, report) or text
    # Libraries are read by the right of the file of tests: the output folder may not be a project yet.
    moved = analyse(formatted, str(destination), loader=companions[0].file.load)
    if errors := [found.message for found in moved.diagnostics if found.severity == "error"]:
        return rule_text, [_fault(companions[0], errors[0])]
    [before], [after] = analyse(rule_text).rules, moved.rules
    if (before.lets, before.condition) != (after.lets, after.condition):
        return rule_text, [
            _fault(companions[0], "one of their definitions hides a built-in that the rule uses")
        ]
    return formatted, []


def _errors_in(companion: Companion) -> list[Diagnostic]:
    file = companion.file
    analysis = analyse(companion.source.text, file.name, read_word_list=file.read_word_list, loader=file.load)
    return [found for found in analysis.diagnostics if found.severity == "error"]


def _spliced(rule_text: str, companions: Sequence[Companion], folder: Path) -> str:
    source = Source(rule_text)
    [rule] = parse(source, Report(source)).rules
    owners: list[nodes.Rule | nodes.Tests] = [rule, *(block for each in companions for block in each.blocks)]
    allowed = sorted(name for owner in owners for name in allowed_by(owner) if isinstance(name, bytes))
    fields = [item for item in rule.items if isinstance(item, nodes.Field) and item.name.text != "condition"]
    edits = [(field.span, "") for field in _allow_fields(rule)]
    if allowed:
        end = fields[-1].span.end
        edits.append((Span(end, end), f"\nallow: [{', '.join(map(string_literal, dict.fromkeys(allowed)))}]"))
    own = _edited(source, Span(0, rule.span.end - len("}")), edits)
    above, inside = zip(*(_parts(each, folder) for each in companions), strict=True)
    return "\n".join([*dict.fromkeys(above), own, *inside, "}\n"]).lstrip()


def _parts(companion: Companion, folder: Path) -> tuple[str, str]:
    """The text that goes above the rule, and the text that goes into it."""
    source, tree = companion.source, companion.tree
    edits = list(_moved_paths(companion, folder))
    above, inside, end = [], [], 0
    for item in tree.items:
        # Each item takes the comments above it along.
        leading, end = Span(end, item.span.start), item.span.end
        if not isinstance(item, nodes.Tests):
            above.append(_edited(source, leading.to(item.span), edits))
        elif any(item is block for block in companion.blocks):
            opening = source.text.index("{", item.path.span.end) + len("{")
            own_edits = edits + [(field.span, "") for field in _allow_fields(item)]
            body = _edited(source, Span(opening, item.span.end - len("}")), own_edits)
            inside += [dedent(source[leading]).strip(), body.strip()]
    return "".join(above) + "\n", "\n".join([*inside, source.text[end:].strip()])


def _allow_fields(owner: nodes.Rule | nodes.Tests) -> list[nodes.Field]:
    return [item for item in owner.items if isinstance(item, nodes.Field) and item.name.text == "allow"]


def _moved_paths(companion: Companion, folder: Path) -> Iterator[tuple[Span, str]]:
    file = companion.file
    if file.folder.resolve() == folder.resolve():
        return
    for node in companion.tree.walk():
        match node:
            case nodes.Use(nodes.Text((bytes(path),)) as text) | nodes.Call(
                nodes.Name("lines"), (nodes.Text((bytes(path),)) as text,)
            ):
                moved = Path(os.path.relpath(file.folder / os.fsdecode(path), folder)).as_posix()
                yield text.span, string_literal(os.fsencode(posixpath.normpath(moved)))
            case nodes.Call(nodes.Name("file"), (nodes.Text((bytes(path),)),)):
                yield node.span, string_literal(_content(file, os.fsdecode(path)))
            case nodes.Call(nodes.Name("file" | "lines" as function)):
                raise OSError(f"the path in a `{function}(…)` is computed, so it cannot be moved")


def _content(file: InputFile, name: str) -> bytes:
    try:
        return file.read_beside(name)
    except OSError as error:
        raise OSError(f"cannot read {quoted(name)}: {(error.strerror or str(error)).lower()}") from None


def _edited(source: Source, whole: Span, edits: Sequence[tuple[Span, str]]) -> str:
    """A part of the text, with the edits that lie in it."""
    pieces, position = [], whole.start
    for span, text in sorted(edits):
        if position <= span.start and span.end <= whole.end:
            pieces += [source.text[position : span.start], text]
            position = span.end
    return "".join(pieces) + source.text[position : whole.end]


def _fault(companion: Companion, reason: str) -> Diagnostic:
    report = Report(companion.source)
    span = companion.blocks[0].path.span if companion.blocks else NOWHERE
    report.error("bad-tests", span, f"these tests cannot be moved into the imported rule: {reason}", _HELP)
    return report.diagnostics[0]
