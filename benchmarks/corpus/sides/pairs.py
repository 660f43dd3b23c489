"""An original and its recompiled import, made ready to run."""

import re
from typing import Any, NamedTuple

import yaml

from benchmarks.corpus.entries import Entry, Imported, RefusedError, refuse_on_error
from benchmarks.corpus.sides.confinement import needs_base_path, why_not_run
from benchmarks.corpus.sides.pinning import UnpinnedError, pin, with_lists_inline
from policyql import ir
from policyql.backends import load_target
from policyql.comparison.words import Word, blocks_of, values_of, words_of
from policyql.diagnostics import Report
from policyql.importers.rules.naming import legal_name
from policyql.pipeline import emit
from policyql.source import Source

MOST_REQUESTS = 40


class LeftOutError(Exception):
    """The text is the reason."""


class Pair(NamedTuple):
    name: str
    scanner: str
    original: str
    recompiled: list[str]
    rule: ir.Rule
    words: list[Word]
    values: list[Word]
    # What the import said that it changed.
    notes: list[str]
    # The operator's inputs, under the rule's names and under the original's.
    inputs: dict[str, bytes]
    original_inputs: dict[str, bytes]
    base: str


def make_pair(entry: Entry, imported: Imported, seed: int) -> Pair:
    if len(imported.rules) != 1:
        raise LeftOutError("holds several rules")
    try:
        original, rule = pin(entry.text, entry.scanner, imported.rules[0], imported.placed_rules[0], seed)
    except UnpinnedError:
        raise LeftOutError("has a random value that cannot be pinned") from None
    if sum(len(step.loop.rows) if step.loop else 1 for step in rule.steps) > MOST_REQUESTS:
        raise LeftOutError(f"sends more than {MOST_REQUESTS} requests")
    original = with_lists_inline(original, _word_lists(entry, _load(original)))
    document = _load(original)
    if reason := why_not_run(document):
        raise LeftOutError(reason)
    if any(sum("read" in each for each in block.get("inputs") or ()) > 1 for block in blocks_of(document)):
        raise LeftOutError("holds a tcp dialogue, and these servers answer once")
    inputs = {each.name: b"given" + each.name[:8].encode() for each in rule.inputs if each.default is None}
    names = set(re.findall(r"\w[\w-]*", " ".join(re.findall(r"\{\{(.*?)\}\}", original)))) if inputs else ()
    return Pair(
        entry.name,
        entry.scanner,
        original,
        _compiled(rule, entry.scanner, imported.text),
        rule,
        words_of(document),
        values_of(document),
        [f"{found.message}; {found.help}" for found in imported.notes if found.code == "import-change"],
        inputs,
        {name: inputs[legal_name(name)] for name in sorted(names) if legal_name(name) in inputs},
        "/base" if needs_base_path(document) else "",
    )


def _load(text: str) -> dict[str, Any]:
    try:
        return yaml.load(text, yaml.CBaseLoader)
    except yaml.YAMLError:
        raise LeftOutError("cannot be vetted, because PyYAML does not read it") from None


def _word_lists(entry: Entry, document: dict[str, Any]) -> dict[str, bytes]:
    values = [value for block in blocks_of(document) for value in (block.get("payloads") or {}).values()]
    try:
        return {v: entry.file.read_word_list(v) for v in values if isinstance(v, str) and "\n" not in v}
    except OSError:
        raise LeftOutError("names a word list that is missing") from None


def _compiled(rule: ir.Rule, scanner: str, text: str) -> list[str]:
    report = Report(Source(text, rule.id))
    outputs = emit(rule, load_target(scanner), report, validate=False)
    try:
        refuse_on_error(report.diagnostics)
    except RefusedError as refusal:
        raise LeftOutError(f"does not compile back: {refusal}") from None
    return [output.text for output in outputs]
