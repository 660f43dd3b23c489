"""Finding things in a typed rule."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from policyql import effort
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Concat,
    Constant,
    Expression,
    Logic,
    Member,
    Not,
    Search,
    Variable,
)
from policyql.ir.rule import HttpRequest, Info, Match, Rule, Step, TcpRequest
from policyql.source import Span

# A table, because these walks are the compiler's innermost loop and `match` tries each class in turn.
_OPERANDS: Mapping[type, Callable[[Any], tuple[Expression, ...]]] = {
    Call: attrgetter("arguments"),
    Concat: attrgetter("parts"),
    Arithmetic: attrgetter("left", "right"),
    Compare: attrgetter("left", "right"),
    Member: lambda member: (member.subject, *member.options),
    Search: attrgetter("subject", "needle"),
    Not: lambda negation: (negation.operand,),
    Logic: attrgetter("operands"),
}


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    operands = _OPERANDS.get(type(expression))
    return operands(expression) if operands else ()


def subexpressions(*roots: Expression) -> list[Expression]:
    """The roots and all below them, parents first. Variables are not followed."""
    found: list[Expression] = []
    _collect(roots, found)
    effort.spend(16 * len(found), operations=0)
    return found


def _collect(expressions: tuple[Expression, ...], found: list[Expression]) -> None:
    for expression in expressions:
        found.append(expression)
        if type(expression) in _OPERANDS:
            _collect(_OPERANDS[type(expression)](expression), found)


def calls_to(functions: tuple[str, ...], *roots: Expression) -> list[Call]:
    return [e for e in subexpressions(*roots) if type(e) is Call and e.function in functions]


def variables_in(*roots: Expression) -> list[Variable]:
    return [e for e in subexpressions(*roots) if type(e) is Variable]


def parts_of(text: Expression) -> tuple[Expression, ...]:
    """The pieces that a string is joined from."""
    return text.parts if isinstance(text, Concat) else (text,)


def constant_text(expression: Expression | None) -> bytes | None:
    if isinstance(expression, Constant) and isinstance(expression.value, bytes):
        return expression.value
    return None


def constant_number(expression: Expression | None) -> int | None:
    if isinstance(expression, Constant) and isinstance(expression.value, int):
        return expression.value
    return None


def request_expressions(request: HttpRequest | TcpRequest) -> list[Expression]:
    if isinstance(request, TcpRequest):
        return list(request.sends)
    body = [] if request.body is None else [request.body]
    return [request.path, *(header.value for header in request.headers), *body]


def clause_expressions(step: Step) -> list[Expression]:
    return [clause.condition if isinstance(clause, Match) else clause.value for clause in step.clauses]


def step_expressions(step: Step) -> list[Expression]:
    rows = step.loop.rows if step.loop else ()
    return [
        *(value for row in rows for value in row),
        *request_expressions(step.request),
        *clause_expressions(step),
    ]


def rule_expressions(rule: Rule) -> list[Expression]:
    """Every root expression that runs while scanning; those of tests are left out."""
    return [*(let.value for let in rule.lets), *(e for step in rule.steps for e in step_expressions(step))]


def field_span(owner: Info | HttpRequest | TcpRequest, name: str, fallback: Span) -> Span:
    """Where `name:` was written."""
    return dict(owner.field_span).get(name, fallback)
