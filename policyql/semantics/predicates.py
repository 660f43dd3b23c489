"""Types the tests: comparisons, `in` and searches, each of which may have `any(…)` or `all(…)` on its left.

A written list is expanded here, so `any([a, b]) contains "x"` becomes `a contains "x" or b contains "x"`. A
list from a response is known only during a scan, so `any(names) contains "x"` becomes an `ir.Quantified`
whose test is `Item(names) contains "x"`.
"""

from typing import Literal

from policyql import effort, ir
from policyql.analysis.sizes import text_size
from policyql.diagnostics import Edit
from policyql.ir import Type, build
from policyql.ir.rewrite import quantified
from policyql.ir.walk import constant_size, subexpressions
from policyql.semantics.arguments import check_pattern
from policyql.semantics.mismatches import report_incomparable, report_wrong_type
from policyql.semantics.scope import IN_EXPECT
from policyql.semantics.typer import Typer, all_typed
from policyql.semantics.values import Typed, WrittenList
from policyql.source import Span
from policyql.syntax import nodes

Predicate = nodes.Compare | nodes.Membership | nodes.Search
Quantifier = Literal["any", "all"]


def check_predicate(test: Predicate, typer: Typer) -> ir.Expression | None:
    subject = test.left if isinstance(test, nodes.Compare) else test.subject
    if (found := _quantifier(subject, typer)) is None:
        return _applied(test, typer.value_or_list(subject), typer)
    quantifier, written = found
    items = typer.value_or_list(written)
    if isinstance(items, WrittenList):
        typer.scope.spend_on_expansion(len(items.items) * sum(1 for _ in test.walk()), test.span)
        tests = all_typed([_applied(test, item, typer) for item in items.items])
        operator: Literal["and", "or"] = "or" if quantifier == "any" else "and"
        return None if tests is None else build.logic(operator, tests, test.span)
    items = typer.require(items, Type.LIST, f"`list` in `{quantifier}(list)`")
    each = _applied(test, items and ir.Item(items, subject.span), typer)
    return items and each and quantified(quantifier, items, each, test.span)


def _quantifier(written: nodes.Expression, typer: Typer) -> tuple[Quantifier, nodes.Expression] | None:
    """Takes `any(list)` or `all(list)` apart."""
    match written:
        case nodes.Call(nodes.Name("any" | "all") as name, (items,)):
            found = typer.scope.definitions.member(name)
            is_authors_function = found is not None and isinstance(found[1], nodes.DefineFunction)
            if not is_authors_function:
                return "any" if name.text == "any" else "all", items
    return None


def _applied(test: Predicate, subject: Typed | None, typer: Typer) -> ir.Expression | None:
    if isinstance(test, nodes.Compare):
        return _compare(test, subject, typer)
    if isinstance(test, nodes.Membership):
        result = _membership(test, typer.single(subject), typer)
    else:
        result = _search(
            test, typer.require(subject, Type.STRING, f"the left side of `{test.operator}`"), typer
        )
    return build.negation(result, test.span) if result and test.negated else result


def _compare(compare: nodes.Compare, subject: Typed | None, typer: Typer) -> ir.Expression | None:
    left = typer.single(subject)
    if left and left.type is Type.LIST:
        return _compare_lists(compare, left, typer)
    right = typer.infer(compare.right)
    if left is None or right is None:
        return None
    if left.type is not right.type:
        report_incomparable(left, right, typer.report)
        return None
    if compare.operator not in ("==", "!=") and left.type in (Type.STRING, Type.BOOL):
        message = f"`{compare.operator}` does not order values of type `{left.type}`"
        help = (
            "wrap both sides in `version(…)` or `int(…)`" if left.type is Type.STRING else "use `==` or `!=`"
        )
        typer.report.error("type-mismatch", compare.span, message, help)
        return None
    return build.compare(compare.operator, left, right, compare.span)


def _compare_lists(compare: nodes.Compare, left: ir.Expression, typer: Typer) -> ir.Expression | None:
    if typer.place is not IN_EXPECT or compare.operator not in ("==", "!="):
        message = "whole lists are compared only in a test's `expect`, with `==` or `!=`"
        help = 'test the items, as in `any(names) == "admin"`, or their number, as in `count(names) > 2`'
        typer.report.error("type-mismatch", compare.span, message, help)
        return None
    right = typer.expect(compare.right, Type.LIST, f"the right side of `{compare.operator}`")
    return right and build.compare(compare.operator, left, right, compare.span)


def _membership(test: nodes.Membership, subject: ir.Expression | None, typer: Typer) -> ir.Expression | None:
    listed = typer.value_or_list(test.options)
    if listed and not isinstance(listed, WrittenList) and subject:
        if listed.type is Type.LIST and not isinstance(subject, ir.Item):
            text = typer.require(subject, Type.STRING, "the left side of `in`")
            equal = text and build.compare("==", ir.Item(listed, listed.span), text, test.span)
            return equal and quantified("any", listed, equal, test.span)
        if listed.type is subject.type is Type.STRING:
            help = 'to search text, write it the other way round: `body contains "text"`'
            typer.report.error("type-mismatch", listed.span, "`in` needs a list", help)
            return None
    options = all_typed([typer.single(option) for option in typer.items_of(listed, "`in`")])
    if subject is None or not options:
        return None
    strangers = [each for each in options if each.type is not subject.type or each.type is Type.LIST]
    for option in strangers:
        message = f"cannot compare `{subject.type}` with `{option.type}`"
        report_wrong_type(option, subject.type, message, typer.report)
    if strangers:
        return None
    _spend_on_copies(subject, len(options))
    return build.member(subject, options, test.span)


def _search(search: nodes.Search, subject: ir.Expression | None, typer: Typer) -> ir.Expression | None:
    operator, span = search.operator, search.span
    quantifier, written = search.quantifier, search.needle
    if quantifier is None and (found := _quantifier(written, typer)):
        quantifier, written = found
    listed = typer.value_or_list(written)
    if quantifier is None and isinstance(listed, WrittenList):
        help = f"write `{operator} any […]` if one is enough, or `{operator} all […]`"
        fix = Edit(Span(written.span.start, written.span.start), "all ", safe=False)
        typer.report.error("type-mismatch", written.span, "a list needs `any` or `all`", help, fix)
        return None
    alternatives = typer.items_of(listed, f"`{quantifier}`") if quantifier else (listed,)
    needles = all_typed([_needle(operator, needle, typer) for needle in alternatives])
    if subject is None or not needles:
        return None
    typer.scope.spend(constant_size(subject) * len(needles), span)
    _spend_on_copies(subject, len(needles))
    tests = [build.search(operator, subject, each, each.span if quantifier else span) for each in needles]
    return build.logic("and" if quantifier == "all" else "or", tests, span)


def _needle(operator: str, written: Typed | None, typer: Typer) -> ir.Expression | None:
    needle = typer.require(written, Type.STRING, f"the right side of `{operator}`")
    if needle is None or operator != "matches":
        return needle
    if not isinstance(needle, ir.Constant):
        help = "write the pattern between backticks; to look for a computed value, use `contains`"
        typer.report_not_constant(needle, "a pattern", help)
        return None
    return needle if check_pattern(needle, typer.report) else None


def _spend_on_copies(subject: ir.Expression, copies: int) -> None:
    """Later stages see a list's subject once for each item."""
    if copies > 1 and effort.is_counted():
        effort.spend(copies * text_size(subject), operations=copies * len(subexpressions(subject)))
