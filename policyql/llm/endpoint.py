"""Sends requests through the `openai` SDK, and sorts what goes wrong by what to do about it."""

import json
import os
import random
from collections.abc import Callable, Mapping
from time import sleep
from typing import Any, Literal, TypeAlias
from urllib.parse import urlsplit

from policyql.diagnostics.render import printable
from policyql.llm import faults
from policyql.llm.cache import ReplyCache
from policyql.llm.faults import Fault

Json: TypeAlias = dict[str, Any]
Api: TypeAlias = Literal["responses", "chat"]

_OPENAI_HOST = "api.openai.com"
_RETRIES = 4
_LONGEST_WAIT = 120


class SetupError(Exception):
    """Nothing can be sent until the user installs or sets something."""


class RequestError(Exception):
    """This request failed; another task's may succeed."""


class EndpointError(RequestError):
    """Every request would fail in the same way, so a batch stops."""


class GrammarError(EndpointError):
    """The server does not accept the grammar."""


class _TransientError(Exception):
    """The same request may succeed later."""

    def __init__(self, trouble: str, asked_wait: float | None = None) -> None:
        super().__init__(trouble)
        self.asked_wait = asked_wait


class ModelEndpoint:
    """One server. Safe to share between threads."""

    def __init__(
        self,
        base_url: str | None,
        *,
        timeout: float = 600,
        cache: ReplyCache | None = None,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        try:
            import openai
        except ImportError:
            raise SetupError("the `openai` package is missing; install `policyql[llm]`") from None
        base_url = base_url or os.environ.get("OPENAI_BASE_URL") or None
        self._key = os.environ.get("OPENAI_API_KEY", "").strip()
        host = _host(base_url) if base_url else _OPENAI_HOST
        if host == _OPENAI_HOST and not self._key:
            raise SetupError("OPENAI_API_KEY is not set; set it, or name a server of yours with --base-url")
        if not (self._key.isascii() and self._key.isprintable()):
            raise SetupError("OPENAI_API_KEY holds a character that no key has; copy it again")
        # The SDK would retry in silence, and would retry an empty account too.
        self._client = openai.OpenAI(
            base_url=base_url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=openai.Timeout(timeout, connect=min(timeout, 10)),
        )
        self._name = str(self._client.base_url.copy_with(userinfo=b"", query=None)).rstrip("/")
        self._cache = cache
        self._warn = warn

    def ask(self, api: Api, request: Json, identity: Json | None = None) -> tuple[Json, bool]:
        """The reply, and whether it came from the cache. A refusal is a reply, so it is never sent again.

        The cache knows the request by `identity`, if that is given.
        """
        key = [self._name, api, identity or request]
        if self._cache and (kept := self._cache.get(key)) is not None:
            return kept, True
        reply = self._send_with_retries(api, request)
        if self._cache:
            self._cache.put(key, reply)
        return reply, False

    def _send_with_retries(self, api: Api, request: Json) -> Json:
        attempt = 0
        while True:
            try:
                return self._send(api, request)
            except _TransientError as trouble:
                backoff = 0.5 * 2**attempt * random.uniform(0.75, 1)
                wait = backoff if trouble.asked_wait is None else trouble.asked_wait
                if attempt == _RETRIES or wait > _LONGEST_WAIT:
                    raise EndpointError(f"{trouble}; try again later") from None
                self._warn(f"{trouble}; trying again in {wait:.1f} s")
            sleep(wait)
            attempt += 1

    def _send(self, api: Api, request: Json) -> Json:
        import openai

        resource: Any = self._client.responses if api == "responses" else self._client.chat.completions
        try:
            # The raw body is read because other servers' replies often stray from the SDK's types.
            answer = resource.with_raw_response.create(**request)
        except openai.APITimeoutError:
            raise RequestError(f"{self._name} did not answer in time; see --timeout") from None
        except openai.APIConnectionError as error:
            cause = self._shown(error.__cause__ or error)
            raise _TransientError(f"cannot reach {self._name}: {cause}") from None
        except openai.APIStatusError as error:
            fault = faults.read_fault(error.status_code, error.body)
            if refusal := self._refusal(fault):
                return refusal
            raise self._error(fault, error.response.headers) from None
        reply = _decoded(answer.content)
        if reported := faults.fault_in_reply(reply):
            if refusal := self._refusal(reported):
                return refusal | {"usage": reply.get("usage") if isinstance(reply, dict) else None}
            raise self._error(reported, answer.headers)
        if not isinstance(reply, dict):
            raise EndpointError(f"{self._name} did not answer with a JSON object; check --base-url")
        if not isinstance(reply.get("output" if api == "responses" else "choices"), list):
            raise EndpointError(f"{self._name} did not answer as the {api} API does; check --protocol")
        return reply

    def _refusal(self, fault: Fault) -> Json | None:
        """The reply that stands for the fault, if a safety policy is its cause."""
        code = fault.named_in(faults.REFUSAL_CODES)
        return {"error": {"code": code, "message": self._shown(fault.message)}} if code else None

    def _error(self, fault: Fault, headers: Mapping[str, str]) -> Exception:
        """The error's class says what to do: stop the batch, wait and try again, or end the task."""
        status, reason = fault.status, self._shown(fault.message)
        if status == 401 or fault.named_in(faults.KEY_CODES):
            state = "was not accepted" if self._key else "is not set, and the server wants a key"
            return EndpointError(f"OPENAI_API_KEY {state} ({status}): {reason}")
        if status == 402 or fault.named_in(faults.ACCOUNT_CODES):
            return EndpointError(f"the account's credit or quota is used up: {reason}")
        if status == 403:
            return EndpointError(f"the server denied access (403): {reason}")
        if status in (404, 405):
            return EndpointError(f"not found ({status}): {reason}; check --model, --base-url and --protocol")
        if code := fault.named_in(faults.SETUP_CODES):
            return EndpointError(f"{code}: {reason}; check --model and --base-url")
        if status == 429 or "rate_limit_exceeded" in (fault.code, fault.type):
            return _TransientError(f"rate limit reached: {reason}", faults.asked_wait(headers))
        if status in (400, 422, 500) and "grammar" in f"{reason} {fault.param}".lower():
            return GrammarError(f"the server rejected the grammar: {reason}")
        if status in (408, 409) or status >= 500:
            return _TransientError(f"the server failed ({status}): {reason}", faults.asked_wait(headers))
        if status != 200:
            return RequestError(f"the server rejected the request ({status}): {reason}")
        if fault.named_in(faults.TRANSIENT_CODES):
            return _TransientError(f"the server failed: {reason}", faults.asked_wait(headers))
        return RequestError(f"the server failed: {reason}")

    def _shown(self, text: object) -> str:
        """A server's words, fit for a terminal and a log. Some servers repeat the key."""
        words = " ".join(str(text).split())
        return printable((words.replace(self._key, "***") if len(self._key) > 7 else words)[:300])


def _host(base_url: str) -> str:
    try:
        parts = urlsplit(base_url)
        is_web_address = parts.scheme in ("http", "https") and parts.port != 0
        if is_web_address and parts.hostname and base_url.isprintable():
            return parts.hostname
    except ValueError:
        pass
    raise SetupError("the base URL is not an http or https URL, such as http://127.0.0.1:8080/v1")


def _decoded(body: bytes) -> object:
    """None if it is not JSON."""
    try:
        # A lone surrogate could be neither sent back nor saved.
        return json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
