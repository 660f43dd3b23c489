"""Generated answers, and the server that plays them."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

from policyql.evaluator import Answer, HttpMessage, TcpMessage, TlsMessage
from policyql.evaluator.messages import first_header, without_headers
from policyql.functions.tls import Handshake
from tests.differential import handshakes, material, oddities

# The later ones collide with variables of the scanners and of the generated rules.
HEADER_NAMES = ["Server", "X-Token", "x-lower", "X_Under", "X.Dot", "ETag"]
HEADER_NAMES += [
    "Error",
    "Token",
    "Body",
    "Status-Code",
    "All-Headers",
    "Duration",
    "Host",
    "Path",
    "BaseURL",
]
_COOKIE_NAMES = [
    b"session",
    b"token",
    b"error",
    b"body",
    b"status_code",
    b"all_headers",
    b"path",
    b"Hostname",
]
_CONTENT_TYPES = [
    b"text/html",
    b"application/json",
    b"text/html; charset=utf-8",
    b"TEXT/plain; charset=latin1",
]
JSON_PATHS = [".", ".a", ".b", ".a.b", ".a[0]", ".b[1]", ".[0]", ".a.a.b", '.["k y"]', ".b[0].a"]
JSON_LISTS = [".a[]", ".a[]", ".b[].a", ".b[].a", ".b[]", ".b[].b[]", ".[]", '.["k y"][]', ".a[][]"]
LIST_PATTERNS = [rb"(?s)<li>(.*?)</li>"] * 4 + [
    rb"\w+",
    rb"[^,<>]*",
    rb"(\d)|<",
    rb"(?m)^.",
    rb"\b.",
    rb"^\W*",
]
# The request header that tells a server where to call back.
CALLBACK_HEADER = "X-Callback"
# In a Location, this stands for the server's own scheme, host and port.
ORIGIN = b"<origin>"


def marker(step):
    """A request that holds this text gets the answers of that step."""
    return f"s{step}x"


class Script(NamedTuple):
    """The answers for each step, in order; the last one repeats. `unmarked` gets all other requests."""

    answers: dict[int, list[Answer | None]]
    unmarked: int | None = None
    # For each dialogue, how many of its answers belong to one connection.
    turns: Mapping[int, int] = {}
    # One for each version of TLS that tls steps can agree on.
    handshakes: tuple[Handshake, ...] = ()
    # For each step whose rows may come in any order, how many of its answers belong to one attempt.
    parallel: Mapping[int, int] = {}

    def changed(self, steps, change):
        """With `change` applied to every answer of these steps."""
        new = {step: list(map(change, self.answers[step])) for step in steps if step in self.answers}
        return self._replace(answers=self.answers | new)

    def sends_error(self):
        """Whether some answer has a header or a cookie named `error`."""
        answers = [answer for each in self.answers.values() for answer in each if answer]
        return any(names_error(*header) for answer in answers for header in answer.headers)

    def step_of(self, message):
        found = re.search(rb"s([0-9])x", message.target if isinstance(message, HttpMessage) else message.data)
        return int(found[1]) if found else self.unmarked

    def server(self):
        asked, step = Counter(), None

        def answer(message):
            nonlocal step
            if isinstance(message, TlsMessage):
                agreed = handshakes.agreed(self.handshakes, message.min_version, message.max_version)
                return agreed and Answer(handshake=agreed)
            turn = max(message.turn, 1) if isinstance(message, TcpMessage) else 1
            if turn == 1:
                step = self.step_of(message)
                asked[step] += 1
            answers, turns = self.answers.get(step, [Answer(404)]), self.turns.get(step, 1)
            first = min((asked[step] - 1) * turns, len(answers) - turns)
            chosen = answers[first + min(turn, turns) - 1]
            if step in self.parallel:
                chosen = _by_content(message, answers, self.parallel[step])
            if chosen and chosen.reset and not chosen.body and isinstance(message, TcpMessage):
                # On the wire, this is a connection that was dropped.
                return None
            return _fitted(chosen, message) if chosen and isinstance(message, HttpMessage) else chosen

        return answer


def _by_content(message, answers, per_attempt):
    """An answer that depends on no earlier request, nor on the port or on how the scanner encodes a path."""
    is_http = isinstance(message, HttpMessage)
    sent = unquote_to_bytes(message.target) + message.body if is_http else message.data
    attempts = [answers[start : start + per_attempt] for start in range(0, len(answers), per_attempt)]
    attempt = attempts[zlib.crc32(re.sub(rb"[^g-z]", b"", sent)) % len(attempts)]
    # A relative Location keeps the folders of earlier hops in the path.
    hop = max((int(digit) + 1 for digit in re.findall(rb"-hop([0-9])", sent)), default=0)
    return attempt[min(hop, len(attempt) - 1)]


def names_error(header, value):
    return header.lower() == "error" or (header == "Set-Cookie" and value.startswith(b"error="))


def _fitted(answer, request):
    """Names the server's own origin, and compresses only as the request allows."""
    origin = request.origin.encode()
    own = {ORIGIN: origin, oddities.HOST: origin.partition(b"//")[2]}
    headers = answer.headers
    for placeholder, text in own.items():
        headers = tuple((name, value.replace(placeholder, text)) for name, value in headers)
    if first_header(headers, "Content-Encoding") not in first_header(request.headers, "Accept-Encoding"):
        headers = without_headers(headers, "content-encoding")
    return answer._replace(headers=headers)


def http_answer(rng, delay=0):
    headers = [(rng.choice(HEADER_NAMES), material.line(rng)) for _ in range(rng.choice([0, 1, 2, 2, 3, 5]))]
    if headers and rng.random() < 0.2:
        headers.append((headers[0][0], rng.choice([b"", material.line(rng)])))
    if rng.random() < 0.5:
        headers.append(("Content-Type", rng.choice(_CONTENT_TYPES)))
    headers += [("Set-Cookie", _cookie(rng)) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))]
    status = rng.choice([200] * 10 + [201, 204, 301, 302, 304, 400, 401, 403, 404, 429, 500, 503])
    return Answer(status, tuple(headers), body(rng), delay)


def redirect(rng, step, hop, is_last):
    place = f"{marker(step)}-hop{hop}".encode()
    location = rng.choice([b"/%b", b"/a/../%b?q=1", ORIGIN + b"/%b", b"./%b"]) % place
    if rng.random() < 0.15:
        location = rng.choice(oddities.FOLLOWED_LOCATIONS).replace(b"<place>", place)
    # Whether a fragment comes back in a later Referer is no part of the language.
    location += b"#part" * (is_last and rng.random() < 0.2)
    answer = http_answer(rng)
    return answer._replace(
        status=rng.choice([301, 302, 302, 303, 307, 308]), headers=(("Location", location), *answer.headers)
    )


def body(rng):
    roll = rng.random()
    if roll < 0.2:
        document = {key: _json_value(rng, 2) for key in ("b", "a", "k y")}
        return json.dumps(document, ensure_ascii=rng.random() < 0.5).encode()
    if roll < 0.4:
        opening = rng.choice([b"<title>", b"<title>", b"<TITLE lang=en>", b"<title>\n "])
        title = opening + material.text(rng) + rng.choice([b"</title>", b"</title>", b" &amp;</Title>", b""])
        return b"<html>" + title + material.text(rng) + rng.choice([b"", b"<title>second</title>"])
    return b"" if roll < 0.43 else material.text(rng, 8)


def list_body(rng):
    items = material.items(rng, material.text)
    if rng.random() < 0.5:
        return b"".join(b"<li>%b</li>" % item for item in items)
    values = [item.decode(errors="replace") if rng.random() < 0.8 else _json_value(rng, 1) for item in items]
    records = [{"a": value, "b": [value, 7]} if rng.random() < 0.9 else value for value in values[:60]]
    return json.dumps({"a": values, "b": records}, ensure_ascii=rng.random() < 0.5).encode()


def with_lists(rng, answer):
    name = rng.choice(HEADER_NAMES)
    repeated = [(name, item) for item in material.items(rng, material.line)[:60]] * (rng.random() < 0.4)
    return answer._replace(headers=(*answer.headers, *repeated), body=list_body(rng))


def without_placeholders(answer):
    """With a space between any two opening braces, also percent-encoded ones."""
    return answer and answer._replace(body=re.sub(rb"(?i)(\{|%7B)(?=\{|%7B)", rb"\1 ", answer.body))


def varied(rng, answer):
    """An answer that differs in one respect, or none at all. It keeps its Location, length and delay."""
    roll = rng.random()
    if answer is None or roll < 0.2:
        return None
    if roll < 0.3:
        return answer._replace(status=rng.choice([200, 404, 500]))
    if roll < 0.8:
        return answer._replace(body=material.near(rng, answer.body) if roll < 0.55 else body(rng))
    # An answer would become one that is cut off, without its length before a reset, or with one of two.
    needed = ("Location", "Content-Length")
    kept = [header for header in answer.headers if header[0] in needed or rng.random() < 0.4]
    return answer._replace(headers=tuple(kept))


def _cookie(rng):
    value = rng.choice([material.word(rng), material.word(rng), material.line(rng, 2)])
    attributes = rng.choice(
        [b"", b"; Path=/", b"; Path=/", b"; path=/; HttpOnly", b"; Path=/no", b"; Max-Age=0"]
    )
    return rng.choice(_COOKIE_NAMES) + b"=" + value + attributes


def _json_value(rng, depth):
    roll = rng.random()
    if depth and roll < 0.25:
        return {key: _json_value(rng, depth - 1) for key in rng.sample("ab", rng.randint(0, 2))}
    if depth and roll < 0.45:
        return [_json_value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    if roll < 0.75:
        return material.text(rng, 2).decode(errors="replace")
    return rng.choice([None, True, False, 0, -7, 1000000, 1.5, 2.0, 12345678901234, ""])
