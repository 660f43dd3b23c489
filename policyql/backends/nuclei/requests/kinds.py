"""How nuclei runs each kind of step: one row for each.

To support a new kind, add its row to `BLOCK_KINDS`. mypy then points at the few exhaustive matches that
ask something of one kind alone, such as whether it follows redirects.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from policyql import ir
from policyql.analysis.verdicts import IsFilled
from policyql.backends.nuclei.expressions.scope import DslPlace, DslScope
from policyql.backends.nuclei.requests import http, refusals, tcp, tls
from policyql.backends.nuclei.warnings.http import warn_of_http
from policyql.backends.nuclei.warnings.tcp import warn_of_tcp
from policyql.backends.target import Document
from policyql.diagnostics import Report
from policyql.functions.steps import HTTP, TCP, TLS

RequestT = TypeVar("RequestT", bound=ir.Request)


class BlockKind(NamedTuple, Generic[RequestT]):
    """A kind of step. Each function is given the step's request, which is always of this kind."""

    # The template's section for these blocks, which is also the flow's function that runs one.
    key: str
    # Gives the half of the block that sends the request. It is given the paths that replace a `for`, if any.
    lower_request: Callable[[RequestT, ir.Run, Sequence[ir.Expression], DslScope], Document]
    # Where the request's placeholders are evaluated, and where the matchers and extractors are.
    request_place: DslPlace
    operator_place: Callable[[RequestT], DslPlace]
    # Reports the fields that nuclei cannot honour.
    refuse_fields: Callable[[RequestT, Report], None]
    # Reports the habits of nuclei that the step meets.
    warn: Callable[[RequestT, ir.Run, DslScope, IsFilled, Report], None]
    # The fields, beside its id, of a block that sends nothing.
    idle_fields: Document
    # Whether a block evaluates `variables:` anew, or sees them as the block before it left them.
    refreshes_variables: bool
    # Whether a response's header or cookie named `error` makes nuclei drop the finding.
    error_header_hides_finding: bool
    # Whether a block that sends a callback marker is judged even if no callback comes.
    judges_without_callback: bool
    # Reports the target and callback values (`PreparedRule.late_values`) that such a block lacks.
    refuse_late_values: Callable[[RequestT, ir.Step, dict[str, ir.Expression], Report], None] | None = None
    # Reports a `called_back` that such a block cannot judge. It is told whether the host is shared.
    refuse_callback_test: Callable[[ir.Run, ir.Expression, bool, Report], None] | None = None
    # Variables of its response that every such block needs, so that no input may replace them.
    needed_variables: tuple[str, ...] = ()
    # Whether the flow must name such a block by its position, as nuclei 3.10 does not find it by its id.
    is_called_by_number: bool = False
    # Whether a finding shows the block's payloads. It is told whether the block awaits a callback.
    prints_payloads: Callable[[bool], bool] = lambda awaits_callback: True
    # Whether a json extractor works in such a block.
    extracts_json: bool = True
    # Whether nuclei may send one request for such blocks of several templates.
    may_be_shared: bool = True


BLOCK_KINDS: Mapping[str, BlockKind[Any]] = {
    HTTP.construct: BlockKind[ir.HttpRequest](
        key="http",
        lower_request=http.lower_request,
        request_place=DslPlace.REQUEST,
        operator_place=lambda request: DslPlace.BARE if http.is_unsafe(request) else DslPlace.RESPONSE,
        refuse_fields=refusals.refuse_http_fields,
        warn=warn_of_http,
        idle_fields={},
        refreshes_variables=True,
        error_header_hides_finding=True,
        judges_without_callback=True,
    ),
    TCP.construct: BlockKind[ir.TcpRequest](
        key="tcp",
        lower_request=tcp.lower_request,
        request_place=DslPlace.TCP,
        operator_place=lambda request: DslPlace.DIALOGUE if request.ends_with_read else DslPlace.TCP,
        refuse_fields=refusals.refuse_tcp_fields,
        warn=warn_of_tcp,
        # nuclei evaluates `variables:` once more for each port of a block, so this lists none.
        idle_fields={"port": ","},
        refreshes_variables=False,
        error_header_hides_finding=False,
        judges_without_callback=False,
        refuse_late_values=refusals.refuse_tcp_values,
        refuse_callback_test=refusals.refuse_tcp_callback_test,
        needed_variables=("raw",),
        prints_payloads=lambda awaits_callback: not awaits_callback,
        extracts_json=False,
        may_be_shared=False,
    ),
    TLS.construct: BlockKind[ir.TlsRequest](
        key="ssl",
        lower_request=tls.lower_request,
        request_place=DslPlace.TLS,
        operator_place=lambda request: DslPlace.TLS,
        refuse_fields=lambda request, report: None,
        warn=lambda request, run, scope, is_filled, report: None,
        # nuclei gives up on an address with no port before it connects.
        idle_fields={"address": "none"},
        refreshes_variables=True,
        error_header_hides_finding=False,
        judges_without_callback=True,
        refuse_late_values=refusals.refuse_tls_values,
        refuse_callback_test=refusals.refuse_tls_callback_test,
        is_called_by_number=True,
        prints_payloads=lambda awaits_callback: False,
    ),
}


def block_kind(step: ir.Step) -> BlockKind[ir.Request]:
    """The row for the step's kind of request."""
    return BLOCK_KINDS[step.request.kind.construct]
