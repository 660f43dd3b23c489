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
from policyql.project import loader_for
from policyql.source import Source
from policyql.syntax import nodes
from policyql.testing.records.recording import RuleFile, record
from policyql.testing.records.reduction import NeedsRealText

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
    text, [rule], [written] = analysis.source.text, analysis.rules, analysis.tree.rules
    spans = [item.span for item in written.items if isinstance(item, nodes.Test)]
    heads = {test.name: head for test in rule.tests if (head := recorded_in(test))}
    earlier = {}
    closing_brace = written.span.end - 1
    before, after = text[:closing_brace], text[closing_brace:]
    for span in reversed(spans):
        block = text[span.start : span.end]
        if head := heads.get(block.split('"')[1]):
            earlier[head] = block
            before = before[: span.start].rstrip() + before[span.end :]
    kept = {head: block for head, block in earlier.items() if head.product != product}
    kept |= {head: _steadier(earlier.get(head, ""), block) for head, block in blocks.items()}
    before, claims = _TESTED_ON.subn(lambda found: f'{found[1]}"{tested_on(kept)}"', before, count=1)
    if not claims:
        raise LabError(f'{path.name} needs `metadata: {{ "tested-on": "" }}`, which the lab fills in')
    tests = "".join(f"  {kept[head].strip()}\n" for head in sorted(kept))
    source = Source(f"{before.rstrip()}\n{tests}{after}", path.name)
    formatted = format_source(source, Report(source))
    if formatted is None:
        raise LabError(f"{path.name} cannot be formatted with its recordings")
    return formatted


def _steadier(earlier: str, new: str) -> str:
    """A look-alike is as long as the real text, which may differ in each run. That alone is no change."""

    def outline(block: str) -> str:
        return re.sub(r"(?<![0-9])1+(?![0-9])|[xXaA]+", "x", "".join(block.split()))

    return earlier if outline(earlier) == outline(new) else new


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
