"""The `match` and `capture` lines of a generated step, and its findings."""

from tests.differential import material, redundancy
from tests.differential.conditions import boolean, condition
from tests.differential.draft import block, report_lines, variable_for
from tests.differential.regexes import pattern_for
from tests.differential.terms import call, constant

# Several mean something to a scanner, and some differ only in what a file's name cannot show.
_FINDING_NAMES = [
    *("no-csp", "no_csp", "No-CSP", "old", "v1.2", "body", "status_code", "token", "error", "Hostname"),
    *('"Apache Tomcat"', '"apache/tomcat"', '"{{x}}"', '"a,b"', '"中文"', '`"q" \\`', '"true"', '"a: b # c"'),
]


def clauses(draft, terms, matches, shared=None):
    """The lines, and their captures, which `terms` then knows. `shared` names the first capture."""
    rng, lines, known = draft.rng, [], len(terms.variables)
    if shared:
        lines.append(_capture(draft, terms, shared, terms.string(rng.randint(0, 2))))
    if draft.chance(draft.list_share, "free lists"):
        lines.append(_capture(draft, terms, draft.new_name(), terms.listed()))
    truths = [True] * rng.choice([0, 1, 1, 1, 2]) + [False] * (not matches)
    kinds = truths + [None] * rng.choice([0, 0, 1, 1, 2])
    for truth in rng.sample(kinds, len(kinds)):
        if truth is None:
            lines.append(_capture(draft, terms, draft.new_name(), _captured(draft, terms)))
        else:
            lines.append(f"match {condition(terms, truth, rng.choice([0, 1, 1, 2]))}")
    if draft.chance(0.15):
        lines += redundancy.lines(draft, terms)
    return terms.definitions.block(lines, terms.variables[:known]), terms.variables[known:]


def _captured(draft, terms):
    rng = draft.rng
    if draft.chance(draft.list_share, "free lists"):
        return terms.listed()
    if terms.plain:
        return call("extract", terms.read("body"), constant(pattern_for(rng, terms.answer.body, group=True)))
    if draft.chance(0.75):
        return terms.string(rng.randint(0, 3))
    return terms.integer(rng.randint(0, 2)) if draft.chance(0.7) else boolean(terms, 0)


def _capture(draft, terms, name, term):
    optional = isinstance(term.value, bytes | tuple) and draft.chance(0.2 if term.value else 0.9)
    terms.variables.append(variable_for(name, term)._replace(ambiguous=terms.is_ambiguous(term)))
    return f"capture {name}{'?' * optional} = {term.text}"


def findings(draft, terms, taken):
    """The lines of some findings, of which at least one is meant to hold, and their names."""
    rng, lines, names = draft.rng, [], set()
    truths = [True] + [draft.chance(0.6) for _ in range(rng.choice([0, 1, 1, 2, 3]))]
    shared = [f"match {condition(terms, True, 0)}"] if draft.chance(0.25) else []
    for holds in rng.sample(truths, len(truths)):
        known = len(terms.variables)
        items, captures = clauses(draft, terms, holds) if draft.chance(0.9) or not holds else ([], [])
        items = [*shared, *items]
        del terms.variables[known:]
        unused = [name for name in _FINDING_NAMES if name not in taken | names] or [draft.new_name()]
        name = rng.choice(unused)
        shown = [each.text for each in captures] + [v.text for v in terms.variables if draft.chance(0.2)]
        report = report_lines(draft, shown) if draft.chance(0.7) else []
        is_free = captures and captures[0].text not in {*_FINDING_NAMES, *taken, *names}
        if is_free and draft.chance(0.2, "report bare"):
            name, report = captures[0].text, [f"report bare({captures[0].text})"]
        names.add(name)
        lines += block(f"finding {name}", [*_own_fields(draft), *items, *report])
    return terms.definitions.block(lines, terms.variables), frozenset(names)


def _own_fields(draft):
    rng = draft.rng
    fields = [f"severity: {rng.choice(['low', 'high', 'critical'])}"] * draft.chance(0.25)
    return fields + [
        f"{field}: {material.prose(rng)}"
        for field, share in (("name", 0.1), ("description", 0.03), ("remediation", 0.03))
        if draft.chance(share)
    ]
