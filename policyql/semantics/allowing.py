"""Which warnings and notes each rule silences with `allow:`."""

from bisect import bisect_right

from policyql.syntax import nodes


class Allowances:
    """Read from the syntax tree, so that they hold in a rule that also has errors."""

    def __init__(self, tree: nodes.File) -> None:
        self._starts = [rule.span.start for rule in tree.rules]
        self._allowed = [allowed_by(rule) for rule in tree.rules]

    def cover(self, code: str, offset: int) -> bool:
        index = bisect_right(self._starts, offset) - 1
        return index >= 0 and code.encode() in self._allowed[index]


def allowed_by(rule: nodes.Rule | nodes.Tests) -> set[object]:
    return {
        entry.parts[0]
        for item in rule.items
        if isinstance(item, nodes.Field)
        and item.name.text == "allow"
        and isinstance(item.value, nodes.ListOf)
        for entry in item.value.items
        if isinstance(entry, nodes.Text) and len(entry.parts) == 1
    }
