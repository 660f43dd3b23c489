"""A `tcp` or `ssl` request as afrog makes it: `data` and one read, or the `steps` of a dialogue."""

import re

from policyql.importers.refusal import RefusalError, unsupported_request
from policyql.importers.rules.draft import TcpDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible
from policyql.importers.values.kinds import Term
from policyql.importers.xray.cel import CelEnvironment
from policyql.importers.xray.dialect import is_target_name, trimmed
from policyql.importers.xray.objects import Object
from policyql.importers.yaml.document import Scalar, YamlMapping


def read_request(written: YamlMapping, environment: CelEnvironment) -> TcpDraft:
    """Also declares `response`, which is the last read, and the variables of `save-as`."""
    draft, span = environment.draft, written.span_of("type")
    fields = _port(written, environment)
    if written.text("type").lower() == "ssl":
        fields.append(("tls", terms.switch(span)))
    steps = written.mappings("steps")
    awaited = [step.mapping("read") for step in steps if "read" in step.keys]
    # One read at the end is what a plain step does.
    is_dialogue = bool(awaited) and (len(awaited) > 1 or "read" not in steps[-1].keys)
    if steps and not awaited:
        raise unsupported_request(written.span_of("steps"), "a rule's tcp step always reads an answer")
    reads: list[tuple[int, Term]] = []
    answer = terms.response("body", draft.next_step, span)
    if not steps and written.text("data"):
        fields.append(("send", _data(written, written, environment)))
    for step in steps:
        if "write" in step:
            fields.append(("send", _data(step.mapping("write"), written, environment)))
        if "read" in step.keys:
            read = step.mapping("read")
            if is_dialogue:
                answer = terms.message(
                    read.text("save-as") or "reply", draft.next_step, len(reads), read.span
                )
                reads.append((len(fields), answer))
            _save(read, answer, environment)
    environment.variables["response"] = Object("message", items=(Fallible(answer),))
    message = "a read takes what the peer has sent, whatever `read-size`, `read-until` and `read-timeout` say"
    draft.note_risk(span, message, "if the reply is longer, is slow, or comes in pieces")
    return TcpDraft(tuple(fields), span, tuple(reads))


def _save(read: YamlMapping, answer: Term, environment: CelEnvironment) -> None:
    if name := re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", read.text("save-as").strip()):
        is_text = read.text("read-type").strip().lower() in ("bytes", "string")
        environment.variables[name] = (
            Fallible(answer) if is_text else Object("message", items=(Fallible(answer),))
        )


def _port(written: YamlMapping, environment: CelEnvironment) -> list[tuple[str, Term]]:
    """The `port` field, if there is one. The host must be the target's."""
    host = trimmed(written.required("host"))
    name, *rest = terms.leaves_of(environment.render(host))
    port = written.integer("port")
    suffix = terms.concat(rest, host.span).known_text
    if is_target_name(name, "target_hostname") and (
        fixed := re.fullmatch(rb"(?::([0-9]{1,5}))?", suffix or b"")
    ):
        port = int(fixed[1] or port)
        if port > 0 and suffix is not None:
            message = f"port {port} is used only if the target names none"
            environment.draft.note_risk(host.span, message, "unless that port is a target of its own")
            return [("port", terms.number(port, host.span))]
    if is_target_name(name, "target_host") and not rest:
        return [("port", terms.number(port, written.span_of("port")))] if port > 0 else []
    message = "this connection is not to the target's host and port"
    raise RefusalError(
        "other-host", host.span, message, "a rule addresses only the target; use `request.url.host`"
    )


def _data(own: YamlMapping, request: YamlMapping, environment: CelEnvironment) -> Term:
    """A `write` takes what it lacks from the request."""
    written = own.scalar("data") or request.scalar("data") or Scalar("", False, own.span, "")
    is_step = own is not request
    # Only `data` outside a step may hold expressions.
    data = environment.render_names(written) if is_step else environment.render(written)
    if (own.text("data-type") or request.text("data-type")).strip().lower() != "hex":
        return data
    if data.known_text is not None and is_step:
        digits = re.sub(rb"0x|[ \t\r\n]", b"", data.known_text)
        data = terms.text(b"0" * (len(digits) % 2) + digits, written.span)
    decoded = terms.call("hex_decode", written.span, data)
    if decoded.known == b"" and data.known != b"":
        if is_step:
            raise unsupported_request(written.span, "this is not hex, so afrog gives up the request")
        return data
    return decoded
