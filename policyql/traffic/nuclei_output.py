"""The findings that nuclei writes with `-jsonl` or `-json-export`. Each holds one request and its answer."""

import re
from typing import Any

from policyql.evaluator import Answer, TcpMessage
from policyql.traffic.raw import read_request, read_response
from policyql.traffic.saved import Saved, TrafficError, as_bytes, url_in

# nuclei's default for `-response-size-save`.
_SAVED_BYTES = 1024 * 1024
_CAVEATS = {
    r"(?im)^set-cookie: \*\*\*": "nuclei hid the cookies of an answer when it saved it",
    "\ufffd": "nuclei saves bytes that are not UTF-8 as U+FFFD, and an answer holds that",
}


def read_findings(findings: list[Any]) -> list[Saved]:
    """Findings of other protocols than http and tcp are left out."""
    found = []
    for number, finding in enumerate(findings, 1):
        try:
            if finding["type"] in ("http", "tcp", "network") and finding.get("response"):
                found.append(_saved(finding))
        except TrafficError as error:
            raise TrafficError(f"finding {number}: {error}") from None
        except (AttributeError, KeyError, TypeError):
            raise TrafficError(f"finding {number} is not in nuclei's form") from None
    if not found:
        raise TrafficError("no finding holds an http or tcp response; scan without `-omit-raw`")
    return found


def _saved(finding: Any) -> Saved:
    request, response = as_bytes(finding.get("request", "")), as_bytes(finding["response"])
    address = finding.get("url") or finding.get("host") or finding["matched-at"]
    target = url_in(address if "://" in address else f"http://{address}")
    if finding["type"] == "http":
        saved = read_request(request, target.origin)._replace(answer=read_response(response))
    else:
        saved = Saved(target._replace(target=b""), TcpMessage(request), Answer(body=response))
    caveats = [caveat for pattern, caveat in _CAVEATS.items() if re.search(pattern, finding["response"])]
    if len(response) == _SAVED_BYTES:
        caveats.append("nuclei saved only the first MiB of an answer")
    metadata = (finding.get("info") or {}).get("metadata") or {}
    ids = [
        each for each in (finding.get("template-id"), metadata.get("policyql-rule")) if isinstance(each, str)
    ]
    return saved._replace(caveats=tuple(caveats), base=target.path, rule_ids=tuple(ids))
