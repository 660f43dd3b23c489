"""Checks what a step sends."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

from policyql import effort, ir
from policyql.diagnostics import Edit, Report, quoted
from policyql.functions import tls
from policyql.ir import Type
from policyql.ir.walk import constant_text, parts_of, text_of
from policyql.semantics.blocks import Block
from policyql.semantics.typer import Typer
from policyql.source import Span
from policyql.syntax import nodes

_REDIRECTS: dict[str | None, Literal["none", "any", "same_host"]] = {"true": "any", "same_host": "same_host"}


def _check_http(step: nodes.Step, block: Block, typer: Typer, loop: ir.Loop | None) -> ir.HttpRequest | None:
    report = block.report
    lines = block.of_kind(nodes.Request)
    if not lines:
        message = f"step {quoted(step.name.text)} has no request line"
        report.error("bad-request", step.name.span, message, 'start it with one such as `GET "/path"`')
    for extra in lines[1:]:
        help = "put this request in a step of its own, or try several paths with `for`"
        report.error("bad-request", extra.span, "a step sends one request", help)
    path = check_path(lines[0].path, typer, loop) if lines else None
    headers, body = _check_content(block, typer)
    _check_cleanup(block)
    written = block.word("redirects", ("true", "false", "same_host"))
    redirects = _REDIRECTS.get(written, "none")
    max_redirects = block.number("max_redirects", 1, 100)
    root, verbatim = block.flag("root"), block.flag("verbatim")
    timeout, wait = block.duration("timeout", 1), block.duration("wait", 0)
    if max_redirects and (written == "false" or "redirects" not in block.fields):
        message = "`max_redirects:` has no effect when redirects are not followed"
        report.error(
            "conflicting-fields", block.fields["max_redirects"].span, message, "add `redirects: true`"
        )
    if verbatim and redirects != "none":
        message = "a `verbatim` step follows no redirect"
        report.error(
            "conflicting-fields", block.fields["redirects"].span, message, "remove one of the two fields"
        )
    if verbatim and path and typer.scope.has_control(path):
        message = "a `verbatim` path cannot hold a line break or another control character"
        report.error(
            "bad-path", path.span, message, "write it as `%0d%0a`, or send raw bytes with a tcp step"
        )
    return path and ir.HttpRequest(
        method=lines[0].method.text,
        path=path,
        headers=headers,
        body=body,
        redirects=redirects,
        max_redirects=max_redirects,
        root=root,
        verbatim=verbatim,
        timeout=timeout,
        wait=wait or 0,
        span=lines[0].span,
        field_span=block.field_spans,
        cookies=block.word("cookies", ("true", "false")) != "false",
    )


def _check_cleanup(block: Block) -> None:
    """Clean-ups are set apart from the other steps before any name has a value."""
    field = block.fields.get("cleanup")
    if field and block.word("cleanup", ("true", "false")) and not isinstance(field.value, nodes.Boolean):
        block.report.error(
            "bad-value", field.value.span, "`cleanup:` takes no name", "write `true` or `false`"
        )


def _check_content(block: Block, typer: Typer) -> tuple[tuple[ir.Header, ...], ir.Expression | None]:
    """The headers and the body. The author's own Content-Type wins, except where it must name a boundary."""
    headers = block.headers(typer)
    given = [field for name, field in block.fields.items() if name in ("body", "form", "json", "multipart")]
    for extra in given[1:]:
        first = given[0].name.span, "the body is given here"
        block.report.error(
            "conflicting-fields", extra.name.span, "a request has one body", "keep only one", also=first
        )
    if not given or given[0].name.text == "body":
        return headers, block.expression("body", Type.STRING, typer)
    from policyql.semantics.bodies import encode_body

    content_type, body = encode_body(given[0], typer)
    own = [header for header in headers if header.name.lower() == "content-type"]
    if own and given[0].name.text == "multipart":
        message = "`multipart:` sends its own Content-Type, which names the boundary"
        block.report.error("conflicting-fields", own[0].span, message, "remove this header")
    return headers if own else (*headers, ir.Header("Content-Type", content_type, given[0].name.span)), body


def _check_tcp(step: nodes.Step, block: Block, typer: Typer, _loop: ir.Loop | None) -> ir.TcpRequest:
    sends: list[ir.Expression | None] = []
    reads: list[int] = []
    turns = [item for item in block.items if isinstance(item, nodes.Read) or _is_send(item)]
    for item in turns:
        if isinstance(item, nodes.Field):
            sends.append(typer.expect(item.value, Type.STRING, "`send:`"))
        elif isinstance(item, nodes.Read):
            reads.append(len(sends))
            message = ir.Received(len(reads), item is turns[-1], item.span)
            # Waiting is reason enough for a `read`, so its name need not be used.
            typer.scope.define(item.name, "capture", message).used = True
    _check_cleanup(block)
    return ir.TcpRequest(
        port=block.number("port", 1, 65535),
        sends=tuple(send for send in sends if send is not None),
        tls=block.flag("tls"),
        timeout=block.duration("timeout", 1),
        wait=block.duration("wait", 0) or 0,
        span=step.name.span,
        field_span=block.field_spans,
        reads=tuple(reads),
    )


def _is_send(item: nodes.Item) -> bool:
    return isinstance(item, nodes.Field) and item.name.text == "send"


def _check_tls(step: nodes.Step, block: Block, _typer: Typer, _loop: ir.Loop | None) -> ir.TlsRequest:
    oldest = tls_version("min_version", block) or tls.VERSIONS[0]
    newest = tls_version("max_version", block) or tls.VERSIONS[-1]
    if oldest > newest:
        message = "`min_version:` is newer than `max_version:`"
        block.report.error("conflicting-fields", block.fields["min_version"].span, message, "swap the two")
    return ir.TlsRequest(block.number("port", 1, 65535), oldest, newest, step.name.span, block.field_spans)


def tls_version(name: str, block: Block) -> str | None:
    """The value of a field that names a version of TLS."""
    if (field := block.fields.get(name)) is None:
        return None
    if isinstance(field.value, nodes.Name | nodes.Decimal) and (
        version := tls.parse_version(field.value.text)
    ):
        return version
    if (constant := block.constant(name, Type.STRING)) is None:
        return None
    if (version := tls.parse_version(text_of(constant).decode("latin-1"))) is None:
        help = "write " + ", ".join(f'"{each}"' for each in tls.VERSIONS[:-1]) + f' or "{tls.VERSIONS[-1]}"'
        block.report.error(
            "bad-value", constant.span, f"{quoted(text_of(constant))} is not a version of TLS", help
        )
    return version


def check_path(written: nodes.Expression, typer: Typer, loop: ir.Loop | None = None) -> ir.Expression | None:
    path = typer.expect(written, Type.STRING, "a path")
    if path is None:
        return None
    names = [variable.name for variable in loop.variables] if loop else []
    for row in loop.rows if loop else [()]:
        effort.spend(32 * len(parts_of(path)), operations=0)
        if not _check_start(path, dict(zip(names, row, strict=True)), typer.report):
            break
    return path


def _check_start(path: ir.Expression, row: dict[str, ir.Expression], report: Report) -> bool:
    """Judges the first piece that is not empty, with loop variables at one row's values."""
    pieces = (
        parts_of(row.get(part.name, part) if isinstance(part, ir.Variable) else part)
        for part in parts_of(path)
    )
    first = next((piece for group in pieces for piece in group if constant_text(piece) != b""), None)
    text = constant_text(first)
    is_url = isinstance(first, ir.Call) and first.function in ("target_url", "target_scheme", "callback_url")
    if first is None or (text is None and not is_url) or (text or b"").startswith((b"/", b"?")):
        return True
    fix = None
    if text is None or re.match(rb"(?i)[a-z]+://|\{\{", text):
        help = 'write only the path, as in "/admin": the scanner puts the target in front of it'
    else:
        help = "put `/` in front of it"
        if re.match(r'["`][^"]', report.sources.text(first.span)):
            fix = Edit(Span(first.span.start + 1, first.span.start + 1), "/", safe=not row)
    report.error("bad-path", first.span, "a path starts with `/`", help, fix)
    return False


CheckRequest = Callable[[nodes.Step, Block, Typer, ir.Loop | None], ir.Request | None]
# For each kind of step: the items that it takes besides fields and clauses, and how its request is checked.
REQUEST_CHECKERS: Mapping[str, tuple[tuple[type, ...], CheckRequest]] = {
    "http": ((nodes.Request, nodes.Header), _check_http),
    "tcp": ((nodes.Read,), _check_tcp),
    "tls": ((), _check_tls),
}
