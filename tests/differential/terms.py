"""Well-typed expressions as source text.

Each comes with the value that it has on the intended answer, so that a test of it can be made to hold or
to just miss. These values only steer; what is right is for the evaluator to say.
"""

from typing import NamedTuple

from policyql.evaluator.responses import Response
from policyql.functions.operators import ARITHMETIC
from policyql.functions.table import BUILTINS
from tests.differential import material
from tests.differential.oddities import FRAMING, LEFT_TO_THE_SCANNER
from tests.differential.regexes import pattern_for
from tests.differential.servers import HEADER_NAMES, JSON_PATHS

_ON_STRINGS = (
    "lower upper trim crlf base64 base64_decode hex hex_decode url_encode url_decode md5 sha1 sha256"
)


class Term(NamedTuple):
    text: str
    value: bytes | int | bool
    # A variable of whose value the checker knows nothing, so that it rejects no use of it.
    opaque: bool = False
    # A variable for which the checker sees other values too: those of other rows, or of another step.
    ambiguous: bool = False


def constant(value):
    return Term(material.literal(value) if isinstance(value, bytes) else str(value), value)


def call(name, *arguments):
    value = BUILTINS[name].compute(*(argument.value for argument in arguments))
    return Term(f"{name}({', '.join(argument.text for argument in arguments)})", value)


class Terms:
    """Makes expressions over `variables` and, inside a step, over `answer`. It uses no name in `avoid`."""

    def __init__(self, rng, variables, avoid, answer=None, http=True):
        self.rng = rng
        self.variables = list(variables)
        self.avoid = avoid
        self.answer = answer
        self.http = http and answer is not None
        # Tests then apply no function to what they read.
        self.plain = False

    def pick(self, names):
        return self.rng.choice([name for name in names.split() if name not in self.avoid])

    def read(self, name, argument=None):
        value = Response(self.answer, 0, frozenset()).read(name, (argument or "").encode())
        return Term(name if argument is None else f"{name}({material.literal(argument.encode())})", value)

    def header_name(self):
        present = [name for name, _ in self.answer.headers if self._is_comparable(name)]
        name = self.rng.choice(present if present and self.rng.random() < 0.75 else HEADER_NAMES)
        return self.rng.choice([name, name, name.lower(), name.upper()])

    def _is_comparable(self, name):
        return name not in LEFT_TO_THE_SCANNER and (name not in FRAMING or "framing" not in self.avoid)

    def is_ambiguous(self, term):
        """Whether it may read an ambiguous variable."""
        return any(variable.ambiguous and variable.text in term.text for variable in self.variables)

    def variable(self, kind):
        known = [variable for variable in self.variables if type(variable.value) is kind]
        return self.rng.choice(known) if known else None

    def string(self, depth):
        """Mostly one that is not empty, since an empty one tells little."""
        for _ in range(3):
            term = self._string(depth) if depth > 0 else self._string_leaf()
            if term.value or self.rng.random() < 0.2:
                break
        return term

    def _string_leaf(self):
        if (variable := self.variable(bytes)) and (self.answer is None or self.rng.random() < 0.25):
            return variable
        if self.answer is None or self.rng.random() < 0.02:
            return Term("target_hostname", b"127.0.0.1")
        name = self.pick("body body body body header header title json content_type") if self.http else "body"
        if name == "header":
            return self.read(name, self.header_name())
        return self.read(name, self.rng.choice(JSON_PATHS) if name == "json" else None)

    def _string(self, depth):
        rng = self.rng
        name = self.pick(
            f"{_ON_STRINGS} extract extract extract replace replace substr substr or_else string + + insert"
        )
        if name == "string":
            return call(name, self.integer(depth - 1))
        subject = self.string(rng.randrange(depth))
        if name == "extract":
            return call(name, subject, constant(pattern_for(rng, subject.value, group=rng.random() < 0.7)))
        if name == "replace":
            old = material.part_of(rng, subject.value)[: rng.randint(1, 3)]
            return call(
                name, subject, self.operand(old), self.operand(rng.choice([b"", material.text(rng, 2)]))
            )
        if name == "substr":
            bounds = [rng.choice([-1, 0, 0, 1, 2, 3, 5, 8, len(subject.value), 99]) for _ in range(2)]
            return call(
                name, subject, *(self.integer(0) if rng.random() < 0.1 else constant(n) for n in bounds)
            )
        if name == "or_else":
            return call(
                name, subject if rng.random() < 0.5 else self._string_leaf(), self.operand(material.text(rng))
            )
        if name == "+":
            left, right = rng.sample([subject, self.operand(material.text(rng))], 2)
            return Term(f"({left.text} + {right.text})", left.value + right.value)
        if name == "insert":
            return self.joined(
                [material.text(rng, 2), rng.choice([subject, self.integer(0)]), material.text(rng, 1)]
            )
        return call(name, subject)

    def operand(self, usual):
        return self.string(0) if self.rng.random() < 0.15 else constant(usual)

    def joined(self, parts):
        """Bytes and terms as one string: by insertion where the language allows it, else with `+`."""
        text, value = "", b""
        for part in parts:
            if isinstance(part, bytes):
                text, value = text + material.escaped(part), value + part
                continue
            shown = part if isinstance(part.value, bytes) else call("string", part)
            text += f'" + {shown.text} + "' if {'"', "`"} & set(part.text) else f"\\({part.text})"
            value += shown.value
        return Term(f'("{text}")' if '" + ' in text else f'"{text}"', value)

    def integer(self, depth):
        rng = self.rng
        if depth <= 0:
            if (variable := self.variable(int)) and rng.random() < 0.5:
                return variable
            return (
                self.read("status")
                if self.http and rng.random() < 0.6
                else call(self.pick("length length int"), self.string(0))
            )
        name = self.pick("length int int favicon_hash + - *")
        if name not in ARITHMETIC:
            return call(name, self.string(rng.randrange(depth)))
        if name == "*":
            # Small factors, so that no product could pass 64 bits.
            left = self.read("status") if self.http else call("length", self.string(0))
            right = constant(rng.choice([-3, 0, 2, 1000, 65537]))
        else:
            left = self.integer(rng.randrange(depth))
            right = self.integer(0) if rng.random() < 0.4 else constant(rng.choice([1, -1, 200, 1000000]))
        return Term(f"({left.text} {name} {right.text})", ARITHMETIC[name](left.value, right.value))
