"""The request half of an `ssl:` block."""

from collections.abc import Sequence

from policyql import ir
from policyql.backends.nuclei.expressions.quoting import substitution
from policyql.backends.nuclei.expressions.scope import DslScope
from policyql.backends.nuclei.requests.fields import placeholder
from policyql.backends.target import Document
from policyql.functions.tls import DEFAULT_PORT, VERSIONS

# For the target `http://host/path`, nuclei makes the address `[http://host/path]:443`.
_ADDRESS = substitution("Hostname", r"^\[\w+://([^/?#]*).*\]", "$1")


def lower_request(
    request: ir.TlsRequest, run: ir.Run, listed: Sequence[ir.Expression], scope: DslScope
) -> Document:
    address = _ADDRESS
    if request.port not in (None, DEFAULT_PORT):
        # nuclei has already put 443 where the target names no port.
        address = substitution(address, f":{DEFAULT_PORT}$", f":{request.port}")
    block: Document = {"address": placeholder(address)}
    if (request.min_version, request.max_version) != (VERSIONS[0], VERSIONS[-1]):
        block["min_version"] = "tls" + request.min_version.replace(".", "")
        block["max_version"] = "tls" + request.max_version.replace(".", "")
    return block
