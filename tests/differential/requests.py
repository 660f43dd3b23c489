"""The request lines of a generated step."""

from typing import NamedTuple

from tests.differential import material, servers
from tests.differential.bodies import encoded_body
from tests.differential.terms import Term, call

_METHODS = ["GET"] * 12 + ["POST"] * 5 + ["PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "PROPFIND", "PURGE"]
_HEADER_NAMES = [
    "X-Test",
    "X-Test",
    "x-lower",
    "Authorization",
    "Content-Type",
    "User-Agent",
    "Accept",
    "Referer",
]
# Only their being sent is compared: these differ from run to run, so no test can be steered by them.
_TARGET_NAMES = ["target_url", "target_host", "target_port", "target_scheme"]


class Request(NamedTuple):
    lines: list[str]
    method: str = ""
    # How many redirects the server should put before its answer.
    hops: int = 0
    verbatim: bool = False
    follows: bool = False


def http_request(terms, mark, row):
    rng = terms.rng
    method = terms.pick(" ".join(_METHODS))
    verbatim = "verbatim" not in terms.avoid and rng.random() < 0.08
    lines = [f"{method} {_path(terms, mark.encode(), row, verbatim)}"]
    names = rng.choices(_HEADER_NAMES, k=rng.choice([0, 0, 0, 1, 1, 2]))
    for name in names if "repeated header" not in terms.avoid else dict.fromkeys(names):
        lines.append(
            f'header "{name}": {terms.joined(_fit_for_header(_parts(terms, material.line, row), terms)).text}'
        )
    if rng.random() < 0.06:
        lines.append(f'header "Cookie": "{rng.choice(["own=1", "token=mine; own=1"])}"')
    if not verbatim and "own encodings" not in terms.avoid and rng.random() < 0.04:
        lines.append('header "Accept-Encoding": "gzip, deflate, br, zstd"')
    if rng.random() < 0.02:
        lines.append('header "Host": "other.test"')
    body_share = 0.8 if method in ("POST", "PUT", "PATCH") else 0.04
    if "request body" not in terms.avoid and rng.random() < body_share:
        lines.append(_body(terms, row, "Content-Type" in names))
    is_cookieless = "cookies" not in terms.avoid and rng.random() < 0.06
    lines += ["cookies: false"] * is_cookieless
    lines += [
        field
        for field, share in _OPTIONS
        if field.partition(":")[0] not in terms.avoid and rng.random() < share
    ]
    if verbatim:
        return Request([*lines, "verbatim: true"], method, verbatim=True)
    if rng.random() < (0.95 if is_cookieless else 0.8):
        return Request(lines, method, hops=rng.random() < 0.05)
    lines.append(f"redirects: {terms.pick('true true same_host')}")
    if "max_redirects" not in terms.avoid and rng.random() < 0.3:
        lines.append(f"max_redirects: {rng.choice([1, 2, 3, 5])}")
    return Request(lines, method, rng.choice([0, 1, 1, 2, 3]), follows=True)


_OPTIONS = [("root: true", 0.1), ("timeout: 15s", 0.05), ("wait: 20ms", 0.02)]


def _body(terms, row, has_own_type):
    field = terms.rng.choice(["body"] * 4 + ["form", "json"] + ["multipart"] * (not has_own_type))
    if field != "body":
        return encoded_body(terms, field)
    return f"body: {terms.joined(_parts(terms, material.text, row)).text}"


def dialogue(terms, mark, row, new_name):
    """The lines of a dialogue, the names of its messages, and what the peer says in each turn.

    Only a step without a marker can wait for a greeting. `s` stands for a send, and `r` for a read.
    """
    rng, lines, messages = terms.rng, [], []
    plan = rng.choice(["sr", "sr", "srsr", "srsr", "ssrssr", "srsrsr"])
    plan = plan if mark else rng.choice(["r", f"r{plan}", f"r{plan}"])
    if "free dialogue" not in terms.avoid:
        plan += rng.choice(["", "", "", "", "", "s", "s", "r"])
    for action in plan:
        if action == "r":
            messages.append(Term(new_name(), servers.body(rng) or b"+OK\r\n", opaque=True))
            terms.variables.append(messages[-1])
            lines.append(f"read {messages[-1].text}")
        else:
            parts = [b"" if lines else mark.encode(), *_parts(terms, material.text, row)]
            lines.append(f"send: {terms.joined(parts).text}")
    said = [message.value for message in messages] + [servers.body(rng)] * plan.endswith("s")
    return lines + ["tls: true"] * ("tls" not in terms.avoid and rng.random() < 0.1), tuple(messages), said


def tcp_request(terms, mark, row):
    rng = terms.rng
    sends = [_parts(terms, material.text, row) for _ in range(rng.randint(bool(mark), 2))]
    if mark:
        sends[0].insert(0, mark.encode())
    lines = [f"send: {terms.joined(parts).text}" for parts in sends]
    return Request(lines + ["tls: true"] * ("tls" not in terms.avoid and rng.random() < 0.1))


def _path(terms, mark, row, verbatim):
    rng = terms.rng
    if not mark and rng.random() < 0.6:
        return rng.choice(['""', '"/"', '"?a=1"'])
    parts = [b"/" + mark]
    if rng.random() < 0.6:
        parts += [b"/", *_parts(terms, material.url_text, row)]
    if rng.random() < 0.25:
        parts += [b"?q=", *_parts(terms, material.url_text, row)]
    if rng.random() < 0.05 and (variable := terms.variable(bytes)) and variable.opaque:
        parts.insert(0, variable)
    return terms.joined(map(_one_line, parts) if verbatim else parts).text


def _one_line(part):
    """A line break in a verbatim path makes something that no server could read as the same request."""
    if isinstance(part, bytes):
        return part.translate(None, material.CONTROLS)
    return call("url_encode", part) if isinstance(part.value, bytes) else part


def _fit_for_header(parts, terms):
    """The checker rejects a control character that it can see, in any value that a variable may have."""
    for part in parts:
        is_text = isinstance(part, Term) and isinstance(part.value, bytes) and not part.opaque
        suspect = is_text and (set(part.value) & set(material.CONTROLS) or terms.is_ambiguous(part))
        yield call("url_encode", part) if suspect else part


def _parts(terms, make_text, row):
    rng = terms.rng
    parts = [make_text(rng)] + [variable for variable in row if rng.random() < 0.6]
    if terms.variables and rng.random() < 0.6:
        parts.append(
            terms.integer(rng.randint(0, 1)) if rng.random() < 0.2 else terms.string(rng.choice([0, 0, 1, 2]))
        )
    if rng.random() < 0.05:
        name = rng.choice(_TARGET_NAMES)
        parts.append(Term(name, 0 if name == "target_port" else b""))
    return rng.sample(parts, len(parts))
