"""Tests of generated expressions, each on the edge between holding and failing."""

from copy import copy

from policyql.evaluator.messages import header_values
from policyql.functions.operators import COMPARISONS, SEARCHES, compare
from policyql.functions.types import Type
from tests.differential import material
from tests.differential.regexes import pattern_for
from tests.differential.terms import Term, call, constant


def condition(terms, wanted, depth):
    """Source text whose value on the intended answer is `wanted`."""
    term = boolean(terms, depth)
    if term.value != wanted:
        term = boolean(terms, depth)
    return term.text if term.value == wanted else f"not ({term.text})"


def boolean(terms, depth):
    rng = terms.rng
    roll = rng.random()
    if depth and roll < 0.25:
        operator = rng.choice(["and", "or"])
        operands = [boolean(terms, depth - 1) for _ in range(rng.choice([2, 2, 3]))]
        decide = all if operator == "and" else any
        text = f" {operator} ".join(operand.text for operand in operands)
        return Term(f"({text})", decide(operand.value for operand in operands))
    if terms.wants_list():
        return _of_items(terms) if rng.random() < 0.8 else _counted(terms)
    if terms.plain:
        return rng.choice([_search, _search, _number])(terms, 0)
    if depth and roll < 0.28:
        left, right = boolean(terms, 0), boolean(terms, 0)
        return Term(f"({left.text}) != ({right.text})", left.value != right.value)
    if roll > 0.9 and (variable := terms.variable(bool)):
        return variable
    tests = (
        [_equality] * 3 + [_search] * 5 + [_number] * 3 + [_version] + [_header, _header, _time] * terms.http
    )
    test = rng.choice(tests)(terms, rng.choice([0, 0, 1, 1, 2, 3]) if depth else rng.randint(0, 1))
    return terms.definitions.function(test, terms.variables)


def _counted(terms):
    reads_body = terms.answer is not None and terms.kind != "tls" and terms.rng.random() < 0.4
    pattern = constant(terms.rng.choice([b"<li>", rb"\w+", b"a|aa", rb"[^,]{2}"]))
    number = call("count", call("extract_all", terms.read("body"), pattern) if reads_body else terms.listed())

    def option():
        return constant(number.value + terms.rng.choice([0, 0, 1, -1]))

    return _compared(terms, number, option, ["==", *COMPARISONS])


def _of_items(terms):
    """`any`, `all` or `in`, with a test that is made for one of the items."""
    rng, items = terms.rng, terms.listed()
    item = rng.choice(items.value or [b"a"])
    if "free lists" in terms.avoid:
        terms = copy(terms)
        terms.constants_only = True
    operator = terms.pick("== != in member contains contains icontains startswith endswith matches")
    if operator in SEARCHES:
        text, passes = _searching(terms, operator, item)
    else:
        # Part of an item, or two of them, must not pass for one.
        others = [material.near(rng, item), material.part_of(rng, item), b",".join(items.value[:2])]
        wanted = terms.operand(item if rng.random() < 0.6 else rng.choice(others))
        if operator == "member":
            negated = rng.random() < 0.3
            holds = (wanted.value in items.value) != negated
            return Term(f"{wanted.text} {'not ' * negated}in {items.text}", holds)
        options = [wanted, constant(material.text(rng))] if operator == "in" else [wanted]
        text = f"{operator} {terms.definitions.list_of(options) if operator == 'in' else wanted.text}"

        def passes(each):
            return (each in [option.value for option in options]) != (operator == "!=")

    decide = rng.choice([any, all])
    return Term(f"{decide.__name__}({items.text}) {text}", decide(map(passes, items.value)))


def _equality(terms, depth):
    rng, subject = terms.rng, terms.string(depth)

    def option():
        return terms.operand(subject.value if rng.random() < 0.6 else material.near(rng, subject.value))

    return _compared(terms, subject, option, ["==", "==", "!="])


def _number(terms, depth):
    rng, subject = terms.rng, terms.integer(depth)

    def option():
        return (
            terms.integer(0) if rng.random() < 0.1 else constant(subject.value + rng.choice([0, 0, 0, 1, -1]))
        )

    return _compared(terms, subject, option, ["==", *COMPARISONS])


def _compared(terms, subject, option, operators):
    rng = terms.rng
    if rng.random() < 0.2:
        options = [option() for _ in range(rng.randint(1, 3))]
        operator = rng.choice(["in", "in", "not in"])
        value = (subject.value in [each.value for each in options]) == (operator == "in")
        return Term(f"{subject.text} {operator} {terms.definitions.list_of(options)}", value)
    left, right = (subject, option())[:: rng.choice([1, 1, 1, -1])]
    operator = rng.choice(operators)
    return Term(f"{left.text} {operator} {right.text}", COMPARISONS[operator](left.value, right.value))


def _search(terms, depth):
    subject = terms.string(depth)
    operator = terms.pick("contains contains icontains startswith endswith matches matches")
    text, passes = _searching(terms, operator, subject.value)
    return Term(f"{subject.text} {text}", passes(subject.value))


def _searching(terms, operator, subject):
    """What follows the subject in a search that is made for it, and that search as a function."""
    rng = terms.rng
    needles = [_needle(terms, operator, subject) for _ in range(rng.choice([1, 1, 1, 2, 3]))]
    text, decide, negated = needles[0].text, rng.choice([any, all]), rng.random() < 0.15
    if len(needles) > 1:
        text = f"{decide.__name__} {terms.definitions.list_of(needles)}"

    def passes(value):
        return decide(SEARCHES[operator](value, needle.value) for needle in needles) != negated

    return f"{'not ' * negated}{operator} {text}", passes


def _needle(terms, operator, subject):
    rng = terms.rng
    if operator == "matches":
        return constant(pattern_for(rng, subject))
    size = rng.randint(1, 8)
    ends = {"startswith": subject[:size], "endswith": subject[-size:]}
    needle = ends.get(operator, material.part_of(rng, subject))
    if operator == "icontains":
        needle = needle.decode(errors="surrogateescape").swapcase().encode(errors="surrogateescape")
    return terms.operand(material.near(rng, needle) if rng.random() < 0.3 else needle)


def _version(terms, depth):
    rng, subject = terms.rng, call("version", terms.string(min(depth, 1)))
    own = subject.value or b"1"
    bound = rng.choice(
        [own, own + b".0", own + b".1", b"0" + own[:9], own.partition(b".")[0], b"2.4.1", b"10"]
    )
    limit = terms.operand(bound)
    other = call("version", limit)
    if not other.value and limit.is_constant:
        other = call("version", constant(b"1.2"))
    operator = rng.choice(list(COMPARISONS))
    return Term(
        f"{subject.text} {operator} {other.text}", compare(operator, Type.VERSION, subject.value, other.value)
    )


def _header(terms, depth):
    """Asks nothing of `headers` or `header_values` that the language leaves open."""
    rng, name = terms.rng, terms.header_name()
    reader = terms.pick("has_header has_header header_values headers")
    if reader == "has_header":
        return terms.read(reader, name)
    value = rng.choice(header_values(terms.answer.headers, name) or [b"absent"])
    if reader == "headers":
        subject, operator, needle = terms.read(reader), "icontains", f"{name}: ".encode() + value[:1].strip()
    else:
        # No separator of values can be part of such a needle.
        pieces = value.replace(b",", b" ").replace(b";", b" ").split() or [b"absent"]
        subject, operator, needle = terms.read(reader, name), "contains", rng.choice(pieces)
    return Term(
        f"{subject.text} {operator} {constant(needle).text}", SEARCHES[operator](subject.value, needle)
    )


def _time(terms, depth):
    """Real time is compared only where no load on the machine can change the result."""
    delay = terms.answer.delay
    certain = [(f"elapsed >= {delay}ms", True), (f"elapsed * 2 < {delay}ms + {delay}ms", False)]
    return Term(
        *terms.rng.choice(certain if delay else [("elapsed < 20s", True), ("elapsed - 1s > 19s", False)])
    )
