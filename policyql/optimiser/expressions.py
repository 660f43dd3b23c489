"""Simplifies one expression, with what is known of its values before any scan.

If `id` is a required capture of `[a-z]+`, then `lower(trim(id))` is `id`, and `id != ""` is true.
"""

from collections.abc import Callable, Mapping
from functools import cached_property
from operator import is_not

from policyql import effort, ir
from policyql.analysis.shapes import shape_of, variable_shapes
from policyql.functions.numbers import INT_CEILING, Range
from policyql.functions.shapes import ALPHANUMERIC, LOWER_CASE_LETTERS, Shape
from policyql.functions.text import WHITE_SPACE, lower
from policyql.ir import build
from policyql.ir.rewrite import with_operands
from policyql.ir.walk import constant_number, constant_text, operands_of, subexpressions
from policyql.optimiser.conditions import simplified_logic


class Facts:
    """The shared analyses of one rule. Each is run when it is first needed, which for most rules is never."""

    def __init__(self, rule: ir.Rule) -> None:
        self.rule = rule
        self.reported = {variable.name for variable in rule.all_reported}

    def shape(self, text: ir.Expression) -> Shape:
        effort.spend(operations=len(subexpressions(text)))
        return shape_of(text, lambda name: self._shapes[name])

    def range(self, number: ir.Expression) -> Range:
        from policyql.analysis.ranges import range_of

        return range_of(number, self._ranges)

    def declare(self, name: str, value: ir.Expression) -> None:
        """For an optional capture that the optimiser adds."""
        self._shapes[name] = self.shape(value)
        if value.type is ir.Type.INT:
            self._ranges[name] = self.range(value)
        self.taken.add(name)

    @cached_property
    def taken(self) -> set[str]:
        """The names that a new capture must not have, in lower case since a backend may change that."""
        names = [*self._shapes, *[each.name for each in self.rule.findings]]
        names += [step.name for step in self.rule.all_steps]
        return {name.lower() for name in names}

    @cached_property
    def read_elsewhere(self) -> set[str]:
        """The names that are read anywhere but in the clauses of a step that captures them."""
        from policyql.analysis.usage import read_elsewhere

        return read_elsewhere(self.rule)

    @cached_property
    def _shapes(self) -> dict[str, Shape]:
        return variable_shapes(self.rule)

    @cached_property
    def _ranges(self) -> dict[str, Range]:
        from policyql.analysis.ranges import variable_ranges

        return variable_ranges(self.rule)


def simplified(root: ir.Expression, facts: Facts) -> ir.Expression:
    """The root itself, if nothing applies or if the simpler form could hide a refusal or a warning."""
    simple = _simplified(root, facts)
    return root if simple is root or not _notable(root, facts) <= _notable(simple, facts) else simple


def _simplified(expression: ir.Expression, facts: Facts) -> ir.Expression:
    # The test of a `Quantified` has a fixed form.
    if isinstance(expression, ir.Quantified | ir.Item) or not (old := operands_of(expression)):
        return expression
    effort.spend(96 * len(old))
    new = [each if type(each) is ir.Constant else _simplified(each, facts) for each in old]
    if any(map(is_not, old, new)):
        expression = with_operands(expression, new)
    match expression:
        case ir.Call():
            return _simplified_call(expression, facts)
        case ir.Compare():
            return _simplified_comparison(expression, facts)
        case ir.Search():
            return _simplified_search(expression)
        case ir.Not(ir.Compare("==" | "!=" as operator) as test) if test.left.type is not ir.Type.VERSION:
            return test.replace(operator="!=" if operator == "==" else "==")
        case ir.Logic():
            return simplified_logic(expression, facts.range)
    return expression


_UNRESERVED = frozenset(ALPHANUMERIC + b"-_.!~*'()")
_ESCAPED_IN_JSON = b'"\\' + bytes(range(32))
# For each function of one string, the shapes on which it changes nothing.
_IS_IDLE_ON: Mapping[str, Callable[[Shape], bool]] = {
    "trim": lambda shape: not shape.may_hold(WHITE_SPACE),
    "lower": lambda shape: shape.is_ascii and not shape.may_hold(LOWER_CASE_LETTERS.upper()),
    "upper": lambda shape: shape.is_ascii and not shape.may_hold(LOWER_CASE_LETTERS),
    "crlf": lambda shape: not shape.may_hold(b"\n"),
    "html_decode": lambda shape: not shape.may_hold(b"&"),
    "url_decode": lambda shape: not shape.may_hold(b"%"),
    "url_encode": lambda shape: shape.alphabet <= _UNRESERVED,
    "json_escape": lambda shape: shape.is_ascii and not shape.may_hold(_ESCAPED_IN_JSON),
}
_IDEMPOTENT = ("trim", "lower", "upper", "crlf")
# No backend has anything to say about these once they are gone.
_UNREMARKABLE = frozenset([*_IS_IDLE_ON, "or_else", "replace", "int", "string", "length", "status", "body"])
# No backend refuses a number within this range.
_MODEST = Range(-INT_CEILING, INT_CEILING)


def _notable(root: ir.Expression, facts: Facts) -> set[object]:
    """What a backend may refuse or warn of: most built-ins, patterns, arithmetic and huge numbers."""
    found: set[object] = set()
    parts = subexpressions(root)
    searched = {id(part.subject) for part in parts if isinstance(part, ir.Search)}
    for part in parts:
        match part:
            case ir.Call("lower", (subject,)) if (
                id(part) not in searched and not facts.shape(subject).is_ascii
            ):
                found.add("lower")
            case ir.Call() if part.function not in _UNREMARKABLE:
                found.add((part.function, *map(constant_text, part.arguments)))
            case ir.Search("matches"):
                found.add(part.needle)
            case ir.Arithmetic() | ir.Quantified():
                found.add(type(part))
            case ir.Constant(int(number)) if not _MODEST.low <= number <= _MODEST.high:
                found.add(part)
    return found


def _simplified_call(call: ir.Call, facts: Facts) -> ir.Expression:
    function, subject = call.function, call.arguments[0]
    inner = subject.function if isinstance(subject, ir.Call) else None
    if function in _IS_IDLE_ON:
        is_done = (function in _IDEMPOTENT and inner == function) or (function, inner) == ("trim", "title")
        return subject if is_done or _IS_IDLE_ON[function](facts.shape(subject)) else call
    match call:
        case ir.Call("or_else", (_, fallback)):
            is_idle = constant_text(fallback) == b"" or not facts.shape(subject).may_be_empty
            return subject if is_idle else call
        case ir.Call("replace", (_, ir.Constant(bytes(old)), _)):
            return call if old and facts.shape(subject).alphabet.issuperset(old) else subject
        case ir.Call("int", (ir.Call("string", (number,)),)) if _MODEST.covers(facts.range(number)):
            return number
        case ir.Call("version", (ir.Call("trim", (text,)),)):
            # `version` skips whatever stands around the numbers.
            return call.replace(arguments=(text,))
    return call


# The comparisons of a length that ask only whether there is any text, each with its test against "".
_EMPTINESS = {(">", 0): "!=", ("!=", 0): "!=", (">=", 1): "!=", ("==", 0): "==", ("<", 1): "=="}


def _simplified_comparison(test: ir.Compare, facts: Facts) -> ir.Expression:
    if isinstance(test.left, ir.Call) and test.left.function == "length":
        bound = constant_number(test.right)
        if bound is None or (operator := _EMPTINESS.get((test.operator, bound))) is None:
            return test
        test = ir.Compare(operator, test.left.arguments[0], build.text(b"", test.right.span), test.span)
    if test.left.type is ir.Type.STRING:
        for text, other in ((test.left, test.right), (test.right, test.left)):
            if constant_text(other) == b"" and not facts.shape(text).may_be_empty:
                return build.boolean(test.operator == "!=", test.span)
    return test


def _simplified_search(test: ir.Search) -> ir.Expression:
    """A search of lowered text becomes one that ignores case, which both scanners have."""
    subject = test.subject
    if not (isinstance(subject, ir.Call) and subject.function == "lower"):
        return test
    needle = constant_text(test.needle)
    if test.operator == "icontains" or (test.operator == "contains" and needle and lower(needle) == needle):
        return test.replace(operator="icontains", subject=subject.arguments[0])
    return test
