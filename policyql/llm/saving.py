"""What an accepted rule or a draft looks like as a file."""

import json
import re
from collections.abc import Collection, Sequence

from policyql.diagnostics import Report
from policyql.diagnostics.render import printable
from policyql.formatter import format_source
from policyql.llm.author import TaskState
from policyql.llm.hidden import spelt_out
from policyql.llm.review import review
from policyql.source import Source
from policyql.syntax import nodes, parse

# Not `.pql`, so that no command run on the folder picks a draft up.
DRAFT_SUFFIX = ".pql.draft"
_ID = re.compile(r"(?:\s++|#.*+)*+rule\s++([A-Za-z0-9]++(?:[-_][A-Za-z0-9]++)*+)(?![^\s{])")


def chosen_id(text: str) -> str:
    """The id that the model chose, if it is fit to name a file."""
    found = _ID.match(text)
    return found[1][:100].rstrip("-_") if found else "rule"


def file_text(work: TaskState, rule_id: str, targets: Sequence[str], allow: Collection[str]) -> str:
    """Laid out if it parses. A draft starts with comments that say what is wrong with it."""
    text = spelt_out((work.text or "").encode(errors="replace").decode())
    if work.status == "accepted":
        text = _with_waivers(text, targets, allow)
    if found := _ID.match(text):
        text = text[: found.start(1)] + rule_id + text[found.end(1) :]
    report = Report(Source(text))
    text = format_source(report.source, report) or text.rstrip("\n") + "\n"
    if work.status == "accepted":
        return text
    problems = work.verdict.problems[:10] if work.verdict else ()
    # These comments and the layout move every line.
    headings = [re.sub(r"^line \d+: ", "", problem.partition("\n")[0]) for problem in problems]
    lines = [f"DRAFT, not accepted: {work.reason}", *(f"- {heading}" for heading in headings)]
    return "".join(f"# {printable(line)}\n" for line in lines) + text


def _with_waivers(text: str, targets: Sequence[str], allow: Collection[str]) -> str:
    """Records each waiver that the rule needs, so that the file passes `check` and `test`."""
    needed = [name for name in sorted(allow) if not review(text, targets, set(allow) - {name}).ok]
    if not needed:
        return text
    report = Report(Source(text))
    [rule] = parse(report.source, report).rules
    end = next(
        item for item in rule.items if isinstance(item, nodes.Field) and item.name.text == "severity"
    ).span.end
    return f"{report.source.text[:end]}\nallow: {json.dumps(needed)}{report.source.text[end:]}"
