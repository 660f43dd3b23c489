"""The files of a rule: one PoC for each of its `ways_of`, each under a name of its own."""

import re
from collections import Counter
from collections.abc import Sequence

from policyql import ir
from policyql.analysis.ranges import beyond
from policyql.backends.target import Document
from policyql.backends.xray import habits, placeholders
from policyql.backends.xray.bare_evidence import refuse_unreadable, with_showable_evidence
from policyql.backends.xray.context import RuleState
from policyql.backends.xray.detail import file_stem
from policyql.backends.xray.expressions.regexp2 import Translator
from policyql.backends.xray.plans import Way, runs_in, ways_of
from policyql.backends.xray.poc import PocWriter
from policyql.backends.xray.refusal import UnsupportedError, refuse
from policyql.backends.xray.requests import unsupported_requests, unsupported_together
from policyql.backends.xray.work import OverworkError, WorkBudget
from policyql.diagnostics import Report
from policyql.functions.numbers import Range
from policyql.ir.walk import rule_expressions

# The most requests that the files of one rule may hold together, if there are several.
MAX_REQUESTS = 5000
# Half of 64 bits, so that an offset can be doubled.
_SAFE_INTS = Range(-(2**62), 2**62 - 1)
# How much of a finding's name goes into that of its file, which with the longest id stays under 255 bytes.
_NAME_LENGTH = 40


def lower_files(rule: ir.Rule, report: Report) -> dict[str, Document]:
    rule = with_showable_evidence(rule, report)
    if refuse_unreadable(rule, report):
        return {}
    for error in unsupported_requests(rule):
        refuse(report, error)
    for number in beyond(_SAFE_INTS, rule_expressions(rule), rule):
        message = "this number may pass 2^62, near which xray's arithmetic fails"
        refuse(report, UnsupportedError(number.span, message, "use smaller numbers, or compare them as text"))
    try:
        return _written(rule, _limited_ways(rule), report)
    except UnsupportedError as error:
        refuse(report, error)
    except OverworkError:
        message = "this rule grows too large when its patterns and captures are spelled out for xray"
        help = "use fewer named classes such as `\\pL` and shorter captures, or split the rule"
        refuse(report, UnsupportedError(rule.span, message, help))
    return {}


def lower_poc(rule: ir.Rule, report: Report) -> Document:
    """For a caller that takes one document for a rule."""
    first, *others = list(lower_files(rule, report).values()) or [{}]
    if others:
        message = f"xray needs {len(others) + 1} files for this rule"
        refuse(report, UnsupportedError(rule.span, message, "call the target's `lower_files`"))
    return first


def _written(rule: ir.Rule, ways: Sequence[Way], report: Report) -> dict[str, Document]:
    for way in ways:
        for error in unsupported_together([*(run.step for run in runs_in(way.plan)), *rule.cleanups]):
            refuse(report, error)
    habits.warn_of_root(rule, report)
    habits.warn_of_answers(rule, report)
    habits.warn_of_last_sends(rule, report)
    habits.warn_of_repeats(rule, ways, report)
    work = WorkBudget(_length(rule))
    shared = RuleState(report, work, Translator(work), placeholders.literal_placeholders(rule))
    files: dict[str, Document] = {}
    for stem, way in zip(_stems(rule, ways), ways, strict=True):
        document = PocWriter(rule, way, shared).document(f"poc-yaml-{stem}")
        # Bodies and descriptions are otherwise free, but each further file holds them again.
        work.spend(len(repr(document)) if files else 0)
        files[f"{stem}.yml"] = document
    return files


def _limited_ways(rule: ir.Rule) -> list[Way]:
    ways: list[Way] = []
    requests = 0
    for way in ways_of(rule):
        ways.append(way)
        requests += sum(len(run.step.loop.rows) if run.step.loop else 1 for run in runs_in(way.plan))
        if len(ways) > 1 and requests > MAX_REQUESTS:
            message = (
                f"xray needs a file for each finding, and these would hold over {MAX_REQUESTS:,} requests"
            )
            help = (
                "split the rule; in a `for each` of one step, `cookies: false` saves repeating earlier rows"
            )
            raise UnsupportedError(rule.span, message, help)
    return ways


def _stems(rule: ir.Rule, ways: Sequence[Way]) -> list[str]:
    """Such as `headers--no-csp`, and `backups--2` where several share a name. No rule's id has `--`."""
    stems = [file_stem(rule) + (f"--{_slug(way.finding.name)}" if way.finding else "") for way in ways]
    totals, seen = Counter(stems), Counter[str]()
    numbered = []
    for stem in stems:
        seen[stem] += 1
        numbered.append(f"{stem}--{seen[stem]}" if totals[stem] > 1 else stem)
    return numbered


def _slug(name: str) -> str:
    """Never a bare number, which would clash with those of the finding that has no name."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:_NAME_LENGTH].strip("-")
    return slug if slug and not slug.isdigit() else f"finding-{slug}".strip("-")


def _length(rule: ir.Rule) -> int:
    """About how many characters the rule was written in."""
    ends = (each.span.end for each in rule_expressions(rule) if each.span.file == rule.span.file)
    return max(ends, default=0) - rule.span.start
