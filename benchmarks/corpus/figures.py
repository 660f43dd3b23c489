"""Turns the surveys of one scanner's files into lines of a report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from benchmarks.corpus.loading import load_errors
from benchmarks.corpus.survey import OTHER_SCANNER, Survey


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def by_cause(causes: Iterable[tuple[str, str]]) -> Iterator[str]:
    """From (cause, file) pairs: each cause with its count and its first file, commonest first."""
    files = defaultdict(list)
    for cause, name in causes:
        files[cause].append(name)
    for cause, names in sorted(files.items(), key=lambda item: (-len(item[1]), item[0])):
        yield f"{len(names):>7,}  {cause}  [{names[0]}]"


def import_figures(surveys: Sequence[Survey]) -> Iterator[str]:
    yield f"imported: {share(sum(each.imported for each in surveys), len(surveys))}"
    yield from by_cause((s.refusal, s.entry.name) for s in surveys if s.refusal and not s.imported)


def crash_figures(surveys: Sequence[Survey]) -> Iterator[str]:
    yield f"crashed: {sum(bool(each.crash) for each in surveys)}"
    yield from by_cause((each.crash, each.entry.name) for each in surveys if each.crash)


def rejections(surveys: Sequence[Survey]) -> dict[str, str]:
    """By file, why the other scanner does not load what the conversion gave."""
    outputs = [(each.entry.name, text) for each in surveys for text in each.converted]
    errors = load_errors(OTHER_SCANNER[surveys[0].entry.scanner], [text for _, text in outputs])
    return {name: error for (name, _), error in zip(outputs, errors, strict=True) if error}


def conversion_figures(surveys: Sequence[Survey], rejected: dict[str, str]) -> Iterator[str]:
    loaded = sum(bool(each.converted) for each in surveys) - len(rejected)
    yield f"converted for {OTHER_SCANNER[surveys[0].entry.scanner]} and loaded: {share(loaded, len(surveys))}"
    yield from by_cause((s.refusal, s.entry.name) for s in surveys if s.refusal and s.imported)
    yield f"converted, but not loaded: {len(rejected)}"
    yield from by_cause((" ".join(error.split())[:200], name) for name, error in rejected.items())


def decoy_figures(surveys: Sequence[Survey]) -> Iterator[str]:
    judged = [each for each in surveys if each.above_info]
    fooled = [each for each in judged if each.fooled_by]
    yield f'fail a decoy, of the imported rules above "info": {share(len(fooled), len(judged))}'
    for each in fooled:
        yield f"    {each.entry.name}: {', '.join(name for name, _ in each.fooled_by)}"
        yield f"        {each.fooled_by[0][1]}"


def lint_figures(surveys: Sequence[Survey]) -> Iterator[str]:
    imported = [each for each in surveys if each.imported]
    warned = sum(any(severity == "warning" for _, severity in each.lints) for each in imported)
    yield f"draw a warning from `check`: {share(warned, len(imported))}"
    drawn = [(lint, each.entry.name) for each in imported for lint in each.lints]
    rates = {lint: sum(lint in each.lints for each in imported) / len(imported) for lint, _ in set(drawn)}
    yield from by_cause((f"{rates[lint]:>5.1%}  {lint[1]} {lint[0]}", name) for lint, name in drawn)
