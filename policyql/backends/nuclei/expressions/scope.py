"""Where an expression is evaluated, the names that it sees, and the extractors that work for it."""

import re
from collections import ChainMap, Counter
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from policyql import ir, limits
from policyql.analysis.shapes import shape_of
from policyql.backends.nuclei.expressions.quoting import CALLBACK_MARKER, call, choice
from policyql.backends.target import Document
from policyql.functions.shapes import ANYTHING, Shape
from policyql.source import NOWHERE, Span

# Code that is needed twice is repeated up to this length, and computed once beyond it.
REPEAT_LIMIT = 400
# Code that cannot be computed once is repeated up to this length.
_LONGEST_REPEATED = limits.MIB
_KEPT_AS_TEXT = (ir.Type.STRING, ir.Type.VERSION, ir.Type.LIST)
# The variables for a dialogue's messages start with this, and this one holds a callback's request.
READ = "READ"
# The host that `flow.callbacks` shares. No name in a rule has a capital, so it cannot clash.
CALLBACK = "CALLBACK"
# Empty text that puts a marker into a request, whose operators can then read a host.
EMPTY_MARKER = "MARKER"
# "true" once the step has matched, in a block whose matchers test only for the findings that it prints.
HELD = "HELD"
# Grows by a letter each time that a block's operators run. nuclei starts with the last response.
HOP = "HOP"
# Has a value on the callback that gives a finding.
PRINTS = "PRINTS"
CALLBACK_REQUEST = "interactsh_request"
CALLBACK_ADDRESS = "interactsh_ip"
_TAKEN = ("Host", "Hostname", "Port", "Path", "Query", "File", "Scheme", "Input", "BaseURL", "RootURL")


class DslPlace(Enum):
    # A placeholder in an http request.
    REQUEST = auto()
    # A matcher or an extractor of an http block.
    RESPONSE = auto()
    # The same in an `unsafe` block, where nuclei leaves out BaseURL and its kin.
    BARE = auto()
    # Any part of a tcp block.
    TCP = auto()
    # A matcher or an extractor of a tcp block that ends with a `read`.
    DIALOGUE = auto()
    # Any part of an ssl block.
    TLS = auto()


class TooLongError(Exception):
    """Code that has to be written out at each use has grown beyond reason."""


class NoExtractorError(Exception):
    """A value needs an extractor where none can run. `span` is the expression that has it."""

    def __init__(self, span: Span) -> None:
        super().__init__(span)
        self.span = span


class Recipe(NamedTuple):
    """For a value that each block computes for itself, as only a block knows the target and callback host."""

    # Gives code that is safe to repeat.
    lower: Callable[["DslScope"], str]
    # The names that it reads.
    needs: tuple[str, ...] = ()


class DslBinding(NamedTuple):
    """How to read a name. The code needs no parentheses around it."""

    code: str
    shape: Shape
    # If set, it stands in for `code`.
    recipe: Recipe | None = None


_UNKNOWN = DslBinding("", ANYTHING)


def variable_name(name: str) -> str:
    """Response headers and cookies become lower-case variables, so a capital keeps ours out of reach."""
    capital = name[0].upper() + name[1:] if name[0].isalpha() else "VAR" + name
    return capital + "Value" if capital in _TAKEN else capital


def unboxed(name: str) -> str:
    """Reads text that the flow keeps in a list of one. nuclei looks for placeholders in bare text only."""
    return call("concat", name)


def body_part(place: DslPlace) -> str:
    """The `part` that holds the answer's body, or nothing if that is the default."""
    return "raw" if place in (DslPlace.TCP, DslPlace.DIALOGUE) else ""


def to_text(code: str, kind: ir.Type) -> str:
    """An extractor's value is text, and nuclei would print a large number with an exponent."""
    return code if kind in _KEPT_AS_TEXT else call("to_string", code)


def from_text(code: str, kind: ir.Type) -> str:
    if kind is ir.Type.BOOL:
        return f'({code} == "true")'
    return call("to_number", code) if kind in (ir.Type.INT, ir.Type.DURATION) else code


class Extractors:
    """The internal extractors of one block. nuclei runs them in order, before the matchers."""

    # Whether a flow empties the variables in `cleared`.
    is_cleared = True

    def __init__(self, counts: Counter[str]) -> None:
        self.documents: list[Document] = []
        # Variables to clear before each run, because an extractor that gives nothing keeps the old value.
        self.cleared: list[str] = []
        # If set, the extractors give something only while this condition holds.
        self.guard = ""
        # The code that each recipe gave for this block.
        self.recipe_code: dict[Recipe, str] = {}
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

    def can_store(self, code: str) -> bool:
        # In a block that awaits a callback, extractors run only before it comes.
        return CALLBACK_REQUEST not in code and CALLBACK_ADDRESS not in code

    def store(self, code: str, kind: ir.Type, name: str = "") -> str:
        """Computes a value once and returns the code that reads it. It is kept non-empty and marker-free."""
        name = name or self.fresh("TMP")
        if kind not in _KEPT_AS_TEXT:
            self.compute(name, to_text(code, kind))
            return from_text(name, kind)
        self.compute(name, f'"x" + hex_encode({code})')
        return f'hex_decode(trim_prefix({name}, "x"))'

    def wait_for_whole_answer(self) -> None:
        """For a tcp block. Makes each extractor read `raw`, which is defined only after the last read.

        nuclei also tries them after each input's read, and prints what they give under the finding's `meta`.
        """
        for document in self.documents:
            [code] = document.get("dsl", ["raw"])
            names = re.findall(r"\b[A-Za-z_]\w*\b(?!\()", _unquoted(code))
            if all(re.fullmatch(rf"{READ}\d+|true|false", name) for name in names):
                document["dsl"] = [f'raw == raw ? ({code}) : ""']

    def json_field(self, query: str, part: str) -> str:
        if query not in self._fields:
            if self.guard and not self._json_part:
                # A json extractor takes no guard, so it reads a variable that each callback overwrites.
                self._json_part = "interactsh_response"
                self.compute(self._json_part, f'" " + {part or "body"}')
            name = self._fields[query] = self.fresh("JSON")
            part = self._json_part or part
            self.add("json", name, query, **({"part": part} if part else {}))
            self.cleared.append(name)
        return self._fields[query]

    def handshake_field(self, query: str) -> str:
        """The variable for a jq query on an ssl block's answer. The query always gives a value."""
        if query not in self._fields:
            self._fields[query] = self.fresh("TLS")
            self.add("json", self._fields[query], query, part="response")
        return self._fields[query]

    def query(self, document: str, query: str, span: Span) -> str:
        """The variable for a jq query, which always gives a value, on the JSON that some code computes."""
        if self.guard:
            raise NoExtractorError(span)
        source, name = self.fresh("TMP"), self.fresh("JSON")
        self.compute(source, document)
        self.add("json", name, query, part=source)
        return name


class TemplateVariables(Extractors):
    """What stands in for extractors before there is an answer: entries of the template's `variables:`."""

    def __init__(self, counts: Counter[str], entries: dict[str, str], place: DslPlace) -> None:
        super().__init__(counts)
        self._entries = entries
        self._place = place

    def compute(self, name: str, code: str) -> None:
        self._entries[name] = "{{" + code + "}}"

    def can_store(self, code: str) -> bool:
        # A marker here would count for every block. A tcp block sees values computed without its address.
        reads_address = self._place is DslPlace.TCP and re.search(
            r"\b(?:Host|Hostname|Port)\b", _unquoted(code)
        )
        reads_message = re.search(rf"\b{READ}\d", _unquoted(code))
        return CALLBACK_MARKER not in code and not reads_address and not reads_message

    def query(self, document: str, query: str, span: Span) -> str:
        raise NoExtractorError(span)


def _unquoted(code: str) -> str:
    return re.sub(r'(?s)"(?:[^"\\]++|\\.)*+"', "", code)


class DslScope(NamedTuple):
    place: DslPlace
    bindings: ChainMap[str, DslBinding]
    extractors: Extractors

    def read(self, name: str) -> str:
        """The code for a name. Recipes are followed without recursion, since a chain of lets can be long."""
        binding, recipe_code = self.bindings[name], self.extractors.recipe_code
        if binding.recipe is None:
            return binding.code
        pending = [binding.recipe]
        while pending:
            needed = (self.bindings[other].recipe for other in pending[-1].needs)
            if missing := [recipe for recipe in needed if recipe and recipe not in recipe_code]:
                pending += missing
            elif (recipe := pending.pop()) not in recipe_code:
                recipe_code[recipe] = recipe.lower(self)
        return recipe_code[binding.recipe]

    def shape(self, expression: ir.Expression) -> Shape:
        return shape_of(expression, lambda name: self.bindings[name].shape)

    def is_filled(self, text: ir.Expression) -> bool:
        """Whether a string cannot be empty. Nothing is assumed of a name that is not bound yet."""
        return not shape_of(text, lambda name: self.bindings.get(name, _UNKNOWN).shape).may_be_empty

    def share(self, code: str, kind: ir.Type = ir.Type.STRING) -> str:
        """Makes code safe to repeat: nested repeats would otherwise grow exponentially."""
        if len(code) <= REPEAT_LIMIT:
            return code
        if self.extractors.can_store(code):
            return self.extractors.store(code, kind)
        if len(code) > _LONGEST_REPEATED:
            raise TooLongError
        return code


def opaque(code: str, scope: DslScope) -> ir.Expression:
    """Lets a test that exists only in the DSL take part in a typed condition."""
    scope.bindings[code] = DslBinding(code, ANYTHING)
    return ir.Variable(code, "let", ir.Type.BOOL, NOWHERE)
