"""The tables of the manual that come from the code. `python -m tests.docs.tables` rewrites them."""

import re
from itertools import groupby

from policyql import limits
from policyql.backends import load_target
from policyql.diagnostics.catalog import entries
from policyql.functions import steps
from policyql.functions.table import BUILTINS
from policyql.syntax import vocabulary
from tests.support import ROOT

AREAS = {
    "syntax": "Files and syntax",
    "semantics": "The checker",
    "lints": "Lints",
    "nuclei": "The nuclei target",
    "xray": "The xray target",
    "answers": "How the scanners read an answer",
    "testing": "Testing",
    "decoys": "Decoys",
    "importing": "Importing",
}


def table(header, rows):
    def line(cells):
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def fields(declared):
    return table(("Field", "Meaning"), [(f"`{name}:`", meaning) for name, meaning in declared.items()])


def builtins():
    rows = [
        (group.capitalize() if position == 0 else "", f"`{builtin.signature}`", builtin.help)
        for group, members in groupby(BUILTINS.values(), lambda builtin: builtin.group)
        for position, builtin in enumerate(members)
    ]
    return table(("Group", "Built-in", "Value"), rows)


def size_limits():
    rows = [
        ("File size", f"{limits.FILE_BYTES // limits.MIB} MiB"),
        ("Nesting of an expression", f"{limits.NESTING} levels"),
        ("Values of one `for`", f"{limits.LOOP_VALUES:,}"),
        ("Items of a captured list that a `for` walks; the rest are left out", f"{limits.WALKED_ITEMS}"),
        ("Findings of one rule", f"{limits.FINDINGS:,}"),
        (
            "Blocks within blocks, counting each `run`; libraries that use libraries",
            f"{limits.BLOCK_NESTING} levels",
        ),
        ("What definitions put into one rule", f"{limits.EXPANDED_NODES:,} nodes"),
        (
            "Libraries and word lists that one file brings in",
            f"{limits.LOADED_FILES} files, of {limits.FILE_BYTES // limits.MIB} MiB in all",
        ),
        ("One constant, after folding", f"{limits.CONSTANT_BYTES // limits.MIB} MiB"),
        (
            "A rule's constants, counting each use and attempt",
            f"{limits.RULE_CONSTANT_BYTES // limits.MIB} MiB",
        ),
        (
            "Text in the output, beyond that of the rule; an escaped byte counts as 8",
            f"{limits.EXPANSION_BYTES // limits.MIB} MiB",
        ),
        ("Length of a `random_string`", f"{limits.RANDOM_STRING_LENGTH:,}"),
    ]
    return table(("Limit", "Value"), rows)


def targets():
    known = [load_target("nuclei"), load_target("xray")]

    def support(target, construct):
        if construct in target.lacking():
            return f"**No**: {target.lacking()[construct]}"
        return f"In part: {target.limited[construct]}" if construct in target.limited else "Yes"

    constructs = sorted({construct for target in known for construct in (*target.lacking(), *target.limited)})
    rows = [(f"`{construct}`", *(support(target, construct) for target in known)) for construct in constructs]
    return table(("Construct", *(target.name for target in known)), rows)


def diagnostics():
    sections = []
    for area in dict.fromkeys([*AREAS, *(entry.area for entry in entries().values())]):
        rows = [(f"`{e.code}`", e.kind, e.summary) for e in entries().values() if e.area == area]
        sections.append(
            f"## {AREAS.get(area, area.capitalize())}\n\n{table(('Code', 'Kind', 'Meaning'), rows)}"
        )
    return "\n\n".join(sections)


TABLES = {
    "rule-fields": lambda: fields(vocabulary.RULE_FIELDS),
    "http-fields": lambda: fields(steps.HTTP.fields),
    "tcp-fields": lambda: fields(steps.TCP.fields),
    "tls-fields": lambda: fields(steps.TLS.fields),
    "reply-fields": lambda: fields(vocabulary.REPLY_FIELDS),
    "builtins": builtins,
    "limits": size_limits,
    "targets": targets,
    "diagnostics": diagnostics,
}


def refreshed(text):
    return re.sub(
        r"(?s)<!-- generated: (\S+) -->\n.*?<!-- end -->",
        lambda match: f"<!-- generated: {match[1]} -->\n\n{TABLES[match[1]]()}\n\n<!-- end -->",
        text,
    )


if __name__ == "__main__":
    for page in (ROOT / "docs").glob("*.md"):
        if (text := page.read_text(encoding="utf-8")) != refreshed(text):
            page.write_text(refreshed(text), encoding="utf-8")
