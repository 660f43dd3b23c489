"""Matchers and extractors that print a template's lines, and nothing for a redirect on the way."""

import re
from collections.abc import Sequence
from itertools import groupby

from policyql import ir
from policyql.analysis import verdicts
from policyql.analysis.shapes import search_for_presence
from policyql.backends.nuclei.alternatives import terms_of
from policyql.backends.nuclei.expressions import dsl
from policyql.backends.nuclei.expressions.customary import customary_extractor
from policyql.backends.nuclei.expressions.matchers import lower_condition, single_matcher
from policyql.backends.nuclei.expressions.scope import (
    DslBinding,
    DslScope,
    Recipe,
    opaque,
    to_text,
    variable_name,
)
from policyql.backends.nuclei.flow.evidence import Evidence, Shown, named_extractor, unnamed_extractors
from policyql.backends.nuclei.flowless.extractors import (
    joined_matches,
    separated_extractor,
)
from policyql.backends.nuclei.flowless.lines import Line, Value, WrittenStep
from policyql.backends.nuclei.flowless.sharing import IS_LAST_ANSWER, LAST
from policyql.backends.target import Document
from policyql.functions.http import REDIRECT_STATUSES
from policyql.ir import build
from policyql.ir.rewrite import rewrite
from policyql.ir.walk import calls_to, operands_under, subexpressions, text_of
from policyql.regex.tokens import first_match
from policyql.source import NOWHERE

_EXTRACTS = ("extract", "extract_all")
_MOST_REPEATED_NODES = 6


def redirect_facts() -> list[dict[str, ir.Value]]:
    """What is known of a redirect that nuclei followed, for each status. It is judged without its body."""
    return [
        {"body": b"", "title": b"", "status": status, "json": b"", "json_all": ()}
        for status in REDIRECT_STATUSES
    ]


def _may_hold_on_redirect(test: ir.Expression, scope: DslScope) -> bool:
    return not all(
        verdicts.is_false(verdicts.assuming(test, facts, scope.is_filled)) for facts in redirect_facts()
    )


def _all(*tests: ir.Expression) -> ir.Expression:
    return build.logic("and", tests, NOWHERE)


def _with_own(own: ir.Expression, test: ir.Expression) -> ir.Expression:
    """Both, without the step's clauses that follow from the test, as `a or b` does from `a`."""
    if isinstance(test, ir.Constant):
        return _all(own, test)
    known = [set(terms_of(term, "or")) for term in terms_of(test)]
    needed = [term for term in terms_of(own) if not any(ways <= set(terms_of(term, "or")) for ways in known)]
    return _all(*needed, test)


def _any(lines: Sequence[Line]) -> ir.Expression:
    return build.logic("or", dict.fromkeys(line.test for line in lines), NOWHERE)


def _is_filled(value: Value) -> ir.Expression:
    may_be_empty = value.expression.type in (ir.Type.STRING, ir.Type.VERSION, ir.Type.LIST)
    return build.is_filled(value.expression, NOWHERE) if may_be_empty else build.boolean(True, NOWHERE)


def _is_large_text(value: ir.Expression) -> bool:
    return value.type is ir.Type.STRING and len(subexpressions(value)) > _MOST_REPEATED_NODES


def _is_list(value: Value) -> bool:
    return value.expression.type is ir.Type.LIST


class Operators:
    """Lowers the lines of one template."""

    def __init__(self, step: WrittenStep, lines: list[Line], scope: DslScope, judges_only_last: bool) -> None:
        self._own, self._capture_names, self._scope = step.own, step.capture_names, scope
        self._by_matcher = [line for line in lines if line.is_named_by_matcher]
        self._by_extractor = [line for line in lines if line.is_named_by_extractor]
        named = self._by_matcher + self._by_extractor
        self._nameless = [line.after(named) for line in lines if not line.name]
        unmatched = [line.after(self._by_matcher) for line in self._by_extractor] + self._nameless
        # The test of each matcher, by its name.
        self._tests = {line.name: _with_own(step.own, line.test) for line in self._by_matcher}
        if unmatched:
            self._tests[""] = _with_own(step.own, _any(unmatched))
        # The matchers that could hold on a redirect, and must not.
        self.guarded_from_redirects = {
            name
            for name, test in self._tests.items()
            if judges_only_last and _may_hold_on_redirect(test, scope)
        }
        self._stored: dict[ir.Expression, ir.Expression] = {}

    def lower(self, needs_matchers: bool) -> tuple[Document, list[Document]]:
        """The matchers, and the visible extractors. Internal ones are added to the scope's."""
        self._store_repeated_captures()
        shown = self._visible_extractors()
        if not needs_matchers and self._extractors_decide():
            return {}, shown
        return self._matchers(), shown

    def _matchers(self) -> Document:
        scope, doubtful = self._scope, self.guarded_from_redirects
        is_last = f"({IS_LAST_ANSWER})"
        if len(doubtful) > 1:
            is_last = scope.extractors.store(IS_LAST_ANSWER, ir.Type.BOOL, LAST)
        tests = {
            name: _all(self._respelt(test), *([opaque(is_last, scope)] if name in doubtful else []))
            for name, test in self._tests.items()
        }
        if not self._by_matcher:
            return lower_condition(tests[""], scope, internal=False)
        matchers = [
            ({"name": name} if name else {}) | single_matcher(test, scope, internal=False)
            for name, test in tests.items()
        ]
        return ({"matchers-condition": "or"} if len(matchers) > 1 else {}) | {"matchers": matchers}

    def _extractors_decide(self) -> bool:
        """Whether the block matches just when an extractor has a value, so that it needs no matcher."""
        if self._by_matcher or self._scope.extractors.documents or self.guarded_from_redirects:
            return False
        values = [value for line in self._by_extractor + self._nameless for value in line.values]
        if any(value.label for value in values):
            # A label would be shown even without its value.
            return False
        filled = set(map(_is_filled, values))
        is_exhaustive = not (self._by_extractor and self._nameless)
        return bool(filled) and is_exhaustive and set(terms_of(self._tests[""], "or")) == filled

    def _visible_extractors(self) -> list[Document]:
        named, ungated = [], set[Value]()
        # All lines but those of named extractors show the same.
        shared = next((line.values for line in self._by_matcher + self._nameless), ())
        for line in self._by_extractor:
            if self._needs_gate(line, shared):
                named.append(self._named(line, dsl.operand(self._respelt(line.test), self._scope)))
            else:
                named.append(self._named(line, ""))
                ungated.update(line.values)
        unnamed: list[Document] = []
        # The items of lists come in no fixed order anyway, so neighbours can share an extractor.
        for is_list, group in groupby((value for value in shared if value not in ungated), _is_list):
            values = list(group)
            joined = self._plain(*values) if is_list and len(values) > 1 else None
            unnamed += [joined] if joined else map(self._unnamed, values)
        return unnamed + named

    def _needs_gate(self, line: Line, shared: Sequence[Value]) -> bool:
        """Whether the line's extractor could show something in a run that prints other lines."""
        if len(self._by_matcher + self._by_extractor + self._nameless) == 1:
            return False
        if self._by_matcher and not set(line.values) <= set(shared):
            return True
        filled = set(map(_is_filled, line.values))
        terms = line.after(self._by_matcher).terms
        return not all(filled <= set(terms_of(term, "or")) for term in terms)

    def _unnamed(self, value: Value) -> Document:
        if plain := self._plain(value):
            return plain
        [extractor] = unnamed_extractors(self._evidence([value], ""), self._scope.extractors)
        return extractor

    def _named(self, line: Line, gate: str) -> Document:
        """One for all values, as nuclei prints only the last extractor of a name."""
        if not gate and (plain := self._plain(*line.values)):
            return {"type": plain["type"], "name": line.name} | plain
        return named_extractor(line.name, self._evidence(line.values, gate), self._scope.extractors)

    def _plain(self, *values: Value) -> Document | None:
        """One regex or json extractor for these values, if that can be."""
        found = [
            extractor for value in values if (extractor := customary_extractor(value.expression, value.label))
        ]
        if len(found) < len(values):
            return separated_extractor(values[0], self._scope) if len(values) == 1 else None
        kind = found[0]["type"]
        if any(each | {kind: None} != found[0] | {kind: None} for each in found):
            return None
        return found[0] | {kind: [source for each in found for source in each[kind]]}

    def _evidence(self, values: Sequence[Value], gate: str) -> Evidence:
        scope, shown = self._scope, []
        for value in values:
            kind = value.expression.type
            code = to_text(dsl.operand(self._respelt(value.expression), scope), kind)
            is_filled = _is_filled(value) in terms_of(self._own) or scope.is_filled(value.expression)
            name = value.label.decode().removesuffix("=")
            shown.append(Shown(name, kind, scope.share(code) if name and not is_filled else code, is_filled))
        return Evidence(shown, bare=[""], gate=gate)

    def _store_repeated_captures(self) -> None:
        """Computes once each captured `extract`, and each other long value, that the DSL would repeat."""
        if not self._capture_names:
            return
        lines = self._by_matcher[:1] + self._by_extractor + self._nameless
        values = {
            value
            for line in lines
            for value in line.values
            if not customary_extractor(value.expression, value.label)
        }
        # The DSL reads a labelled value twice, to leave it out if it is empty.
        roots = [value.expression for value in values for _ in range(2 if value.label else 1)]
        nodes = subexpressions(*roots, *self._tests.values())
        taken = set()
        for value, name in self._capture_names.items():
            match value:
                case ir.Call("extract", (ir.Call("body" | "headers" as part), pattern)) if (
                    nodes.count(value) > 1
                ):
                    variable = variable_name(name)
                    if variable in taken or re.search(r"_\d", variable):
                        variable = self._scope.extractors.fresh("TMP")
                    taken.add(variable)
                    self._bind(value, variable, part, text_of(pattern))
                case ir.Call() if _is_large_text(value) and nodes.count(value) > 1:
                    self._share(rewrite(value, self._shorter), name)

    def _share(self, value: ir.Expression, name: str) -> None:
        recipe = Recipe(lambda scope: scope.share(dsl.operand(value, scope)))
        name = f"shared {name} {len(self._stored)}"
        self._scope.bindings[name] = DslBinding("", self._scope.shape(value), recipe)
        self._stored[value] = ir.Variable(name, "let", value.type, value.span)

    def _bind(self, value: ir.Expression, variable: str, part: str, pattern: bytes) -> None:
        def extracted(scope: DslScope) -> str:
            options = {"part": "header"} if part == "headers" else {}
            scope.extractors.add("regex", variable, first_match(pattern), **options, group=1)
            return variable

        # No name of a rule holds a space.
        name = f"stored {variable}"
        self._scope.bindings[name] = DslBinding("", self._scope.shape(value), Recipe(extracted))
        self._stored[value] = ir.Variable(name, "let", value.type, value.span)

    def _respelt(self, expression: ir.Expression) -> ir.Expression:
        """The expression in the terms that are shortest on nuclei."""
        terms = [
            rewrite(term, self._shorter) if self._stored or calls_to(_EXTRACTS, term) else term
            for term in operands_under("and", expression)
        ]
        return terms[0] if len(terms) == 1 else build.logic("and", terms, NOWHERE)

    def _shorter(self, node: ir.Expression) -> ir.Expression:
        match node:
            case ir.Call() if self._stored:
                return self._stored.get(node, node)
            case ir.Compare("!=", ir.Call("extract") as extracted, ir.Constant(b"")):
                return search_for_presence(extracted) or node
            case ir.Compare(">", ir.Call("count", (ir.Call("extract_all") as items,)), ir.Constant(0)):
                if search := search_for_presence(items):
                    return search
                if joined := joined_matches(items, b"", self._scope):
                    return opaque(f'({joined} != "")', self._scope)
        return node
