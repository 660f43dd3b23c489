"""Finds the files of tests that belong to YAML templates."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from policyql.cli.files import InputFile, find_inputs
from policyql.diagnostics import Diagnostic, has_errors
from policyql.pipeline import open_source
from policyql.semantics.allowing import allowed_by
from policyql.source import TESTS_SUFFIX, YAML_SUFFIXES, Source
from policyql.syntax import nodes, parse


class Companion(NamedTuple):
    """A file of tests, as it concerns one template."""

    file: InputFile
    source: Source
    tree: nodes.File
    # Those that name the template. There are none in a file that does not parse.
    blocks: list[nodes.Tests]


def is_yaml(file: InputFile) -> bool:
    return file.name.lower().endswith(YAML_SUFFIXES)


def tests_beside(template: InputFile) -> InputFile | None:
    """`acme.tests.pql` for `acme.yaml`, if there is one."""
    name = os.path.splitext(template.name)[0] + TESTS_SUFFIX  # noqa: PTH122
    return InputFile(name, template.root) if is_yaml(template) and Path(name).is_file() else None


def tests_files_in(paths: Iterable[str]) -> list[InputFile]:
    """For a command that searches its folders only for YAML."""
    return find_inputs([path for path in paths if path and Path(path).is_dir()], (TESTS_SUFFIX,))[0]


def companions_of(templates: Iterable[InputFile], inputs: Iterable[InputFile]) -> dict[str, list[Companion]]:
    """By a template's name, the files that test it: the one beside it, and any `.tests.pql` in `inputs`."""
    given = [each.name for each in templates]
    candidates = {os.path.realpath(each.name): each for each in inputs if each.name.endswith(TESTS_SUFFIX)}
    beside: dict[str, str] = {}
    for name in given:
        if file := tests_beside(InputFile(name)):
            candidates.setdefault(real := os.path.realpath(file.name), file)
            beside[real] = name
    if not candidates:
        # Resolving thousands of paths is slow.
        return {}
    names = {os.path.realpath(name): name for name in given}
    found: dict[str, list[Companion]] = defaultdict(list)
    for real, file in candidates.items():
        # A file that cannot be read is reported by the commands that take it as input.
        with suppress(OSError):
            report = open_source(file.read(), file.name)
            tree = nodes.File(()) if report.error_count else parse(report.source, report)
            whole = Companion(file, report.source, tree, [])
            blocks: dict[str, list[nodes.Tests]] = defaultdict(list)
            for template, block in named_templates(file, tree):
                blocks[template].append(block)
            named = {names[template]: own for template, own in blocks.items() if template in names}
            if has_errors(report.diagnostics) and real in beside:
                named.setdefault(beside[real], [])
            for name, own in named.items():
                found[name].append(whole._replace(blocks=own))
    return dict(found)


def named_templates(file: InputFile, tree: nodes.File) -> Iterator[tuple[str, nodes.Tests]]:
    """Each block with the real path of its template."""
    for block in tree.tests:
        match block.path.parts:
            case (bytes(path),) if b"\0" not in path:
                yield os.path.realpath(os.path.normpath(file.folder / os.fsdecode(path))), block


def without_allowed(diagnostics: Sequence[Diagnostic], inputs: Sequence[InputFile]) -> list[Diagnostic]:
    """Drops what the `allow:` of a `tests` block silences in its template."""
    from policyql.diagnostics.catalog import silenceable

    concerned = {found.file for found in diagnostics}
    templates = [file for file in inputs if file.name in concerned and is_yaml(file)]
    allowed = {
        (name, code)
        for name, companions in companions_of(templates, inputs if templates else ()).items()
        for companion in companions
        for block in companion.blocks
        for code in allowed_by(block)
    }

    def is_silenced(found: Diagnostic) -> bool:
        # The settings may have raised a lint to an error.
        is_allowed = (found.file, found.code.encode()) in allowed
        return is_allowed and (found.severity != "error" or found.code in silenceable())

    return [found for found in diagnostics if not is_silenced(found)]
