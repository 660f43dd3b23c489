"""Turns a run into a test, and puts a product's tests and `tested-on` into a rule's file."""

import re
from collections.abc import Mapping
from pathlib import Path

from lab.address import Address
from lab.errors import LabError
from lab.library import PATHS, analysed, analysis_of
from lab.proofs import Recorded, recorded_in, tested_on
from lab.sources import CACHE
from policyql.diagnostics import Report
from policyql.evaluator import Outcome, Scan
from policyql.formatter import format_source
from policyql.pipeline import Analysis
from policyql.project import loader_for
from policyql.source import Source
from policyql.syntax import nodes
from policyql.testing.playing import play
from policyql.testing.records.recording import RuleFile, record
from policyql.testing.records.reduction import NeedsRealText
from policyql.testing.records.rehearsal import detailed_course

LONGEST_RECORDING = 4000
_TESTED_ON = re.compile(r'("tested-on":\s*)"[^"]*"')


def test_block(rule: str, outcome: Outcome, address: Address, folder: Path, recorded: Recorded) -> str:
    """Only what the clauses need of the answers, or if they need the real text, all of it, masked."""
    analysis, path = analysis_of(rule), PATHS[rule]
    run = analysis.rules[0], analysis.tree.rules[0], outcome, Scan(address.url)
    file = RuleFile(analysis.tree.definitions, str(path), loader_for(path))
    try:
        block, replayed = record(*run, whole=False, file=file)
    except NeedsRealText:
        block, replayed = record(*run, whole=True, file=file)
    if replayed is None:
        raise LabError(f"the recording does not replay the run:\n{block[:LONGEST_RECORDING]}")
    if len(block) > LONGEST_RECORDING:
        raise LabError(f"the recording has {len(block)} characters; make the clauses need less of the answer")
    if any(str(private) in block for private in (folder, CACHE)):
        raise LabError(f"the recording holds a path of this machine:\n{block}")
    return re.sub(r'test "[^"]*"', lambda _: f'test "{recorded.test_name}"', block, count=1)


def with_recordings(path: Path, text: str, product: str, blocks: Mapping[Recorded, str]) -> str:
    """The rule with `blocks` in place of the product's earlier recordings. Recordings come last, by name."""
    analysis = analysed(path, text)
    written, earlier = _without_recordings(analysis)
    others = {head: block for head, block in earlier.items() if head.product != product}
    new = _assembled(path, written, {**others, **blocks})
    # A salt or a counter gives other look-alikes in each run. That alone is no reason to change the file.
    before, after = _outlines(analysis), _outlines(analysed(path, new))
    steady = {head: earlier[head] for head in blocks if before.get(head) == after[head]}
    return _assembled(path, written, {**others, **blocks, **steady})


def _without_recordings(analysis: Analysis) -> tuple[str, dict[Recorded, str]]:
    """The file's text up to the rule's closing brace, and the blocks that were cut from it."""
    [rule], [tree] = analysis.rules, analysis.tree.rules
    heads = {test.name: recorded_in(test) for test in rule.tests}
    text, blocks = analysis.source.text[: tree.span.end - 1], {}
    if analysis.source.text[tree.span.end :].strip():
        raise LabError(f"{rule.id} must be the last thing in its file")
    for start, end in reversed([item.span for item in tree.items if isinstance(item, nodes.Test)]):
        if head := heads.get(text[start:end].split('"')[1]):
            blocks[head] = text[start:end]
            text = text[:start].rstrip() + text[end:]
    return text, blocks


def _assembled(path: Path, written: str, blocks: Mapping[Recorded, str]) -> str:
    written, claims = _TESTED_ON.subn(lambda found: f'{found[1]}"{tested_on(blocks)}"', written, count=1)
    if not claims:
        raise LabError(f'{path.name} needs `metadata: {{ "tested-on": "" }}`, which the lab fills in')
    tests = "".join(f"  {blocks[head].strip()}\n" for head in sorted(blocks))
    source = Source(f"{written.rstrip()}\n{tests}}}\n", path.name)
    formatted = format_source(source, Report(source))
    if formatted is None:
        raise LabError(f"{path.name} cannot be formatted with its recordings")
    return formatted


def _outlines(analysis: Analysis) -> dict[Recorded, object]:
    """For each recording, all but its look-alikes: the paths, the statuses, and how each clause ends."""
    [rule] = analysis.rules
    outlines: dict[Recorded, object] = {}
    for test in rule.tests:
        if head := recorded_in(test):
            played = play(rule, test, None)
            replies = [(reply.kind, reply.method, reply.path, reply.status) for reply in test.replies]
            outlines[head] = played.passed, len(test.expects), replies, detailed_course(played.outcome)
    return outlines


def save(rule: str, product: str, blocks: Mapping[Recorded, str], dry_run: bool) -> bool:
    """Says whether the rule's file was out of date."""
    path = PATHS[rule]
    text = path.read_text(encoding="utf-8")
    current = with_recordings(path, text, product, blocks)
    if current != text and not dry_run:
        draft = path.with_suffix(".draft")
        draft.write_text(current, encoding="utf-8")
        draft.replace(path)
    return current != text
