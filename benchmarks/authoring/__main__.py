"""The benchmark's commands."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from benchmarks.authoring.baseline import TemplateAuthor, require_working, score_templates
from benchmarks.authoring.rules import score_rule
from benchmarks.authoring.suite import Score, Task, load_tasks
from policyql.cli.model_options import ModelOptions, model_options
from policyql.diagnostics.render import printable
from policyql.engines.nuclei.process import NucleiError
from policyql.llm.author import Author, TaskState
from policyql.llm.batch import write_all

_SUFFIXES = {"PolicyQL": (".pql", ".pql.draft"), "nuclei YAML": (".yaml", ".yml")}
_HEADING = """\
| Answers | Tasks | Compiles | Accepted | Solved | Right verdicts | Turns | Tokens in | Tokens out |
|---|---|---|---|---|---|---|---|---|"""


def _new_file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and os.path.lexists(path):
        raise click.BadParameter(f"{path} exists; name a new file")
    return path


_first = click.option("--first", type=click.IntRange(1), help="Use only the first N tasks.")
_nuclei = click.option("--nuclei", help="The nuclei program. By default it is looked for on PATH.")
_details = click.option(
    "--details", type=Path, callback=_new_file, help="A new file for each answer and score, as JSON Lines."
)


@click.group()
def main() -> None:
    """Scores checks written by a model on hidden servers where they must and must not fire."""


@main.command()
@_first
def tasks(first: int | None) -> None:
    """Print the tasks as JSON Lines, which `policyql author --batch` reads."""
    for task in load_tasks()[:first]:
        click.echo(json.dumps({"id": task.id, "description": task.description}))


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_first
@_nuclei
@_details
def score(folder: Path, first: int | None, nuclei: str | None, details: Path | None) -> None:
    """Score answers written elsewhere: ID.pql (or ID.pql.draft) and ID.yaml. A missing one is wrong."""
    suite = load_tasks()[:first]
    rows = []
    for language, suffixes in _SUFFIXES.items():
        texts = [_read(folder, task, suffixes) for task in suite]
        if any(text is not None for text in texts):
            scores = _score(suite, texts, _find_nuclei(nuclei) if language != "PolicyQL" else None)
            rows.append(_records(language, suite, texts, scores, None))
    if not rows:
        raise click.UsageError(f"{folder} holds no answer; name each after its task, as in {suite[0].id}.pql")
    _publish(rows, details)


@main.command()
@model_options
@click.option(
    "--baseline/--no-baseline", default=True, help="Also ask for nuclei YAML, and run it on nuclei."
)
@_first
@_nuclei
@_details
def ask(baseline: bool, first: int | None, nuclei: str | None, details: Path | None, **options: Any) -> None:
    """Have a model answer the tasks, and score its accepted answer or best draft for each."""
    suite = load_tasks()[:first]
    chosen = ModelOptions(**options)
    program = _find_nuclei(nuclei) if baseline else None
    endpoint, model = chosen.endpoint(cached=True), chosen.as_model()
    # Without the fall-back, a rejected grammar cannot pass for a constrained run.
    author = Author(endpoint, model, ["nuclei"], turns=chosen.turns, fall_back=False)
    rows = [_run(f"PolicyQL, {model.protocol}", author, suite, chosen.concurrency, None)]
    if program:
        plain = model._replace(protocol="text")
        author = TemplateAuthor(endpoint, plain, turns=chosen.turns, nuclei=program)
        rows.append(_run("nuclei YAML", author, suite, chosen.concurrency, program))
    _publish(rows, details)


def _run(
    label: str, author: Author, suite: list[Task], concurrency: int, nuclei: Path | None
) -> list[dict[str, Any]]:
    def progress(index: int) -> Callable[[str], None]:
        return lambda line: click.echo(printable(f"{label}: {suite[index].id}: {line}"), err=True)

    works = []
    for work in write_all([(author, task.description) for task in suite], concurrency, progress):
        # A server's failure says nothing about the model.
        if work.status == "stopped":
            raise click.ClickException(work.reason)
        if work.status in ("failed", "refused"):
            progress(len(works))(f"warning: scored as it stands: {work.reason}")
        works.append(work)
    texts = [work.text for work in works]
    return _records(label, suite, texts, _score(suite, texts, nuclei), works)


def _read(folder: Path, task: Task, suffixes: Sequence[str]) -> str | None:
    from policyql.source import detect_encoding

    for path in (folder / f"{task.id}{suffix}" for suffix in suffixes):
        if path.is_file():
            data = path.read_bytes()
            return data.decode(detect_encoding(data), "replace").removeprefix("\ufeff")
    return None


def _find_nuclei(name: str | None) -> Path:
    if not (found := shutil.which(name or "nuclei")):
        raise click.UsageError("nuclei was not found; put it on PATH or name it with --nuclei")
    try:
        require_working(Path(found))
    except NucleiError as error:
        raise click.ClickException(str(error)) from None
    return Path(found)


def _score(suite: list[Task], texts: list[str | None], nuclei: Path | None) -> list[Score]:
    answers = [(task, text or "") for task, text in zip(suite, texts, strict=True)]
    return score_templates(answers, nuclei) if nuclei else [score_rule(*answer) for answer in answers]


def _records(
    label: str, suite: list[Task], texts: list[str | None], scores: list[Score], works: list[TaskState] | None
) -> list[dict[str, Any]]:
    records = [
        {
            "answers": label,
            "id": task.id,
            "compiles": result.compiles,
            "solved": result.solved,
            "right": sum(result.verdicts),
            "servers": len(task.reference.tests),
            "text": text,
        }
        for task, text, result in zip(suite, texts, scores, strict=True)
    ]
    for record, work in zip(records, works or (), strict=False):
        record |= {"accepted": work.status == "accepted", "reason": work.reason, "turns": work.turns}
        record |= {"input_tokens": work.input_tokens, "output_tokens": work.output_tokens}
    return records


def _publish(rows: list[list[dict[str, Any]]], details: Path | None) -> None:
    click.echo(_HEADING)
    for records in rows:
        total = {
            key: f"{sum(r[key] for r in records):,}" for key, v in records[0].items() if isinstance(v, int)
        }
        cells = [records[0]["answers"], str(len(records))]
        cells += [total.get(key, "-") for key in ("compiles", "accepted", "solved")]
        cells += [f"{total['right']} of {total['servers']}"]
        cells += [total.get(key, "-") for key in ("turns", "input_tokens", "output_tokens")]
        click.echo(f"| {' | '.join(cells)} |")
    if details:
        with details.open("x") as file:
            file.writelines(f"{json.dumps(record)}\n" for records in rows for record in records)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.authoring")
