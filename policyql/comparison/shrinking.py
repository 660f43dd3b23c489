"""Cuts a server down to what a difference needs."""

from collections.abc import Callable, Iterator

from policyql.evaluator import Answer
from policyql.testing.solver.playbook import NOT_FOUND, Playbook, PlaybookLine

_MOST_TRIES = 60


def shrunk(playbook: Playbook, still_shows: Callable[[Playbook], bool]) -> Playbook:
    """Goes once through the answers, and keeps each cut after which the server `still_shows` it."""
    lines = [line for line in playbook.lines if line.answer != playbook.otherwise]
    if not still_shows(playbook._replace(lines=lines)):
        lines = list(playbook.lines)
    tries = 0
    for index in reversed(range(len(lines))):
        position = 0
        while position < len(cuts := list(_cuts(lines[index].answer))) and tries < _MOST_TRIES:
            tries += 1
            cut = [*lines[:index], PlaybookLine(lines[index].request, cuts[position]), *lines[index + 1 :]]
            if still_shows(playbook._replace(lines=cut)):
                lines = cut
            else:
                position += 1
    return playbook._replace(lines=lines)


def _cuts(answer: Answer) -> Iterator[Answer]:
    if answer == NOT_FOUND:
        return
    yield NOT_FOUND
    for at in range(len(answer.headers)):
        yield answer._replace(headers=answer.headers[:at] + answer.headers[at + 1 :])
    lines = answer.body.split(b"\n") if answer.body else []
    for at in range(len(lines)):
        yield answer._replace(body=b"\n".join(lines[:at] + lines[at + 1 :]))
