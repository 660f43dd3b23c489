r"""Tests on lists. xray can neither split text nor find all matches, so one pattern does the whole test.

    any(header_all("Via")) not contains "x"

asks whether some line of `raw_header` starts with `via:`, has a value, and passes `(?!(?=.*x))` at the
value's start. Look-aheads join as the tests do: side by side for `and`, with `|` for `or`.
"""

from policyql import ir
from policyql.backends.xray.expressions import cel, regexp2, responses, text
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.predicates import Operands, is_plain
from policyql.backends.xray.refusal import UnsupportedError
from policyql.functions.text import lower
from policyql.ir.walk import constant_number, constant_text, text_of
from policyql.source import Span

_MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# The largest count that is compared. regexp2 takes any that fits in 31 bits.
_MAX_COUNT = 2**30


def refusal_of_list(span: Span) -> UnsupportedError:
    message = "xray has no lists, so it cannot keep this one for later"
    return UnsupportedError(span, message, "test the list in the step that makes it, and capture the result")


def lower_quantified(quantified: ir.Quantified, scope: Operands) -> Cel:
    items = _source(quantified.items, scope)
    if items.function != "header_all":
        message = "xray finds only the first match of a pattern, so it cannot test each"
        help = "put the test into the pattern, and use `matches`"
        raise UnsupportedError(quantified.span, message, help)
    test = _item_test(quantified.test, scope)
    if quantified.quantifier == "any":
        return text.matches(_value_start(items, scope) + test, responses.HEAD)
    return cel.negation(text.matches(f"{_value_start(items, scope)}(?!{test})", responses.HEAD))


def is_count(expression: ir.Expression, scope: Operands) -> bool:
    call = scope.resolve(expression)
    return isinstance(call, ir.Call) and call.function == "count"


def refusal_of_count(span: Span) -> UnsupportedError:
    message = "xray cannot count, but only tell whether a list has a given number of items"
    return UnsupportedError(span, message, "compare `count(...)` with a constant")


def compare_count(count: ir.Expression, operator: str, other: ir.Expression, scope: Operands) -> Cel:
    """Either side may be the count."""
    if not is_count(count, scope):
        count, operator, other = other, _MIRRORED[operator], count
    call, number = scope.resolve(count), constant_number(scope.resolve(other))
    if number is None or not isinstance(call, ir.Call):
        raise refusal_of_count(count.span)
    items = _source(call.arguments[0], scope)
    reaches, exceeds = _has_at_least(number, items, scope), _has_at_least(number + 1, items, scope)
    equals = cel.all_of(reaches, cel.negation(exceeds))
    return {
        ">=": reaches,
        ">": exceeds,
        "==": equals,
        "<": cel.negation(reaches),
        "<=": cel.negation(exceeds),
        "!=": cel.negation(equals),
    }[operator]


def _source(items: ir.Expression, scope: Operands) -> ir.Call:
    """The call of `header_all` or `extract_all` that makes the list."""
    call = scope.resolve(items)
    if not isinstance(call, ir.Call):
        raise refusal_of_list(items.span)
    return call


def _has_at_least(number: int, items: ir.Call, scope: Operands) -> Cel:
    if items.function == "header_all":
        item, subject = _value_start(items, scope) + ".", responses.HEAD
    else:
        item, subject = _filled_match(items.arguments[1], scope), scope.lower(items.arguments[0])
    if not 1 <= number <= _MAX_COUNT:
        return cel.TRUE if number < 1 else cel.FALSE
    # An atomic group takes the next match as a search would, and never gives it back.
    return text.matches(item if number == 1 else f"^(?>(?s:.*?)(?:{item})){{{number}}}", subject)


def _filled_match(pattern: ir.Expression, scope: Operands) -> str:
    source = text_of(pattern).decode()
    extraction = scope.patterns.for_extraction(source)
    if extraction is None or not extraction.never_empty:
        message = "xray cannot leave out the empty results of this pattern"
        help = "make the group, and each repeated part, match at least one character"
        raise UnsupportedError(pattern.span, message, help)
    return scope.patterns.for_search(source)


def _value_start(header_all: ir.Call, scope: Operands) -> str:
    """Ends before the first character of a value that is not empty."""
    name = scope.patterns.for_text(text_of(header_all.arguments[0]).decode().lower())
    return rf"(?m:^)(?i:{name}):[ \t]*(?=[^ \t\r\n])"


def _item_test(test: ir.Expression, scope: Operands) -> str:
    """A pattern that consumes nothing, and holds at the start of a value that passes the test."""
    match test:
        case ir.Constant(value):
            return "" if value else "(?!)"
        case ir.Not():
            return f"(?!{_item_test(test.operand, scope)})"
        case ir.Logic():
            parts = [_item_test(operand, scope) for operand in test.operands]
            return "".join(parts) if test.operator == "and" else f"(?:{'|'.join(parts)})"
        case ir.Member():
            return f"(?:{'|'.join(_search('==', option, scope) for option in test.options)})"
        case ir.Compare("=="):
            return _search("==", test.right, scope)
        case ir.Compare("!="):
            return f"(?!{_search('==', test.right, scope)})"
        case ir.Search():
            return _search(test.operator, test.needle, scope)
    raise TypeError(f"{test!r} is no test of an item")


def _search(operator: str, needle: ir.Expression, scope: Operands) -> str:
    sought = constant_text(scope.resolve(needle))
    if sought is None or (operator != "matches" and not is_plain(cel.data(sought))):
        message = "xray can test the items of a list only against constant text in UTF-8"
        help = "use a constant, or search `header_values(...)`, which holds all the values"
        raise UnsupportedError(needle.span, message, help)
    if operator == "matches":
        pattern = scope.patterns.for_header_value(sought.decode())
    else:
        lowered = operator == "icontains"
        pattern = scope.patterns.for_header_text((lower(sought) if lowered else sought).decode(), lowered)
    start = "" if operator in ("==", "startswith") else ".*?"
    end = regexp2.VALUE_END if operator in ("==", "endswith") else regexp2.WITHIN_VALUE
    return f"(?={start}(?:{pattern}){end})"
