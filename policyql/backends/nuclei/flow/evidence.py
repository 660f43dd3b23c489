"""Evidence: the visible extractors of a block that prints.

`report release` is an extractor that gives `"release=" + Release`. The label matters, because nuclei drops
repeated values. A DSL expression gives one value, so a list takes two extractors:

    the list            616e6e,626f62,                           ann and bob
    an internal one     "%6e%3d%61%6e%6e,%6e%3d%62%6f%62,"       a JSON string, with `n=` before each item
    a json one          n=ann and n=bob                          splits it, and decodes each part
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.expressions.quoting import call, choice, quote, string, substitution
from policyql.backends.nuclei.expressions.scope import Extractors
from policyql.backends.target import Document

_EACH_ITEM = 'split(",")[] | select(. != "") | @urid'


class Shown(NamedTuple):
    """A reported name, as a block can read it."""

    name: str
    type: ir.Type
    # Gives its text, or its list. It may read a variable that is not set, which drops only this entry.
    code: str
    # Whether it is sure to be set and not empty when the block prints.
    is_filled: bool
    # The extractor that shows it straight from the response, if there is one. It takes no gate.
    customary: Document | None = None


class Evidence(NamedTuple):
    """What a line shows."""

    values: Sequence[Shown]
    bare: Container[str]
    # DSL. If set, the extractors give something only while it holds.
    gate: str = ""
    # In a block with no json extractor, a byte that no entry of a list holds.
    separator: int | None = None

    @property
    def has_list(self) -> bool:
        return any(value.type is ir.Type.LIST for value in self.values)


def unnamed_extractors(evidence: Evidence, internal: Extractors) -> list[Document]:
    """One for each value, so that they are printed in order. Adds what they need to `internal`."""
    return [_unnamed(value, evidence, internal) for value in evidence.values]


def _unnamed(value: Shown, evidence: Evidence, internal: Extractors) -> Document:
    if value.customary and not evidence.gate:
        return value.customary
    if value.type is ir.Type.LIST:
        return _items(_as_list(value, evidence), evidence, internal)
    return {"type": "dsl", "dsl": [_as_text(value, evidence)]}


def named_extractor(name: str, evidence: Evidence, internal: Extractors) -> Document:
    """One for all values, as nuclei prints only the last of a name. Beside a list, all must be defined."""
    if len(evidence.values) == 1 and (customary := evidence.values[0].customary) and not evidence.gate:
        return {"type": customary["type"], "name": name} | customary
    if not evidence.has_list:
        return {"type": "dsl", "name": name, "dsl": [_as_text(value, evidence) for value in evidence.values]}
    joined = " + ".join(_as_list(value, evidence) for value in evidence.values)
    items = _items(joined, evidence, internal)
    return {"type": items["type"], "name": name} | items


def _label(value: Shown, evidence: Evidence) -> bytes:
    return b"" if value.name in evidence.bare else value.name.encode() + b"="


def _as_text(value: Shown, evidence: Evidence) -> str:
    code = value.code
    if label := _label(value, evidence):
        labelled = f"{string(label)} + {code}"
        code = labelled if value.is_filled else choice(f'{code} != ""', labelled, '""')
    return choice(evidence.gate, code, '""') if evidence.gate else code


def _as_list(value: Shown, evidence: Evidence) -> str:
    """Code for the list of the value's entries, each with its label."""
    items = value.code if value.type is ir.Type.LIST else f'({call("hex_encode", value.code)} + ",")'
    label = _label(value, evidence)
    return substitution(items, "[0-9a-f]+", label.hex() + "$0") if label else items


def _items(entries: str, evidence: Evidence, internal: Extractors) -> Document:
    gate, variable = evidence.gate, internal.fresh("ITEMS")
    if evidence.separator is None:
        mark = quote('"')
        text = f"{mark} + {substitution(entries, '[0-9a-f]{2}', '%$0')} + {mark}"
        splitter: Document = {"type": "json", "part": variable, "json": [_EACH_ITEM]}
    else:
        # With a separator in front the text is never empty, so it replaces that of an earlier attempt.
        digits = f"{evidence.separator:02x}"
        text = call("hex_decode", f"{quote(digits)} + {call('replace', entries, quote(','), quote(digits))}")
        splitter = {"type": "regex", "part": variable, "regex": [rf"[^\x{digits}]+"]}
    # Not `compute`: a callback that makes the gate hold must get through the block's guard.
    # An extractor that gives nothing keeps its old value, unless a flow clears that.
    nothing = '""' if internal.is_cleared else quote('""')
    internal.add("dsl", variable, choice(gate, text, nothing) if gate else text)
    if gate:
        internal.cleared.append(variable)
    return splitter
