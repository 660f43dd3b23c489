"""Values whose evaluation can fail on a scanner, restated for a language in which nothing fails."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from policyql.importers import terms
from policyql.importers.terms import BOOL, FALSE, TRUE, Term, all_of, any_of, negation
from policyql.source import NOWHERE, Span

_HEADER_READERS = ("header", "header_values")
_ANY_CALLBACK = terms.called_back(None, NOWHERE)


class Fallible(NamedTuple):
    """`ok` holds when evaluation succeeds. A bool `term` is false whenever it does not."""

    term: Term
    ok: Term = TRUE


FAILED_TEXT = Fallible(terms.EMPTY, FALSE)
FAILED_TEST = Fallible(FALSE, FALSE)


def derived(term: Term, sources: Iterable[Fallible]) -> Fallible:
    """The result of an operation that fails when any of its operands does."""
    guards = [source.ok for source in sources if source.ok is not TRUE]
    if not guards:
        return Fallible(term)
    ok = all_of(guards)
    return Fallible(guarded(ok, term) if term.type is BOOL else term, ok)


def guarded(ok: Term, condition: Term) -> Term:
    """`ok and condition`, without the parts of `ok` that go without saying."""
    needed = [guard for guard in terms.operands_of("and", ok) if not implies(condition, guard)]
    return all_of([*needed, condition]) if needed else condition


def inverted(value: Fallible) -> Fallible:
    return Fallible(guarded(value.ok, negation(value.term)), value.ok)


def short_circuit(operator: str, operands: list[Fallible]) -> Fallible:
    """`&&` or `||` evaluated left to right, where a failure ends the whole expression."""
    ok = TRUE
    results: list[Term] = []
    for operand in operands:
        results.append(operand.term if operator == "&&" else guarded(ok, operand.term))
        if operand.ok is not TRUE:
            decided = negation(all_of(results[:-1])) if operator == "&&" else any_of(results[:-1])
            ok = all_of([ok, any_of([decided, operand.ok])])
    return Fallible(all_of(results) if operator == "&&" else any_of(results), ok)


def choice(condition: Fallible, chosen: Fallible, otherwise: Fallible) -> Fallible:
    """`?:` between conditions."""
    branches = [[condition, chosen], [inverted(condition), otherwise]]
    return short_circuit("||", [short_circuit("&&", pair) for pair in branches])


def absorbing(operator: str, operands: list[Fallible]) -> Fallible:
    """CEL's `&&` or `||`, where a deciding operand on either side hides a failure."""
    results = [operand.term for operand in operands]
    ok = all_of(operand.ok for operand in operands)
    if operator == "||":
        return Fallible(any_of(results), any_of([ok, *results]))
    return Fallible(all_of(results), any_of([ok, *(inverted(operand).term for operand in operands)]))


def implies(condition: Term, guard: Term) -> bool:
    """Errs towards False."""
    if condition == guard or (condition.is_call("called_back") and guard == _ANY_CALLBACK):
        return True
    if guard.op == "or" and any(implies(condition, option) for option in guard.args):
        return True
    if condition.op in ("and", "or"):
        return (any if condition.op == "and" else all)(implies(part, guard) for part in condition.args)
    is_guarded = _subject_of(guard)
    if is_guarded is None or condition.op not in ("search", "compare"):
        return False
    subject, other = condition.args
    while subject.is_call("lower", "upper", "trim", "extract"):
        subject = subject.args[0]
    if not is_guarded(subject):
        return False
    if condition.op == "search":
        return terms.search(condition.value, terms.EMPTY, other, other.span) is FALSE
    return terms.comparison(condition.value, terms.EMPTY, other, other.span) is FALSE


def _subject_of(guard: Term) -> Callable[[Term], bool] | None:
    """Recognises the terms that are empty whenever the guard is false."""
    if guard.op == "compare" and guard.value == "!=" and guard.args[1].known == b"":
        return lambda subject: subject == guard.args[0]
    if guard.is_call("has_header"):
        name = guard.args[0].value.lower()
        return lambda subject: subject.reads == guard.reads and name == _header_read_by(subject)
    return None


def _header_read_by(term: Term) -> bytes | None:
    if term.is_call("content_type"):
        return b"content-type"
    return term.args[0].value.lower() if term.is_call(*_HEADER_READERS) else None


def header(name: bytes, step: int, span: Span) -> Fallible:
    """A response header, which fails when absent. `every_value` widens it for a search."""
    name = name.title()
    present = terms.response("has_header", step, span, name)
    if name == b"Content-Type":
        return Fallible(terms.response("content_type", step, span), present)
    return Fallible(terms.response("header", step, span, name), present)


def every_value(subject: Term) -> Term:
    """Scanners join the values of a repeated header, so a search has to see them all."""
    if subject.is_call("lower", "upper"):
        return terms.call(subject.value, subject.span, every_value(subject.args[0]))
    if subject.is_call("header"):
        return terms.response("header_values", subject.last_step, subject.span, subject.args[0].value)
    return subject
