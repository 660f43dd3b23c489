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
from tests.differential.reuse import Definitions
from tests.differential.servers import HEADER_NAMES, JSON_LISTS, JSON_PATHS, LIST_PATTERNS

_ON_STRINGS = (
    "lower upper trim crlf base64 base64_decode hex hex_decode url_encode url_decode md5 sha1 sha256"
    " sha512 html_decode json_escape"
)
_READ_STRINGS = {
    "http": "body body body body header header title json content_type",
    "tcp": "body",
    "tls": "tls_version cipher cert_subject cert_subject cert_issuer cert_sha256",
}


class Term(NamedTuple):
    text: str
    value: bytes | int | bool | tuple[bytes, ...]
    # A variable of whose value the checker knows nothing, so that it rejects no use of it.
    opaque: bool = False
    # A variable for which the checker sees other values too: those of other rows, or of another step.
    ambiguous: bool = False
    # A literal, or the name of one outside the rule.
    is_constant: bool = False


def constant(value):
    return Term(material.literal(value) if isinstance(value, bytes) else str(value), value, is_constant=True)


def call(name, *arguments):
    value = BUILTINS[name].compute(*(argument.value for argument in arguments))
    return Term(f"{name}({', '.join(argument.text for argument in arguments)})", value)


class Terms:
    """Makes expressions over `variables` and, inside a step, over `answer`. It uses no name in `avoid`."""

    def __init__(self, rng, variables, avoid, answer=None, kind="http"):
        self.rng = rng
        self.variables = list(variables)
        self.avoid = avoid
        self.answer = answer
        # The kind of step whose answer can be read.
        self.kind = None if answer is None else kind
        self.http = self.kind == "http"
        self.definitions = Definitions(rng, 0)
        # The chance that a test or a number is about a list.
        self.list_share = 0
        # Tests then apply no function to what they read.
        self.plain = False
        # An operand is then never computed.
        self.constants_only = False
        # Gives a test for these terms and a depth. The module that makes real ones imports this one.
        self.make_test = lambda terms, depth: Term("true", True)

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
        return self.definitions.function(term, self.variables) if depth > 0 else term

    def wants_list(self):
        """Without "free lists", there are only the values of a header, tested against constants."""
        return (self.http or "free lists" not in self.avoid) and self.rng.random() < self.list_share

    def listed(self):
        """Mostly a list that has items."""
        for _ in range(4):
            term = self._list()
            if term.value or self.rng.random() < 0.1:
                break
        return self.definitions.function(term, self.variables)

    def _list(self):
        rng = self.rng
        if "free lists" in self.avoid:
            return self.read("header_all", self.header_name())
        if (variable := self.variable(tuple)) and rng.random() < 0.4:
            return variable
        readers = {"http": "json_all json_all header_all", "tls": "cert_names cert_names"}.get(self.kind, "")
        name = self.pick(f"extract_all extract_all {readers}")
        if name == "extract_all":
            subject = self._unknown_text()
            fitted = pattern_for(rng, subject.value, group=rng.random() < 0.5)
            return call(name, subject, constant(fitted if rng.random() < 0.4 else rng.choice(LIST_PATTERNS)))
        if name == "header_all":
            return self.read(name, self.header_name())
        return self.read(name, rng.choice(JSON_LISTS) if name == "json_all" else None)

    def _unknown_text(self):
        """The checker would turn the items of a constant into a written list, which cannot be captured."""
        if self.kind in ("http", "tcp") and self.rng.random() < 0.6:
            return self.read("body")
        opaque = [each for each in self.variables if each.opaque and isinstance(each.value, bytes)]
        subject = Terms(self.rng, opaque, self.avoid, self.answer, self.kind)._string_leaf()
        return call(self.pick(_ON_STRINGS), subject) if self.rng.random() < 0.2 else subject

    def _string_leaf(self):
        if (variable := self.variable(bytes)) and (self.answer is None or self.rng.random() < 0.25):
            return variable
        if self.answer is None or self.rng.random() < 0.02:
            return Term("target_hostname", b"127.0.0.1")
        name = self.pick(_READ_STRINGS[self.kind])
        if name == "header":
            return self.read(name, self.header_name())
        return self.read(name, self.rng.choice(JSON_PATHS) if name == "json" else None)

    def _string(self, depth):
        rng = self.rng
        name = self.pick(
            f"{_ON_STRINGS} extract extract extract replace replace substr substr or_else string + + insert"
            " hmac_sha256 pack_int if_else"
        )
        if name == "string":
            return call(name, self.integer(depth - 1))
        if name == "pack_int":
            size = constant(rng.choice([1, 2, 2, 3, 4, 6, 8]))
            return call(name, self.integer(depth - 1), size, *self._byte_order())
        subject = self.string(rng.randrange(depth))
        if name == "hmac_sha256":
            return call(name, *rng.sample([subject, self.operand(material.text(rng))], 2))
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
        if name == "if_else":
            return call(name, self.make_test(self, 0), subject, self.operand(material.text(rng)))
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

    def _byte_order(self):
        return self.rng.choice([[], [constant(b"big")], [constant(b"little")]])

    def operand(self, usual):
        if not self.constants_only and self.rng.random() < 0.15:
            return self.string(0)
        term = constant(usual)
        return term._replace(text=self.definitions.constant(term.text))

    def joined(self, parts):
        """Bytes and terms as one string: by insertion where the language allows it, else with `+`."""
        text, value = "", b""
        for part in parts:
            if isinstance(part, bytes):
                text, value = text + material.escaped(part), value + part
                continue
            if isinstance(part.value, bool):
                part = call("if_else", part, constant(b"yes"), constant(b"no"))
            shown = part if isinstance(part.value, bytes) else call("string", part)
            text += f'" + {shown.text} + "' if {'"', "`"} & set(part.text) else f"\\({part.text})"
            value += shown.value
        return Term(f'("{text}")' if '" + ' in text else f'"{text}"', value)

    def integer(self, depth):
        rng = self.rng
        if "free lists" not in self.avoid and rng.random() < self.list_share:
            return call("count", self.listed())
        if depth <= 0:
            if (variable := self.variable(int)) and rng.random() < 0.5:
                return variable
            if self.kind == "tls" and rng.random() < 0.7:
                return self.read("cert_days_left")
            return (
                self.read("status")
                if self.http and rng.random() < 0.6
                else call(self.pick("length length int"), self.string(0))
            )
        name = self.pick("length int int favicon_hash unpack_int + - *")
        if name == "unpack_int":
            start = call("substr", self.string(depth - 1), constant(0), constant(rng.choice([1, 2, 4, 6, 7])))
            return call(name, start, *self._byte_order())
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
