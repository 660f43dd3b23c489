"""YAML that a search of a folder turns up and that is not for us: another protocol, or no template at all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from policyql.cli.files import InputFile
from policyql.diagnostics import Diagnostic, has_errors
from policyql.pipeline import open_source
from policyql.source import looks_like_yaml

if TYPE_CHECKING:
    from policyql.importers.yaml.document import Value

# With one of these at its top, a file was meant as a template, however broken it is.
_TEMPLATE_KEYS = (
    *("http", "requests", "tcp", "network", "ssl", "dns", "headless", "javascript", "flow", "matchers"),
    *("rules", "expression", "transport", "detail"),
)


def skip_uncovered(file: InputFile, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
    """The file's diagnostics for a command that examines rules: another protocol is only a note."""
    if file.is_named:
        return list(diagnostics)
    if note := note_on_other_yaml(file, diagnostics):
        return [note]
    help = "PolicyQL does not cover this protocol; list the file under `exclude` to drop this note"
    return [
        replace(found, severity="note", message=f"skipped: {found.message}", help=help)
        if found.code == "unimportable-protocol" and found.severity == "error"
        else found
        for found in diagnostics
    ]


def note_on_other_yaml(file: InputFile, diagnostics: Sequence[Diagnostic]) -> Diagnostic | None:
    """What replaces the errors of a file that was found and is no template, such as a CI file."""
    if file.is_named or not has_errors(diagnostics):
        return None
    documents = yaml_documents(file)
    if documents is None or any(map(_is_meant_as_template, documents)):
        return None
    message = "skipped: this is neither a nuclei template nor an xray PoC"
    help = "list the file under `exclude` to drop this note"
    return Diagnostic("unknown-format", "note", message, help, file.name, 1, 1, 1, 1)


def yaml_documents(file: InputFile) -> "list[Value] | None":
    """None if the file is not YAML that we can read."""
    try:
        report = open_source(file.read(), file.name)
    except OSError:
        return None
    if report.error_count or not looks_like_yaml(report.source):
        return None
    from policyql.importers.refusal import RefusalError
    from policyql.importers.yaml.loading import load_documents

    try:
        return load_documents(report.source.text)
    except RefusalError:
        return None


def _is_meant_as_template(document: "Value") -> bool:
    from policyql.importers.yaml.document import YamlMapping

    if not isinstance(document, YamlMapping):
        return False
    # `groups` alone is usual in other YAML, such as alerting rules.
    has_pair = any(
        one in document and other in document for one, other in (("id", "info"), ("name", "groups"))
    )
    return has_pair or any(key in document for key in _TEMPLATE_KEYS)
