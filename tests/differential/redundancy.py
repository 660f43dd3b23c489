"""Clauses that say more than they need to: repeated values, overlapping ranges and shared parts."""

from policyql.functions.operators import COMPARISONS, SEARCHES, compare
from policyql.functions.types import Type
from tests.differential import material
from tests.differential.conditions import boolean
from tests.differential.draft import variable_for
from tests.differential.terms import Term, call, constant

# Some can give only a version, with or without a bound on its digits, and some can give more.
_NUMBER_PATTERNS = [
    rb"[0-9]+(?:\.[0-9]+)*",
    rb"(\d+\.\d+)",
    rb"(\d{1,4}(?:\.\d{1,4}){0,3})",
    rb"[0-9.]+",
    rb"\d{1,9}",
    rb"\d+",
    rb"(\d*)",
    rb"\d[\w.]*",
]
_IDLE_FUNCTIONS = "trim lower upper crlf html_decode url_decode url_encode json_escape"


def lines(draft, terms):
    """A `match` that holds of the intended answer, after the captures that it reads. No other line does."""
    captures = []

    def maybe_named(term):
        if draft.chance(0.5):
            return term
        name = draft.new_name()
        optional = isinstance(term.value, bytes) and (not term.value or draft.chance(0.3))
        captures.append(f"capture {name}{'?' * optional} = {term.text}")
        return variable_for(name, term)

    test = draft.rng.choice([_versions, _versions, _numbers, _searches, _shared, _idle])(terms, maybe_named)
    return [*captures, f"match {test.text}" if test.value else f"match not ({test.text})"]


def _extracted(terms, patterns):
    if terms.kind == "tls":
        subject = terms.read("tls_version")
    else:
        reads_header = terms.http and terms.rng.random() < 0.3
        subject = terms.read("header", terms.header_name()) if reads_header else terms.read("body")
    if terms.rng.random() < 0.4:
        # Many answers hold no number.
        ending = constant(terms.rng.choice([b" v2.4.1", b" 08.10.0.0 ", b" 12", b" 1.1000000000000000000"]))
        subject = Term(f"{subject.text} + {ending.text}", subject.value + ending.value)
    return call("extract", subject, constant(terms.rng.choice(patterns)))


def _tree(rng, leaf, depth=2):
    if depth == 0 or (depth == 1 and rng.random() < 0.4):
        return leaf()
    joined = _joined(
        rng.choice(["and", "or"]), [_tree(rng, leaf, depth - 1) for _ in range(rng.randint(2, 3))]
    )
    return Term(f"(not {joined.text})", not joined.value) if rng.random() < 0.1 else joined


def _joined(operator, operands):
    decide = all if operator == "and" else any
    text = f" {operator} ".join(operand.text for operand in operands)
    return Term(f"({text})", decide(operand.value for operand in operands))


def _versions(terms, maybe_named):
    rng, found = terms.rng, call("version", maybe_named(_extracted(terms, _NUMBER_PATTERNS)))
    own = found.value or b"1"
    bounds = [own, own + b".0", own + b".1", own.partition(b".")[0], b"0", b"1.5", b"2.4.1", b"10"]

    def leaf():
        operator, bound = rng.choice(list(COMPARISONS)), call("version", constant(rng.choice(bounds)))
        holds = compare(operator, Type.VERSION, found.value, bound.value)
        return Term(f"{found.text} {operator} {bound.text}", holds)

    return _tree(rng, leaf)


def _numbers(terms, maybe_named):
    rng = terms.rng
    is_status = terms.http and rng.random() < 0.3
    number = (
        terms.read("status") if is_status else maybe_named(call("int", _extracted(terms, _NUMBER_PATTERNS)))
    )

    def leaf():
        operator, bound = rng.choice(["==", *COMPARISONS]), constant(number.value + rng.randint(-2, 2))
        left, right = (number, bound)[:: rng.choice([1, 1, -1])]
        return Term(f"{left.text} {operator} {right.text}", COMPARISONS[operator](left.value, right.value))

    return _tree(rng, leaf)


def _searches(terms, maybe_named):
    rng = terms.rng
    subject = maybe_named(_extracted(terms, [rb"\w+", rb"(?s).{1,12}", rb"[a-z]{2,}"]))
    whole = subject.value or b"ab"
    needles = [whole, whole[:1], whole[:2], whole[-2:], whole.swapcase(), material.near(rng, whole)]

    def leaf():
        operator = terms.pick("== != contains contains contains icontains startswith endswith")
        needle = constant(rng.choice([*needles, b""] if operator in COMPARISONS else needles))
        holds = (SEARCHES | COMPARISONS)[operator](subject.value, needle.value)
        test = f"{subject.text} {operator} {needle.text}"
        return Term(f"(not {test})", not holds) if rng.random() < 0.2 else Term(test, holds)

    return _tree(rng, leaf)


def _shared(terms, maybe_named):
    rng = terms.rng
    outer, inner = rng.sample(["and", "or"], 2)
    common, *others = [boolean(terms, 0) for _ in range(rng.randint(3, 4))]
    options = [_joined(inner, rng.sample([common, other], 2)) for other in others]
    return _joined(outer, options + [common] * (rng.random() < 0.2))


def _idle(terms, maybe_named):
    """Functions that may or may not change a value of this shape."""
    rng = terms.rng
    value = maybe_named(_extracted(terms, [*_NUMBER_PATTERNS, rb"[a-z]+", rb"[A-Z ]+", rb"[\w%&;]+"]))
    for _ in range(rng.randint(1, 2)):
        function = terms.pick(f"or_else replace {_IDLE_FUNCTIONS}")
        others = {"or_else": [b"none"], "replace": [rng.choice([b".", b"a", b"-"]), b"_"]}.get(function, [])
        value = call(function, value, *map(constant, others))
    if rng.random() < 0.3:
        return Term(f"length({value.text}) > 0", bool(value.value))
    return Term(f"{value.text} == {constant(value.value).text}", True)
