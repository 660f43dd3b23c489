"""Values whose evaluation can fail on a scanner, restated for a language in which nothing fails.

Each is a term with a guard that says when evaluation succeeds. nuclei's `server` fails if that header is
absent, so it is `Fallible(header("Server"), ok=has_header("Server"))`. Then `server != "x"` becomes
`has_header("Server") and header("Server") != "x"`, while `server == "x"` implies its guard and drops it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from policyql.importers.values import terms
from policyql.importers.values.kinds import CallTerm, CompareTerm, LogicTerm, SearchTerm, Term
from policyql.importers.values.terms import BOOL, FALSE, TRUE, all_of, any_of, negation
from policyql.source import NOWHERE, Span

_HEADER_READERS = ("header", "header_values")
_Item = TypeVar("_Item")
_LARGEST_REPEATED = 40
_LONGEST_NESTED = 6
_ANY_CALLBACK = terms.called_back(None, NOWHERE)


class Fallible(NamedTuple):
    """`ok` holds when evaluation succeeds. A bool `term` is false whenever it does not."""

    term: Term
    ok: Term = TRUE

    @property
    def fails_only_if_empty(self) -> bool:
        """Whether the guard says no more than a `capture` without `?` does."""
        return self.term.type in (terms.STRING, terms.LIST) and self.ok == terms.is_filled(self.term)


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
    """`&&` or `||` evaluated left to right, where a failure ends the whole expression.

    `a || b || c || d` holds when `a or (a.ok and b) or (a.ok and b.ok and (c or (c.ok and d)))`. Halving
    the list keeps that both short and shallow.
    """
    if all(operand.ok is TRUE for operand in operands):
        return Fallible((all_of if operator == "&&" else any_of)(operand.term for operand in operands))
    operands = [Fallible(_shared(operand.term), _shared(operand.ok)) for operand in operands]
    holds = all_of(operand.term for operand in operands) if operator == "&&" else _reaches_true(operands)
    return Fallible(holds, _ends_cleanly(operator, operands))


def _shared(condition: Term) -> Term:
    """A large condition gets a name before it is repeated, or each level of nesting would double it."""
    if condition.nodes <= _LARGEST_REPEATED or not condition.reads or condition.awaits_callback:
        return condition
    return terms.capture("holds", condition, condition.last_step, condition.span)


def _joined(join: Callable[[list[Term]], Term], conditions: list[Term]) -> Term:
    """Joined by the same halves that are repeated elsewhere, so that a large one is written only once."""
    if len(conditions) <= _LONGEST_NESTED:
        return join(conditions)
    return _shared(join([_joined(join, half) for half in _halves(conditions)]))


def _reaches_true(operands: list[Fallible]) -> Term:
    if all(operand.ok is TRUE for operand in operands[:-1]):
        return any_of(operand.term for operand in operands)
    first, second = _halves(operands)
    passed, later = _joined(all_of, [operand.ok for operand in first]), _reaches_true(second)
    return any_of(
        [_reaches_true(first), guarded(passed, later) if len(second) == 1 else all_of([passed, later])]
    )


def _ends_cleanly(operator: str, operands: list[Fallible]) -> Term:
    if all(operand.ok is TRUE for operand in operands[1:]):
        return operands[0].ok
    first, second = _halves(operands)
    results = [operand.term for operand in first]
    decided = negation(_joined(all_of, results)) if operator == "&&" else _joined(any_of, results)
    return all_of([_ends_cleanly(operator, first), any_of([decided, _ends_cleanly(operator, second)])])


def _halves(operands: list[_Item]) -> tuple[list[_Item], list[_Item]]:
    """A short list loses only its head, which repeats nothing."""
    middle = 1 if len(operands) <= _LONGEST_NESTED else len(operands) // 2
    return operands[:middle], operands[middle:]


def choice(condition: Fallible, chosen: Fallible, otherwise: Fallible) -> Fallible | None:
    """`?:` between conditions; None between other values, for which a rule has no form."""
    if any(operand.term.type is not BOOL for operand in (condition, chosen, otherwise)):
        return None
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
    is_disjunction = isinstance(guard, LogicTerm) and guard.value == "or"
    if is_disjunction and any(implies(condition, option) for option in guard.args):
        return True
    if isinstance(condition, LogicTerm):
        return (any if condition.value == "and" else all)(implies(part, guard) for part in condition.args)
    is_guarded = _subject_of(guard)
    if is_guarded is None or not isinstance(condition, SearchTerm | CompareTerm):
        return False
    subject, other = condition.args
    while subject.is_call("lower", "upper", "trim", "extract"):
        subject = subject.args[0]
    if not is_guarded(subject):
        return False
    if isinstance(condition, SearchTerm):
        return terms.search(condition.value, terms.EMPTY, other, other.span) is FALSE
    return terms.comparison(condition.value, terms.EMPTY, other, other.span) is FALSE


def _subject_of(guard: Term) -> Callable[[Term], bool] | None:
    """Recognises the terms that are empty whenever the guard is false."""
    if isinstance(guard, CompareTerm) and guard.value == "!=" and guard.args[1].known == b"":
        return lambda subject: subject == guard.args[0]
    if guard.is_call("has_header"):
        name = terms.text_value(guard.args[0]).lower()
        return lambda subject: subject.reads == guard.reads and name == _header_read_by(subject)
    return None


def _header_read_by(term: Term) -> bytes | None:
    if term.is_call("content_type"):
        return b"content-type"
    return terms.text_value(term.args[0]).lower() if term.is_call(*_HEADER_READERS) else None


def header(name: bytes, step: int, span: Span) -> Fallible:
    """A response header, which fails when absent. `every_value` widens it for a search."""
    name = name.title()
    present = terms.response("has_header", step, span, name)
    if name == b"Content-Type":
        return Fallible(terms.response("content_type", step, span), present)
    return Fallible(terms.response("header", step, span, name), present)


def every_value(subject: Term) -> Term:
    """Scanners join the values of a repeated header, so a search has to see them all."""
    if isinstance(subject, CallTerm) and subject.value in ("lower", "upper"):
        return terms.call(subject.value, subject.span, every_value(subject.args[0]))
    if subject.is_call("header"):
        return terms.response(
            "header_values", subject.last_step, subject.span, terms.text_value(subject.args[0])
        )
    return subject
