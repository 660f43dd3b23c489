"""Imports, converts and audits one file, without sending anything."""

import traceback
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpus.entries import Entry, RefusedError, import_entry, refuse_on_error
from policyql.pipeline import analyse
from policyql.testing import run_rule

OTHER_SCANNER = {"nuclei": "xray", "xray": "nuclei"}


class Survey(NamedTuple):
    entry: Entry
    imported: bool = False
    # Why the import or, after it, the conversion was refused.
    refusal: str = ""
    crash: str = ""
    # The output for the other scanner, one text for each rule.
    converted: tuple[str, ...] = ()
    above_info: bool = False
    # (decoy, evidence) for each decoy that fools the rule.
    fooled_by: tuple[tuple[str, str], ...] = ()
    # (code, severity) of all that `check` says.
    lints: frozenset[tuple[str, str]] = frozenset()


def survey(parts: Collection[str], entry: Entry) -> Survey:
    found = Survey(entry)
    try:
        text = import_entry(entry).text
        found = found._replace(imported=True)
        if "decoys" in parts or "lints" in parts:
            found = _audited(found, with_decoys="decoys" in parts)
        if "convert" in parts:
            conversion = analyse(text, targets=[OTHER_SCANNER[entry.scanner]])
            refuse_on_error(conversion.diagnostics)
            found = found._replace(converted=tuple(output.text for output in conversion.outputs))
    except RefusedError as refusal:
        return found._replace(refusal=str(refusal))
    except Exception as error:
        return found._replace(crash=describe_crash(error))
    return found


def describe_crash(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}: {error}"


def _audited(found: Survey, with_decoys: bool) -> Survey:
    """As `check` and `test` do with the YAML itself."""
    file = found.entry.file
    audit = analyse(file.read(), file.name, lint=True, read_word_list=file.read_word_list)
    results = [result for rule in audit.rules if with_decoys for result in run_rule(rule, audit.source)]
    return found._replace(
        above_info=any(rule.info.severity != "info" for rule in audit.rules),
        fooled_by=tuple((result.name, result.reason) for result in results if result.failed),
        lints=frozenset((each.code, each.severity) for each in audit.diagnostics),
    )
