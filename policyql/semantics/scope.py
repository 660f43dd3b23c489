"""The names that a rule defines, and what each place in it may see."""

import re
from collections import deque
from collections.abc import Iterable
from itertools import count
from typing import Literal, NamedTuple

from policyql import effort, ir, limits
from policyql.analysis.shapes import shape_of
from policyql.diagnostics import Report, closest, quoted
from policyql.functions import shapes
from policyql.functions.shapes import Shape
from policyql.functions.steps import StepKind
from policyql.functions.table import CALLBACK_DETAILS, RESERVED_NAMES, Builtin, Group
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.build import TooLargeError
from policyql.semantics.definitions import Definitions
from policyql.semantics.values import Typed
from policyql.source import Span
from policyql.syntax import nodes

VariableKind = Literal["let", "input", "loop", "capture"]

_PURE = (Group.TEXT, Group.CONVERSION, Group.CODEC, Group.LIST, Group.SOURCE)
_SCAN = (*_PURE, Group.TARGET, Group.CALLBACK)
_GUESSES = 50


class Place(NamedTuple):
    """Where an expression stands, which decides the built-ins that work there."""

    phrase: str
    groups: tuple[Group, ...]
    # Set in a step's clauses, which see its response.
    step_kind: StepKind | None = None

    def admits(self, builtin: Builtin) -> bool:
        if self is IN_DEFINITION:
            return True
        if builtin.group is Group.RESPONSE:
            return self.step_kind is not None and builtin.name in self.step_kind.response_names
        if builtin.name in ("called_back", *CALLBACK_DETAILS):
            return self.step_kind is not None
        return builtin.group in self.groups


IN_SETTING = Place("a fixed setting", _PURE)
IN_LET = Place("a `let`", (*_SCAN, Group.RANDOM))
IN_REQUEST = Place("a request", _SCAN)
IN_REPLY = Place("a test's reply", (*_SCAN, Group.TEST))
IN_EXPECT = Place("an `expect`", _SCAN)
# Where a definition will be used is not known when it is checked by itself.
IN_DEFINITION = Place("a definition", tuple(Group))


def in_clause(kind: StepKind) -> Place:
    return Place(kind.phrase, (*_SCAN, Group.RESPONSE), kind)


class Binding:
    """`value` is what a use becomes: a constant, a variable, a list, or None after an error."""

    __slots__ = ("has_control", "is_from_group", "kind", "name", "rival", "used", "value")

    def __init__(self, name: nodes.Name, kind: str, value: Typed | None) -> None:
        self.name = name
        self.kind = kind
        self.value = value
        self.used = False
        # Whether the author put a line break or another control character in the value.
        self.has_control = False
        # Whether a `steps` group captured it. A later group may capture the name again, for its own use.
        self.is_from_group = False
        # That later capture. From then on it is unclear which one the name means.
        self.rival: nodes.Name | None = None


class Declaration(NamedTuple):
    """A name that the rule defines somewhere, whether or not it is visible here."""

    kind: str
    step: str
    file: int


class ExpansionError(Exception):
    """Definitions put too much into one rule. The checker reports it at `span`, and leaves the file."""

    def __init__(self, span: Span) -> None:
        super().__init__(span)
        self.span = span


class Scope:
    """The state of checking one rule, or one definition."""

    def __init__(self, definitions: Definitions, is_abstract: bool = False) -> None:
        self.definitions = definitions
        self.report = definitions.report
        # Set when a definition is checked by itself, where a parameter may turn out to be a constant.
        self.is_abstract = is_abstract
        self.visible: dict[str, Binding] = {}
        self.declared: dict[str, Declaration] = {}
        self.bindings: list[Binding] = []
        self.step = ""
        # The loop variables that the rule reports.
        self.reported_loop_names: set[str] = set()
        # Captures of earlier groups that the current group captures again, each with the name that it uses.
        self.hidden: dict[str, str] = {}
        self.lets: list[ir.Let] = []
        self.cleanups: list[ir.Step] = []
        self.has_failed_run = False
        # Set for the tests of a template that cannot be imported.
        self.is_without_rule = False
        # The names that a definition could not define, because they were taken.
        self.clashes: set[str] = set()
        # Whether the steps that are being checked lie in a group with a `for`.
        self.is_repeated = False
        # How deep the expression that is being typed lies, counting the definitions that led to it.
        self.depth = 0
        # Set once a depth is passed. Every other way down would pass it too, so none is tried.
        self.is_too_deep = False
        # The names that steps, renamed captures and a group's lets have in the typed rule.
        self.taken: set[str] = set()
        self._assigned: deque[tuple[str, ir.Expression]] = deque()
        self._shapes: dict[str, Shape] = {}
        self._renamed_with_control: set[str] = set()
        self._constant_bytes = 0

    def define(self, name: nodes.Name, kind: str, value: Typed | None) -> Binding:
        """Makes a name visible, unless it is taken."""
        binding = Binding(name, kind, value)
        self.check_spelling(name)
        if name.text in RESERVED_NAMES:
            message = f"{quoted(name.text)} is a built-in name"
            self.report.error(
                "duplicate-name", name.span, message, f"choose another, such as `my_{name.text}`"
            )
        elif name.text in self.visible:
            self.report_duplicate(name, self.visible[name.text].name)
            self.clashes.add(name.text)
        elif argument := self.definitions.frames[name.span.file].arguments.get(name.text):
            self.report_duplicate(name, argument.parameter)
        else:
            self.visible[name.text] = binding
            self.bindings.append(binding)
        return binding

    def define_variable(
        self, name: nodes.Name, kind: VariableKind, *values: ir.Expression, own_name: str = ""
    ) -> Binding:
        """Defines a name that has one of these values while scanning. After an error there are none."""
        own_name = own_name or self.own_name(name)
        has_control = any(map(self.has_control, values))
        binding = self.define(
            name, kind, ir.Variable(own_name, kind, values[0].type, name.span) if values else None
        )
        binding.has_control = has_control
        if has_control and own_name != name.text:
            self._renamed_with_control.add(own_name)
        self._assigned += [(own_name, value) for value in values]
        return binding

    def own_name(self, name: nodes.Name) -> str:
        """Its name in the typed rule, which differs if an earlier group has a capture that is called so."""
        return self.hidden.get(name.text, name.text)

    def forget_since(self, count: int) -> list[Binding]:
        """Takes the names that were defined after the first `count` out of sight again, and returns them."""
        own = [each for each in self.bindings[count:] if self.visible.get(each.name.text) is each]
        for binding in own:
            del self.visible[binding.name.text]
        return own

    def fresh(self, name: str) -> str:
        """A name like this one that nothing in the typed rule has."""
        candidates = (f"{name}_{number}" if number > 1 else name for number in count(1))
        found = next(each for each in candidates if each not in self.taken and each not in self.declared)
        self.taken.add(found)
        return found

    def can_see(self, use: nodes.Name, defined_in: int) -> bool:
        """The text of a definition sees only the names that it, or a definition that it runs, brought in."""
        return use.span.file == 0 or use.span.file in self.definitions.callers(defined_in)

    def shape(self, text: ir.Expression) -> Shape:
        while self._assigned:
            name, value = self._assigned.popleft()
            shape = shape_of(value, self._shape_of_name)
            self._shapes[name] = shapes.one_of([shape, self._shapes.get(name, shape)])
        return shape_of(text, self._shape_of_name)

    def _shape_of_name(self, name: str) -> Shape:
        return self._shapes.get(name, shapes.ANYTHING)

    def closest(self, word: str, names: Iterable[str]) -> str | None:
        """Each guess reads all of a rule's names, so a flood of errors gets none."""
        return closest(word, names) if self.report.error_count < _GUESSES else None

    def report_duplicate(self, name: nodes.Name, first: nodes.Name) -> None:
        message, help = f"{quoted(name.text)} is already defined", "give one of them another name"
        if name.span.file and name.span.in_file(0) == first.span.in_file(0):
            help = "to run a definition twice, put each `run` in a `steps name { … }` of its own"
        self.report.error("duplicate-name", name.span, message, help, also=(first.span, "first defined here"))

    def check_spelling(self, name: nodes.Name) -> None:
        if not re.fullmatch("[a-z][a-z0-9_]*", name.text):
            words = re.sub("(?<=[a-z0-9])(?=[A-Z])|-", "_", name.text).lower().lstrip("_0123456789")
            message = f"{quoted(name.text)} is not in lower_snake_case"
            self.report.error("bad-name", name.span, message, f"write {quoted(words or 'name')}")

    def has_control(self, text: ir.Expression) -> bool:
        """Whether the author's own text in a string holds a control character other than tab."""
        match text:
            case ir.Constant(bytes(value)):
                return re.search(HEADER_CONTROLS, value) is not None
            case ir.Variable() if text.name in self._renamed_with_control:
                return True
            case ir.Variable():
                return text.name in self.visible and self.visible[text.name].has_control
            case ir.Concat(parts) | ir.Call("crlf" | "lower" | "upper", parts):
                return any(map(self.has_control, parts))
        return False

    def spend(self, size: int, span: Span) -> None:
        """Counts constant bytes against the rule's limit."""
        self._constant_bytes += size
        if self._constant_bytes > limits.RULE_CONSTANT_BYTES:
            raise TooLargeError(span)

    def spend_on_expansion(self, node_count: int, span: Span) -> None:
        """Counts what a use of a definition, or of its argument, copies into the rule."""
        effort.spend(32 * node_count)
        self.definitions.expanded_nodes += node_count
        if self.definitions.expanded_nodes > limits.EXPANDED_NODES:
            raise ExpansionError(span)


def report_expansion(span: Span, report: Report) -> None:
    message = f"definitions put more than {limits.EXPANDED_NODES:,} values and items into one rule"
    help = "use them less often, or name a repeated value with `let` or `capture`"
    report.error("expansion-too-large", span, message, help)


def report_too_large(span: Span, report: Report) -> None:
    message = (
        f"constant text passes the limit of {limits.CONSTANT_BYTES // limits.MIB} MiB for a value,"
        f" {limits.RULE_CONSTANT_BYTES // limits.MIB} MiB for a rule"
        f" or {limits.EXPANSION_BYTES // limits.MIB} MiB added to the output"
    )
    report.error("constant-too-large", span, message, "use less text, or repeat it less often")
