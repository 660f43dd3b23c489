"""Trying expressions on made-up values.

Every random value, input and target name gets a fixed sample. A lint can then put a response of its own
choice into a test and fold it to true or false, however the test is spelt.
"""

from collections.abc import Callable, Mapping
from zlib import crc32

from policyql import effort, ir
from policyql.analysis.ranges import range_of
from policyql.analysis.shapes import shape_of
from policyql.functions.http import percent_decode
from policyql.functions.shapes import ANYTHING, DIGITS, LOWER_CASE_LETTERS
from policyql.functions.table import BUILTINS, NAMED_HEADER_READERS, Group
from policyql.functions.types import EMPTY_VALUES
from policyql.ir import build
from policyql.ir.rewrite import rewrite, with_item
from policyql.ir.walk import constant_text, number_of, text_of, value_of

# Gives a response name, such as `body` or `header("Location")`, its value; None leaves it empty.
ResponseReader = Callable[[ir.Call], ir.Value | None]

# A `ResponseReader` is asked for the message of a `read` as for a call of this name, with the turn.
READ = "read"
HOST = b"scanned-host.internal"
CALLBACK_HOST = b"qzjxkvwcbn.callback.invalid"
_FIXED: Mapping[str, ir.Value] = {
    "target_url": b"https://%s:8443" % HOST,
    "target_scheme": b"https",
    "target_host": HOST + b":8443",
    "target_hostname": HOST,
    "target_port": 8443,
    "callback_host": CALLBACK_HOST,
    "callback_url": b"http://" + CALLBACK_HOST,
}
# Longer values of variables are replaced by a token, so that doubling one in a chain costs nothing.
_LONGEST_VALUE = 2**21
_TOKEN_LENGTH = 12
# How many items of a list a test is tried on.
_ITEMS_TRIED = 16


class World:
    """Values for the variables and for one response. Names that it lacks are looked up in `outer`."""

    def __init__(self, outer: "World | None" = None, response: ResponseReader = lambda _: None) -> None:
        self._outer = outer
        self._response = response
        self._values: dict[str, ir.Value] = {}
        self._room = _LONGEST_VALUE
        # The subject of the last test, and its value. All the tests of a list share one.
        self._subject: tuple[ir.Expression, ir.Expression] | None = None

    @classmethod
    def of(cls, rule: ir.Rule) -> "World":
        """Samples for the inputs and lets, and an empty response."""
        world = cls()
        world._values = {given.name: given.default for given in rule.inputs if given.default}
        for let in rule.lets:
            world.define(let.name, let.value)
        return world

    def define(self, name: str, expression: ir.Expression) -> None:
        effort.spend()
        value = self.value(expression, seed=name)
        if isinstance(value, bytes) and len(value) > 4096:
            self._room -= len(value)
            if self._room < 0:
                value = _random_text(name, _TOKEN_LENGTH)
        self._values[name] = value
        self._subject = None

    def value(self, expression: ir.Expression, seed: str = "") -> ir.Value:
        if isinstance(expression, ir.Constant):
            return expression.value
        try:
            folded = self._fold(expression, seed)
        except build.TooLargeError:
            return EMPTY_VALUES[expression.type]
        assert isinstance(folded, ir.Constant)
        return folded.value

    def text(self, expression: ir.Expression) -> bytes:
        value = self.value(expression)
        assert not isinstance(value, tuple), "a list is never sent or sought"
        text = value if isinstance(value, bytes) else b"%d" % value
        # For the patterns that the lints search it with.
        effort.spend(16 * len(text))
        return text

    def _fold(self, test: ir.Expression, seed: str) -> ir.Expression:
        match test:
            case ir.Search(subject=ir.Item(items)) | ir.Compare(left=ir.Item(items)):
                tests = [with_item(test, item) for item in self._some_items(items, seed)]
                return build.boolean(any(self.value(each, seed) for each in tests), test.span)
            case ir.Item(items):
                return self._some_items(items, seed)[0]
        if isinstance(test, ir.Search) and isinstance(test.needle, ir.Constant):
            return build.search(test.operator, self._fold_subject(test.subject, seed), test.needle, test.span)
        if isinstance(test, ir.Compare) and isinstance(test.right, ir.Constant):
            return build.compare(test.operator, self._fold_subject(test.left, seed), test.right, test.span)
        return rewrite(test, lambda part: self._sample(part, seed))

    def _some_items(self, items: ir.Expression, seed: str) -> list[ir.Constant]:
        """An empty list is tried as one empty string, which is how an absent header or field reads."""
        listed = value_of(self._fold_subject(items, seed))
        values = listed[:_ITEMS_TRIED] if isinstance(listed, tuple) and listed else (b"",)
        return [build.text(value, items.span) for value in values]

    def _fold_subject(self, subject: ir.Expression, seed: str) -> ir.Expression:
        effort.spend()
        if self._subject is None or self._subject[0] is not subject:
            self._subject = subject, self._fold(subject, seed)
        return self._subject[1]

    def _sample(self, expression: ir.Expression, seed: str) -> ir.Expression:
        if isinstance(expression, ir.Variable):
            return ir.Constant(self._variable(expression), expression.type, expression.span)
        if isinstance(expression, ir.Call):
            return ir.Constant(self._call(expression, seed), expression.type, expression.span)
        if isinstance(expression, ir.Received):
            turn = ir.Constant(expression.turn, ir.Type.INT, expression.span)
            message = self._response(ir.Call(READ, (turn,), ir.Type.STRING, expression.span))
            return ir.Constant(message or b"", ir.Type.STRING, expression.span)
        return expression

    def _variable(self, variable: ir.Variable) -> ir.Value:
        if variable.name in self._values:
            return self._values[variable.name]
        if self._outer:
            return self._outer._variable(variable)
        if variable.type is ir.Type.STRING:
            return _random_text(variable.name, _TOKEN_LENGTH)
        if variable.type is ir.Type.LIST:
            return (_random_text(variable.name, _TOKEN_LENGTH),)
        return EMPTY_VALUES[variable.type]

    def _call(self, call: ir.Call, seed: str) -> ir.Value:
        if call.function in _FIXED:
            return _FIXED[call.function]
        group = BUILTINS[call.function].group
        if group is not Group.RESPONSE:
            # Each draw is another value. Any other built-in is the same wherever it is written.
            return _made_up_value(
                call, f"{seed} {call.span.start}" if group is Group.RANDOM else call.function
            )
        value = self._response(call)
        if value is None:
            return EMPTY_VALUES[call.type]
        if call.type is ir.Type.LIST and isinstance(value, bytes):
            return (value,)
        return True if call.type is ir.Type.BOOL else value


def only_header(name: str, value: bytes) -> ResponseReader:
    """A response that is empty but for one header."""
    block = b"HTTP/1.1\r\n%s: %s\r\n" % (name.encode(), value)
    return lambda call: (
        block if call.function == "headers" else value if header_name(call) == name.lower() else None
    )


def header_name(call: ir.Call) -> str | None:
    """In lower case, if the call reads one header."""
    if call.function in NAMED_HEADER_READERS:
        return text_of(call.arguments[0]).decode("latin-1").lower()
    return "content-type" if call.function == "content_type" else None


def url_decoded(text: bytes) -> bytes:
    """Decodes as servers do: a malformed escape stays as it is."""
    if b"%" not in text:
        return text
    effort.spend_on(text, 12)
    return percent_decode(text)


def _made_up_value(call: ir.Call, seed: str) -> ir.Value:
    """A typical value of a built-in that cannot be computed, within what its row declares."""
    if call.function == "random_string":
        alphabet = constant_text(call.arguments[-1]) or LOWER_CASE_LETTERS
        return _random_text(seed, number_of(call.arguments[0]), alphabet)
    if call.type is ir.Type.BOOL:
        return False
    if call.type in (ir.Type.INT, ir.Type.DURATION):
        # From the middle half of the range, so that it has the usual number of digits.
        low, high = range_of(call, {})
        width = high + 1 - low
        return low + width // 4 + crc32(seed.encode()) % max(width // 2, 1)
    shape = shape_of(call, lambda _: ANYTHING)
    length = max(_TOKEN_LENGTH, shape.least_length)
    if shape.most_length is not None:
        length = min(length, shape.most_length)
    readable = shape.alphabet.intersection(LOWER_CASE_LETTERS + DIGITS) or shape.alphabet
    return _random_text(seed, length, bytes(sorted(readable)))


def _random_text(seed: str, length: int, alphabet: bytes = LOWER_CASE_LETTERS) -> bytes:
    effort.spend(16 * length)
    state, picked = crc32(seed.encode()), bytearray()
    for _ in range(length):
        state = (state * 1103515245 + 12345) % 2**31
        picked.append(alphabet[(state >> 12) % len(alphabet)])
    return bytes(picked)
