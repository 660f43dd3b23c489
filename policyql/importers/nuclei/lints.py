"""Lints on how a template is written. `unknown-part` comes up while its names are resolved."""

from collections.abc import Sequence

from policyql.diagnostics import Report
from policyql.importers.nuclei.blocks import REQUEST_KEYS, RequestBlock
from policyql.importers.nuclei.matchers import ITEM_KEYS
from policyql.importers.yaml.document import YamlMapping

# A name of this length is as telling as a phrase.
_LONG_WORD = 24


def lint_template(blocks: Sequence[RequestBlock], has_flow: bool, report: Report) -> None:
    for index, block in enumerate(blocks):
        _lint_conditions(block, report)
        if not block.matchers:
            # A block with several requests can feed its own later ones.
            first_user = index + 1 if len(block.requests) == 1 else index
            _lint_feeding_extractors(block, blocks[first_user:], report)
        elif not has_flow:
            _lint_ungated(block, blocks[index + 1 :], report)


def _lint_feeding_extractors(block: RequestBlock, later: Sequence[RequestBlock], report: Report) -> None:
    for extractor in block.extractors:
        placeholder = "{{" + extractor.text("name") + "}}"
        if not extractor.flag("internal") and any(
            each.mentions(placeholder, *REQUEST_KEYS) for each in later
        ):
            message = "this extractor prepares a later request, but it reports a finding by itself"
            report.warning("setup-step-reports", extractor.span_of("name"), message, "add `internal: true`")


def _lint_ungated(block: RequestBlock, later: Sequence[RequestBlock], report: Report) -> None:
    if block.reports and later and any("name" not in matcher for matcher in block.matchers):
        message = "without a `flow`, this block reports a finding by itself, whatever the next one finds"
        help = (
            "if it only sets up the next, write `flow: http(1) && http(2)` and mark its matchers "
            "`internal: true`; if either block is enough, write `flow: http(1) || http(2)`"
        )
        report.warning("setup-step-reports", block.written.span_of("matchers"), message, help)


def _lint_conditions(block: RequestBlock, report: Report) -> None:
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
        if (count := len(matcher.listed(key))) > 1 and not _is_safe_choice(matcher):
            message = f"any one of these {count} items is enough for the matcher"
            help = "add `condition: and`, or `condition: or` if that is meant"
            report.warning("unstated-or", matcher.span_of(key), message, help)


def _is_safe_choice(matcher: YamlMapping) -> bool:
    """Whether `or` does no harm: a callback has one protocol, and one long, unusual text needs no second."""
    if matcher.text("type") != "word":
        return False
    if matcher.text("part") == "interactsh_protocol":
        return True
    from policyql.lints.specificity import ENOUGH, weight_of

    words = [word.text for word in matcher.scalars("words")]
    return all(
        (len(word.split()) > 1 or len(word) >= _LONG_WORD) and weight_of(word.encode()) >= ENOUGH
        for word in words
    )
