"""The benchmark's commands."""

import json
import os
import shutil
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import click

from benchmarks.authoring.baseline import TemplateAuthor, require_working, score_templates
from benchmarks.authoring.rules import score_rule
from benchmarks.authoring.served.hosting import Hosting
from benchmarks.authoring.suite import Score, ServedTask, Task, load_served_tasks, load_tasks
from policyql.cli.model_options import ModelOptions, model_options
from policyql.diagnostics.render import printable
from policyql.engines.nuclei.process import NucleiError
from policyql.llm.author import Author, TaskState
from policyql.llm.batch import write_all
from policyql.llm.grants import PROBES, granted
from policyql.writing import write_atomically

_SUFFIXES = {"PolicyQL": (".pql", ".pql.draft"), "nuclei YAML": (".yaml", ".yml")}
_SETS = {"written": load_tasks, "served": load_served_tasks}
_HEADING = """\
| Answers | Tasks | Compiles | Accepted | Solved | Right verdicts | Turns | Tokens in | Tokens out |
|---|---|---|---|---|---|---|---|---|"""


def _new_file(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path and os.path.lexists(path):
        raise click.BadParameter(f"{path} exists; name a new file")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def _set(default: str) -> Callable[..., Any]:
    choices = click.Choice([*_SETS, "all"])
    return click.option(
        "--set", "set_name", type=choices, default=default, show_default=True, help="Which tasks."
    )


_first = click.option("--first", type=click.IntRange(1), help="Use only the first N tasks.")
_nuclei = click.option("--nuclei", help="The nuclei program. By default it is looked for on PATH.")
_details = click.option(
    "--details", type=Path, callback=_new_file, help="A new file for each answer and score, as JSON Lines."
)


@click.group()
def main() -> None:
    """Scores checks written by a model on hidden servers where they must and must not fire."""


@main.command()
@_set("written")
@_first
def tasks(set_name: str, first: int | None) -> None:
    """Print the tasks as JSON Lines, which `policyql author --batch` reads.

    A served task also needs its pair of servers: `serve --batch` writes its line with their addresses.
    """
    for suite in _suites(set_name, first):
        for task in suite:
            click.echo(_batch_line(task, {}))


@main.command()
@click.argument("names", metavar="[TASK]...", nargs=-1)
@click.option("--all", "serves_all", is_flag=True, help="Serve every task of the served set.")
@click.option(
    "--batch", type=Path, callback=_new_file,
    help="A new file for `policyql author --batch`. It is removed when the servers stop.",
)  # fmt: skip
def serve(names: tuple[str, ...], serves_all: bool, batch: Path | None) -> None:
    """Run each task's exposed and secured service on 127.0.0.1, until interrupted."""
    suite = _named_tasks(names, serves_all)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Hosting() as hosting:
        pairs = [(task, task.serve_pair(hosting)) for task in suite]
        if batch:
            _write(batch, [_batch_line(task, pair) for task, pair in pairs])
        try:
            for task, pair in pairs:
                click.echo(f"{task.id}: {task.description}")
                click.echo(f"  --exposed {pair['exposed']} --secured {pair['secured']}")
            click.echo("Serving. Stop with Ctrl-C.", err=True)
            while True:
                time.sleep(1)
        finally:
            # Another program may get these ports next.
            if batch:
                batch.unlink(missing_ok=True)


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@_set("all")
@_first
@_nuclei
@_details
def score(folder: Path, set_name: str, first: int | None, nuclei: str | None, details: Path | None) -> None:
    """Score answers written elsewhere: ID.pql (or ID.pql.draft) and ID.yaml.

    A missing one is wrong, but a set with no answer at all gets no row.
    """
    suites = _suites(set_name, first)
    rows = []
    for suite in suites:
        for language, suffixes in _SUFFIXES.items():
            texts = [_read(folder, task, suffixes) for task in suite]
            if any(text is not None for text in texts):
                scores = _score(suite, texts, _find_nuclei(nuclei) if language != "PolicyQL" else None)
                rows.append(_records(_label(language, suite), suite, texts, scores, None))
    if not rows:
        raise click.UsageError(
            f"{folder} holds no answer; name each after its task, as in {suites[0][0].id}.pql"
        )
    _publish(rows, details)


@main.command()
@model_options
@click.option(
    "--baseline/--no-baseline", default=True, help="Also ask for nuclei YAML, and run it on nuclei."
)
@click.option(
    "--probes", type=click.IntRange(0), default=PROBES, show_default=True,
    help="Requests that the model may send to a served task's pair.",
)  # fmt: skip
@_set("all")
@_first
@_nuclei
@_details
def ask(
    baseline: bool,
    probes: int,
    set_name: str,
    first: int | None,
    nuclei: str | None,
    details: Path | None,
    **options: Any,
) -> None:
    """Have a model answer the tasks, and score its accepted answer or best draft for each.

    For a served task, PolicyQL's author gets the pair of servers. The baseline gets only the advisory.
    """
    chosen = ModelOptions(**options)
    program = _find_nuclei(nuclei) if baseline else None
    endpoint, model = chosen.endpoint(cached=True), chosen.as_model()
    # Without the fall-back, a rejected grammar cannot pass for a constrained run.
    author = Author(endpoint, model, ["nuclei"], turns=chosen.turns, fall_back=False)
    rows = []
    for suite in _suites(set_name, first):
        with Hosting() as hosting:
            authors = [_with_pair(author, task.serve_pair(hosting), probes) for task in suite]
            label = _label(f"PolicyQL, {model.protocol}", suite)
            rows.append(_run(label, authors, suite, chosen.concurrency, None))
        if program:
            plain = TemplateAuthor(
                endpoint, model._replace(protocol="text"), turns=chosen.turns, nuclei=program
            )
            label = _label("nuclei YAML", suite, served="served, advisory only")
            rows.append(_run(label, [plain] * len(suite), suite, chosen.concurrency, program))
    _publish(rows, details)


def _suites(set_name: str, first: int | None) -> list[list[Task]]:
    """The tasks of each chosen set. `first` counts through the sets in order."""
    chosen = [task for name, load in _SETS.items() if set_name in (name, "all") for task in load()][:first]
    suites = [[task for task in chosen if task.set_name == name] for name in _SETS]
    return [suite for suite in suites if suite]


def _named_tasks(names: Sequence[str], serves_all: bool) -> list[ServedTask]:
    known = {task.id: task for task in load_served_tasks()}
    choices = f"The served tasks are {', '.join(known)}."
    if bool(names) == serves_all:
        raise click.UsageError(f"Give either tasks or --all. {choices}")
    for name in names:
        if name not in known:
            raise click.UsageError(f"`{printable(name)}` is no served task. {choices}")
    return [known[name] for name in dict.fromkeys(names or known)]


def _batch_line(task: Task, pair: dict[str, str]) -> str:
    return json.dumps({"id": task.id, "description": task.description, **pair})


def _write(path: Path, lines: list[str]) -> None:
    try:
        write_atomically(path, "".join(f"{line}\n" for line in lines).encode())
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None


def _label(answers: str, suite: list[Task], served: str = "served") -> str:
    return f"{answers} ({served})" if isinstance(suite[0], ServedTask) else answers


def _with_pair(author: Author, pair: dict[str, str], probes: int) -> Author:
    return author.with_grants(granted(probes=probes, **pair)) if pair else author


def _run(
    label: str, authors: list[Author], suite: list[Task], concurrency: int, nuclei: Path | None
) -> list[dict[str, Any]]:
    def progress(index: int) -> Callable[[str], None]:
        return lambda line: click.echo(printable(f"{label}: {suite[index].id}: {line}"), err=True)

    works = []
    jobs = [(author, task.description) for author, task in zip(authors, suite, strict=True)]
    for work in write_all(jobs, concurrency, progress):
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
    records = [_record(label, *each) for each in zip(suite, texts, scores, strict=True)]
    for record, work in zip(records, works or (), strict=False):
        record |= {"accepted": work.status == "accepted", "reason": work.reason, "turns": work.turns}
        record |= {
            "input_tokens": work.input_tokens,
            "output_tokens": work.output_tokens,
            "probes": work.probes,
        }
    return records


def _record(label: str, task: Task, text: str | None, result: Score) -> dict[str, Any]:
    names = [hidden.name for hidden in task.servers()]
    return {
        "answers": label,
        "set": task.set_name,
        "id": task.id,
        "compiles": result.compiles,
        "solved": result.solved,
        "right": sum(result.verdicts),
        "servers": len(names),
        "wrong_on": [name for name, is_right in zip_longest(names, result.verdicts) if not is_right],
        "text": text,
    }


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
