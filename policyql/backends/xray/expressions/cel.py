"""Builds CEL source in canonical form: double quotes, single spaces and no needless parentheses.

    negation(relation(call("size", "int", body), "==", number(0))).text  ->  size(response.body) != 0

Each value carries its shape, so that a guard is written only where some value could need it.
"""

import re
from base64 import b64encode
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

from policyql.functions import shapes
from policyql.functions.shapes import ANYTHING, Shape
from policyql.functions.text import as_text
from policyql.source import Span

Kind: TypeAlias = Literal["bool", "int", "string", "bytes", "object"]

# cel-go refuses more characters than this, and nesting past 250.
MAX_LENGTH = 100_000
MAX_DEPTH = 200

_CHOICE, _OR, _AND, _RELATION, _SUM, _PRODUCT, _UNARY, _MEMBER = range(8)
_PRECEDENCE = {"||": _OR, "&&": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT}
_OPPOSITES = {"==": "!=", "!=": "=="}
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_BYTE_SPELLINGS = [
    _ESCAPES.get(chr(byte)) or (chr(byte) if " " <= chr(byte) <= "~" else rf"\x{byte:02x}")
    for byte in range(256)
]
_LONGEST_CHAIN = 32


class Cel(NamedTuple):
    """An expression that cannot fail. A PolicyQL string is a `string` or `bytes`, whichever comes handy."""

    text: str
    kind: Kind
    shape: Shape = ANYTHING
    precedence: int = _MEMBER
    depth: int = 1
    constant: bytes | int | None = None
    # Shorter spellings of `!x` and of `x != ""`, where there are any.
    opposite: "Cel | None" = None
    presence: "Cel | None" = None
    # The source of a value that came out of a regex, which gives U+FFFD for each byte that is not UTF-8.
    lossy: Span | None = None

    def knowing(self, shape: Shape) -> "Cel":
        return self._replace(shape=shape)

    def standing_for(self, value: "Cel") -> "Cel":
        """This expression, known to give the same bytes as `value`."""
        return self._replace(shape=value.shape, lossy=value.lossy)

    def either_of(self, *options: "Cel") -> "Cel":
        """This expression, known to give the same bytes as one of the options."""
        return self._replace(
            shape=shapes.one_of([each.shape for each in options]), lossy=_first_loss(options)
        )


def _first_loss(values: Sequence[Cel]) -> Span | None:
    return next((value.lossy for value in values if value.lossy), None)


def variable(name: str, value: Cel) -> Cel:
    """A read of the variable that holds `value`."""
    return Cel(name, value.kind, value.shape, lossy=value.lossy)


TRUE, FALSE = Cel("true", "bool", constant=True), Cel("false", "bool", constant=False)


def number(value: int) -> Cel:
    return Cel(str(value), "int", precedence=_UNARY, constant=value)


def string(text: str) -> Cel:
    data = text.encode()
    if text.isprintable():
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    else:
        escaped = text.translate({ord(character): _escape(character) for character in set(text)})
    return Cel(f'"{escaped}"', "string", shapes.of_constant(data), constant=data)


def data(value: bytes) -> Cel:
    text = as_text(value)
    return _bytes(value) if text is None else string(text)


def _bytes(value: bytes) -> Cel:
    escaped = value.decode("latin-1").translate(_BYTE_SPELLINGS)
    return Cel(f'b"{escaped}"', "bytes", shapes.of_constant(value), constant=value)


def _escape(character: str) -> str:
    return _ESCAPES.get(character) or (character if character.isprintable() else ascii(character)[1:-1])


def _compound(text: str, kind: Kind, precedence: int, *operands: Cel) -> Cel:
    return Cel(text, kind, ANYTHING, precedence, 1 + max([each.depth for each in operands], default=0))


def _parenthesised(operand: Cel, precedence: int) -> str:
    """The operand's text, in parentheses if it binds less tightly than `precedence`."""
    return operand.text if operand.precedence >= precedence else f"({operand.text})"


def _listed(operands: Sequence[Cel]) -> str:
    return ", ".join([operand.text for operand in operands])


def call(function: str, kind: Kind, *arguments: Cel) -> Cel:
    return _compound(f"{function}({_listed(arguments)})", kind, _MEMBER, *arguments)


def method(receiver: Cel, function: str, *arguments: Cel) -> Cel:
    text = f"{_parenthesised(receiver, _MEMBER)}.{function}({_listed(arguments)})"
    return _compound(text, "bool", _MEMBER, receiver, *arguments)


def index(mapping: Cel, key: str) -> Cel:
    return _compound(f"{mapping.text}[{string(key).text}]", "string", _MEMBER, mapping)


def listing(items: Sequence[Cel]) -> Cel:
    return _compound(f"[{_listed(items)}]", "object", _MEMBER, *items)


def relation(left: Cel, operator: str, right: Cel) -> Cel:
    def spelled(symbol: str) -> Cel:
        return _compound(
            f"{_parenthesised(left, _SUM)} {symbol} {_parenthesised(right, _SUM)}",
            "bool",
            _RELATION,
            left,
            right,
        )

    if operator not in _OPPOSITES:
        return spelled(operator)
    return spelled(operator)._replace(opposite=spelled(_OPPOSITES[operator]))


def arithmetic(left: Cel, operator: str, right: Cel) -> Cel:
    level = _PRECEDENCE[operator]
    return _compound(
        f"{_parenthesised(left, level)} {operator} {_parenthesised(right, level + 1)}",
        left.kind,
        level,
        left,
        right,
    )


def negation(operand: Cel) -> Cel:
    if operand.constant is not None:
        return FALSE if operand.constant else TRUE
    negated = operand.opposite or _compound(f"!{_parenthesised(operand, _MEMBER)}", "bool", _UNARY, operand)
    return negated._replace(opposite=operand)


def all_of(*operands: Cel) -> Cel:
    return _logic("&&", operands, TRUE, FALSE)


def any_of(*operands: Cel) -> Cel:
    return _logic("||", operands, FALSE, TRUE)


def joined(operator: Literal["and", "or"], operands: Sequence[Cel]) -> Cel:
    return all_of(*operands) if operator == "and" else any_of(*operands)


def _logic(operator: str, operands: Sequence[Cel], neutral: Cel, deciding: Cel) -> Cel:
    kept = {operand.text: operand for operand in operands if operand.text != neutral.text}
    if deciding.text in kept:
        return deciding
    if len(kept) < 2:
        return next(iter(kept.values()), neutral)
    level = _PRECEDENCE[operator]
    text = f" {operator} ".join(_parenthesised(operand, level) for operand in kept.values())
    # cel-go balances the chain, so its depth is logarithmic.
    chain = _compound(text, "bool", level, *kept.values())
    return chain._replace(depth=chain.depth + len(kept).bit_length() - 2)


def in_turn(calls: Sequence[Cel], result: Cel) -> Cel:
    """Makes each call for its effect, and gives `result`, which is `TRUE` or `FALSE`."""
    operator, join = ("||", all_of) if result.constant else ("&&", any_of)
    level = _PRECEDENCE[operator]
    texts = [f"{_parenthesised(each, level)} {operator} {result.text}" for each in calls]
    return join(*(_compound(text, "bool", level, each) for text, each in zip(texts, calls, strict=True)))


def choice(condition: Cel, then: Cel, otherwise: Cel) -> Cel:
    if condition.constant is not None:
        return then if condition.constant else otherwise
    then, otherwise = alike(then, otherwise)
    text = f"{_parenthesised(condition, _OR)} ? {_parenthesised(then, _OR)} : {otherwise.text}"
    chosen = _compound(text, then.kind, _CHOICE, condition, then, otherwise)
    return chosen.either_of(then, otherwise)


def concat(parts: Sequence[Cel]) -> Cel:
    if len(parts) > _LONGEST_CHAIN:
        half = len(parts) // 2
        parts = [concat(parts[:half]), concat(parts[half:])]
    whole, *rest = alike(*parts)
    for part in rest:
        whole = arithmetic(whole, "+", part)
    return whole._replace(shape=shapes.joined([part.shape for part in parts]), lossy=_first_loss(parts))


def alike(*operands: Cel) -> list[Cel]:
    """Strings become bytes if one of the operands is."""
    mixed = any(operand.kind == "bytes" for operand in operands)
    return [as_bytes(operand) if mixed else operand for operand in operands]


def as_bytes(value: Cel) -> Cel:
    if value.kind == "bytes":
        return value
    # xray's linter wants text outside ASCII written as a string.
    if isinstance(value.constant, bytes) and value.shape.is_ascii:
        return _bytes(value.constant)
    return call("bytes", "bytes", value).standing_for(value)


def as_string(value: Cel) -> Cel:
    """CEL's own conversion fails on bytes that are not UTF-8; a decoder's result may hold them."""
    if value.kind != "bytes":
        return value
    if value.shape.valid_utf8:
        return call("string", "string", value).standing_for(value)
    constant = value.constant
    encoded = data(b64encode(constant)) if isinstance(constant, bytes) else call("base64", "string", value)
    return call("base64Decode", "string", encoded).standing_for(value)


def is_present(value: Cel) -> Cel:
    """Whether a string is not empty."""
    if not value.shape.may_be_empty:
        return TRUE
    if value.constant is not None:
        return FALSE
    return value.presence or relation(value, "!=", _bytes(b"") if value.kind == "bytes" else string(""))


def names_in(source: str) -> set[str]:
    """The variables that CEL source reads."""
    return set(re.findall(r'b?"(?:[^"\\]++|\\.)*+"|\.\w+|\w+\(|([A-Za-z]\w*)', source)) - {""}
