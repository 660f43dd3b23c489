"""Builds documents from the YAML parser's events. Nothing is constructed from tags, and nothing recurses.

`a: [b]` arrives as: mapping start, "a", sequence start, "b", sequence end, mapping end. Values gather in a
list; a start event puts that list aside, and its end event turns the new list into one value of the old.
Each value has a weight, roughly its size in memory, so that nested aliases cannot expand without bound.
"""

import binascii
import re
from typing import Any

import yaml

from policyql import limits
from policyql.diagnostics import quoted
from policyql.importers.refusal import RefusalError, too_complex
from policyql.importers.yaml.document import Scalar, Sequence, Value, YamlMapping, to_text
from policyql.source import Span, make_span

# What all aliases together may stand for, counting one for each character and `_NODE_WEIGHT` for each value.
ALIAS_WEIGHT = 4 * limits.MIB
_NODE_WEIGHT = 32
_CORE_TAGS = frozenset(
    ["!", *(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq"))]
)
_BINARY_TAG = "tag:yaml.org,2002:binary"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def load_documents(text: str) -> list[Value]:
    """The documents that are not empty."""
    try:
        return _load_like_go(text)
    except yaml.MarkedYAMLError as error:
        at = min(error.problem_mark.index, len(text)) if error.problem_mark else 0
        raise _invalid(Span(at, at), " ".join(filter(None, (error.problem, error.context)))) from None
    except yaml.reader.ReaderError as error:
        at = max(text.find(chr(error.character)), 0)
        raise _invalid(Span(at, at + 1), f"the character U+{error.character:04X} is not allowed") from None
    except UnicodeError:
        raise _invalid(Span(0, 0), "a tag or an escape is not valid Unicode") from None


def _load_like_go(text: str) -> list[Value]:
    """Go's YAML library accepts `\\'` in double quotes, which PyYAML does not."""
    try:
        return _Composer(text).compose(text)
    except yaml.scanner.ScannerError as error:
        if "unknown escape" not in str(error.problem) or "\\'" not in text:
            raise
    # A character for private use stands in for the backslash, which keeps every position as it is.
    used = set(text)
    stand_in = next((chr(code) for code in range(0xE000, 0xF900) if chr(code) not in used), "\\")
    masked = re.sub(r"\\[\\']", lambda pair: pair[0] if pair[0] == "\\\\" else stand_in + "'", text)
    return _Composer(text, stand_in).compose(masked)


def _invalid(span: Span, problem: str) -> RefusalError:
    help = "check the indentation and quoting here; backslashes are plain text only in single quotes"
    return RefusalError("invalid-yaml", span, f"this is not valid YAML: {problem}", help)


class _Composer:
    def __init__(self, source: str, stand_in: str = "") -> None:
        self.source = source
        self.stand_in = stand_in
        # Each anchor's value and weight.
        self.anchors: dict[str, tuple[Value, int]] = {}
        self.aliased_weight = 0

    def compose(self, text: str) -> list[Value]:
        next_event = _LOADER(text).get_event
        items: list[Value] = []
        # For each open collection: its first event, the items of its parent, and the weight so far.
        open_collections: list[tuple[Any, list[Value], int]] = []
        weight = 0
        while (event := next_event()) is not None:
            kind = type(event)
            if kind is yaml.ScalarEvent:
                span = make_span((event.start_mark.index, event.end_mark.index))
                scalar = Scalar(event.value, not event.style, span, self.source)
                if event.tag or self.stand_in:
                    self._adjust(scalar, event)
                own_weight = _NODE_WEIGHT + len(scalar.text)
                weight += own_weight
                if event.anchor:
                    self.anchors[event.anchor] = scalar, own_weight
                items.append(scalar)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(open_collections) == limits.NESTING:
                    raise too_complex(
                        _span(event, event), f"the YAML nests over {limits.NESTING} levels deep"
                    )
                if event.tag:
                    _check_tag(event)
                open_collections.append((event, items, weight))
                items = []
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                first, parent, weight_before = open_collections.pop()
                span = _span(first, event)
                value = _mapping(items, span) if kind is yaml.MappingEndEvent else Sequence(items, span)
                weight += _NODE_WEIGHT
                if first.anchor:
                    self.anchors[first.anchor] = value, weight - weight_before
                parent.append(value)
                items = parent
            elif kind is yaml.AliasEvent:
                aliased, own_weight = self._alias(event)
                weight += own_weight
                items.append(aliased)
            elif kind is yaml.DocumentEndEvent:
                self.anchors.clear()
        return [item for item in items if not (isinstance(item, Scalar) and item.is_null)]

    def _alias(self, event: Any) -> tuple[Value, int]:
        if event.anchor not in self.anchors:
            raise _invalid(_span(event, event), f"no finished value has the anchor {quoted(event.anchor)}")
        value, weight = self.anchors[event.anchor]
        self.aliased_weight += weight
        if self.aliased_weight > ALIAS_WEIGHT:
            raise too_complex(_span(event, event), "the aliases expand to too much")
        return value, weight

    def _adjust(self, scalar: Scalar, event: Any) -> None:
        """Undoes the stand-in for a backslash, and applies the scalar's tag."""
        if self.stand_in:
            scalar.text = scalar.text.replace(self.stand_in, "" if event.style == '"' else "\\")
        if event.tag == _BINARY_TAG:
            try:
                scalar.text = to_text(binascii.a2b_base64(scalar.text))
            except ValueError:
                raise _invalid(scalar.span, "a `!!binary` value is not base64") from None
        elif event.tag:
            _check_tag(event)
        if event.tag and event.tag.endswith((":str", ":binary")):
            scalar.plain = False


def _span(first: Any, last: Any) -> Span:
    return make_span((first.start_mark.index, last.end_mark.index))


def _check_tag(event: Any) -> None:
    if event.tag not in _CORE_TAGS:
        message = f"the YAML tag {quoted(event.tag)} is not allowed"
        raise RefusalError("invalid-yaml", _span(event, event), message, "write plain text, lists and maps")


def _mapping(items: list[Value], span: Span) -> YamlMapping:
    """Pairs up keys and values. A key written here wins over one that `<<` merges in."""
    mapping = YamlMapping(span)
    merged: list[Value] = []
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, Scalar):
            help = "put quotes around a value that starts with `{{`"
            raise RefusalError("invalid-yaml", key.span, "a key is a list or a map", help)
        if key.text == "<<" and key.plain:
            merged += value.items if isinstance(value, Sequence) else [value]
            continue
        if key.text in mapping.keys:
            help = "keep one: nuclei refuses such a file, and other readers silently take the last"
            raise RefusalError("duplicate-key", key.span, f"the key {quoted(key.text)} appears twice", help)
        mapping.keys[key.text] = key
        if not (isinstance(value, Scalar) and value.is_null):
            mapping.values[key.text] = value
    for base in merged:
        if not isinstance(base, YamlMapping):
            raise _invalid(base.span, "`<<` merges only maps")
        for name in [name for name in base.keys if name not in mapping.keys]:
            mapping.keys[name] = base.keys[name]
            if name in base.values:
                mapping.values[name] = base.values[name]
    return mapping
