"""Sends requests through the `openai` SDK, and sorts what goes wrong by what to do about it."""

import json
import os
import random
from collections.abc import Callable
from time import sleep
from typing import TYPE_CHECKING, Any, Literal, TypeAlias
from urllib.parse import urlsplit

from policyql.diagnostics.render import printable
from policyql.llm.cache import ReplyCache

if TYPE_CHECKING:
    from openai import APIStatusError

Json: TypeAlias = dict[str, Any]
Api: TypeAlias = Literal["responses", "chat"]

POLICY_CODES = ("cyber_policy", "invalid_prompt", "content_filter", "content_policy_violation")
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


class Endpoint:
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
        if (_host(base_url) if base_url else _OPENAI_HOST) == _OPENAI_HOST and not self._key:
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

    def ask(self, api: Api, request: Json) -> tuple[Json, bool]:
        """The reply, and whether it came from the cache. A refusal is a reply, so it is never sent again."""
        key = [self._name, api, request]
        if self._cache and (kept := self._cache.get(key)) is not None:
            return kept, True
        reply = self._send_patiently(api, request)
        if self._cache:
            self._cache.put(key, reply)
        return reply, False

    def _send_patiently(self, api: Api, request: Json) -> Json:
        import openai

        attempt = 0
        while True:
            wait = 0.5 * 2**attempt * random.uniform(0.75, 1)
            try:
                return self._send(api, request)
            except openai.APITimeoutError:
                raise RequestError(f"{self._name} did not answer in time; see --timeout") from None
            except openai.APIConnectionError as error:
                trouble = f"cannot reach {self._name}: {self._shown(error.__cause__ or error)}"
            except openai.APIStatusError as error:
                if error.code in POLICY_CODES:
                    return {"error": {"code": error.code, "message": self._reason(error)}}
                trouble = self._passing_trouble(error)
                wait = _asked_wait(error) or wait
            if attempt == _RETRIES or wait > _LONGEST_WAIT:
                raise EndpointError(f"{trouble}; try again later")
            self._warn(f"{trouble}; trying again in {wait:.1f} s")
            sleep(wait)
            attempt += 1

    def _send(self, api: Api, request: Json) -> Json:
        # The raw body is read because other servers' replies often stray from the SDK's types.
        resource: Any = self._client.responses if api == "responses" else self._client.chat.completions
        body = resource.with_raw_response.create(**request).content
        try:
            # A lone surrogate could be neither sent back nor saved.
            reply = json.loads(json.dumps(json.loads(body), ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise EndpointError(f"{self._name} did not answer with a JSON object; check --base-url")
        if fault := reply.get("error"):
            fault = fault if isinstance(fault, dict) else {"message": fault}
            if fault.get("code") not in POLICY_CODES:
                raise RequestError(f"the server failed: {self._shown(fault.get('message') or fault)}")
        elif not isinstance(reply.get("output" if api == "responses" else "choices"), list):
            raise EndpointError(f"{self._name} did not answer as the {api} API does; check --protocol")
        return reply

    def _passing_trouble(self, error: "APIStatusError") -> str:
        """Describes a failure that is worth waiting out, and raises for any other."""
        status, reason = error.status_code, self._reason(error)
        if status in (401, 403):
            state = "was not accepted" if self._key else "is not set, and the server wants a key"
            raise EndpointError(f"OPENAI_API_KEY {state} ({status}): {reason}")
        if "insufficient_quota" in (error.code, error.type):
            raise EndpointError(f"the account's quota is used up: {reason}")
        if status in (404, 405):
            raise EndpointError(f"not found ({status}): {reason}; check --model, --base-url and --protocol")
        if status == 429:
            return f"rate limit reached: {reason}"
        if status in (400, 422, 500) and "grammar" in f"{reason} {error.param}".lower():
            raise GrammarError(f"the server rejected the grammar: {reason}")
        if status in (408, 409) or status >= 500:
            return f"the server failed ({status}): {reason}"
        raise RequestError(f"the server rejected the request ({status}): {reason}")

    def _reason(self, error: "APIStatusError") -> str:
        body = error.body
        return self._shown((body.get("message") if isinstance(body, dict) else body) or error.message)

    def _shown(self, text: object) -> str:
        """A server's words, fit for a terminal and a log. Some servers repeat the key."""
        words = " ".join(str(text).split())
        return printable((words.replace(self._key, "***") if len(self._key) > 7 else words)[:300])


def _host(base_url: str) -> str:
    try:
        parts = urlsplit(base_url)
        if (
            parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
            and base_url.isprintable()
        ):
            return parts.hostname
    except ValueError:
        pass
    raise SetupError("the base URL is not an http or https URL, such as http://127.0.0.1:8080/v1")


def _asked_wait(error: "APIStatusError") -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if (seconds := float(error.response.headers[header]) * unit) >= 0:
                return max(seconds, 0.001)
        except (KeyError, ValueError):
            continue
    return None
