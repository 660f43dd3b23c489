"""Variations on a server that makes a rule fire: with more to report, or with harder conditions."""

import json
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from policyql import ir
from policyql.comparison.words import Word
from policyql.evaluator import Answer, HttpMessage, Scan
from policyql.ir.rule import DEFAULT_MAX_REDIRECTS, DEFAULT_TIMEOUT
from policyql.testing.solver.playbook import NOT_FOUND, Playbook, PlaybookLine
from policyql.testing.solver.scenarios import Build, Scenario

Change = Callable[[Playbook], Playbook]
_PAST_THE_TIMEOUT = 500
_MOST_PLACES = 12


def richer_scenarios(fire: Build, words: Sequence[Word], values: Sequence[Word]) -> list[Scenario]:
    """`fire` builds a server on which the rule fires. `values` are texts that it would extract."""
    wanted = [word for word in words if not word.status and not word.is_unwanted]
    more_values = partial(each_page, partial(_with_values, values))
    more_words = partial(each_page, partial(_with_words, wanted))
    changes: dict[str, list[Change]] = {
        "each value occurs several times": [more_values],
        "every word is there": [more_words],
        "every path has the page": [_on_every_path],
        "every path has every word and value": [more_values, more_words, _on_every_path],
    }
    return [Scenario(kind, changed(fire, *steps)) for kind, steps in changes.items()]


def changed(build: Build, *changes: Change) -> Build:
    def build_changed(scan: Scan) -> Playbook | None:
        playbook = build(scan)
        return playbook and reduce(lambda result, change: change(result), changes, playbook)

    return build_changed


def each_page(change: Callable[[Answer], Answer], playbook: Playbook) -> Playbook:
    """Changes every answer but "not found"."""
    lines = [
        PlaybookLine(request, answer if answer == NOT_FOUND else change(answer))
        for request, answer in playbook.lines
    ]
    return playbook._replace(lines=lines)


def _on_every_path(playbook: Playbook) -> Playbook:
    """A request that got nothing to speak of gets the fullest answer."""
    fullest = max(playbook.answers, key=lambda answer: len(answer.body) + len(answer.headers))
    lines = [
        PlaybookLine(request, fullest if answer in (NOT_FOUND, Answer()) else answer)
        for request, answer in playbook.lines
    ]
    return playbook._replace(lines=lines)


def _with_words(words: Sequence[Word], answer: Answer) -> Answer:
    return reduce(lambda page, word: word.added_to(page), words, answer)


def _with_values(values: Sequence[Word], answer: Answer) -> Answer:
    """A JSON body has to stay JSON, so there each list gains an item."""
    try:
        document = json.loads(answer.body)
    except (ValueError, RecursionError):
        return _with_words(values, answer)
    if (longer := _with_longer_lists(document)) == document:
        return _with_words(values, answer)
    return answer._replace(body=json.dumps(longer, separators=(",", ":")).encode())


def _with_longer_lists(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _with_longer_lists(value) for key, value in node.items()}
    return [*node, *map(_unlike, node[:1])] if isinstance(node, list) else node


def _unlike(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _unlike(value) for key, value in node.items()}
    return node + "2" if isinstance(node, str) else node


def scenarios_for_settings(fire: Build, requests: Sequence[ir.Request]) -> list[Scenario]:
    """Servers on which it matters how these requests treat redirects, cookies and time."""
    limits = {each.max_redirects for each in requests if isinstance(each, ir.HttpRequest)}
    hops = sorted({DEFAULT_MAX_REDIRECTS if limit is None else limit for limit in limits})
    timeouts = sorted({each.timeout or DEFAULT_TIMEOUT for each in requests})
    places = range(min(len(requests), _MOST_PLACES))
    changes: list[tuple[str, Change]] = [
        *(("one page has moved", partial(_one_moved, place)) for place in places),
        ("each page sets a cookie", partial(each_page, _with_cookie)),
        ("behind a redirect to another host", partial(_behind_redirects, 1, b"http://other.test")),
        *(("behind several redirects", partial(_behind_redirects, most + 1, b"")) for most in hops[:-1]),
        *(("the answers are slow", partial(each_page, partial(_late, most))) for most in timeouts[:-1]),
    ]
    return [Scenario(kind, changed(fire, change)) for kind, change in changes]


def _with_cookie(answer: Answer) -> Answer:
    return answer._replace(headers=(*answer.headers, ("Set-Cookie", b"visit=1; Path=/")))


def _late(timeout: int, answer: Answer) -> Answer:
    return answer._replace(delay=timeout + _PAST_THE_TIMEOUT)


def _one_moved(place: int, playbook: Playbook) -> Playbook:
    moved = _behind_redirects(1, b"", Playbook(playbook.lines[place : place + 1]))
    return Playbook([*playbook.lines[:place], *moved.lines, *playbook.lines[place + 1 :]])


def _behind_redirects(hops: int, origin: bytes, playbook: Playbook) -> Playbook:
    lines = []
    for index, line in enumerate(playbook.lines):
        request = line.request
        for hop in range(hops if isinstance(request, HttpMessage) else 0):
            path = b"/moved-%d-%d" % (index, hop)
            lines.append(PlaybookLine(request, Answer(302, (("Location", origin + path),))))
            request = HttpMessage("GET", path)
        lines.append(PlaybookLine(request, line.answer))
    return Playbook(lines)
