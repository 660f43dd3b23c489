"""Checks a rule's `test` blocks."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from policyql import effort, ir, limits
from policyql.diagnostics import closest, quoted
from policyql.functions.patterns import valid_text
from policyql.functions.steps import HTTP, STEP_KINDS, TLS
from policyql.functions.table import BUILTINS
from policyql.functions.tls import OLDER_CIPHER, VERSIONS, Handshake
from policyql.functions.types import EXTRACTED
from policyql.ir import Type
from policyql.ir.walk import text_of
from policyql.semantics.blocks import Block
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.requests import check_path, tls_version
from policyql.semantics.scope import IN_EXPECT, IN_REPLY, Binding, Scope
from policyql.syntax import nodes
from policyql.syntax.vocabulary import REPLY_FIELDS, TEST_FIELDS

_CALLBACKS: Mapping[str | None, tuple[str, ...]] = {"true": ("dns", "http"), "dns": ("dns",)}
_INTERIM_STATUSES = (100, *range(102, 200))


class Expectable(NamedTuple):
    """What a test can say of the findings."""

    reported: Mapping[str, Binding]
    # None if they are not known: the steps had an error, or the template cannot be imported.
    findings: list[ir.Finding] | None


def check_test(test: nodes.Test, expectable: Expectable, scope: Scope) -> ir.Test:
    block = Block(test.items, "a test", (nodes.Reply, nodes.Expect, nodes.Input), TEST_FIELDS, scope)
    name = block.settings.constant(test.name, Type.STRING, "a test's name")
    return ir.Test(
        name=valid_text(text_of(name)) if name else "",
        fires=test.fires,
        replies=tuple([check_reply(reply, scope) for reply in block.of_kind(nodes.Reply)]),
        expects=_check_expects(test, block, expectable.reported, scope),
        base=_check_base(block),
        inputs=_check_inputs(block, scope),
        span=test.name.span,
        findings=_check_expected_findings(test, block, expectable.findings),
        scheme=block.word("scheme", ("http", "https")) or "http",
    )


def _check_expected_findings(
    test: nodes.Test, block: Block, findings: list[ir.Finding] | None
) -> tuple[str, ...] | int | None:
    if (field := block.fields.get("findings")) is None:
        return None
    if not test.fires:
        if field.value in (nodes.Integer(0), nodes.ListOf(())):
            return None
        message = "a `silent` test has no finding to check"
        block.report.error("bad-test", field.span, message, "move `findings:` to a test that `fires`")
    if isinstance(field.value, nodes.Integer):
        return block.number("findings", 1, limits.LOOP_VALUES)
    if field.value == nodes.ListOf(()):
        message = "a test that `fires` has at least one finding"
        block.report.error("bad-test", field.span, message, "to expect none, write `silent` for `fires`")
        return None
    known = [finding.name for finding in findings or ()]
    names = []
    for item in block.settings.items_of(block.settings.value_or_list(field.value), "`findings:`"):
        if isinstance(typed := block.settings.require(item, Type.STRING, "a finding's name"), ir.Constant):
            names.append(name := valid_text(text_of(typed)))
            if name and findings is not None and name not in known:
                meant = block.settings.scope.closest(name, known)
                help = (
                    f"did you mean `{meant}`?" if meant else "for findings with no name, write their number"
                )
                block.report.error("bad-test", typed.span, f"the rule has no finding {quoted(name)}", help)
    return tuple(names)


def check_reply(reply: nodes.Reply, scope: Scope) -> ir.Reply:
    typer = ExpressionTyper(scope, IN_REPLY)
    kind = STEP_KINDS.get(reply.kind, HTTP)
    fields = {name: REPLY_FIELDS[name] for name in kind.reply_fields}
    if kind is HTTP:
        block = Block(reply.items, "a reply", (nodes.Header,), fields, scope)
    else:
        block = Block(reply.items, f"a {kind.name} reply", (), fields, scope)
    status = block.expression("status", Type.INT, typer)
    delay = block.expression("delay", Type.DURATION, typer)
    if block.within("status", status, 100, 999) in _INTERIM_STATUSES:
        message = "an interim status is not an answer: a scanner waits for the one that follows"
        scope.report.error("bad-value", block.fields["status"].value.span, message, "give the final status")
    block.within("delay", delay, 0)
    implied = "true" if "callback_body" in block.fields else None
    return ir.Reply(
        kind=reply.kind,
        method=reply.request.method.text if reply.request else None,
        path=check_path(reply.request.path, typer) if reply.request else None,
        when=reply.when and typer.expect(reply.when, Type.BOOL, "what follows `when`"),
        status=status,
        headers=block.headers(typer),
        body=block.expression("body", Type.STRING, typer),
        delay=delay,
        drop=block.flag("drop"),
        callbacks=_CALLBACKS.get(block.word("callback", ("true", "false", "dns")) or implied, ()),
        span=reply.span,
        callback_body=block.expression("callback_body", Type.STRING, typer),
        handshake=_check_handshake(block) if kind is TLS else None,
    )


def _check_handshake(block: Block) -> Handshake:
    version = tls_version("tls_version", block) or VERSIONS[-1]
    values: dict[str, Any] = {"tls_version": version.encode()}
    if version != VERSIONS[-1]:
        values["cipher"] = OLDER_CIPHER
    for name in Handshake._fields[1:]:
        if constant := block.constant(name, BUILTINS[name].result):
            values[name] = constant.value
    return Handshake(**values)


def _check_expects(
    test: nodes.Test, block: Block, reported: Mapping[str, Binding], scope: Scope
) -> tuple[ir.Expression, ...]:
    written = block.of_kind(nodes.Expect)
    if not written:
        return ()
    if not test.fires:
        message = "a `silent` test has no finding to check"
        scope.report.error("bad-test", written[0].span, message, "move `expect` to a test that `fires`")
    if EXTRACTED not in (*scope.visible, *scope.declared, *scope.definitions.main.members):
        extracted = ir.Variable(EXTRACTED, "capture", Type.LIST, test.span)
        reported = {EXTRACTED: Binding(nodes.Name(EXTRACTED, test.span), "capture", extracted), **reported}
    effort.spend(8 * len(reported))
    scope.visible.update(reported)
    typer = ExpressionTyper(scope, IN_EXPECT)
    lists = {name for name, binding in reported.items() if _is_list(binding)}
    conditions = [_item_by_item(expect.condition, lists) for expect in written]
    expects = [typer.expect(condition, Type.BOOL, "what follows `expect`") for condition in conditions]
    for name in reported:
        del scope.visible[name]
    return tuple(filter(None, expects))


def _is_list(binding: Binding) -> bool:
    return isinstance(binding.value, ir.Variable) and binding.value.type is Type.LIST


def _item_by_item(test: nodes.Expression, lists: Collection[str]) -> nodes.Expression:
    """For a reported list, `release == "2.1"` means `any(release) == "2.1"`, and `!=` means that none is."""

    def quantified(name: nodes.Name, is_negative: bool) -> nodes.Call:
        return nodes.Call(nodes.Name("all" if is_negative else "any", name.span), (name,), name.span)

    match test:
        case nodes.Logic(_, operands):
            return test.replace(operands=tuple(_item_by_item(each, lists) for each in operands))
        case nodes.Not(operand):
            return test.replace(operand=_item_by_item(operand, lists))
        case nodes.Compare("==" | "!=", nodes.Name(text) as name, nodes.Text()) if text in lists:
            return test.replace(left=quantified(name, test.operator == "!="))
        case nodes.Search(subject=nodes.Name(text) as name) if text in lists:
            return test.replace(subject=quantified(name, test.negated))
    return test


def _check_base(block: Block) -> bytes:
    base = block.constant("base", Type.STRING)
    text = text_of(base) if base else b""
    if base and not re.fullmatch(rb"(/[^\x00-\x20?#\x7f]*)?", text):
        help = 'write one such as "/app", with no query or space'
        block.report.error("bad-path", base.span, f"{quoted(text)} is not a base path", help)
    return text


def _check_inputs(block: Block, scope: Scope) -> tuple[tuple[str, bytes], ...]:
    given: dict[str, tuple[nodes.Name, bytes]] = {}
    for item in block.of_kind(nodes.Input):
        name = item.name
        if name.text not in scope.declared or scope.declared[name.text].kind != "input":
            effort.spend(4 * len(scope.declared))
            meant = closest(name.text, [key for key, each in scope.declared.items() if each.kind == "input"])
            help = f"did you mean `{meant}`?" if meant else f"declare it in the rule with `input {name.text}`"
            scope.report.error("unknown-name", name.span, f"the rule has no input {quoted(name.text)}", help)
        elif item.default is None:
            help = f'write `input {name.text} = "value"`'
            scope.report.error("bad-test", item.span, "a test gives an input its value", help)
        elif name.text in given:
            scope.report_duplicate(name, given[name.text][0])
        else:
            value = block.settings.constant(item.default, Type.STRING, "an input's value")
            given[name.text] = name, text_of(value) if value else b""
    return tuple([(name, value) for name, (_, value) in given.items()])
