"""The lint on what a template leaves unsaid. Its other lints come up while it is translated."""

from collections.abc import Iterable

from policyql.diagnostics import Report
from policyql.importers.nuclei.blocks import Block
from policyql.importers.nuclei.matchers import ITEM_KEYS


def lint_conditions(blocks: Iterable[Block], report: Report) -> None:
    for block in blocks:
        # Named matchers are meant as separate findings.
        unnamed = [matcher for matcher in block.matchers if "name" not in matcher]
        if len(block.matchers) > 1 and unnamed and "matchers-condition" not in block.written:
            message = f"any one of these {len(block.matchers)} matchers is enough for a finding"
            help = "add `matchers-condition: and`, or `matchers-condition: or` if that is meant"
            report.warning("unstated-or", block.written.span_of("matchers"), message, help)
        for matcher in block.matchers:
            key = ITEM_KEYS.get(matcher.text("type"), "")
            if key in ("status", "size") or "condition" in matcher or matcher.flag("negative"):
                continue
            if (count := len(matcher.listed(key))) > 1:
                message = f"any one of these {count} items is enough for the matcher"
                help = "add `condition: and`, or `condition: or` if that is meant"
                report.warning("unstated-or", matcher.span_of(key), message, help)
