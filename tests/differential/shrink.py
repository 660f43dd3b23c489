"""Cuts a disagreement down to a few lines. Each round tries all its candidates in one scanner run."""

import re

from tests.differential.trials import compare

_ROUNDS = 6


def shrunk(disagreements, target):
    current = list(disagreements)
    unsettled = set(range(len(current)))
    for _ in range(_ROUNDS):
        singles = _still_differing({n: _cuts(current[n].specimen) for n in unsettled}, current, target)
        unsettled = {n for n, kept in singles.items() if kept}
        joint = {
            n: [sum((cut for cut, _ in singles[n][:size]), ()) for size in range(2, len(singles[n]) + 1)]
            for n in unsettled
        }
        for n, kept in _still_differing(joint, current, target).items():
            current[n] = min(
                (found for _, found in singles[n] + kept), key=lambda found: len(describe(found))
            )
    return current


def describe(comparison):
    specimen = comparison.specimen
    [script] = specimen.scripts
    lines = [specimen.source.rstrip()]
    if (specimen.base, specimen.scheme, specimen.inputs) != ("", "http", ()):
        lines.append(
            f"# scheme {specimen.scheme}, base path {specimen.base!r}, inputs {dict(specimen.inputs)}"
        )
    if specimen.other_readings and comparison.target == "xray":
        lines.append("# the xray runner takes its other readings")
    for step, answers in script.answers.items():
        if f" step{step} " in specimen.source:
            lines += [f"# step{step} gets {_shown(answer)}" for answer in answers]
    if comparison.result != "unexplained":
        return "\n".join([*lines, f"# {comparison.result}: {', '.join(comparison.details)}"])
    kind, wanted, got = comparison.details
    return "\n".join([*lines, f"# {kind}", f"#   evaluator: {wanted!r}", f"#   scanner:   {got!r}"])


def _shown(answer):
    if answer is None:
        return "no answer"
    return f"{answer[:4]}, and a reset {answer.reset}" if answer.reset else str(answer[:4])


def _still_differing(cuts, current, target):
    """For each disagreement, the cuts that leave one of the same kind, with what is left."""
    tried = [(n, cut) for n, each in cuts.items() for cut in each]
    results = compare([_after(current[n].specimen, cut) for n, cut in tried], target)
    kept = {n: [] for n in cuts}
    for (n, cut), found in zip(tried, results, strict=True):
        if found.result == "unexplained" and found.details[0] == current[n].details[0]:
            kept[n].append((cut, found))
    return kept


def _cuts(specimen):
    """A cut is a tuple of edits, each a pattern to remove from the source or a header to remove."""
    source = specimen.source
    cuts = []
    for step in re.findall(r"(?m)^  (?:http|tcp) (\w+)", source):
        leaf = rf"(?:not )?{step}\b"
        block = rf"(?ms)^  (?:http|tcp) {step}\b.*?^  \}}\n"
        cuts.append((block, rf"{leaf} (?:and|or) | (?:and|or) {leaf}"))
        cuts.append((block, r"(?m)^  condition:.*\n"))
    items = re.findall(r"(?m)^(?:    |  (?:let|input|report|description)\b).*\n", source)
    cuts += [(f"(?m)^{re.escape(line)}",) for line in dict.fromkeys(items)]
    cuts += [
        (rf"(?m)^    capture {name}\b.*\n", rf"\b{name}, |, {name}$|^  report {name}\n")
        for name in re.findall(r"capture (\w+)", source)
    ]
    answers = [answer for each in specimen.scripts[0].answers.values() for answer in each if answer]
    return cuts + [(header,) for header in dict.fromkeys(h for answer in answers for h in answer.headers)]


def _after(specimen, cut):
    source, [script] = specimen.source, specimen.scripts
    for edit in cut:
        if isinstance(edit, str):
            source = re.sub(edit, "", source, count=1, flags=re.MULTILINE)
    source = re.sub(r"\(((?:not )?step[0-9])\)", r"\1", source)

    def without_headers(answer):
        return answer and answer._replace(
            headers=tuple(header for header in answer.headers if header not in cut)
        )

    answers = {step: list(map(without_headers, each)) for step, each in script.answers.items()}
    return specimen._replace(source=source, scripts=[script._replace(answers=answers)])
