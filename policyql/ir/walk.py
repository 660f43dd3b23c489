"""Finding things in a typed rule."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

from policyql import effort
from policyql.functions.types import Value
from policyql.ir.expressions import (
    Arithmetic,
    Call,
    Compare,
    Compound,
    Concat,
    Constant,
    Expression,
    Item,
    Logic,
    Member,
    Not,
    Quantified,
    Search,
    Variable,
)
from policyql.ir.rule import Capture, Info, Loop, Match, Repeat, Request, Rule, Run, Step, parts_of_condition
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
    Item: lambda item: (item.items,),
    Quantified: attrgetter("items", "test"),
}


def operands_of(expression: Expression) -> tuple[Expression, ...]:
    operands = _OPERANDS.get(type(expression))
    return operands(expression) if operands else ()


def subexpressions(*roots: Expression) -> list[Expression]:
    """The roots and all below them, parents first. Variables are not followed."""
    found: list[Expression] = []
    for root in roots:
        found.append(root)
        if isinstance(root, Compound):
            try:
                found += root.descendants
            except AttributeError:
                below: list[Expression] = []
                _collect(operands_of(root), below)
                object.__setattr__(root, "descendants", tuple(below))
                found += below
    effort.spend(16 * len(found), operations=0)
    return found


def _collect(expressions: tuple[Expression, ...], found: list[Expression]) -> None:
    for expression in expressions:
        found.append(expression)
        if type(expression) in _OPERANDS and (operands := _OPERANDS[type(expression)](expression)):
            _collect(operands, found)


def calls_to(functions: tuple[str, ...], *roots: Expression) -> list[Call]:
    return [e for e in subexpressions(*roots) if type(e) is Call and e.function in functions]


def variables_in(*roots: Expression) -> list[Variable]:
    return [e for e in subexpressions(*roots) if type(e) is Variable]


def patterns_of(nodes: Iterable[Expression]) -> Iterator[Expression]:
    """The pattern of each of these that has one. Their operands are not searched."""
    for node in nodes:
        match node:
            case Search("matches", _, pattern) | Call("extract" | "extract_all", (_, pattern)):
                yield pattern


def parts_of(text: Expression) -> tuple[Expression, ...]:
    """The pieces that a string is joined from."""
    return text.parts if isinstance(text, Concat) else (text,)


def operands_under(operator: str, test: Expression) -> tuple[Expression, ...]:
    """The operands if the test is joined by this operator, `and` or `or`, and otherwise the test alone."""
    return test.operands if isinstance(test, Logic) and test.operator == operator else (test,)


def constant_text(expression: Expression | None) -> bytes | None:
    if isinstance(expression, Constant) and isinstance(expression.value, bytes):
        return expression.value
    return None


def constant_number(expression: Expression | None) -> int | None:
    if isinstance(expression, Constant) and isinstance(expression.value, int):
        return expression.value
    return None


def value_of(expression: Expression) -> Value:
    """The value of what the checker has proved to be a constant, such as a `constant` argument."""
    if not isinstance(expression, Constant):
        raise TypeError(f"{expression!r} is not a constant")
    return expression.value


def text_of(expression: Expression) -> bytes:
    """As `value_of`, for a string."""
    if not isinstance(value := value_of(expression), bytes):
        raise TypeError(f"{expression!r} is not a string")
    return value


def number_of(expression: Expression) -> int:
    """As `value_of`, for an int or a duration."""
    if not isinstance(value := value_of(expression), int):
        raise TypeError(f"{expression!r} is not a number")
    return value


def constant_texts(*expressions: Expression) -> list[bytes]:
    """The values of those that are constant strings."""
    return [each.value for each in expressions if type(each) is Constant and isinstance(each.value, bytes)]


def known_text(*expressions: Expression) -> bytes:
    """The constants among these strings, joined; what is computed while scanning is left out."""
    return b"".join(constant_texts(*expressions))


def constant_size(*expressions: Expression) -> int:
    """The length of `known_text`."""
    size = 0
    for each in expressions:
        if type(each) is Constant and isinstance(each.value, bytes):
            size += len(each.value)
    return size


def request_expressions(request: Request) -> list[Expression]:
    return request.expressions()


def clause_expressions(step: Step) -> list[Expression]:
    """Those of its findings are included."""
    return [clause.condition if isinstance(clause, Match) else clause.value for clause in step.all_clauses]


def step_expressions(step: Step) -> list[Expression]:
    cells = [value for row in step.loop.rows for value in row] if step.loop else []
    return cells + step.request.expressions() + clause_expressions(step)


def rule_expressions(rule: Rule) -> list[Expression]:
    """Every root expression that runs while scanning; those of tests are left out."""
    roots = [let.value for let in rule.lets]
    for repeat in rule.repeats:
        roots += [value for row in repeat.loop.rows for value in row]
    for step in rule.all_steps:
        roots += step_expressions(step)
    return roots


def definitions(rule: Rule) -> Iterator[tuple[str, Expression]]:
    """Each value that a let, a loop's variable or a capture is given, every name before its uses."""
    for let in rule.lets:
        yield let.name, let.value
    for part in parts_of_condition(rule.condition):
        if isinstance(part, Repeat):
            yield from _cells(part.loop)
        elif isinstance(part, Run):
            step = part.step
            yield from _cells(step.loop) if step.loop else ()
            for clause in step.all_clauses:
                if isinstance(clause, Capture):
                    yield clause.name, clause.value


def _cells(loop: Loop) -> Iterator[tuple[str, Expression]]:
    names = [variable.name for variable in loop.variables]
    for row in loop.rows:
        yield from zip(names, row, strict=True)


def field_span(owner: Info | Request, name: str, fallback: Span) -> Span:
    """Where `name:` was written."""
    return dict(owner.field_span).get(name, fallback)
