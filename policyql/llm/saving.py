"""What an accepted rule or a draft looks like as a file."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from policyql.diagnostics import Report
from policyql.diagnostics.render import printable
from policyql.formatter import format_source
from policyql.formatter.escapes import escape_quoted
from policyql.llm.grants import NO_GRANTS, Grants
from policyql.llm.guide import Targets
from policyql.llm.hidden import spelt_out
from policyql.llm.review import MOST_CHARACTERS, Review, allowed_names, review, used_path
from policyql.source import Source, Span
from policyql.syntax import nodes, parse

if TYPE_CHECKING:
    from policyql.llm.author import TaskState

# Not `.pql`, so that no command run on the folder picks a draft up.
DRAFT_SUFFIX = ".pql.draft"
_ID = re.compile(r"[A-Za-z0-9]++(?:[-_][A-Za-z0-9]++)*+(?![^\s{])")
# Spelling a character out makes it up to ten times as long.
_MOST_PARSED = 10 * MOST_CHARACTERS
_HEADING = re.compile(r"(?m)^[ \t]*+rule\s++")


def chosen_id(text: str) -> str:
    """The id that the model chose, if it is fit to name a file."""
    span = _id_span(text := Source(text).text)
    return text[span.start : span.end][:100].rstrip("-_") if span else "rule"


def _id_span(text: str) -> Span | None:
    """Definitions may stand before the rule, and a draft may not parse."""
    rules = _tree(text).rules
    heading = _HEADING.search(text)
    start = rules[0].id.span.start if rules else heading and heading.end()
    found = _ID.match(text, start) if start else None
    return Span(*found.span()) if found else None


def _tree(text: str) -> nodes.File:
    """Empty for a text that is too long to have been accepted."""
    if len(text) > _MOST_PARSED:
        return nodes.File(())
    report = Report(Source(text))
    return parse(report.source, report)


def file_text(
    work: TaskState,
    rule_id: str,
    targets: Sequence[str],
    allow: Collection[str],
    grants: Grants = NO_GRANTS,
    folder: Path = Path(),
) -> str:
    """The text for a file in `folder`, laid out if it parses. A draft starts with what is wrong with it."""
    text = Source(spelt_out((work.text or "").encode(errors="replace").decode())).text
    if work.status == "accepted":
        completed = spelt_out(work.verdict.rule) if work.verdict and work.verdict.rule else text
        text = _with_waivers(completed, _needed_waivers(text, targets, allow, grants))
    text = _with_libraries_from(folder, text, grants)
    if span := _id_span(text):
        text = text[: span.start] + rule_id + text[span.end :]
    text = _laid_out(text)
    if work.status == "accepted":
        return text
    problems = work.verdict.problems[:10] if work.verdict else ()
    # These comments and the layout move every line.
    headings = [re.sub(r"^line \d+: ", "", problem.partition("\n")[0]) for problem in problems]
    lines = [f"DRAFT, not accepted: {work.reason}", *(f"- {heading}" for heading in headings)]
    return "".join(f"# {printable(line)}\n" for line in lines) + text


def accepted_text(text: str, verdict: Review, target: Targets, allow: Collection[str], grants: Grants) -> str:
    """An accepted rule for a caller that saves it itself. It is laid out only if something was added."""
    completed = _with_waivers(spelt_out(verdict.rule), _needed_waivers(text, target, allow, grants))
    return text if completed == text else _laid_out(completed)


def _laid_out(text: str) -> str:
    report = Report(Source(text))
    return format_source(report.source, report) or text.rstrip("\n") + "\n"


def _needed_waivers(text: str, target: Targets, allow: Collection[str], grants: Grants) -> list[str]:
    allowed = allowed_names(allow)
    return [name for name in sorted(allowed) if not review(text, target, allowed - {name}, grants).ok]


def _with_waivers(text: str, needed: Sequence[str]) -> str:
    """Records each waiver that the rule needs, so that the file passes `check` and `test`."""
    if not needed:
        return text
    [rule] = _tree(text).rules
    severities = (
        item for item in rule.items if isinstance(item, nodes.Field) and item.name.text == "severity"
    )
    # The severity may come from a definition.
    end = next(severities, rule.items[0]).span.end
    return f"{text[:end]}\nallow: {json.dumps(needed)}{text[end:]}"


def _with_libraries_from(folder: Path, text: str, grants: Grants) -> str:
    """A model names a library as the prompt does, but a file's `use` starts at that file's folder."""
    paths = {library.name: library.path_from(folder) for library in grants.libraries}
    for use in reversed(_tree(text).definitions if paths else ()):
        if isinstance(use, nodes.Use) and (path := paths.get(used_path(use) or "")):
            start, end = use.path.span
            text = f'{text[:start]}"{escape_quoted(path.encode())}"{text[end:]}'
    return text
