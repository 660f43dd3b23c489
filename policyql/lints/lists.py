"""Which lists a rule makes sure are not empty. `all(list)` shows something only of those.

`all(header_all("Via")) contains "acme"` is true of a response with no Via header, so by itself it is no
evidence. It counts if the rule also has `has_header("Via")`, tests the list with `any` or `count`, or
captures it without `?`.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property

from policyql import ir
from policyql.ir.walk import clause_expressions, subexpressions
from policyql.lints.attempts import SampledAttempt
from policyql.lints.samples import header_name
from policyql.source import Span


class FilledLists:
    """Judged for the whole rule, not for each route, so a doubt goes in the rule's favour."""

    def __init__(self, attempts: Sequence[SampledAttempt]) -> None:
        self._attempts = attempts

    def is_required(self, items: ir.Expression) -> bool:
        """Whether a capture without `?` holds the list."""
        return _identity(items) in self._required

    def is_guarded(self, test: ir.Quantified) -> bool:
        """Whether the test's list is required, or another test asks if it has items."""
        askers = self._tested.get(_identity(test.items), ())
        return self.is_required(test.items) or any(span != test.span for span in askers)

    @cached_property
    def _required(self) -> set[Hashable]:
        found: set[Hashable] = set()
        for capture in (capture for attempt in self._attempts for capture in attempt.captures):
            if capture.must_be_filled and capture.value.type is ir.Type.LIST:
                name = ir.Variable(capture.name, "capture", ir.Type.LIST, capture.span)
                found.update([name, _identity(capture.value)])
        return found

    @cached_property
    def _tested(self) -> dict[Hashable, set[Span]]:
        """For each list, the places that ask whether it has items."""
        found: dict[Hashable, set[Span]] = {}
        for attempt in self._attempts:
            for part in subexpressions(*clause_expressions(attempt.step)):
                match part:
                    case ir.Call("count", (items,)) | ir.Quantified("any", items):
                        found.setdefault(_identity(items), set()).add(part.span)
                    case ir.Call("has_header" | "header"):
                        found.setdefault(header_name(part), set()).add(part.span)
        return found


def _identity(items: ir.Expression) -> Hashable:
    """A header's list is known by the header's name."""
    return (isinstance(items, ir.Call) and header_name(items)) or items
