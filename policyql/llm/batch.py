"""Many tasks at once: reading them from JSON Lines, and running a bounded number at a time."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.pool import ThreadPool
from types import MappingProxyType
from typing import Any, NamedTuple

from policyql.diagnostics import closest, either, quoted
from policyql.llm.author import Author, TaskState
from policyql.semantics.rules import id_fault


class Task(NamedTuple):
    description: str
    # The id that the rule and its file get. Without one, the model's choice stands.
    id: str | None = None
    line: int = 1
    # The line's other keys, each of which replaces the command's option of that name.
    options: Mapping[str, Any] = MappingProxyType({})


_SWITCHES = ("allow_policy", "read_only", "allow_intrusive")
_SERVERS = ("exposed", "secured")
_KEYS = ("description", "id", *_SERVERS, "tests", "probes", *_SWITCHES)


def read_tasks(text: str) -> tuple[list[Task], list[tuple[int, str]]]:
    """The tasks, and each bad line's number and fault."""
    tasks: list[Task] = []
    faults = []
    lines_by_id: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            task = _task(line, number)
            # Some file systems ignore letter case.
            if task.id and (first := lines_by_id.setdefault(task.id.lower(), number)) != number:
                raise ValueError(f"the id `{task.id}` is already used on line {first}")
            tasks.append(task)
        except ValueError as error:
            faults.append((number, str(error)))
    return tasks, faults


def _task(line: str, number: int) -> Task:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        raise ValueError('the line is not JSON; write {"id": "…", "description": "…"}') from None
    fields = fields if isinstance(fields, dict) else {"description": fields}
    for key in fields:
        if key not in _KEYS:
            meant = closest(key, _KEYS)
            hint = f"did you mean `{meant}`?" if meant else f"the keys are {either(_KEYS, 'and')}"
            raise ValueError(f"unknown key {quoted(key)}; {hint}")
    description, name = fields.get("description"), fields.get("id")
    if not isinstance(description, str) or not description.strip():
        raise ValueError('the task has no "description"')
    name = str(name) if type(name) is int else name
    if name is not None and not (isinstance(name, str) and _is_rule_id(name)):
        raise ValueError("an id is up to 100 letters and digits, joined by single `-` or `_`")
    options = {key: _option(key, fields[key]) for key in _KEYS[2:] if fields.get(key) is not None}
    return Task(description.encode(errors="replace").decode(), name, number, options)


def _option(key: str, value: object) -> object:
    if key in _SWITCHES and not isinstance(value, bool):
        raise ValueError(f'"{key}" is true or false')
    if key == "probes" and (type(value) is not int or value < 0):
        raise ValueError('"probes" is a whole number, 0 or more')
    if key == "tests" and not isinstance(value, str):
        raise ValueError('"tests" is the name of a file, or the text of `test` blocks')
    if key not in _SERVERS:
        return value
    addresses = value if isinstance(value, list) else [value]
    if not all(isinstance(address, str) for address in addresses):
        raise ValueError(f'"{key}" is an address or a list of addresses')
    return tuple(addresses)


def _is_rule_id(name: str) -> bool:
    return len(name) <= 100 and id_fault(name) is None


def write_all(
    jobs: Sequence[tuple[Author, str]],
    concurrency: int,
    progress: Callable[[int], Callable[[str], None]],
) -> Iterator[TaskState]:
    """Has each author write a rule for its description. Results come in the order given.

    After a failure that every task would meet, no further one starts.
    """
    stopped: list[TaskState] = []

    def write(index: int) -> TaskState:
        if stopped:
            return TaskState("stopped", stopped[0].reason)
        author, description = jobs[index]
        work = author.write(description, progress(index))
        if work.status == "stopped":
            stopped.append(work)
        return work

    # This pool's threads are daemons, so Ctrl-C does not wait for a reply that may take minutes.
    with ThreadPool(max(1, min(concurrency, len(jobs)))) as pool:
        yield from pool.imap(write, range(len(jobs)))
