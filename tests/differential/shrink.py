"""Cuts a disagreement down to a few lines. Each round tries all its candidates in one scanner run."""

import re

from tests.differential.reuse import LIBRARY
from tests.differential.trials import compare

_ROUNDS = 6
_HEADERS_A_ROUND = 12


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
    texts = "".join(_texts(specimen))
    for path, content in specimen.files:
        if path.rpartition("/")[2] in texts:
            lines += [f"# the file {path}", content.decode().rstrip()]
    lines += [f"# a tls step can get {handshake}" for handshake in script.handshakes]
    if (specimen.base, specimen.scheme, specimen.inputs) != ("", "http", ()):
        lines.append(
            f"# scheme {specimen.scheme}, base path {specimen.base!r}, inputs {dict(specimen.inputs)}"
        )
    if specimen.other_readings and comparison.target == "xray":
        lines.append("# the xray runner takes its other readings")
    for step, answers in script.answers.items():
        if f" step{step} " in texts:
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
    """A cut is a tuple of edits, each a pattern to remove from the rule's texts or a header to remove."""
    source = "".join(_texts(specimen))
    cuts = []
    for indent, head in re.findall(r"(?m)^( *)((?!rule )\w.* \{)$", source):
        block = rf"(?ms)^{indent}{re.escape(head)}$.*?^{indent}\}}\n"
        cuts.append((block,))
        if head.startswith(("http", "tcp", "tls", "steps")):
            cuts += _leaving_the_condition(block, head.split()[1])
            cuts.append((rf"(?<={re.escape(' '.join(head.split()[:2]))}) for .*(?= \{{$)",))
    for line in dict.fromkeys(re.findall(r"(?m)^(?! *\}$).*[^{\n]\n", source)):
        item = f"^{re.escape(line)}"
        cuts.append((item,))
        if step := re.match(r" *run \S*(step\d)", line):
            cuts += _leaving_the_condition(item, step[1])
    for line in re.findall(r"(?m)^ *report (.*, .*)", source):
        cuts += [
            (rf"(?<=report ){name}, |, {name}(?=, [\w(), ]*$|$)",)
            for name in map(re.escape, line.split(", "))
        ]
    answers = [answer for each in specimen.scripts[0].answers.values() for answer in each if answer]
    headers = dict.fromkeys(header for answer in answers for header in answer.headers)
    return cuts + [(header,) for header in list(headers)[:_HEADERS_A_ROUND]]


def _leaving_the_condition(removal, step):
    leaf = rf"(?:not )*{step}\b"
    return [(removal, rf"{leaf} (?:and|or) | (?:and|or) {leaf}")]


def _texts(specimen):
    return [specimen.source, *(content.decode() for path, content in specimen.files if path == LIBRARY)]


def _after(specimen, cut):
    # No generated text holds this character, so it can keep the source and its library apart.
    texts, [script] = "\0\n".join(_texts(specimen)), specimen.scripts
    for edit in cut:
        if isinstance(edit, str):
            texts = re.sub(edit, "", texts, count=1, flags=re.MULTILINE)
    source, _, library = re.sub(r"\(((?:not )*(?:step\d|group_\w+))\)", r"\1", texts).partition("\0\n")
    files = tuple(
        (path, library.encode() if path == LIBRARY else content) for path, content in specimen.files
    )

    def without_headers(answer):
        return answer and answer._replace(
            headers=tuple(header for header in answer.headers if header not in cut)
        )

    answers = {step: list(map(without_headers, each)) for step, each in script.answers.items()}
    return specimen._replace(source=source, files=files, scripts=[script._replace(answers=answers)])
