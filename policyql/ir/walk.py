"""Finding things in a typed rule."""

from collections.abc import Iterator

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


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    match expression:
        case Constant() | Variable():
            return ()
        case Call():
            return expression.arguments
        case Search():
            return (expression.subject, expression.needle)
        case Compare() | Arithmetic():
            return (expression.left, expression.right)
        case Logic():
            return expression.operands
        case Concat():
            return expression.parts
        case Not():
            return (expression.operand,)
        case Member():
            return (expression.subject, *expression.options)


def subexpressions(*roots: Expression) -> Iterator[Expression]:
    """The roots and all below them, parents first. Variables are not followed."""
    pending = list(reversed(roots))
    while pending:
        expression = pending.pop()
        yield expression
        pending.extend(reversed(operands_of(expression)))


def calls_to(functions: tuple[str, ...], *roots: Expression) -> list[Call]:
    return [e for e in subexpressions(*roots) if isinstance(e, Call) and e.function in functions]


def variables_in(*roots: Expression) -> list[Variable]:
    return [e for e in subexpressions(*roots) if isinstance(e, Variable)]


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
