"""RE2 patterns that match a given text, or only just fail to."""

from policyql.functions.patterns import valid_text

_CLASSES = (
    r"\d \D \w \W \s \S . [^a] [a-z] [A-Z0-9] [^\x00-\x7f] [[:alpha:]] [[:punct:]] [\d\s] [^\w-] \pL \PL"
)
_REPEATS = ["+", "*", "?", "+?", "*?", "{1,3}", "{1}", "{0,}"]


def pattern_for(rng, subject, *, group=False):
    characters = valid_text(subject) or "a"
    start = rng.choice([0, rng.randrange(len(characters))])
    chosen = characters[start : start + rng.randint(1, 6)]
    atoms = [_atom(rng, character) for character in chosen]
    if group or rng.random() < 0.15:
        first = rng.randrange(len(atoms))
        last = rng.randint(first + 1, len(atoms))
        opening = rng.choice(["(", "(", "(", "(?P<found>"])
        atoms[first:last] = [opening + "".join(atoms[first:last]) + rng.choice([")", ")", ")", ")?", "|zz)"])]
    if rng.random() < 0.15:
        atoms.insert(0, rng.choice(["^", "^", r"\A", r"\b", r"\B"]))
    if rng.random() < 0.15:
        atoms.append(rng.choice(["$", "$", r"\z", r"\b", ".*$", "(.)", "|^$"]))
    flags = rng.choice(["(?i)", "(?s)", "(?m)", "(?is)", "(?U)"]) if rng.random() < 0.25 else ""
    return (flags + "".join(atoms)).encode()


def _atom(rng, character):
    roll = rng.random()
    if roll < 0.55:
        atom = _exactly(character)
    elif roll < 0.75:
        atom = _class_of(character)
    elif roll < 0.82:
        atom = rng.choice(_CLASSES.split())
    elif roll < 0.88:
        atom = f"[{_exactly(character)}q]"
    elif roll < 0.94:
        atom = f"(?:q|{_exactly(character)})"
    elif roll < 0.97:
        atom = f"(?i:{_exactly(character.swapcase()[0])})"
    else:
        return rf"\Q{character}\E" if character != "\\" else r"\\"
    return atom + rng.choice(_REPEATS) if rng.random() < 0.2 else atom


def _exactly(character):
    if not character.isprintable():
        return {"\n": r"\n", "\r": r"\r", "\t": r"\t"}.get(character, f"\\x{{{ord(character):x}}}")
    return "\\" + character if character in r"\.+*?()|[]{}^$-" else character


def _class_of(character):
    """Chosen by Unicode's rules, where RE2 goes by ASCII, so that an engine that differs is caught."""
    if character.isdigit():
        return r"\d"
    return r"\w" if character.isalpha() else r"\s" if character.isspace() else "."
