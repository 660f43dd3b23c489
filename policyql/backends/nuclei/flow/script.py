"""Pieces of the JavaScript in `flow:`."""

import json

from policyql import ir
from policyql.functions.table import LOWER_CASE_LETTERS
from policyql.ir.walk import number_of, text_of

_HELPERS = {
    "randomString": (
        "function randomString(length, alphabet) {",
        "  const pick = () => alphabet[Math.floor(Math.random() * alphabet.length)];",
        '  return Array.from({length}, pick).join("");',
        "}",
    ),
    "given": ("function given(name) {", '  return typeof template[name] === "string";', "}"),
    "pause": ("function pause(ms) {", "  for (const end = Date.now() + ms; Date.now() < end; );", "}"),
}


class FlowScript:
    """Collects the flow: functions, then statements that run once, then the condition."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        self.setup: list[str] = []
        # What must hold before anything is sent.
        self.requirements: list[str] = []
        self._helpers: set[str] = set()

    def helper(self, name: str, *arguments: str) -> str:
        if name not in self._helpers:
            self._helpers.add(name)
            self.functions += _HELPERS[name]
        return f"{name}({', '.join(arguments)})"

    def draw(self, call: ir.Call) -> str:
        if call.function == "random_int":
            low, high = (number_of(bound) for bound in call.arguments)
            return f"{low} + Math.floor(Math.random() * {high - low})"
        length, *alphabet = call.arguments
        letters = text_of(alphabet[0]) if alphabet else LOWER_CASE_LETTERS
        return self.helper("randomString", literal(number_of(length)), literal(letters))

    def text(self, condition: str) -> str:
        gate = f"if ({' && '.join(self.requirements)}) " if self.requirements else ""
        # nuclei drops a finding whose response has a header or cookie named `error`, unless this is set.
        lines = [*self.functions, assign("error", '""'), *self.setup, f"{gate}{condition};"]
        return "".join(line + "\n" for line in lines)


def literal(value: ir.Value | str) -> str:
    """Bytes must be UTF-8."""
    return json.dumps(value.decode() if isinstance(value, bytes) else value)


def assign(name: str, value: str) -> str:
    return f"set({literal(name)}, {value});"


def stored(name: str) -> str:
    """A variable as it was when the last block ended."""
    return f"template[{literal(name)}]"


def indented(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]
