"""The ways to ask for an expression's type. None means that an error was reported, and draws no other."""

from abc import ABC, abstractmethod

from policyql import effort, ir, limits
from policyql.ir import Type, build
from policyql.semantics.mismatches import report_wrong_type
from policyql.semantics.scope import IN_SETTING, Place, Scope
from policyql.semantics.values import Typed, WrittenList
from policyql.syntax import nodes
from policyql.syntax.parser import report_too_deep

# The parser bounds one expression, but definitions stack theirs. This keeps Python's own stack in bounds.
_DEEPEST = limits.NESTING + 32


class Typer(ABC):
    """The part of `expressions.ExpressionTyper` that the modules for names, calls and tests call back."""

    def __init__(self, scope: Scope, place: Place) -> None:
        self.scope = scope
        self.place = place
        self.report = scope.report

    @abstractmethod
    def _by_kind(self, expression: nodes.Expression) -> Typed | None: ...

    def value_or_list(self, expression: nodes.Expression) -> Typed | None:
        effort.spend()
        scope = self.scope
        if scope.is_too_deep:
            return None
        if scope.depth > _DEEPEST:
            scope.is_too_deep = True
            report_too_deep(expression.span, self.report)
            return None
        typed: Typed | None
        parts = expression.parts if isinstance(expression, nodes.Text) else ()
        if len(parts) == 1 and isinstance(parts[0], bytes):
            # Most of a rule is strings with nothing inserted.
            typed = build.text(parts[0], expression.span)
        else:
            scope.depth += 1
            typed = self._by_kind(expression)
            scope.depth -= 1
        if isinstance(typed, ir.Constant) and isinstance(typed.value, bytes):
            scope.spend(len(typed.value), typed.span)
            # A setting, such as a rule's name, is read by several patterns.
            effort.spend_on(typed.value, 32 if self.place is IN_SETTING else 1)
        return typed

    def infer(self, expression: nodes.Expression) -> ir.Expression | None:
        return self.single(self.value_or_list(expression))

    def single(self, typed: Typed | None) -> ir.Expression | None:
        """Refuses a written list."""
        if isinstance(typed, WrittenList):
            help = "a list stands after `in`, `any` or `all`; to try several paths, use `for`"
            self.report.error("type-mismatch", typed.span, "a list is not a value", help)
            return None
        return typed

    def expect(self, expression: nodes.Expression, wanted: Type, what: str) -> ir.Expression | None:
        """`what` names the slot in a message, as in "a path"."""
        return self.require(self.value_or_list(expression), wanted, what)

    def require(self, typed: Typed | None, wanted: Type, what: str) -> ir.Expression | None:
        """As `expect`, for what has been typed already."""
        if not isinstance(typed, WrittenList):
            if typed is None or typed.type is wanted:
                return typed
        elif wanted is Type.LIST:
            if (constant := typed.as_constant()) is None:
                message = f"{what} takes a list of constant strings that are not empty"
                self.report.error("type-mismatch", typed.span, message, 'write one such as `["a", "b"]`')
            return constant
        if value := self.single(typed):
            message = f"{what} must be `{wanted}`, but this is `{value.type}`"
            report_wrong_type(value, wanted, message, self.report)
        return None

    def constant(self, expression: nodes.Expression, wanted: Type, what: str) -> ir.Constant | None:
        typed = self.expect(expression, wanted, what)
        if typed is None or isinstance(typed, ir.Constant):
            return typed
        self.report_not_constant(typed, what, "write a literal, or a `let` that is made of literals")
        return None

    def report_not_constant(self, typed: ir.Expression, what: str, help: str) -> None:
        if not self.scope.is_abstract:
            self.report.error("not-constant", typed.span, f"{what} must be a constant", help)

    def items_of(self, typed: Typed | None, after: str) -> tuple[Typed, ...]:
        """The items of a written list that must not be empty; nothing after an error."""
        if isinstance(typed, WrittenList):
            if not typed.items:
                self.report.error(
                    "empty-list", typed.span, f"{after} needs at least one value", "add a value"
                )
            return typed.items
        if typed is not None:
            message, help = f"{after} needs a list", 'write one between square brackets, as in `["a", "b"]`'
            if typed.type is Type.LIST:
                message += " that is known before the scan"
                help = 'put a captured list on the left, as in `any(names) contains "admin"`'
            self.report.error("type-mismatch", typed.span, message, help)
        return ()


def all_typed(expressions: list[ir.Expression | None]) -> list[ir.Expression] | None:
    """None if any of them had an error."""
    typed = [expression for expression in expressions if expression is not None]
    return typed if len(typed) == len(expressions) else None
