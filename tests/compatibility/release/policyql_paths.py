"""A tiny PolicyQL target: the requests of a rule, one on each line, as for a firewall's allow list."""

from policyql import ir
from policyql.backends import Document, Target
from policyql.diagnostics import Report
from policyql.functions.paths import encode_request_target
from policyql.ir.rewrite import attempts
from policyql.ir.walk import constant_text


def lower(rule: ir.Rule, report: Report) -> Document:
    lines = []
    for request in (attempt.request for step in rule.steps for attempt in attempts(step)):
        if isinstance(request, ir.HttpRequest) and (path := constant_text(request.path)) is not None:
            lines.append(f"{request.method} {encode_request_target(path).decode()}")
        else:
            message = "the paths target lists only fixed HTTP paths"
            report.error("paths-unsupported", request.span, message, "write the path as a literal")
    return {"requests": lines}


TARGET = Target(
    name="paths",
    summary="the requests of a rule, one on each line",
    lower=lower,
    file_name=lambda rule: f"{rule.id}.txt",
    render=lambda document: "".join(f"{line}\n" for line in document["requests"]),
    unsupported={"tcp": "it has no path", "computed paths": "they are known only while scanning"},
)
