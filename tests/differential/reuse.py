"""Moves pieces of a generated rule into constants, definitions, a library and word lists.

Each piece keeps its meaning. `length(token) > 3` becomes `shared0(token)`, beside
`define shared0(token: string) = length(token) > 3`. A definition can use only those before it, so any number
of the first ones can go into a library.
"""

import re

LIBRARY = "lib/common.pql"
_TYPES = {bytes: "string", int: "int", bool: "bool", tuple: "list"}


class Definitions:
    """`share` is the chance that a piece is moved. Each method gives what to write in the piece's place."""

    def __init__(self, rng, share):
        self._rng, self._share = rng, share
        self._texts, self._word_lists = [], {}

    def _moves(self, factor=1):
        return self._share > 0 and self._rng.random() < self._share * factor

    def _new_name(self):
        return f"shared{len(self._texts)}"

    def constant(self, text, factor=1):
        if not self._moves(factor):
            return text
        name = self._new_name()
        self._texts.append(f"let {name} = {text}")
        return name

    def list_of(self, terms):
        written = f"[{', '.join(term.text for term in terms)}]"
        if not all(term.is_constant for term in terms):
            return written
        if len(terms) > 1 and self._moves():
            return f"({self.list_of(terms[:1])} + {self.list_of(terms[1:])})"
        if all(_fits_on_a_line(term.value) for term in terms) and self._moves(2):
            name, ending = f"words{len(self._word_lists)}.txt", self._rng.choice([b"\n", b"\r\n", b"\n\n"])
            self._word_lists[name] = b"".join(term.value + ending for term in terms)
            written = f'lines("{name}")'
        return self.constant(written, 2)

    def function(self, term, variables):
        if not self._moves():
            return term
        signature, use = self._signature(self._new_name(), term.text, variables)
        self._texts.append(f"define {signature} = {term.text}")
        return term._replace(text=use, is_constant=False)

    def block(self, lines, variables, step=""):
        """The name of a block that holds a step ends with the step's, so that a diagnostic can be placed."""
        if not lines or not self._moves():
            return lines
        body = "".join(f"  {line}\n" for line in lines)
        signature, use = self._signature(self._new_name() + (step and f"_{step}"), body, variables)
        self._texts.append(f"define {signature} {{\n{body}}}")
        return [f"run {use}"]

    def _signature(self, name, text, variables):
        words = set(re.findall(r"\w+", text))
        types = {each.text: _TYPES[type(each.value)] for each in variables if each.text in words}
        parameters = ", ".join(f"{parameter}: {kind}" for parameter, kind in types.items())
        return f"{name}({parameters})", f"{name}({', '.join(types)})"

    def around(self, rule):
        """The whole source, and the files that it reads as (path, content) pairs."""
        moved = self._rng.randint(1, len(self._texts)) if self._texts and self._rng.random() < 0.5 else 0
        library = "".join(f"{text}\n" for text in self._texts[:moved])
        source = "".join(f"{text}\n" for text in self._texts[moved:]) + rule
        files = [
            (folder + name, words)
            for name, words in self._word_lists.items()
            for folder, text in (("", source), ("lib/", library))
            if name in text
        ]
        if not library:
            return source, tuple(files)
        source = re.sub(r"\bshared(\d+)", lambda use: "common." * (int(use[1]) < moved) + use[0], source)
        return f'use "{LIBRARY}" as common\n{source}', (*files, (LIBRARY, library.encode()))


def _fits_on_a_line(value):
    return (
        isinstance(value, bytes)
        and value.strip() != b""
        and value.decode(errors="surrogateescape").isprintable()
    )
