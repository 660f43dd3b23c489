"""What the writers of one generated rule share, and where in its condition a step stands."""

from itertools import chain, count
from typing import NamedTuple

from tests.differential.conditions import boolean
from tests.differential.reuse import Definitions
from tests.differential.terms import Term, Terms

# Names that mean something to a scanner, to JavaScript or to CEL.
_NAMES = "token error host path request response data raw duration template var version r0 id size type port"
_UNKNOWABLE = (
    "body",
    "title",
    "json(",
    "header(",
    "extract(body",
    "json_all(",
    "header_all(",
    "extract_all(body",
)


class Place(NamedTuple):
    """Decides what the checker allows in a part of the condition."""

    # The variables that are certain there.
    variables: tuple[Term, ...] = ()
    under_not: bool = False
    # Whether the rule has fired once the part holds, and whether no step is written after it.
    decides: bool = True
    is_last: bool = True
    # The names of the findings that may have been met on the way.
    earlier_findings: frozenset[str] = frozenset()
    # The enclosing loops' variables, and how often they can run the part.
    row: tuple[Term, ...] = ()
    repeats: int = 1


class Part(NamedTuple):
    """A part of a condition, with the steps that it names."""

    formula: str
    lines: list[str]
    # What it adds to the certain variables once it has held.
    captures: tuple[Term, ...] = ()
    findings: frozenset[str] = frozenset()


class Draft:
    def __init__(self, rng, avoid):
        self.rng, self.avoid = rng, avoid
        self._names = chain(rng.sample(_NAMES.split(), 8), (f"v{index}" for index in count()))
        self.definitions = Definitions(rng, 0.15 if self.chance(0.15) else 0)
        # Plain rules are the ones that become a scanner's own simple matchers.
        self.plain = rng.random() < 0.2
        self.finding_share = 0.6 if self.chance(0.16, "finding") else 0
        self.list_share = 0.3 if self.chance(0.25, "list") else 0
        # How often a step is http, tcp and tls.
        kinds = [(1, 0, 0), (0, 1, 0), (7, 3, 0), (0, 0, 1), (3, 1, 3)]
        mixed, tls = "mixed" not in avoid, "tls step" not in avoid
        self.kind_weights = rng.choices(kinds, [83, 11, 4 * mixed, tls, tls * mixed])[0]
        # A table is one step over constant rows, which are all reported as meta.
        self.is_table = self.chance(0.1, "report meta")
        self.table_row = ()
        self.plain |= self.is_table and self.chance(0.4)
        self.meta_share = 0.7 if self.is_table or self.chance(0.3, "report meta") else 0
        self.reportable, self.captures = [], []
        # The lets, inputs and loop variables that are no lists, and the names that findings report.
        self.known_beforehand, self.shown_by_findings = set(), set()
        self.inputs = set()
        # For each step with `parallel:`, how many answers one attempt takes.
        self.parallel = {}
        # For each step, the answers to each of its attempts.
        self.attempts = {}
        # The dialogues that send something of what they have read.
        self.echoing = set()
        self.unmarked, self.dialogues, self.handshakes = None, {}, ()

    def chance(self, probability, construct=None):
        return construct not in self.avoid and self.rng.random() < probability

    def new_name(self):
        return next(self._names)

    def terms(self, variables, answer=None, kind="http"):
        terms = Terms(self.rng, variables, self.avoid, answer, kind)
        terms.definitions, terms.list_share = self.definitions, self.list_share
        terms.make_test = boolean
        return terms


def variable_for(name, term):
    return Term(name, term.value, opaque=term.text.startswith(_UNKNOWABLE))


def block(head, lines):
    return [f"{head} {{", *(f"  {line}" for line in lines), "}"]


def report_lines(draft, names):
    """A finding's `report`: no line or one, for most of the names."""
    chosen = [name for name in dict.fromkeys(names) if name not in draft.table_row and draft.chance(0.8)]
    draft.shown_by_findings.update(chosen)
    return [f"report {', '.join(report_form(draft, name) for name in chosen)}"] if chosen else []


def report_form(draft, name):
    return f"bare({name})" if draft.chance(0.12, "report bare") else name
