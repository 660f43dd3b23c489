"""Baselines: the problems that a repository has already, so that only new ones fail.

A problem is known by its file, rule, code and message, and not by its place. Each entry excuses one instance:

    {
      "policyql-baseline": 1,
      "check": [
        {"file": "a.pql", "rule": "a", "code": "unused-name", "message": "`x` is never used", "near": "x"}
      ],
      "test": [
        {"file": "a.pql", "rule": "a", "code": "decoy", "message": "catch-all"}
      ]
    }
"""

import operator
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import click

from policyql.cli.console import say
from policyql.cli.files import ALL_SUFFIXES, PATH_FAULTS, STANDARD_INPUT, InputFile, unwritable
from policyql.cli.settings import Command
from policyql.diagnostics import Diagnostic
from policyql.diagnostics.render import count
from policyql.pipeline import open_source
from policyql.source import Source, looks_like_yaml
from policyql.syntax import parse

if TYPE_CHECKING:
    from policyql.testing import Result

Section = Literal["check", "test"]

_VERSION_KEY = "policyql-baseline"
_VERSION = 1
_SECTIONS: tuple[Section, ...] = ("check", "test")
_NEAR_WIDTH = 60
_FIXED_SHOWN = 20
# What a message says of other places: a line's number, or a path that counts from the working folder.
_PLACES = r"(?<=\bline )\d+|(?<= already used in ).*|(?<= lies outside ).*"
_LAYOUT = r"""[\s"'`]"""
_QUOTED = r"`[^`]*`"


class Problem(NamedTuple):
    # From the baseline's folder, with forward slashes.
    file: str
    # "" outside a rule, and for a diagnostic in YAML.
    rule: str
    # A diagnostic's code; or "test" or "decoy", whose name is then the message.
    code: str
    message: str
    # The words that it points at. They tell which of several equal problems is the new one.
    near: str = ""

    @property
    def kind(self) -> tuple[str, str, str]:
        return self.file, self.rule, self.code


def _says_the_same(one: Problem, other: Problem) -> bool:
    """A message may quote the source, so spacing and quotes do not count."""
    return re.sub(_LAYOUT, "", one.message) == re.sub(_LAYOUT, "", other.message)


def _differs_only_in_examples(one: Problem, other: Problem) -> bool:
    """What a message quotes may be made up, as for a random value, and change with the place."""
    is_at_same_words = bool(one.near) and one.near == other.near
    return is_at_same_words and re.sub(_QUOTED, "", one.message) == re.sub(_QUOTED, "", other.message)


def baseline_options(command: Command) -> Command:
    """Passed to the command as `baseline_path` and `new_baseline_path`, for `open_baseline`."""
    path = click.Path(dir_okay=False, path_type=Path)
    read = click.option(
        "--baseline", "baseline_path", type=path, metavar="FILE",
        help="Report, and fail on, only the problems that this file does not list.",
    )  # fmt: skip
    write = click.option(
        "--write-baseline", "new_baseline_path", type=path, metavar="FILE",
        help="List today's problems in this file, and succeed.",
    )  # fmt: skip
    return read(write(command))


def open_baseline(section: Section, path: Path | None, new_path: Path | None) -> "Baseline | None":
    """None if neither option was given. A file that will not do is a usage error."""
    if path and new_path:
        raise click.UsageError("Give --baseline or --write-baseline, not both.")
    try:
        if new_path:
            return Baseline(section, new_path, _read_before_writing(new_path), recording=True)
        return Baseline(section, path, _read(path), recording=False) if path else None
    except (OSError, ValueError) as error:
        reason = error.strerror.lower() if isinstance(error, OSError) and error.strerror else error
        raise click.UsageError(f"cannot use {path or new_path} as a baseline: {reason}") from None


class Baseline:
    """Takes each of a run's problems once, and then `finish`. While it is recorded, none is new."""

    def __init__(
        self, section: Section, path: Path, sections: dict[Section, list[Problem]], *, recording: bool
    ) -> None:
        self._section = section
        self._path = path
        self._folder = Path(os.path.realpath(path.parent))
        self._sections = sections
        self._recording = recording
        self._known: list[Problem] = []
        self._fixed: list[Problem] = []
        self._unreadable: set[str] = set()
        self._skipped: set[Problem] = set()
        self._unused: dict[tuple[str, ...], list[Problem]] = defaultdict(list)
        # Both commands report a file's errors, so a baseline that one wrote serves the other.
        for problem in sections.get(section, [each for other in sections.values() for each in other]):
            self._unused[problem.kind].append(problem)

    def new_diagnostics(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        """A path that cannot be read or written is never excused."""
        faults = [found for found in diagnostics if found.code in PATH_FAULTS]
        self._unreadable.update(self._stored_name(found.file) for found in faults)
        others = [found for found in diagnostics if found.code not in PATH_FAULTS]
        outlines = {name: _outline(name) for name in {found.file for found in others}}
        problems = [self._problem(found, outlines[found.file]) for found in others]
        return faults + [others[index] for index in self._new_among(problems)]

    def excuse_results(self, file_name: str, results: Sequence["Result"]) -> list["Result"]:
        """The same results, with each known failure turned into a skip."""
        file = self._stored_name(file_name)
        self._skipped.update(
            Problem(file, each.rule, each.kind, each.name) for each in results if each.skipped
        )
        failed = [index for index, result in enumerate(results) if result.failed]
        problems = [Problem(file, results[at].rule, results[at].kind, results[at].name) for at in failed]
        known = set(failed) - {failed[index] for index in self._new_among(problems)}
        return [
            result._replace(skipped=True, reason="it fails, as the baseline says", trace=())
            if index in known
            else result
            for index, result in enumerate(results)
        ]

    def finish(self, files: Iterable[InputFile]) -> list[Diagnostic]:
        """Writes the baseline, or says what it hid and what is fixed. Returns a failure to write."""
        examined = {self._stored_name(file.name) for file in files} - self._unreadable

        def is_settled(problem: Problem) -> bool:
            """Whether this run shows if the problem is still there."""
            if problem in self._skipped:
                return False
            return problem.file in examined or not os.path.lexists(self._folder / problem.file)

        if self._recording:
            others = [each for each in self._sections.get(self._section, []) if not is_settled(each)]
            return self._write(others + self._known)
        if self._section in self._sections:
            self._fixed = sorted(each for left in self._unused.values() for each in left if is_settled(each))
        self._show_outcome()
        return []

    def to_json(self) -> dict[str, object]:
        """The `baseline` field of `--format json`, after `finish`."""
        return {"known": len(self._known), "fixed": [_entry(problem) for problem in self._fixed]}

    def _new_among(self, problems: Sequence[Problem]) -> list[int]:
        """The indexes of those that no entry excuses. Entries go first to problems at the same words."""
        new = dict(enumerate(problems))
        for excuses in (operator.eq, _differs_only_in_examples, _says_the_same):
            for index, problem in list(new.items()):
                entries = self._unused[problem.kind]
                if entry := next((each for each in entries if excuses(each, problem)), None):
                    entries.remove(entry)
                    # An entry at the same words is written again as it was, which keeps the file stable.
                    self._known.append(entry if entry.near == problem.near else problem)
                    del new[index]
        if self._recording:
            self._known += new.values()
            return []
        return list(new)

    def _problem(self, found: Diagnostic, outline: "_Outline | None") -> Problem:
        rule = near = ""
        if outline:
            start = outline.source.offset(found.line, found.column)
            end = outline.source.offset(found.end_line, found.end_column)
            rule = next((name for name, first, last in outline.rules if first <= start < last), "")
            near = " ".join(re.findall(r"\w+", outline.source.text[start:end]))[:_NEAR_WIDTH].strip()
        return Problem(
            self._stored_name(found.file), rule, found.code, re.sub(_PLACES, "…", found.message), near
        )

    def _stored_name(self, name: str) -> str:
        if name == STANDARD_INPUT:
            return name
        path = Path(name)
        return Path(os.path.relpath(Path(os.path.realpath(path.parent), path.name), self._folder)).as_posix()

    def _write(self, problems: list[Problem]) -> list[Diagnostic]:
        from policyql.writing import write_atomically

        text = _render({**self._sections, self._section: problems})
        try:
            # A name that is not Unicode becomes a JSON escape.
            write_atomically(self._path, text.encode(errors="backslashreplace"))
        except OSError as error:
            return [unwritable(str(self._path), error)]
        say(f"wrote {count(len(problems), 'problem')} to {self._path}")
        return []

    def _show_outcome(self) -> None:
        if self._known:
            say(f"{count(len(self._known), 'known problem')} in {self._path}")
        if not self._fixed:
            return
        say(f"{count(len(self._fixed), 'problem')} fixed; update {self._path} with --write-baseline:")
        for problem in self._fixed[:_FIXED_SHOWN]:
            say(f"  {problem.file}: {problem.code}: {problem.message}")
        if len(self._fixed) > _FIXED_SHOWN:
            say(f"  and {len(self._fixed) - _FIXED_SHOWN:,} more")


class _Outline(NamedTuple):
    source: Source
    # Each rule's id, start and end.
    rules: list[tuple[str, int, int]]


def _outline(name: str) -> _Outline | None:
    """None for what cannot be read a second time."""
    with suppress(OSError):
        if Path(name).is_file():
            report = open_source(InputFile(name).read(), name)
            rules = () if looks_like_yaml(report.source) else parse(report.source, report).rules
            return _Outline(report.source, [(rule.id.text, rule.span.start, rule.span.end) for rule in rules])
    return None


def _entry(problem: Problem) -> dict[str, str]:
    return {name: value for name, value in problem._asdict().items() if value}


def _render(sections: dict[Section, list[Problem]]) -> str:
    """One line for each problem, which suits reviews and merges."""
    import json

    fields = [f'  "{_VERSION_KEY}": {_VERSION}']
    for section, problems in sorted(sections.items()):
        lines = [f"\n    {json.dumps(_entry(problem), ensure_ascii=False)}" for problem in sorted(problems)]
        fields.append(f'  "{section}": [{",".join(lines)}\n  ]')
    return "{\n" + ",\n".join(fields) + "\n}\n"


def _read_before_writing(path: Path) -> dict[Section, list[Problem]]:
    """In `--write-baseline rules/*.pql` the file is the user's first rule, so only a baseline is replaced."""
    if path.name.lower().endswith(ALL_SUFFIXES):
        raise ValueError("it is named like a rule; a baseline is JSON, such as baseline.json")
    is_new = not path.exists() or (path.is_file() and path.stat().st_size == 0)
    return {} if is_new else _read(path)


def _read(path: Path) -> dict[Section, list[Problem]]:
    """Raises OSError or ValueError."""
    import json

    if path.exists() and not path.is_file():
        raise ValueError("it is not a regular file")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None
    if not isinstance(document, dict) or _VERSION_KEY not in document:
        raise ValueError("it was not written by --write-baseline")
    if document[_VERSION_KEY] != _VERSION:
        raise ValueError(f"it has version {document[_VERSION_KEY]}, and this policyql reads {_VERSION}")
    return {section: _problems(document[section]) for section in _SECTIONS if section in document}


def _problems(entries: object) -> list[Problem]:
    if not isinstance(entries, list) or not all(map(_is_entry, entries)):
        raise ValueError("each problem must have a `file` and a `code`, and only text in its fields")
    return [Problem(*(entry.get(name, "") for name in Problem._fields)) for entry in entries]


def _is_entry(entry: object) -> bool:
    return (
        isinstance(entry, dict)
        and entry.keys() >= {"file", "code"}
        and all(isinstance(value, str) for value in entry.values())
    )
