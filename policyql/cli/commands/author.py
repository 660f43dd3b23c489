"""`policyql author`."""

import json
import os
import stat
import sys
from collections.abc import Callable, Sequence
from itertools import count as counting
from pathlib import Path
from typing import Any

import click

from policyql.cli.console import print_document, say, say_lines
from policyql.cli.files import find_inputs
from policyql.cli.model_options import (
    GrantOptions,
    ModelOptions,
    allow_option,
    chosen_fragments,
    chosen_grants,
    fragment_option,
    grant_options,
    model_options,
    require_reachable,
    required_target_option,
)
from policyql.cli.settings import chosen_targets, project_settings
from policyql.diagnostics.render import count, printable
from policyql.limits import FILE_BYTES, MIB
from policyql.llm.author import Author, TaskState
from policyql.llm.batch import Task, read_tasks, write_all
from policyql.llm.feedback import EVIDENCE
from policyql.llm.grants import Grants
from policyql.llm.libraries import require_usable_from
from policyql.llm.saving import DRAFT_SUFFIX, chosen_id, file_text
from policyql.source import EncodingError, decode
from policyql.writing import write_atomically

_INPUT = click.Path(dir_okay=False, allow_dash=True)


@click.command()
@click.argument("description", required=False)
@click.option("--file", "-f", type=_INPUT, help="Read the description, such as an advisory, from a file.")
@click.option("--batch", type=_INPUT, help='JSON Lines, each with a "description" and perhaps an "id".')
@click.option(
    "--output", "-o", type=click.Path(file_okay=False, path_type=Path), metavar="DIR",
    help="Write ID.pql here, or ID.pql.draft if no rule was accepted.",
)  # fmt: skip
@required_target_option
@allow_option
@grant_options
@fragment_option
@model_options
def command(
    description: str | None,
    file: str | None,
    batch: str | None,
    output: Path | None,
    named: tuple[str, ...],
    allow: tuple[str, ...],
    fragments: tuple[str, ...],
    **options: Any,
) -> None:
    """Have a model write a rule, and repair it until it passes its tests, the lints and the decoys.

    With --exposed and --secured it must also be right on those servers. Their answers, with secrets masked,
    are sent to the model's provider.

    The rule goes to standard output, or with -o to a file. A batch prints one line of JSON for each task,
    and resumes from its cache when run again. The status is 1 if a task ends with no accepted rule.
    """
    sources = [given for given in (description, file, batch) if given is not None]
    if len(sources) != 1:
        raise click.UsageError("Give one of DESCRIPTION, --file and --batch.")
    grant_choices = GrantOptions.taken_from(options)
    chosen = ModelOptions(**options)
    targets = chosen_targets(named, project_settings())
    grants = chosen_grants(grant_choices)
    if batch is None:
        tasks, task_grants, faulty = [_single_task(description, file)], [grants], False
    else:
        tasks, task_grants, faulty = _batch_tasks(batch, grant_choices, grants)
    model = chosen.as_model()._replace(grants=grants)
    if fragments:
        for each in dict.fromkeys(task_grants):
            chosen_fragments(targets, None, fragments, each, model._replace(grants=each).grammar_admits_probe)
        model = model._replace(fragments=fragments)
    author = Author(chosen.endpoint(cached=bool(batch)), model, targets, allow, chosen.turns)
    require_reachable(server for each in task_grants for server in each.servers)
    if output:
        _require_libraries_in_reach(output, grants)
        _require_writable(output)

    def progress(index: int) -> Callable[[str], None]:
        label = (
            f"[{index + 1}/{len(tasks)} {tasks[index].id or f'line {tasks[index].line}'}] " if batch else ""
        )
        return lambda line: say(printable(label + line))

    say(f"asking {printable(chosen.model)} for {count(len(tasks), 'rule')}")
    works = []
    # In the order of the tasks, so that a second run gives each rule the same name.
    saver = _RuleSaver(output, {task.id.lower() for task in tasks if task.id})
    jobs = [
        (author.with_grants(each), task.description) for task, each in zip(tasks, task_grants, strict=True)
    ]
    for index, work in enumerate(write_all(jobs, chosen.concurrency, progress)):
        works.append(work)
        # A batch will come back to an unfinished task, so its draft would only be litter.
        unfinished = batch and work.status == "stopped"
        text, path = (None, None) if unfinished else saver.keep(jobs[index][0], tasks[index], work)
        if work.reason and work.status != "stopped":
            progress(index)(f"error: {work.reason}")
        if evidence := _evidence(work):
            progress(index)(f"evidence: {evidence} ({EVIDENCE[evidence]})")
        if path:
            progress(index)(
                f"wrote {path}" if work.status == "accepted" else f"kept the best draft as {path}"
            )
        if batch:
            click.echo(json.dumps(_record(tasks[index], work, text, path)))
        elif text and not path:
            print_document(text)
    _summarise(works, bool(batch))
    all_accepted = all(work.status == "accepted" for work in works)
    sys.exit(0 if all_accepted and not faulty else 1)


class _RuleSaver:
    """Names the results and writes them. Whatever is already in the folder is never replaced."""

    def __init__(self, folder: Path | None, reserved: set[str]) -> None:
        self._folder = folder
        self._taken = reserved

    def keep(self, author: Author, task: Task, work: TaskState) -> tuple[str | None, Path | None]:
        if work.text is None:
            return None, None
        wanted = task.id or chosen_id(work.text)
        accepted = work.status == "accepted"
        for number in counting(1):
            name = wanted if number == 1 else f"{wanted}-{number}"
            if name != task.id and name.lower() in self._taken:
                continue
            text = file_text(
                work, name, author.targets, author.allow, author.model.grants, self._folder or Path()
            )
            path = self._folder and self._folder / f"{name}{'.pql' if accepted else DRAFT_SUFFIX}"
            is_free = not (path and os.path.lexists(path))
            if is_free or (path and _holds(path, text.encode())):
                break
        self._taken.add(name.lower())
        if path and is_free:
            try:
                write_atomically(path, text.encode())
            except OSError:
                # It was paid for.
                say_lines(text)
                raise
        return text, path


def _holds(path: Path, data: bytes) -> bool:
    """Whether it is a regular file, not a link to one, with just this content."""
    try:
        found = path.lstat()
        return stat.S_ISREG(found.st_mode) and found.st_size == len(data) and path.read_bytes() == data
    except OSError:
        return False


def _single_task(description: str | None, file: str | None) -> Task:
    text = description if description not in (None, "-") else _read(file or "-")
    if not text or not text.strip():
        raise click.UsageError("The description is empty.")
    return Task(text.encode(errors="replace").decode())


def _batch_tasks(name: str, choices: GrantOptions, grants: Grants) -> tuple[list[Task], list[Grants], bool]:
    """The tasks, the grants of each, and whether a line was bad. That is reported, and stops no other."""
    read, faults = read_tasks(_read(name))
    tasks, task_grants = [], []
    for task in read:
        try:
            task_grants.append(_grants_for(task, choices, grants))
            tasks.append(task)
        except ValueError as error:
            faults.append((task.line, str(error)))
    for line, fault in sorted(faults):
        say(printable(f"{name}:{line}: error: {fault}"))
    if not tasks:
        raise click.UsageError(f"{printable(name)} holds no task.")
    return tasks, task_grants, bool(faults)


def _grants_for(task: Task, choices: GrantOptions, grants: Grants) -> Grants:
    if not task.options:
        return grants
    if task.options.get("read_only"):
        choices = choices._replace(allow_intrusive=False)
    # The libraries have been read once, and no line has its own.
    return choices._replace(libraries=(), **task.options).grants()._replace(libraries=grants.libraries)


def _read(name: str) -> str:
    [file], _ = find_inputs([name])
    data = file.read()
    if len(data) > FILE_BYTES:
        raise click.UsageError(f"{printable(file.name)} is larger than {FILE_BYTES // MIB} MiB.")
    try:
        return decode(data, file.name).text
    except EncodingError as error:
        raise click.UsageError(f"{printable(file.name)}: {error}; save it as UTF-8") from None


def _require_libraries_in_reach(folder: Path, grants: Grants) -> None:
    """Before anything is paid for: a rule must compile from where it is written."""
    try:
        require_usable_from(folder, grants.libraries)
    except ValueError as error:
        raise click.UsageError(
            f"{printable(str(error))}; write the rules into the library's project"
        ) from None


def _require_writable(folder: Path) -> None:
    """Before anything is paid for. Raises OSError."""
    from tempfile import TemporaryFile

    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()


def _record(task: Task, work: TaskState, text: str | None, path: Path | None) -> dict[str, object]:
    return {
        "line": task.line,
        "id": task.id,
        "status": work.status,
        "reason": work.reason,
        "rule": text,
        "output": path and str(path),
        "turns": work.turns,
        "input_tokens": work.input_tokens,
        "output_tokens": work.output_tokens,
        "evidence": _evidence(work),
        "probes": work.probes,
    }


def _evidence(work: TaskState) -> str | None:
    return work.verdict.evidence if work.verdict and work.status == "accepted" else None


def _summarise(works: Sequence[TaskState], batch: bool) -> None:
    if stopped := [work for work in works if work.status == "stopped"]:
        say(f"error: {stopped[0].reason}")
        if batch:
            say(f"{count(len(stopped), 'task')} unfinished; run the same command again to resume")
    accepted = sum(work.status == "accepted" for work in works)
    read, written = sum(work.input_tokens for work in works), sum(work.output_tokens for work in works)
    cached = sum(work.cached_turns for work in works)
    turns = count(sum(work.turns for work in works), "turn")
    if cached:
        turns += f" ({cached:,} from the cache)"
    say(f"{accepted:,} of {len(works):,} accepted; {turns}; {read:,} tokens in, {written:,} out")
