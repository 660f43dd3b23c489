"""Generates a step of any kind, and the answers that make it match or just miss."""

import re
from typing import NamedTuple

from policyql.evaluator import Answer
from policyql.evaluator.messages import first_header
from tests.differential import handshakes, material, oddities, servers
from tests.differential.clauses import clauses, findings
from tests.differential.draft import Part, block
from tests.differential.loops import loop_at
from tests.differential.requests import dialogue, http_request, tcp_request
from tests.differential.terms import Term

# In a longer loop, a step sends no body and has no pause, since each costs time.
_FEW_REPEATS = 12


class _Exchange(NamedTuple):
    """A request's lines, and the answers to one attempt: any redirects or turns, and then the last."""

    lines: list[str]
    answers: list[Answer]
    # What the clauses see.
    read: Answer
    # The names of a dialogue's messages.
    messages: tuple[Term, ...] = ()


def step(draft, place, matches, shared=None):
    """`shared` names a capture that a step on the other side of an `or` has too."""
    index = len(draft.attempts)
    [kind] = draft.rng.choices(["http", "tcp", "tls"], draft.kind_weights)
    loop = loop_at(draft, place, 0.04 if kind == "tls" else 0.2)
    inside = loop.entered(place)
    exchange = _EXCHANGES[kind](draft, inside, index, draft.chance(0.15))
    # Payloads cannot stand for a row that the clauses read.
    seen = place.variables if draft.is_table and draft.chance(0.9) else inside.variables
    terms = draft.terms(seen + exchange.messages, exchange.read, kind)
    terms.plain = draft.plain and kind != "tls"
    judging, captures = clauses(draft, terms, matches, shared)
    lines, captures = exchange.lines + judging, [*captures, *exchange.messages]
    may_await_callback = kind == "http" and place.is_last and not (place.under_not or inside.row)
    if may_await_callback and draft.chance(0.02 + draft.meta_share / 8, "callback"):
        exchange, awaiting, heard = _with_callback(draft, exchange)
        lines, captures = lines + awaiting, captures + heard
    may_be_parallel = loop.row and kind != "tls" and index not in draft.dialogues
    if may_be_parallel and draft.chance(0.4 if draft.is_table else 0.08, "parallel"):
        lines.append(f"parallel: {draft.rng.choice(['true', 'true', '2', '50'])}")
        draft.parallel[index] = len(exchange.answers)
    names = frozenset()
    if not place.under_not and draft.chance(draft.finding_share):
        named, names = findings(draft, terms, place.earlier_findings)
        lines += named
    draft.attempts[index] = attempts_for(draft, loop, [exchange.answers])
    draft.captures += captures
    if not place.under_not:
        draft.reportable += [capture.text for capture in captures]
    lines = draft.definitions.block(
        block(f"{kind} step{index}{loop.head}", lines), place.variables, f"step{index}"
    )
    return Part(f"step{index}", lines, () if place.under_not else tuple(captures), names)


def attempts_for(draft, loop, attempts):
    """Puts near misses before a step's attempts. Under `for each`, some rows match too, and some follow."""

    def other():
        *first, last = attempts[-1]
        return attempts[-1] if loop.each and draft.chance(0.5) else [*first, servers.varied(draft.rng, last)]

    later = draft.rng.randint(0, 2) if loop.each else 0
    return [other() for _ in range(loop.misses)] + attempts + [other() for _ in range(later)]


def cleanup(draft, place):
    """The lines of a clean-up step, which may use any capture."""
    index = len(draft.attempts)
    # Steps on both sides of an `or` may have captured one name.
    captures = [capture._replace(ambiguous=True, opaque=False) for capture in draft.captures]
    http, tcp, tls = draft.kind_weights
    [kind] = draft.rng.choices(["http", "tcp"], [http + tls, tcp])
    exchange = _EXCHANGES[kind](draft, place._replace(variables=(*place.variables, *captures)), index, False)
    draft.attempts[index] = [exchange.answers]
    return block(f"{kind} step{index}", [*exchange.lines, "cleanup: true"])


def _mark(draft, index, prefers_none):
    """One step of a rule may go without a marker."""
    if prefers_none and draft.unmarked is None:
        draft.unmarked = index
    return "" if draft.unmarked == index else servers.marker(index)


def _sender(draft, place):
    terms = draft.terms(place.variables)
    if place.repeats > _FEW_REPEATS:
        terms.avoid = terms.avoid | {"request body", "wait", "tls"}
    return terms


def _http(draft, place, index, prefers_no_mark):
    rng = draft.rng
    request = http_request(_sender(draft, place), _mark(draft, index, prefers_no_mark), place.row)
    answer = servers.http_answer(rng, 40 * draft.chance(0.05))
    if draft.chance(2 * draft.list_share):
        answer = servers.with_lists(rng, answer)
    if draft.chance(0.25):
        answer = oddities.made_odd(rng, answer, request, draft.avoid)
    # A clause may read this Location. That of a hop may hold the port, which differs from file to file.
    count = 0 if first_header(answer.headers, "Location") else request.hops
    hops = [servers.redirect(rng, index, hop, hop + 1 == count) for hop in range(count)]
    if answer.delay:
        hops = [hop._replace(delay=answer.delay) for hop in hops]
    return _Exchange(request.lines, [*hops, answer], oddities.as_read(answer, request))


def _tcp(draft, place, index, prefers_no_mark):
    rng, terms = draft.rng, _sender(draft, place)
    if place.repeats <= _FEW_REPEATS and draft.chance(0.25, "read"):
        lines, messages, bodies = dialogue(
            terms, _mark(draft, index, draft.chance(0.6)), place.row, draft.new_name
        )
        draft.dialogues[index] = len(bodies)
        sent = set(re.findall(r"\w+", " ".join(line for line in lines if line.startswith("send:"))))
        if any(message.text in sent for message in messages):
            draft.echoing.add(index)
        return _Exchange(
            lines, [Answer(body=body) for body in bodies], Answer(body=b"".join(bodies)), messages
        )
    request = tcp_request(terms, _mark(draft, index, prefers_no_mark), place.row)
    answer = Answer(body=servers.list_body(rng) if draft.chance(draft.list_share) else servers.body(rng))
    if draft.chance(0.25):
        answer = oddities.made_odd(rng, answer, request, draft.avoid)
    return _Exchange(request.lines, [answer], oddities.as_read(answer, request))


def _tls(draft, place, index, prefers_no_mark):
    """All tls steps of a rule meet one server, since a handshake can carry no marker."""
    draft.handshakes = draft.handshakes or handshakes.spoken(draft.rng)
    lines, agreed = handshakes.offer(draft.rng, draft.handshakes)
    return _Exchange(lines, [Answer()], Answer(handshake=agreed))


_EXCHANGES = {"http": _http, "tcp": _tcp, "tls": _tls}


def _with_callback(draft, exchange):
    """The exchange with a server that calls back, the lines that wait for it, and their captures."""
    rng = draft.rng
    *hops, last = exchange.answers
    protocols = rng.choice([("dns", "http")] * 3 + [("dns",), ()])
    lines = [f'header "{servers.CALLBACK_HEADER}": {rng.choice(["callback_url", "callback_host"])}']
    if draft.chance(0.2):
        # Nothing awaits this callback, and it must change nothing.
        return exchange._replace(answers=[*hops, last._replace(callbacks=protocols)]), lines, []
    if not draft.chance(0.7, "callback_request"):
        answers = [*hops, last._replace(callbacks=protocols)]
        return exchange._replace(answers=answers), [*lines, "match called_back()"], []
    # The headers name the callback host, which differs from run to run.
    sent, name = material.text(rng), draft.new_name()
    lines.append(rf"capture {name} = extract(callback_request, `(?s)\r\n\r\n(.*)`)")
    lines.append('match callback_address == "127.0.0.1"')
    answers = [*hops, last._replace(callbacks=protocols, callback_body=sent)]
    return exchange._replace(answers=answers), lines, [Term(name, sent, opaque=True)]
