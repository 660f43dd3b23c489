"""Generates a rule as source text, one item on a line, with servers that steer it both ways."""

from itertools import chain
from random import Random
from typing import NamedTuple

from tests.differential import handshakes, material, servers
from tests.differential.draft import Draft, Part, Place, block, variable_for
from tests.differential.loops import loop_at
from tests.differential.meta import rule_report, typed_lets
from tests.differential.steps import attempts_for, cleanup, step
from tests.differential.terms import Term, constant

_EACH_SHARE = 0.2


class Specimen(NamedTuple):
    source: str
    scripts: list[servers.Script]
    base: str = ""
    scheme: str = "http"
    inputs: tuple[tuple[str, bytes], ...] = ()
    other_readings: bool = False
    # What `use` and `lines` read, as (path, content) pairs.
    files: tuple[tuple[str, bytes], ...] = ()

    def load(self, path):
        """A loader for the checker."""
        if (content := dict(self.files).get(path)) is None:
            raise FileNotFoundError(path)
        return content


def generate(seed, number, avoid=frozenset()):
    """The same arguments always give the same specimen. `avoid` names constructs to leave out."""
    draft = Draft(Random(f"{seed} {number}"), avoid)
    rng = draft.rng
    has_opening = not draft.plain and not (draft.is_table and draft.chance(0.6))
    opening, variables, inputs = _opening(draft, number) if has_opening else ([], (), ())
    size = rng.choice([1, 2, 2, 2, 2, 3, 4] if draft.list_share else [1, 1, 1, 2, 2, 3, 4])
    place, wanted = Place(variables), draft.chance(0.75)
    tree = step(draft, place, wanted) if draft.is_table else _tree(draft, place, size, wanted)
    lines = [*_description(draft), *opening, *typed_lets(draft), *tree.lines]
    for _ in range(rng.choice([1, 1, 2]) * draft.chance(0.08, "cleanup")):
        lines += cleanup(draft, Place(variables))
    lines += [f"condition: {tree.formula}", *rule_report(draft)]
    source, files = draft.definitions.around("\n".join(block(f"rule generated-{number}", lines)) + "\n")
    script = _script(draft, "ordered rows" in avoid and _has_independent_rows(source, files))
    scripts = [script, _other_script(draft, script)]
    if "echoed placeholder" in avoid:
        scripts = [each.changed(draft.echoing, servers.without_placeholders) for each in scripts]
    return Specimen(
        source,
        scripts,
        rng.choice(["", "", "", "/", "/app", "/app/", "/a/b.c/"]),
        "https" if draft.chance(0.02) else "http",
        inputs,
        draft.chance(0.5),
        files,
    )


def _description(draft):
    rng = draft.rng
    optional = [
        (0.2, f"description: {material.prose(rng)}"),
        (0.05, "policy: true"),
        (0.03, f"cvss_score: {rng.choice(['0', '9.8', '10.0'])}"),
        (0.02, f"epss_score: {rng.choice(['0.00004', '1'])} epss_percentile: 0.5"),
        (0.04, f'metadata: {{ "queries": [{material.prose(rng)}, "2024-01-02"], "mixed": [7, true, "7"] }}'),
    ]
    required = [f"name: {material.prose(rng)}", f"severity: {rng.choice(['info', 'high', 'unknown'])}"]
    return required + [line for share, line in optional if draft.chance(share)]


def _opening(draft, number):
    """The lines of the inputs and lets, their variables, and the values that the operator gives."""
    rng, lines, variables, inputs = draft.rng, [], [], ()

    def let(term):
        variables.append(variable_for(draft.new_name(), term))
        lines.append(f"let {variables[-1].text} = {term.text}")

    if draft.chance(0.15, "input"):
        # nuclei's `-var` reaches every template of a process, so the name is this rule's own.
        name, value = f"given{number}", material.line(rng)
        lines.append(f"input {name} = {material.literal(value)}")
        if draft.chance(0.5):
            value = material.text(rng).replace(b"\0", b"0")
            inputs = ((name, value),)
        variables.append(Term(name, value, opaque=True))
        draft.inputs.add(name)
    # A random value has one possible result, so every engine must draw that.
    if draft.chance(0.2):
        low = rng.choice([0, 7, -4, 1000000, 2**31])
        let(Term(f"random_int({low}, {low + 1})", low))
    if draft.chance(0.2):
        size, letter = rng.randint(1, 4), rng.choice("qZ7{\"\\' %").encode()
        let(Term(f"random_string({size}, {material.literal(letter)})", letter * size))
    for _ in range(rng.choice([0, 0, 0, 1, 2])):
        terms = draft.terms(variables)
        makers = [terms.string, terms.string, terms.integer, lambda depth: constant(material.text(rng))]
        let(
            terms.listed()
            if draft.chance(draft.list_share / 3, "free lists")
            else rng.choice(makers)(rng.randint(1, 2))
        )
    draft.reportable += [variable.text for variable in variables if draft.chance(0.25 + draft.meta_share / 2)]
    draft.known_beforehand.update(each.text for each in variables if not isinstance(each.value, tuple))
    return lines, tuple(variables), inputs


def _tree(draft, place, size, wanted):
    """A condition over `size` new steps, whose value on the intended server is `wanted`."""
    if draft.chance(0.03 if size == 1 else 0.14):
        return _group(draft, place, size, wanted)
    if size == 1:
        if not draft.chance(0.2, "not"):
            return step(draft, place, wanted)
        return _negated(step(draft, place._replace(under_not=True), not wanted))
    if not place.under_not and draft.chance(0.1):
        return _negated(_tree(draft, place._replace(under_not=True), size, not wanted))
    left_size = draft.rng.randrange(1, size)
    may_give_findings = place.decides and not (place.under_not or place.earlier_findings)
    if may_give_findings and draft.chance(_EACH_SHARE, "each"):
        return _each(draft, place, left_size, size - left_size, wanted)
    first = place._replace(is_last=False)
    if draft.chance(0.55 + draft.list_share / 2):
        left = _tree(draft, first._replace(decides=False), left_size, wanted or draft.chance(0.7))
        after = place._replace(
            variables=place.variables + left.captures, earlier_findings=place.earlier_findings | left.findings
        )
        right = _tree(draft, after, size - left_size, wanted)
        return _joined(left, "and", right, left.captures + right.captures)
    if size == 2 and not place.under_not and draft.chance(0.4):
        return _alternatives(draft, place, wanted)
    left = _tree(draft, first, left_size, wanted and draft.chance(0.3))
    return _joined(left, "or", _tree(draft, place, size - left_size, wanted))


def _each(draft, place, left_size, right_size, wanted):
    """Both parts tend to hold, and single steps may capture one name. No clean-up sees their captures."""
    first, seen_by_cleanups = place._replace(is_last=False), list(draft.captures)
    left_holds = wanted and draft.chance(0.7)
    right_holds = wanted and (not left_holds or draft.chance(0.8))
    if left_size == right_size == 1 and draft.chance(0.3):
        shared = draft.new_name()
        left, right = step(draft, first, left_holds, shared), step(draft, place, right_holds, shared)
    else:
        left, right = _tree(draft, first, left_size, left_holds), _tree(draft, place, right_size, right_holds)
    draft.captures = seen_by_cleanups
    return _joined(left, "or", right)._replace(formula=f"each({left.formula}, {right.formula})")


def _negated(part):
    return part._replace(formula=f"not {part.formula}")


def _joined(left, operator, right, captures=()):
    formula = f"({left.formula} {operator} {right.formula})"
    return Part(formula, left.lines + right.lines, captures, left.findings | right.findings)


def _alternatives(draft, place, wanted):
    """Two steps that capture one name."""
    shared, first_matches = draft.new_name(), wanted and draft.chance(0.4)
    left = step(draft, place._replace(is_last=False), first_matches, shared)
    right = step(draft, place, wanted, shared)
    either = (left if first_matches else right).captures[0]
    either = either._replace(opaque=left.captures[0].opaque and right.captures[0].opaque, ambiguous=True)
    return _joined(left, "or", right, (either,))


def _group(draft, place, size, wanted):
    first, name = len(draft.attempts), f"group_{draft.new_name()}"
    loop = loop_at(draft, place, 0.7)
    inside, lets = loop.entered(place), []
    if draft.chance(0.25):
        term = draft.terms(inside.variables).string(draft.rng.randint(1, 2))
        variable = Term(draft.new_name(), term.value, ambiguous=True)
        inside = inside._replace(variables=(*inside.variables, variable))
        lets.append(f"let {variable.text} = {term.text}")
    body = _tree(draft, inside, size, wanted)
    missing = draft.rng.randrange(first, len(draft.attempts))
    for index in range(first, missing):
        draft.attempts[index] *= loop.misses + 1
    draft.attempts[missing] = attempts_for(draft, loop, draft.attempts[missing])
    lines = block(f"steps {name}{loop.head}", [*lets, *body.lines, f"condition: {body.formula}"])
    return body._replace(formula=name, lines=lines)


def _has_independent_rows(source, files):
    """Whether `for each` or `each` may have parts that share no cookies, which a target can run apart."""
    text = source + "".join(content.decode() for _, content in files)
    is_cookieless = any(sign in text for sign in ("tcp step", "cookies: false", "verbatim: true"))
    return (" for each " in text or "each(" in text) and is_cookieless


def _script(draft, answers_alike):
    """With `answers_alike`, a step's answer does not depend on how often it was asked before."""
    answers = {
        index: attempts[-1][-draft.dialogues.get(index, 1) :]
        if answers_alike and index not in draft.parallel
        else list(chain(*attempts))
        for index, attempts in draft.attempts.items()
    }
    return servers.Script(answers, draft.unmarked, draft.dialogues, draft.handshakes, draft.parallel)


def _other_script(draft, script):
    rng = draft.rng
    changed = rng.choice(list(script.answers))
    answers = {
        index: [servers.varied(rng, answer) for answer in each]
        if index == changed or draft.chance(0.3)
        else each
        for index, each in script.answers.items()
    }
    return script._replace(answers=answers, handshakes=script.handshakes and handshakes.spoken(rng))
