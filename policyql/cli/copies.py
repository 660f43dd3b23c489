"""`compile --copy-unsupported`: a template that we cannot compile goes to its own scanner as it is."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

from policyql.cli import repeated_ids
from policyql.cli.analysis import CheckedFile
from policyql.cli.files import PATH_FAULTS, InputFile, unreadable
from policyql.cli.foreign import yaml_documents
from policyql.diagnostics import Diagnostic, has_errors, quoted
from policyql.importers.yaml.document import Scalar, YamlMapping
from policyql.source import YAML_SUFFIXES

# These are the template's faults and not our limits: the scanner would not run it either.
_FAULTS = (*PATH_FAULTS, repeated_ids.CODE, "duplicate-key", "malformed-template", "unknown-key")
_SUFFIXES = {"nuclei": ".yaml", "xray": ".yml"}


class Copy(NamedTuple):
    template: InputFile
    id: str
    target: str
    # By path from the target's folder: the template, and then its word lists.
    files: dict[PurePath, bytes]


def choose_copies(
    results: Sequence[CheckedFile], targets: Sequence[str], *, keep_folders: bool
) -> list[Copy]:
    """Also rewrites the diagnostics of each result that is copied."""
    owners = {rule_id: result.file for result in results for rule_id, _ in result.ids}
    copies = []
    for result in results:
        document = _uncompiled_template(result, targets)
        if document is None:
            continue
        target, template_id = _target_and_id(document)
        owner = owners.setdefault(template_id, result.file)
        if owner != result.file:
            message = repeated_ids.already_used(template_id, owner.name)
            result.diagnostics[:] = [error_about(result.file, repeated_ids.CODE, message, repeated_ids.HELP)]
            continue
        file = result.file
        try:
            content = file.read()
        except OSError as error:
            result.diagnostics.append(unreadable(file.name, error))
            continue
        folder = file.subfolder if keep_folders else PurePath()
        is_well_named = file.name.lower().endswith(YAML_SUFFIXES)
        name = PurePath(file.name).name if is_well_named else PurePath(template_id + _SUFFIXES[target]).name
        word_lists, missing = _word_lists(file, document, folder)
        result.diagnostics[:] = [*_after_copying(result.diagnostics, target, targets), *missing]
        copies.append(Copy(file, template_id, target, {folder / name: content, **word_lists}))
    return copies


def error_about(file: InputFile, code: str, message: str, help: str) -> Diagnostic:
    return Diagnostic(code, "error", message, help, file.name, 1, 1, 1, 1)


def _uncompiled_template(result: CheckedFile, targets: Sequence[str]) -> YamlMapping | None:
    """The file's one document, if it is a sound template for a target that got nothing from it."""
    if not has_errors(result.diagnostics) or any(found.code in _FAULTS for found in result.diagnostics):
        return None
    match yaml_documents(result.file):
        case [YamlMapping() as document]:
            target, template_id = _target_and_id(document)
            is_compiled = any(output.target == target for output in result.outputs)
            return document if template_id and target in targets and not is_compiled else None
    return None


def _target_and_id(document: YamlMapping) -> tuple[str, str]:
    """Empty for the format of another scanner, such as afrog's, which has both `info` and `rules`."""
    has_info, has_rules = "info" in document, "rules" in document or "groups" in document
    if has_info == has_rules:
        return "", ""
    target, key = ("nuclei", "id") if has_info else ("xray", "name")
    value = document.values.get(key)
    return target, value.text if isinstance(value, Scalar) else ""


def _after_copying(
    diagnostics: Sequence[Diagnostic], target: str, targets: Sequence[str]
) -> list[Diagnostic]:
    """One note. The errors stay if another target still lacks the template."""
    errors = [found for found in diagnostics if found.severity == "error"]
    help = f"{target} gets the template as it was written"
    note = replace(errors[0], severity="note", message=f"copied unchanged: {errors[0].message}", help=help)
    others = [found for found in errors if not found.code.startswith(f"{target}-")]
    return [note, *others] if len(targets) > 1 else [note]


def _word_lists(
    file: InputFile, document: YamlMapping, folder: PurePath
) -> tuple[dict[PurePath, bytes], list[Diagnostic]]:
    """Each list at the place where the copy in `folder` looks for it, and a warning for each that is not."""
    lists, missing = {}, []
    for name in dict.fromkeys(_word_list_names(document)):
        path = PurePath(name)
        try:
            if path.is_absolute() or ".." in path.parts:
                raise OSError("its path is absolute or holds `..`")
            lists[path if path.parts[:1] == ("helpers",) else folder / path] = file.read_word_list(name)
        except OSError as error:
            message = f"the word list {quoted(name)} is not copied: {error.strerror or error}"
            help = "the scanner will load the template only if it has that list already"
            missing.append(replace(error_about(file, "unreadable-helper", message, help), severity="warning"))
    return lists, missing


def _word_list_names(document: YamlMapping) -> Iterator[str]:
    """In the blocks of every protocol, a payload that is one line of text names a file."""
    if "info" not in document:
        return
    for key in document.values:
        for block in document.listed(key):
            payloads = block.values.get("payloads") if isinstance(block, YamlMapping) else None
            for value in payloads.values.values() if isinstance(payloads, YamlMapping) else ():
                if isinstance(value, Scalar) and "\n" not in value.text:
                    yield value.text
