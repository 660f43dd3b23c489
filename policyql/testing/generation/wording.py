"""A typed test as syntax, ready for the formatter."""

from collections.abc import Iterator

from policyql import ir
from policyql.functions.table import BUILTINS
from policyql.functions.tls import OLDER_CIPHER, Handshake
from policyql.ir.walk import constant_text, known_text
from policyql.syntax import nodes
from policyql.testing.literals import Literals, Style, callback_field, field, fit_one_literal, target_fields

# A shorter text stays on one line, whatever it holds.
_SHORTEST_BLOCK = 60


def as_syntax(test: ir.Test) -> nodes.Test:
    items = target_fields(test.scheme, test.base, LITERALS)
    items += [nodes.Input(nodes.Name(name), LITERALS.text(value)) for name, value in test.inputs]
    items += map(_reply, test.replies)
    if isinstance(test.findings, int):
        items.append(field("findings", nodes.Integer(test.findings)))
    elif test.findings is not None:
        items.append(field("findings", LITERALS.value(tuple(name.encode() for name in test.findings))))
    items += [nodes.Expect(_expression(each)) for each in test.expects]
    return nodes.Test(LITERALS.text(test.name.encode()), test.fires, tuple(items))


def _reply(reply: ir.Reply) -> nodes.Reply:
    request = None
    if reply.method and reply.path:
        request = nodes.Request(nodes.Name(reply.method), _expression(reply.path))
    when = _expression(reply.when) if reply.when else None
    return nodes.Reply(reply.kind, request, when, tuple(_reply_items(reply)))


def _reply_items(reply: ir.Reply) -> Iterator[nodes.Item]:
    if reply.drop:
        yield field("drop", nodes.Boolean(True))
    if reply.status:
        yield field("status", _expression(reply.status))
    for header in reply.headers:
        yield nodes.Header(LITERALS.text(header.name.encode()), _expression(header.value))
    for name, value in (("body", reply.body), ("delay", reply.delay), ("callback_body", reply.callback_body)):
        if value:
            yield field(name, _expression(value))
    if reply.callbacks and not reply.callback_body:
        yield callback_field(reply.callbacks)
    if handshake := reply.handshake:
        usual = (
            Handshake()
            if handshake.tls_version == Handshake().tls_version
            else Handshake(cipher=OLDER_CIPHER)
        )
        for name, given in handshake._asdict().items():
            if given != getattr(usual, name):
                yield field(name, LITERALS.value(given))


def _expression(expression: ir.Expression) -> nodes.Expression:
    """For the few forms that generated tests hold."""
    match expression:
        case ir.Constant(int(milliseconds), ir.Type.DURATION):
            return nodes.Duration(milliseconds)
        case ir.Constant(value):
            return LITERALS.value(value)
        case ir.Variable(name):
            return nodes.Name(name)
        case ir.Call(function) if BUILTINS[function].parameters is None:
            return nodes.Name(function)
        case ir.Call(function, arguments):
            return nodes.Call(nodes.Name(function), tuple(map(_expression, arguments)))
        case ir.Concat():
            return _joined(expression)
        case ir.Arithmetic(operator, left, right):
            return nodes.Arithmetic((operator,), (_expression(left), _expression(right)))
        case ir.Compare(operator, left, right):
            return nodes.Compare(operator, _expression(left), _expression(right))
        case ir.Member(subject, options):
            return nodes.Membership(_expression(subject), nodes.ListOf(tuple(map(_expression, options))))
        case ir.Search(operator, subject, needle):
            return nodes.Search(operator, _expression(subject), _expression(needle))
        case ir.Logic(operator, operands):
            return nodes.Logic(operator, tuple(map(_expression, operands)))
    raise TypeError(f"no generated test holds {expression!r}")


def _joined(concat: ir.Concat) -> nodes.Expression:
    parts = [constant_text(each) or _expression(each) for each in concat.parts]
    if not fit_one_literal(parts):
        return LITERALS.sum(parts)
    style = _style(known_text(*concat.parts).replace(b'"', b"").replace(b"\\", b""))
    return nodes.Text(tuple(map(_inserted, parts)), style)


def _inserted(part: bytes | nodes.Expression) -> bytes | nodes.Expression:
    """An insertion turns an int into text by itself."""
    return part.arguments[0] if isinstance(part, nodes.Call) and part.function.text == "string" else part


def _style(data: bytes) -> Style:
    if b"\n" in data.strip() and b"\r" not in data and len(data) >= _SHORTEST_BLOCK:
        return "block"
    return "raw" if b'"' in data or b"\\" in data else "quoted"


LITERALS = Literals(_style)
