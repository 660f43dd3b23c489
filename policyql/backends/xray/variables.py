"""The PoC's variables: their names, and the `set` or `output` in which each is computed.

An xray request can insert only a variable. If step 1 captures `token` and step 2 sends `url_encode(token)`,
`holding` adds a variable for the encoded value to step 1's `output`. A value that reads no capture goes
into `set`.
"""

import re
from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.work import WorkBudget

# Variable name to CEL source, in the order of evaluation.
Assignments: TypeAlias = dict[str, str]

# CEL's keywords, reserved words and type names, and xray's own objects.
_RESERVED = """
    as break const continue else false for function if import in let loop namespace null package return true
    var void while bool bytes double dyn int list map string type uint duration timestamp optional google
    request response
"""
# The units of work that an entry takes besides its text.
_ENTRY_COST = 256


class PocVariables:
    def __init__(self, literal_placeholders: Iterable[str], work: WorkBudget | None = None) -> None:
        """No variable takes a name that the author's own text holds between braces."""
        self.set: Assignments = {}
        self._work = work or WorkBudget()
        self._taken = {*_RESERVED.split(), *literal_placeholders}
        self._attempts: Counter[str] = Counter()
        self._outputs: list[Assignments] = []
        # For each capture's variable: its value, and the positions in `_outputs` that assign it.
        self.captured: dict[str, Cel] = {}
        self._assigners: dict[str, list[int]] = {}
        self._shared: dict[tuple[str, int], Cel] = {}

    def fresh(self, hint: str) -> str:
        """An unused camelCase name."""
        first, *rest = re.findall(r"[A-Za-z0-9]+", hint) or ["value"]
        stem = first + "".join(word[0].upper() + word[1:] for word in rest)
        if stem[0].isdigit():
            stem = f"v{stem}"
        name: str = stem
        while name in self._taken:
            self._attempts[stem] += 1
            name = f"{stem}{self._attempts[stem] + 1}"
        self._taken.add(name)
        return name

    def define(self, name: str, value: Cel) -> Cel:
        self.set[name] = value.text
        return cel.variable(name, value)

    def open_output(self) -> Assignments:
        """Starts the next rule's `output`."""
        self._outputs.append({})
        return self._outputs[-1]

    def capture(self, name: str, value: Cel, only_if: Cel | None) -> None:
        """Assigns in the latest `output`. xray may evaluate that even when its rule is false."""
        if only_if and name not in self.captured:
            empty = {"int": cel.number(0), "bool": cel.FALSE}.get(value.kind, cel.string(""))
            self.captured[name] = self.define(name, cel.as_bytes(empty) if value.kind == "bytes" else empty)
        if earlier := self.captured.get(name):
            value = cel.as_bytes(value) if earlier.kind == "bytes" else cel.as_string(value)
            value = cel.choice(only_if or cel.TRUE, value, earlier)
            value = value.either_of(value, earlier)
        self._assign(-1, name, value)
        self.captured[name] = cel.variable(name, value)
        self._assigners.setdefault(name, []).append(len(self._outputs) - 1)

    def working(self, name: str, value: Cel) -> Cel:
        """Assigns in the latest `output`, for its later entries to read."""
        self._assign(-1, name, value)
        return cel.variable(name, value)

    def holding(self, value: Cel, hint: str) -> Cel:
        """A variable with this value by the time that the next request is sent.

        What depends on captures is computed again in each `output` that changes one of them.
        """
        if value.text.isidentifier() and value.constant is None:
            return value
        assigners = [self._assigners[name] for name in cel.names_in(value.text) if name in self._assigners]
        # The variable can be shared until one of the captures is assigned again.
        key = (value.text, sum(map(len, assigners)))
        if key not in self._shared:
            name = self.fresh(hint)
            self._shared[key] = cel.variable(name, value)
            if not assigners:
                self.define(name, value)
            else:
                # The first output by which every capture that is read has a value.
                ready = max(positions[0] for positions in assigners)
                for position in {each for positions in assigners for each in positions if each >= ready}:
                    self._assign(position, name, value)
        return self._shared[key]

    def _assign(self, position: int, name: str, value: Cel) -> None:
        self._work.spend(_ENTRY_COST + len(value.text))
        self._outputs[position][name] = value.text

    def drop_unused(self, used: Iterable[str]) -> None:
        """xray's linter rejects a variable that nothing reads."""
        everywhere = [self.set, *self._outputs]
        reads: dict[str, set[str]] = {}
        for assignments in everywhere:
            for name, source in assignments.items():
                reads.setdefault(name, set()).update(cel.names_in(source))
        # Each variable that is reached leaves `reads`, so those that remain are unused.
        pending = list(used)
        while pending:
            pending += reads.pop(pending.pop(), ())
        for assignments in everywhere:
            for name in [name for name in assignments if name in reads]:
                del assignments[name]
