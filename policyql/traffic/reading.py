"""Tells the formats of saved traffic apart."""

import codecs
import json
from typing import Any

from policyql.traffic import curl, raw
from policyql.traffic.har import read_har
from policyql.traffic.nuclei_output import read_findings
from policyql.traffic.saved import Saved, TrafficError

_FORMATS = "a HAR file, nuclei's JSONL, a curl command or a raw HTTP request"


def read_traffic(data: bytes) -> list[Saved]:
    """At least one request, in the order of the file. Raises `TrafficError`."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if curl.starts_like_a_command(data):
        return [curl.read_command(data)]
    if data.lstrip().startswith((b"{", b"[")):
        if found := _from_json(_json_values(data.decode(errors="replace"))):
            return found
        raise TrafficError("the archive holds no http request")
    if raw.starts_like_a_request(data):
        return [raw.read_exchange(data)]
    raise TrafficError(f"this is not {_FORMATS}")


def _from_json(values: list[Any]) -> list[Saved]:
    first = values[0]
    if isinstance(first, dict) and "log" in first:
        return read_har(first)
    findings = first if isinstance(first, list) else values
    if not any(isinstance(each, dict) and "template-id" in each for each in findings):
        raise TrafficError(f"this JSON is not {_FORMATS}")
    return read_findings(findings)


def _json_values(text: str) -> list[Any]:
    """One document, or one on each line."""
    decoder, values, position = json.JSONDecoder(), [], 0
    text = text.rstrip()
    while position < len(text):
        if text[position].isspace():
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            cause = error.msg.lower().removesuffix(" at").removesuffix(" starting")
            raise TrafficError(f"line {error.lineno} is not valid JSON: {cause}") from None
        except (RecursionError, ValueError):
            raise TrafficError("the JSON is nested too deeply, or holds too long a number") from None
        values.append(value)
    return values
