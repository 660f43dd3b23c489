"""Collects a rule's descriptive fields. What does not fit a field's form is kept under `metadata`."""

import re
from collections.abc import Iterable

from policyql.importers.rules.naming import Names
from policyql.importers.values.spelling import literal
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping
from policyql.semantics.info import FORMS
from policyql.source import Span
from policyql.syntax import nodes

# Leaves room for a number within the language's limit.
LONGEST_KEY = 90
_SCORE = r"(?:[0-9]{1,3}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})(?:[eE][-+]?[0-9]{1,2})?"
_ORDER = (
    "name", "severity", "author", "description", "impact", "remediation",
    "tags", "references", "cve", "cwe", "cvss", "cvss_score", "epss_score", "epss_percentile",
    "intrusive", "metadata",
)  # fmt: skip


class InfoBuilder:
    """Starts as a rule of unknown severity that is named after its id."""

    def __init__(self, id: str, id_span: Span, severity_span: Span) -> None:
        self._fields: dict[str, nodes.Expression] = {}
        self._metadata: dict[str, nodes.Expression] = {}
        self._keys = Names(separator="-")
        # The values that went to `metadata` because they do not fit their field's form.
        self.misfits: list[tuple[str, Span]] = []
        self.set_line("name", id.strip() or "imported", id_span)
        self.set_severity("unknown", severity_span)

    def items(self) -> list[nodes.Item]:
        if self._metadata:
            entries = tuple((_text(key, value.span), value) for key, value in self._metadata.items())
            self._fields["metadata"] = nodes.Mapping(entries, entries[0][1].span)
        fields = [(name, self._fields[name]) for name in _ORDER if name in self._fields]
        return [nodes.Field(nodes.Name(name, value.span), value, value.span) for name, value in fields]

    def set_severity(self, word: str, span: Span) -> None:
        self._fields["severity"] = nodes.Name(word, span)

    def set_intrusive(self, span: Span) -> None:
        self._fields["intrusive"] = nodes.Boolean(True, span)

    def set_line(self, field: str, line: str, span: Span) -> None:
        self.set_text(field, " ".join(line.split()), span)

    def set_text(self, field: str, text: str, span: Span) -> None:
        if text := text.strip():
            if field in FORMS and not fits(field, text):
                self._keep_misfit(field, text, span)
            else:
                self._fields[field] = _text(text, span)

    def set_prose(self, key: str, value: Scalar) -> bool:
        """Sets a field that both scanners name as a rule does. False if the key is no such field."""
        if key == "name":
            self.set_line(key, value.text, value.span)
        elif key in ("description", "impact", "remediation"):
            self.set_text(key, value.text, value.span)
        else:
            return False
        return True

    def set_list(self, field: str, entries: Iterable[tuple[str, Span]]) -> None:
        fitting: dict[str, nodes.Expression] = {}
        for written, span in entries:
            entry = written.strip()
            if fits(field, entry):
                fitting.setdefault(entry, _text(entry, span))
            elif entry:
                self._keep_misfit(field, entry, span)
        if items := tuple(fitting.values()):
            self._fields[field] = nodes.ListOf(items, items[0].span)

    def set_score(self, field: str, value: Scalar, highest: int) -> bool:
        """False if the value is no number from 0 to `highest`."""
        written = value.text.strip()
        if not re.fullmatch(_SCORE, written) or float(written) > highest:
            return False
        if not re.fullmatch(r"(?:0|[1-9][0-9]*)\.[0-9]+", written):
            written = f"{float(written):.15f}".rstrip("0").removesuffix(".")
        is_whole = written.isdigit()
        self._fields[field] = (
            nodes.Integer(int(written), value.span) if is_whole else nodes.Decimal(written, value.span)
        )
        return True

    def _keep_misfit(self, field: str, text: str, span: Span) -> None:
        self.misfits.append((field, span))
        self.set_metadata(field, _text(text, span))

    def keep(self, key: str, value: Value) -> None:
        """Metadata is flat: a list gives numbered keys, and a map dotted ones."""
        if isinstance(value, Sequence):
            for item in value.items:
                self.keep(key, item)
        elif isinstance(value, YamlMapping):
            for inner, item in value.values.items():
                self.keep(f"{key}.{inner}", item)
        else:
            self.set_metadata(key, _scalar(value))

    def set_metadata(self, key: str, value: nodes.Expression) -> None:
        one_line = " ".join(re.sub(r"[\x00-\x1f]", " ", key).split())
        self._metadata[self._keys.claim(one_line[:LONGEST_KEY] or "unnamed")] = value


def entries_of(mapping: YamlMapping, key: str, separator: str = ",") -> list[tuple[str, Span]]:
    """The items of a list, or of a string that stands for one."""
    if isinstance(value := mapping.values.get(key), Scalar):
        return [(entry, value.span) for entry in re.split(separator, value.text)]
    return [(item.text, item.span) for item in mapping.scalars(key) if not item.is_null]


def is_text_list(value: Value) -> bool:
    if isinstance(value, Sequence):
        return all(isinstance(item, Scalar) for item in value.items)
    return isinstance(value, Scalar)


def fits(field: str, text: str) -> bool:
    return re.fullmatch(FORMS[field].pattern, text) is not None


def metadata_value(value: str | bool | int, span: Span) -> nodes.Expression:
    if isinstance(value, str):
        return _text(value, span)
    if isinstance(value, bool):
        return nodes.Boolean(value, span)
    magnitude = nodes.Integer(abs(value), span)
    return nodes.Negate(magnitude, span) if value < 0 else magnitude


def _scalar(value: Scalar) -> nodes.Expression:
    if value.plain and value.text in ("true", "false"):
        return nodes.Boolean(value.text == "true", value.span)
    if value.plain and re.fullmatch("0|[1-9][0-9]{0,14}", value.text):
        return nodes.Integer(int(value.text), value.span)
    return _text(value.text.strip("\n"), value.span)


def _text(text: str, span: Span) -> nodes.Text:
    # Descriptions are text, even if a `!!binary` value was not.
    spelled = literal(text.encode(errors="replace"), span)
    return spelled.replace(style="block") if "\n" in text else spelled
