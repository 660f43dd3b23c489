"""Where an expression is evaluated, the names that it sees, and the extractors that work for it."""

from collections import ChainMap, Counter
from enum import Enum, auto
from typing import NamedTuple

from policyql import ir
from policyql.backends.nuclei.literals import call, choice
from policyql.backends.nuclei.shapes import ANYTHING, Shape, shape_of
from policyql.backends.target import Document

# Code that is needed twice is repeated up to this length, and computed once beyond it.
REPEAT_LIMIT = 400
_TAKEN = ("Host", "Hostname", "Port", "Path", "Query", "File", "Scheme", "Input")


class Place(Enum):
    # A placeholder in a request.
    REQUEST = auto()
    # A matcher or an extractor of an http block.
    RESPONSE = auto()
    # The same in an `unsafe` or `javascript` block, where nuclei leaves out BaseURL and its kin.
    BARE = auto()
    TCP = auto()


class Binding(NamedTuple):
    """How to read a name. The code needs no parentheses around it."""

    code: str
    shape: Shape


_UNKNOWN = Binding("", ANYTHING)


def variable_name(name: str) -> str:
    """Response headers and cookies become lower-case variables, so a capital keeps ours out of reach."""
    capital = name[0].upper() + name[1:] if name[0].isalpha() else "VAR" + name
    return capital + "Value" if capital in _TAKEN else capital


def unboxed(name: str) -> str:
    """Reads text that the flow keeps in a list of one. nuclei looks for placeholders in bare text only."""
    return call("concat", name)


def to_text(code: str, kind: ir.Type) -> str:
    """An extractor's value is text, and nuclei would print a large number with an exponent."""
    return code if kind in (ir.Type.STRING, ir.Type.VERSION) else call("to_string", code)


def from_text(code: str, kind: ir.Type) -> str:
    if kind is ir.Type.BOOL:
        return f'({code} == "true")'
    return call("to_number", code) if kind in (ir.Type.INT, ir.Type.DURATION) else code


class Extractors:
    """The internal extractors of one block. nuclei runs them in order, before the matchers."""

    def __init__(self, counts: Counter[str]) -> None:
        self.documents: list[Document] = []
        # Variables to clear before each run, because an extractor that gives nothing keeps the old value.
        self.cleared: list[str] = []
        # If set, the extractors give something only while this condition holds.
        self.guard = ""
        self._counts = counts
        self._fields: dict[str, str] = {}
        self._json_part = ""

    def fresh(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}"

    def add(self, kind: str, name: str, source: str, **options: object) -> None:
        self.documents.append({"type": kind, "name": name, **options, "internal": True, kind: [source]})

    def compute(self, name: str, code: str) -> None:
        self.add("dsl", name, choice(self.guard, code, '""') if self.guard else code)

    def store(self, code: str, kind: ir.Type, name: str = "") -> str:
        """Computes a value once and returns the code that reads it. It is kept non-empty and marker-free."""
        name = name or self.fresh("TMP")
        if kind not in (ir.Type.STRING, ir.Type.VERSION):
            self.compute(name, to_text(code, kind))
            return from_text(name, kind)
        self.compute(name, f'"x" + hex_encode({code})')
        return f'hex_decode(trim_prefix({name}, "x"))'

    def json_field(self, query: str) -> str:
        if query not in self._fields:
            if self.guard and not self._json_part:
                # A json extractor takes no guard, so it reads a variable that each callback overwrites.
                self._json_part = "interactsh_response"
                self.compute(self._json_part, '" " + body')
            name = self._fields[query] = self.fresh("JSON")
            self.add("json", name, query, **({"part": self._json_part} if self._json_part else {}))
            self.cleared.append(name)
        return self._fields[query]


class Scope(NamedTuple):
    place: Place
    bindings: ChainMap[str, Binding]
    # For a request, those of the block that runs just before it.
    extractors: Extractors

    def shape(self, expression: ir.Expression) -> Shape:
        return shape_of(expression, lambda name: self.bindings[name].shape)

    def is_filled(self, text: ir.Expression) -> bool:
        """Whether a string cannot be empty. Nothing is assumed of a name that is not bound yet."""
        return not shape_of(text, lambda name: self.bindings.get(name, _UNKNOWN).shape).may_be_empty

    def share(self, code: str, kind: ir.Type = ir.Type.STRING) -> str:
        """Makes code safe to repeat: nested repeats would otherwise grow exponentially."""
        return code if len(code) <= REPEAT_LIMIT else self.extractors.store(code, kind)
