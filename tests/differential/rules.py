"""Generates a rule as source text, one item on a line, with servers that steer it both ways."""

from random import Random
from typing import NamedTuple

from policyql.evaluator import Answer
from tests.differential import material, oddities, servers
from tests.differential.conditions import boolean, condition
from tests.differential.regexes import pattern_for
from tests.differential.requests import http_request, tcp_request
from tests.differential.terms import Term, Terms, call, constant

# Names that mean something to a scanner, to JavaScript or to CEL.
_NAMES = "token error host path request response data raw duration template var version r0 id size type port"

_UNKNOWABLE = ("body", "title", "json(", "header(", "extract(body")


class Specimen(NamedTuple):
    source: str
    scripts: list[servers.Script]
    base: str = ""
    scheme: str = "http"
    inputs: tuple[tuple[str, bytes], ...] = ()
    other_readings: bool = False


def generate(seed, number, avoid=frozenset()):
    """The same arguments always give the same specimen. `avoid` names constructs to leave out."""
    return _Writer(Random(f"{seed} {number}"), number, avoid).specimen()


class _Writer:
    def __init__(self, rng, number, avoid):
        self.rng, self.number, self.avoid = rng, number, avoid
        self.names = rng.sample(_NAMES.split(), 8) + [f"v{index}" for index in range(40)]
        self.lines, self.reportable, self.inputs = [], [], []
        self.answers, self.unmarked = {}, None
        # Plain rules are the ones that become a scanner's own simple matchers.
        self.plain = rng.random() < 0.2
        self.under_not = False
        mixed = 0 if "mixed" in avoid else 0.3
        self.tcp_share = rng.choices([0, 1, mixed], [85, 11, 4])[0]

    def chance(self, probability, construct=None):
        return construct not in self.avoid and self.rng.random() < probability

    def specimen(self):
        rng = self.rng
        self.lines += [f"name: {_prose(rng)}", f"severity: {rng.choice(['info', 'high', 'unknown'])}"]
        if self.chance(0.2):
            self.lines.append(f"description: {_prose(rng)}")
        formula, _ = self.tree(
            rng.choice([1, 1, 1, 2, 2, 3, 4]), self.chance(0.75), [] if self.plain else self.opening()
        )
        self.lines.append(f"condition: {formula}")
        if reported := [name for name in dict.fromkeys(self.reportable) if self.chance(0.8)]:
            self.lines.append(f"report {', '.join(reported)}")
        source = "\n  ".join([f"rule generated-{self.number} {{", *self.lines]) + "\n}\n"
        scripts = [servers.Script(answers, self.unmarked) for answers in (self.answers, self.other_answers())]
        base = rng.choice(["", "", "", "/", "/app", "/app/", "/a/b.c/"])
        return Specimen(
            source,
            scripts,
            base,
            "https" if self.chance(0.02) else "http",
            tuple(self.inputs),
            self.chance(0.5),
        )

    def other_answers(self):
        changed = self.rng.choice(list(self.answers))
        return {
            step: [servers.varied(self.rng, answer) for answer in answers]
            if step == changed or self.chance(0.3)
            else answers
            for step, answers in self.answers.items()
        }

    def define(self, keyword, term, suffix=""):
        name = self.names.pop(0)
        self.lines.append(f"{keyword} {name}{suffix} = {term.text}")
        return Term(name, term.value, opaque=keyword == "input" or term.text.startswith(_UNKNOWABLE))

    def opening(self):
        """Inputs and lets. A random value has one possible result, so every engine must draw that."""
        rng, variables = self.rng, []
        if self.chance(0.15, "input"):
            # nuclei's `-var` reaches every template of a process, so the name is this rule's own.
            self.names.insert(0, f"given{self.number}")
            variables.append(self.define("input", constant(material.line(rng))))
            if self.chance(0.5):
                self.inputs.append((variables[0].text, material.text(rng).replace(b"\0", b"0")))
                variables[0] = Term(*self.inputs[0], opaque=True)
        if self.chance(0.2):
            low = rng.choice([0, 7, -4, 1000000, 2**31])
            variables.append(self.define("let", Term(f"random_int({low}, {low + 1})", low)))
        if self.chance(0.2):
            size, letter = rng.randint(1, 4), rng.choice("qZ7{\"\\' %").encode()
            drawn = Term(f"random_string({size}, {material.literal(letter)})", letter * size)
            variables.append(self.define("let", drawn))
        for _ in range(rng.choice([0, 0, 0, 1, 2])):
            terms = Terms(rng, variables, self.avoid)
            makers = [terms.string, terms.string, terms.integer, lambda depth: constant(material.text(rng))]
            variables.append(self.define("let", rng.choice(makers)(rng.randint(1, 2))))
        return variables

    def tree(self, size, wanted, variables):
        """A condition over `size` new steps, and the variables that are certain once it has held."""
        if size == 1:
            negated = self.chance(0.2, "not")
            keeps = not (negated or self.under_not)
            name, captures = self.step(wanted != negated, variables, reportable=keeps)
            return "not " * negated + name, variables + captures * keeps
        if not self.under_not and self.chance(0.1):
            self.under_not = True
            formula, _ = self.tree(size, not wanted, variables)
            self.under_not = False
            return f"not {formula}", variables
        left_size = self.rng.randrange(1, size)
        if self.chance(0.55):
            left, known = self.tree(left_size, wanted or self.chance(0.7), variables)
            right, known = self.tree(size - left_size, wanted, known)
            return f"({left} and {right})", known
        if size == 2 and not self.under_not and self.chance(0.4):
            return self.alternatives(wanted, variables)
        left, _ = self.tree(left_size, wanted and self.chance(0.3), variables)
        right, _ = self.tree(size - left_size, wanted, variables)
        return f"({left} or {right})", variables

    def alternatives(self, wanted, variables):
        """Two steps that capture one name."""
        shared, first_matches = self.names.pop(0), wanted and self.chance(0.4)
        left, first = self.step(first_matches, variables, shared=shared)
        right, second = self.step(wanted, variables, shared=shared)
        either = (first if first_matches else second)[0]
        either = either._replace(opaque=first[0].opaque and second[0].opaque, ambiguous=True)
        return f"({left} or {right})", [*variables, either]

    def step(self, matches, variables, *, reportable=True, shared=None):
        rng, index = self.rng, len(self.answers)
        http = not self.chance(self.tcp_share)
        header, row, misses = self.loop(Terms(rng, variables, self.avoid))
        self.lines.append(f"{'http' if http else 'tcp'} step{index}{header} {{")
        if self.unmarked is None and self.chance(0.15):
            self.unmarked = index
        mark = "" if self.unmarked == index else servers.marker(index)
        request = (http_request if http else tcp_request)(Terms(rng, variables + row, self.avoid), mark, row)
        self.lines += [f"  {line}" for line in request.lines]
        answer = servers.http_answer(rng, 40 * self.chance(0.05)) if http else Answer(body=servers.body(rng))
        if self.chance(0.25):
            answer = oddities.made_odd(rng, answer, request, self.avoid)
        hops = [servers.redirect(rng, index, hop, hop + 1 == request.hops) for hop in range(request.hops)]
        if answer.delay:
            hops = [hop._replace(delay=answer.delay) for hop in hops]
        tries = [servers.varied(rng, answer) for _ in range(misses)]
        self.answers[index] = [each for last in [*tries, answer] for each in [*hops, last]]
        terms = Terms(rng, variables + row, self.avoid, oddities.as_read(answer, request), http)
        terms.plain = self.plain
        captures = self.clauses(terms, matches, shared)
        self.lines.append("}")
        self.reportable += [capture.text for capture in captures] * reportable
        return f"step{index}", captures

    def loop(self, terms):
        """The `for` of a step, the row that is meant to match, and how many come before it."""
        if not self.chance(0.2, "for"):
            return "", [], 0
        rng = self.rng
        makers = [
            lambda: terms.operand(material.text(rng, 2)),
            lambda: constant(rng.choice([0, -2, 1000000])),
        ]
        columns = rng.choices(makers, [5, 1], k=rng.choice([1, 1, 2]))
        rows = [[make() for make in columns] for _ in range(rng.randint(1, 3))]
        names = [self.names.pop(0) for _ in columns]
        spelt = [", ".join(term.text for term in row) for row in rows]
        listed = ", ".join(f"[{row}]" if len(names) > 1 else row for row in spelt)
        position = rng.randrange(len(rows))
        row = [
            Term(name, term.value, ambiguous=True) for name, term in zip(names, rows[position], strict=True)
        ]
        return f" for {', '.join(names)} in [{listed}]", row, position

    def clauses(self, terms, matches, shared):
        rng, captures = self.rng, []
        if shared:
            self.names.insert(0, shared)
            captures.append(self.capture(terms, terms.string(rng.randint(0, 2))))
        truths = [True] * rng.choice([0, 1, 1, 1, 2]) + [False] * (not matches)
        clauses = truths + [None] * rng.choice([0, 0, 1, 1, 2])
        for truth in rng.sample(clauses, len(clauses)):
            if truth is not None:
                depth = rng.choice([0, 1, 1, 2])
                self.lines.append(f"  match {condition(terms, truth, depth)}")
            elif self.plain:
                pattern = constant(pattern_for(rng, terms.answer.body, group=True))
                captures.append(self.capture(terms, call("extract", terms.read("body"), pattern)))
            elif self.chance(0.75):
                captures.append(self.capture(terms, terms.string(rng.randint(0, 3))))
            else:
                other = terms.integer(rng.randint(0, 2)) if self.chance(0.7) else boolean(terms, 0)
                captures.append(self.capture(terms, other))
        return captures

    def capture(self, terms, term):
        optional = isinstance(term.value, bytes) and self.chance(0.2 if term.value else 0.9)
        variable = self.define("  capture", term, "?" * optional)
        terms.variables.append(variable._replace(ambiguous=terms.is_ambiguous(term)))
        return terms.variables[-1]


def _prose(rng):
    return material.literal(b"A " + material.line(rng).decode(errors="ignore").encode() + b" b")
