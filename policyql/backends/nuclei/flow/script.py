"""Pieces of the JavaScript in `flow:`."""

import json

from policyql import ir, limits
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
    # `template` shows what `set` has done only after the next block, so the flow keeps a copy.
    "keep": ("var kept = {};", "function keep(name, value) {", "  set(name, kept[name] = value);", "}"),
    "isolated": (
        "function isolated(row) {",
        "  const before = Object.assign({}, kept), held = row();",
        '  for (const name in kept) set(name, before[name] ?? "");',
        "  kept = before;",
        "  return held;",
        "}",
    ),
    "forget": (
        "function forget(...flags) {",
        '  for (const flag of flags) keep(flag, "");',
        "  return false;",
        "}",
    ),
    "jsonField": (
        "function jsonField(text, keys) {",
        "  const isMap = (value) => value instanceof Object && !Array.isArray(value);",
        "  const compact = (value) =>",
        '    Array.isArray(value) ? "[" + value.map(compact) + "]"',
        '    : !isMap(value) ? JSON.stringify(value).replace(/\\x7f/g, "\\\\u007f")',
        '    : "{" + Object.keys(value).sort().map((key) => compact(key) + ":" + compact(value[key])) + "}";',
        "  let value = null;",
        "  try { value = JSON.parse(text); } catch (notJson) {}",
        "  for (const key of keys) {",
        '    const fits = typeof key === "number" ? Array.isArray(value) : isMap(value);',
        "    value = fits && Object.prototype.hasOwnProperty.call(value, key) ? value[key] : null;",
        "  }",
        '  return value === null ? "" : typeof value === "string" ? value : compact(value);',
        "}",
    ),
    "items": (
        "function items(list) {",
        f'  return list.split(",", {limits.WALKED_ITEMS}).filter(Boolean);',
        "}",
    ),
}
_ERROR_GUARD = 'set("error", ""); // A header or cookie of this name would hide the finding.'
_CALLERS_OF_KEEP = ("isolated", "forget")


class FlowScript:
    """Collects the flow: functions, then statements that run once, then the condition."""

    def __init__(self) -> None:
        self.functions: list[str] = []
        self.setup: list[str] = []
        # What must hold before anything is sent.
        self.requirements: list[str] = []
        # Statements that follow the condition.
        self.cleanups: list[str] = []
        # Whether each step sets `sent`, because the condition may end with nothing sent.
        self.notes_sending = False
        self._helpers: set[str] = set()

    def _declare(self, name: str) -> None:
        if name not in self._helpers:
            self._helpers.add(name)
            if name in _CALLERS_OF_KEEP:
                self._declare("keep")
            self.functions += _HELPERS[name]

    def function(self, name: str, body: list[str]) -> str:
        """Defines a function, and gives the call of it."""
        self.functions += [f"function {name}() {{", *indented(body), "}"]
        return f"{name}()"

    def helper(self, name: str, *arguments: str) -> str:
        self._declare(name)
        return f"{name}({', '.join(arguments)})"

    def draw(self, call: ir.Call) -> str:
        if call.function == "random_int":
            low, high = (number_of(bound) for bound in call.arguments)
            return f"{low} + Math.floor(Math.random() * {high - low})"
        length, *alphabet = call.arguments
        letters = text_of(alphabet[0]) if alphabet else LOWER_CASE_LETTERS
        return self.helper("randomString", literal(number_of(length)), literal(letters))

    def text(self, condition: str) -> str:
        cleanups = provided(["sent"], self.cleanups) if self.notes_sending else self.cleanups
        steps = provided(self.requirements, [f"{condition};", *cleanups])
        lines = [*self.functions, _ERROR_GUARD, *self.setup, *steps]
        return "".join(line + "\n" for line in lines)


def literal(value: ir.Value | str) -> str:
    """Bytes must be UTF-8."""
    return json.dumps(value.decode() if isinstance(value, bytes) else value)


def assign(name: str, value: str) -> str:
    return f"set({literal(name)}, {value});"


def stored(name: str) -> str:
    """A variable as it was when the last block ended."""
    return f"template[{literal(name)}]"


def kept(name: str) -> str:
    """A variable that `keep` has set, or `undefined`."""
    return f"kept[{literal(name)}]"


def provided(tests: list[str], statements: list[str]) -> list[str]:
    """Statements that run only if all the tests hold."""
    if not tests:
        return statements
    opening = f"if ({' && '.join(tests)})"
    if len(statements) == 1:
        return [f"{opening} {statements[0]}"]
    return [opening + " {", *indented(statements), "}"]


def indented(lines: list[str]) -> list[str]:
    return ["  " + line for line in lines]
