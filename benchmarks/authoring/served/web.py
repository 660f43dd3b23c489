"""The little web framework of the http services: routes, a base path, pages and JSON."""

import html
import json
import re
import socket
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from benchmarks.authoring.served.service import Service
from policyql.engines.loopback.endpoint import HOST
from policyql.engines.loopback.wire import Reader, read_request, spell_response, starts_like_http
from policyql.evaluator import Answer, HttpMessage, Message, TcpMessage
from policyql.evaluator.messages import first_header

Handler = Callable[..., Answer]


class Request(NamedTuple):
    message: HttpMessage
    # Decoded, and without the base path.
    path: str
    query: dict[str, str]

    def header(self, name: str) -> str:
        return first_header(self.message.headers, name).decode(errors="replace")

    def cookie(self, name: str) -> str:
        pairs = (pair.strip().partition("=") for pair in self.header("Cookie").split(";"))
        return next((value for key, _, value in pairs if key == name), "")

    @property
    def form(self) -> dict[str, str]:
        return dict(parse_qsl(self.message.body.decode(errors="replace")))


def route(pattern: str, method: str = "GET") -> Callable[[Handler], Handler]:
    """The handler gets the request, and then the pattern's groups."""

    def mark(handler: Handler) -> Handler:
        handler.route = (re.compile(f"{pattern}/?"), method)
        return handler

    return mark


def text(body: str, status: int = 200, kind: str = "text/plain") -> Answer:
    return Answer(status, (("Content-Type", f"{kind}; charset=utf-8".encode()),), body.encode())


def with_headers(answer: Answer, headers: dict[str, str]) -> Answer:
    added = tuple((name, re.sub(r"[\x00-\x1f]", "", value).encode()) for name, value in headers.items())
    return answer._replace(headers=answer.headers + added)


def redirect(location: str) -> Answer:
    return with_headers(text("Moved.\n", 302), {"Location": location})


def foreign_page(title: str, content: str, status: int = 200) -> Answer:
    """A page of a look-alike."""
    return text(
        f"<html><head><title>{title}</title></head><body>{content}</body></html>\n", status, "text/html"
    )


class WebService(Service):
    other_base = "/apps/site-2"

    @abstractmethod
    def look_alike(self, request: Request) -> Answer:
        """What the other product answers, on any path."""

    def __call__(self, message: Message) -> Answer | None:
        if isinstance(message, TcpMessage):
            return self._answer_bytes(message.data)
        # On the evaluator, a redirect to another host would come here too.
        if not isinstance(message, HttpMessage) or urlsplit(message.origin).hostname not in (HOST, None):
            return None
        answer = self._answer(message)
        return with_headers(answer, {"Content-Length": str(len(answer.body))})

    def _answer_bytes(self, data: bytes) -> Answer:
        """For a tcp step, which may spell out a request."""
        ours, theirs = socket.socketpair()
        theirs.close()
        with ours:
            reader = Reader(ours, patience=1)
            reader.data += data
            if not starts_like_http(reader):
                return Answer(body=b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
            request = read_request(reader, origin="")
        return Answer(body=spell_response(request, self(request)))

    def _answer(self, message: HttpMessage) -> Answer:
        path, _, query = message.target.decode(errors="replace").partition("?")
        if not f"{path}/".startswith(f"{self.base}/"):
            return text("No application is mounted here.\n", 404)
        request = Request(message, unquote(path.removeprefix(self.base)) or "/", dict(parse_qsl(query)))
        return self.look_alike(request) if self.variant.is_look_alike else self._dispatch(request)

    def _dispatch(self, request: Request) -> Answer:
        asked = "GET" if request.message.method == "HEAD" else request.message.method
        allowed = []
        for handler in vars(type(self)).values():
            pattern, method = getattr(handler, "route", (None, None))
            if pattern and (found := pattern.fullmatch(request.path)):
                if method == asked:
                    return handler(self, request, *found.groups())
                allowed.append(method)
        if not allowed:
            return self.not_found(request)
        answer = text("") if asked == "OPTIONS" else text("That method is not allowed here.\n", 405)
        return with_headers(answer, {"Allow": ", ".join(allowed)})

    def not_found(self, request: Request) -> Answer:
        return self.page(
            "Not found", f"Nothing is at {html.escape(request.path)}. {self.link('/', 'Home')}", 404
        )

    def link(self, path: str, label: str) -> str:
        return f'<a href="{self.base}{path}">{label}</a>'

    def script(self, path: str) -> str:
        return f'<script src="{self.base}{path}"></script>'

    def page(self, title: str, content: str, status: int = 200) -> Answer:
        """Later releases have another frame around the same content."""
        footer = f"{self.product} {self.version} on {self.host}"
        if self.release:
            head = f'<html lang="en">\n<head>\n<title>{title} - {self.product}</title>\n</head>'
            body = f'<main class="wide">\n<h1>{title}</h1>\n{content}\n</main>\n<small>{footer}</small>'
        else:
            head = f"<html>\n<head><title>{title} - {self.product}</title></head>"
            body = f"<h1>{title}</h1>\n{content}\n<footer>{footer}</footer>"
        return text(f"<!doctype html>\n{head}\n<body>\n{body}\n</body></html>\n", status, "text/html")

    def json(self, value: Any, status: int = 200) -> Answer:
        """Later releases indent it, and give the keys in the opposite order."""
        if self.release:
            return text(json.dumps(_with_keys_reversed(value), indent=2), status, "application/json")
        return text(json.dumps(value, separators=(",", ":")), status, "application/json")


def _with_keys_reversed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_keys_reversed(value[key]) for key in reversed(value)}
    return [_with_keys_reversed(item) for item in value] if isinstance(value, list) else value
