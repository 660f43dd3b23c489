"""The names that a rule defines, and what each place in it may see."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from policyql import ir, limits
from policyql.diagnostics import Report, closest, quoted
from policyql.functions.steps import StepKind
from policyql.functions.table import BUILTINS, Builtin, Group
from policyql.functions.text import HEADER_CONTROLS
from policyql.ir.build import TooLargeError
from policyql.source import Span
from policyql.syntax import nodes

_PURE = (Group.TEXT, Group.CONVERSION, Group.CODEC)
_SCAN = (*_PURE, Group.TARGET, Group.CALLBACK)
_GUESSES = 50


class Place(NamedTuple):
    """Where an expression stands, which decides the built-ins that work there."""

    phrase: str
    groups: tuple[Group, ...]
    # Set in a step's clauses, which see its response.
    step_kind: StepKind | None = None

    def admits(self, builtin: Builtin) -> bool:
        if builtin.group is Group.RESPONSE:
            return self.step_kind is not None and builtin.name in self.step_kind.response_names
        if builtin.name == "called_back":
            return self.step_kind is not None
        return builtin.group in self.groups


IN_SETTING = Place("a fixed setting", _PURE)
IN_LET = Place("a `let`", (*_SCAN, Group.RANDOM))
IN_REQUEST = Place("a request", _SCAN)
IN_REPLY = Place("a test's reply", (*_SCAN, Group.TEST))
IN_EXPECT = Place("an `expect`", _SCAN)


def in_clause(kind: StepKind) -> Place:
    return Place(kind.phrase, (*_SCAN, Group.RESPONSE), kind)


class Binding:
    """`value` is what a use becomes: a constant, a variable, or None after an error in the definition."""

    __slots__ = ("has_control", "kind", "name", "used", "value")

    def __init__(self, name: nodes.Name, kind: str, value: ir.Expression | None) -> None:
        self.name = name
        self.kind = kind
        self.value = value
        self.used = False
        # Whether the author put a line break or another control character in the value.
        self.has_control = False


class Scope:
    """The state of checking one rule."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.visible: dict[str, Binding] = {}
        # Every definition in the rule, visible here or not: name to kind and the step that holds it.
        self.declared: dict[str, tuple[str, str]] = {}
        self.bindings: list[Binding] = []
        self.step = ""
        self._constant_bytes = 0

    def define(self, name: nodes.Name, kind: str, value: ir.Expression | None) -> Binding:
        """Makes a name visible, unless it is taken."""
        binding = Binding(name, kind, value)
        self.check_spelling(name)
        builtin = BUILTINS.get(name.text)
        if builtin and builtin.parameters is None:
            message = f"{quoted(name.text)} is a built-in name"
            self.report.error(
                "duplicate-name", name.span, message, f"choose another, such as `my_{name.text}`"
            )
        elif name.text in self.visible:
            self.report_duplicate(name, self.visible[name.text].name)
        else:
            self.visible[name.text] = binding
            self.bindings.append(binding)
        return binding

    def closest(self, word: str, names: Iterable[str]) -> str | None:
        """Each guess reads all of a rule's names, so a flood of errors gets none."""
        return closest(word, names) if self.report.error_count < _GUESSES else None

    def report_duplicate(self, name: nodes.Name, first: nodes.Name) -> None:
        message, help = f"{quoted(name.text)} is already defined", "give one of them another name"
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
            case ir.Variable():
                return self.visible[text.name].has_control
            case ir.Concat(parts) | ir.Call("crlf" | "lower" | "upper", parts):
                return any(map(self.has_control, parts))
        return False

    def spend(self, size: int, span: Span) -> None:
        """Counts constant bytes against the rule's limit."""
        self._constant_bytes += size
        if self._constant_bytes > limits.RULE_CONSTANT_BYTES:
            raise TooLargeError(span)


def report_too_large(span: Span, report: Report) -> None:
    message = (
        f"constant text passes the limit of {limits.CONSTANT_BYTES // limits.MIB} MiB for a value,"
        f" {limits.RULE_CONSTANT_BYTES // limits.MIB} MiB for a rule"
        f" or {limits.EXPANSION_BYTES // limits.MIB} MiB added to the output"
    )
    report.error("constant-too-large", span, message, "use less text, or repeat it less often")
