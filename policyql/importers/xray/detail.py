"""A PoC's name and `detail`."""

import re
from typing import NamedTuple

from policyql.backends.xray_metadata import PREFIX, REPORTED, Path, key_of, path_of
from policyql.diagnostics import quoted
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.info import LONGEST_KEY, InfoBuilder, entries_of, is_text_list
from policyql.importers.xray.cel import PLACEHOLDER
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping
from policyql.ir.rule import SEVERITIES
from policyql.syntax import nodes

_HIGHEST_SCORES = {"cvss_score": 10, "epss_score": 1, "epss_percentile": 1}
_CLASSIFICATION = ("level", "cve", "cwe", "cvss", *_HIGHEST_SCORES)


def read_detail(
    document: YamlMapping, stem: str, placeholders: dict[str, str | None], is_named: bool, draft: RuleDraft
) -> list[nodes.Item]:
    """`placeholders` gives what to write for each of the PoC's variables; None if the rule lacks it.

    `is_named` says that the rule has a block for `finding`.
    """
    span = document.required("name").span
    info = InfoBuilder(stem, span, span)
    info.set_list("cve", [(found.upper(), span) for found in re.findall(r"(?i)cve-\d{4}-\d{4,}", stem)])
    detail = document.mapping("detail")
    if stem.startswith("fingerprint-yaml-"):
        info.set_severity("info", span)
    keeper = _MetadataKeeper(info, placeholders, draft)
    for key, value in detail.values.items():
        if key == "finding" and is_named and isinstance(value, Scalar):
            continue
        if key == "warning" and isinstance(value, Scalar) and value.text.strip():
            # xray's place for the side effects of a PoC.
            info.set_intrusive(value.span)
        if key == "vulnerability" and isinstance(value, YamlMapping):
            for inner, item in value.values.items():
                if inner not in _CLASSIFICATION or not _read_field(value, inner, item, info):
                    keeper.keep((key, inner), item)
        elif not _read_field(detail, key, value, info) or keeper.shows_variable(value):
            keeper.keep((key,), value)
    if "binding" in document:
        info.keep("binding", document.values["binding"])
    # Only a PoC that was generated has anything to say here.
    if "manual" in document and not document.flag("manual"):
        info.keep("manual", document.values["manual"])
    return info.items()


class _MetadataKeeper(NamedTuple):
    """Puts what has no field into `metadata`, under a key from which xray's backend finds its place again."""

    info: InfoBuilder
    placeholders: dict[str, str | None]
    draft: RuleDraft

    def shows_variable(self, value: Value) -> bool:
        names = re.findall(PLACEHOLDER, value.text) if isinstance(value, Scalar) else []
        return any(name in self.placeholders for name in names)

    def keep(self, path: Path, value: Value) -> None:
        if isinstance(value, Sequence):
            for position, item in enumerate(value.items):
                self.keep((*path, position), item)
        elif isinstance(value, YamlMapping):
            for key, item in value.values.items():
                self.keep((*path, key), item)
        elif not self._is_report(path, value):
            self._keep_scalar(path, value)

    def _is_report(self, path: Path, value: Scalar) -> bool:
        """Whether this is how a compiled rule shows a capture, which `report` will say again."""
        shown = re.fullmatch(PLACEHOLDER, value.text)
        return (
            path[:-1] in ((), ("vulnerability",))
            and str(path[-1]).startswith(REPORTED)
            and bool(shown and self.placeholders.get(shown[1]))
        )

    def _keep_scalar(self, path: Path, value: Scalar) -> None:
        key = key_of(path)
        flat_key = ".".join(part for part in path if isinstance(part, str))
        if len(path) == 1 and not self.shows_variable(value) and not flat_key.startswith(PREFIX):
            self.info.keep(flat_key, value)
        elif len(key) <= LONGEST_KEY and path_of(key, value.text) == path:
            self.info.keep(key, self._renamed(value))
        else:
            self.draft.note(
                value.span, f"{quoted(flat_key)} is kept as plain metadata", "only the report changes"
            )
            self.info.keep(f"detail.{flat_key}" if flat_key.startswith(PREFIX) else flat_key, value)

    def _renamed(self, value: Scalar) -> Scalar:
        """The text with each placeholder as the rule spells it."""

        def spelled(found: re.Match[str]) -> str:
            replacement = self.placeholders.get(found[1], found[0])
            if replacement is None:
                message = f"{quoted(found[0])} becomes plain text: the rule has no such value"
                self.draft.note(value.span, message, "only the report changes")
            return found[0] if replacement is None else replacement

        text = re.sub(PLACEHOLDER, spelled, value.text)
        return Scalar(text, value.plain and text == value.text, value.span, value.source)


def _read_field(parent: YamlMapping, key: str, value: Value, info: InfoBuilder) -> bool:
    """Sets the rule's field for a key. False if there is none, or if the value does not fit it."""
    if key in ("links", "tags", "cve", "cwe", "author") and is_text_list(value):
        entries = entries_of(parent, key, r"\n" if key in ("links", "author") else ",")
        if key == "author":
            info.set_line(key, ", ".join(name for name, _ in entries), value.span)
        else:
            info.set_list("references" if key == "links" else key, entries)
    elif not isinstance(value, Scalar):
        return False
    elif key == "cvss":
        info.set_text(key, value.text, value.span)
    elif key in _HIGHEST_SCORES:
        return info.set_score(key, value, _HIGHEST_SCORES[key])
    elif key in ("level", "severity") and value.text.lower() in SEVERITIES:
        info.set_severity(value.text.lower(), value.span)
    else:
        return info.set_prose(key, value)
    return True
