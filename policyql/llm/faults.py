"""Reads a server's report of a failure, whatever its shape. The codes are those of the `openai` SDK."""

import json
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

REFUSAL_CODES = frozenset({
    "bio_policy", "content_filter", "content_policy_violation", "cyber_policy",
    "image_content_policy_violation", "invalid_prompt", "misalignment_policy_violation",
})  # fmt: skip
KEY_CODES = frozenset({"authentication_error", "invalid_api_key"})
ACCOUNT_CODES = frozenset({
    "billing_not_active", "credit_balance_exhausted", "insufficient_quota",
    "organization_spend_limit_exceeded", "organization_usage_limit_exceeded",
    "project_spend_limit_exceeded", "usage_limit_exceeded",
})  # fmt: skip
SETUP_CODES = frozenset({"data_residency_mismatch", "model_not_found"})
TRANSIENT_CODES = frozenset({
    "connection_failed", "flex_unavailable", "internal_error", "request_timeout",
    "server_error", "server_overloaded", "vector_store_timeout",
})  # fmt: skip

# Where servers put their words, or the object that holds them.
_MESSAGE_FIELDS = ("message", "msg", "detail", "error", "errors")
_DEEPEST_WRAPPING = 6


class Fault(NamedTuple):
    # The HTTP status. It is 200 for a failure that is reported inside a reply.
    status: int
    # The server's own text, not yet fit to be shown.
    message: str
    code: str = ""
    type: str = ""
    param: str = ""

    def named_in(self, codes: frozenset[str]) -> str | None:
        """Its code or its type, if that is among `codes`."""
        return next((name for name in (self.code, self.type) if name in codes), None)


def read_fault(status: int, body: object) -> Fault:
    """`body` is text, an error object, `{"error": object}`, or a list of those as Gemini sends."""
    fields = _error_object(body)
    message = _words(body) or (json.dumps(body) if body else "no reason given")
    if isinstance(block := fields.get("misalignment"), dict) and block.get("detailed_explanation"):
        message += f" {_words(block['detailed_explanation'])}"
    code = fields.get("code")
    # A gateway that has already answered 200 gives the provider's status as the code.
    if status == 200 and type(code) is int and 400 <= code <= 599:
        status = code
    return Fault(status, message, *(str(fields.get(name) or "") for name in ("code", "type", "param")))


def fault_in_reply(reply: object) -> Fault | None:
    """The failure that a reply with status 200 reports, if it reports one."""
    reply = _first(reply)
    if not isinstance(reply, dict):
        return None
    for holder in (reply, _first(reply.get("choices"))):
        if isinstance(holder, dict) and holder.get("error"):
            return read_fault(200, holder["error"])
    return read_fault(200, None) if reply.get("status") == "failed" else None


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` asks for, as a number or as a date that is still to come."""
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if (seconds := float(headers[header]) * unit) >= 0:
                return seconds
        except (KeyError, ValueError):
            continue
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        seconds = mktime_tz(date) - time.time() if date else 0
    except (ValueError, OverflowError):
        return None
    return seconds if seconds > 0 else None


def _first(value: object) -> object:
    return value[0] if isinstance(value, list) and value else value


def _error_object(body: object) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    while isinstance(body := _first(body), dict):
        fields, body = body, body.get("error")
    return fields


def _words(value: object, depth: int = 0) -> str:
    if isinstance(value, str):
        return value
    if depth < _DEEPEST_WRAPPING and isinstance(value, list):
        return "; ".join(filter(None, (_words(item, depth + 1) for item in value)))
    if depth < _DEEPEST_WRAPPING and isinstance(value, dict):
        return next(filter(None, (_words(value.get(name), depth + 1) for name in _MESSAGE_FIELDS)), "")
    return ""
