"""A curl command, as people write it and as browsers copy it. It is only read, and never run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from policyql.diagnostics import quoted
from policyql.evaluator.messages import Headers, first_header
from policyql.functions.codecs import base64, url_encode
from policyql.functions.http import is_token
from policyql.traffic.saved import Saved, TrafficError, saved_request

_SHORT = {
    "A": "user-agent", "b": "cookie", "c": "cookie-jar", "D": "dump-header", "d": "data", "e": "referer",
    "F": "form", "G": "get", "H": "header", "I": "head", "m": "max-time", "o": "output", "r": "range",
    "T": "upload-file", "u": "user", "w": "write-out", "X": "request", "x": "proxy",
}  # fmt: skip
_BODIES = ("data", "data-ascii", "data-binary", "data-raw", "data-urlencode", "json")
_AS_HEADERS = {"user-agent": "User-Agent", "referer": "Referer", "cookie": "Cookie"}
_WITH_A_VALUE = (
    *_BODIES, *_AS_HEADERS, "form", "form-string", "header", "oauth2-bearer", "range", "request",
    "upload-file", "url", "user",
    # These do not change the request.
    "cacert", "cert", "connect-timeout", "cookie-jar", "dump-header", "key", "max-redirs", "max-time",
    "output", "proxy", "resolve", "retry", "write-out", "capath", "ciphers", "connect-to", "interface",
    "limit-rate", "noproxy", "proxy-user", "retry-delay", "retry-max-time", "tls-max",
)  # fmt: skip
_SWITCHES = (
    "basic", "compressed", "fail", "get", "globoff", "head", "http1.0", "http1.1", "http2", "include",
    "insecure", "location", "no-progress-meter", "path-as-is", "show-error", "silent", "verbose",
    "fail-with-body", "http2-prior-knowledge", "http3", "ipv4", "ipv6", "location-trusted", "no-buffer",
    "no-keepalive", "progress-bar", "proxy-insecure", "remote-name", "ssl-no-revoke", "tlsv1", "tlsv1.0",
    "tlsv1.1", "tlsv1.2", "tlsv1.3",
    *"046LNOSfgiksv#",
)  # fmt: skip
_BOUNDARY = b"policyql-boundary"
# One piece of a shell word: '…', $'…', "…", an escaped character, or plain text.
_PIECE = r"""'([^']*)'|\$'((?:\\.|[^\\'])*)'|"((?:\\.|[^\\"])*)"|\\(.)|((?:\$(?!')|[^\s'"\\$|;])+)"""
_C_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "v": "\v"}

_Options = dict[str, list[bytes]]


def starts_like_a_command(data: bytes) -> bool:
    return bool(re.match(rb"(?:\s*#.*\n)*\s*(?:\$ +)?curl(?:\.exe)?\s", data))


def read_command(data: bytes) -> Saved:
    text = data.decode(errors="surrogateescape")
    options = _options(_words(re.split(r"(?m)^\s*(?:\$ +)?curl(?:\.exe)?\s", text, maxsplit=1)[-1]))
    if len(options["url"]) != 1:
        raise TrafficError(f"the command must have one URL, and has {len(options['url'])}")
    if options["upload-file"]:
        raise TrafficError("`--upload-file` names a file, which is not read; use `--data-raw` with its text")
    url = options["url"][0].decode(errors="replace")
    url = url if "://" in url else f"http://{url}"
    body, content_type = _body(options)
    if options["get"] and body:
        url, body, content_type = url + ("&" if "?" in url else "?") + body.decode(errors="replace"), b"", b""
    if login := re.match(r"\w+://([^/@]*)@", url):
        options["user"].append(login[1].encode())
    headers = _headers(options)
    if content_type and not first_header(headers, "Content-Type"):
        headers += (("Content-Type", content_type),)
    implied = b"HEAD" if options["head"] else b"POST" if content_type else b"GET"
    return saved_request([implied, *options["request"]][-1].decode(errors="replace"), url, headers, body)


def _words(text: str) -> Iterator[str]:
    """Splits as a shell does, up to the end of the command. Variables stay as they are written."""
    if '^"' in text:
        # What a browser copies for Windows' cmd escapes with `^`.
        text = re.sub(r"(?s)\^(?:\r?\n|(.))", lambda found: found[1] or "", text)
    position, piece = 0, re.compile(_PIECE, re.DOTALL)
    gap = re.compile(r"(?:[ \t]|\\\r?\n)*")
    while (start := gap.match(text, position)) and (position := start.end()) < len(text):
        if text[position] in "|;\r\n>#" or text.startswith(("&&", "2>"), position):
            return
        pieces = []
        while not text.startswith(("\\\n", "\\\r\n"), position) and (found := piece.match(text, position)):
            pieces.append(_unquoted(found))
            position = found.end()
        if not pieces:
            raise TrafficError("the command has a quote that is not closed")
        yield "".join(pieces)


def _unquoted(piece: re.Match[str]) -> str:
    single, c_style, double, escaped, plain = piece.groups()
    if c_style is not None:
        return re.sub(r"(?s)\\(x[0-9A-Fa-f]{1,2}|u[0-9A-Fa-f]{4}|[0-3]?[0-7]{1,2}|.)", _c_escape, c_style)
    if double is not None:
        return re.sub(r'\\([\\"$`])|\\\r?\n', lambda found: found[1] or "", double)
    return single or escaped or plain or ""


def _c_escape(found: re.Match[str]) -> str:
    code = found[1]
    if code[0] == "u" and len(code) > 1:
        return chr(int(code[1:], 16)).encode(errors="replace").decode()
    if (code[0] == "x" and len(code) > 1) or code[0] in "01234567":
        byte = int(code[1:], 16) if code[0] == "x" else int(code, 8)
        return bytes([byte]).decode(errors="surrogateescape")
    return _C_ESCAPES.get(code, code)


def _options(words: Iterator[str]) -> _Options:
    """The values of each option, by its long name. `body` has the pieces of the body, in order."""
    options: _Options = defaultdict(list)
    for word in words:
        for name, attached in _names_in(word):
            if name in _SWITCHES:
                options[name].append(b"")
                continue
            if name not in _WITH_A_VALUE:
                raise TrafficError(f"curl's option {quoted(name)} is not known here; leave it out")
            value = attached or next(words, None)
            if value is None:
                raise TrafficError(f"curl's option {quoted(name)} has no value")
            data = value.encode(errors="surrogateescape")
            options[name].append(data)
            if name in _BODIES:
                options["body"].append(_body_part(name, data))
    return options


def _names_in(word: str) -> Iterator[tuple[str, str]]:
    """Each option in one word, with a value that is attached to it: `-sXPOST` is `s` and `request`."""
    if not word.startswith("-"):
        yield "url", word
    elif word.startswith("--"):
        name, _, value = word[2:].partition("=")
        yield name, value
    else:
        for position, letter in enumerate(word[1:], 2):
            name = _SHORT.get(letter, letter)
            yield name, word[position:]
            if name in _WITH_A_VALUE:
                return


def _body_part(option: str, value: bytes) -> bytes:
    names_a_file = re.match(rb"[^=]*@" if option == "data-urlencode" else rb"@", value)
    if names_a_file and option != "data-raw":
        raise TrafficError(f"`--{option}` names a file, which is not read; use `--data-raw` with its text")
    if option != "data-urlencode":
        return value
    name, equals, text = value.partition(b"=")
    return (name + equals if name else b"") + url_encode(text) if equals else url_encode(value)


def _body(options: _Options) -> tuple[bytes, bytes]:
    """The body and its type. The type is empty if there is no body."""
    if any(re.match(rb"[^=]*=[@<]", field) for field in options["form"]):
        raise TrafficError("`--form` names a file, which is not read; put its text in its place")
    if fields := [field.partition(b"=") for field in options["form"] + options["form-string"]]:
        part = b'--%b\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b\r\n'
        body = b"".join(part % (_BOUNDARY, name, value) for name, _, value in fields)
        return body + b"--%b--\r\n" % _BOUNDARY, b"multipart/form-data; boundary=" + _BOUNDARY
    if options["json"]:
        return b"".join(options["body"]), b"application/json"
    return b"&".join(options["body"]), b"application/x-www-form-urlencoded" if options["body"] else b""


def _headers(options: _Options) -> Headers:
    headers = [(name, value) for option, name in _AS_HEADERS.items() for value in options[option][-1:]]
    headers += [("Authorization", b"Basic " + base64(login)) for login in options["user"][-1:]]
    headers += [("Authorization", b"Bearer " + token) for token in options["oauth2-bearer"][-1:]]
    headers += [("Range", b"bytes=" + span) for span in options["range"][-1:]]
    for line in options["header"]:
        name, colon, value = line.partition(b":")
        if not is_token(name if colon else name.removesuffix(b";")):
            raise TrafficError("a value of `--header` is not a name, a colon and a value")
        # To curl, `Name:` leaves a header out, and `Name;` sends an empty one.
        if value.strip() or not colon:
            headers.append((name.removesuffix(b";").decode(), value.strip()))
    return tuple(headers)
