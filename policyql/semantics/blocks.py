"""Sorts out the items of a block, and reads its fields."""

import re
from collections.abc import Mapping
from typing import TypeVar

from policyql import ir
from policyql.diagnostics import Edit, closest, either, quoted
from policyql.functions.patterns import valid_text
from policyql.functions.steps import STEP_KINDS
from policyql.ir import Type
from policyql.ir.walk import constant_number, constant_text, text_of
from policyql.semantics.arguments import check_header_name
from policyql.semantics.expressions import ExpressionTyper
from policyql.semantics.scope import IN_SETTING, Scope
from policyql.semantics.typer import Typer
from policyql.source import Span
from policyql.syntax import nodes
from policyql.syntax.vocabulary import REPLY_FIELDS, RULE_FIELDS, TEST_FIELDS

I = TypeVar("I", bound=nodes.Item)  # noqa: E741

_HOUR = 3_600_000
_ITEM_HOMES: Mapping[type, tuple[str, str]] = {
    nodes.Let: ("`let`", "directly in the rule; in a step use `capture`"),
    nodes.Input: ("`input`", "directly in the rule, or in a test"),
    nodes.Reported: ("`report`", "directly in the rule, or in a finding"),
    nodes.Step: ("a step", "directly in the rule; is a `}` missing above?"),
    nodes.Steps: ("`steps`", "directly in the rule, or in other `steps`; is a `}` missing above?"),
    nodes.Finding: ("a finding", "in a step; a test says which it expects with `findings: […]`"),
    nodes.Read: ("`read`", "in a tcp step; a test answers each with `on tcp when request_turn == 1 { … }`"),
    nodes.Test: ("a test", "directly in the rule; is a `}` missing above?"),
    nodes.Request: (
        "a request line",
        'in `http name { … }`; a test\'s reply starts with `on`, as in `on GET "/"`',
    ),
    nodes.Header: ("`header`", "in an http step or an http reply"),
    nodes.Match: ("`match`", "in a step"),
    nodes.Capture: ("`capture`", "in a step"),
    nodes.Reply: ("a reply", "in a test"),
    nodes.Expect: ("`expect`", "directly in a test"),
}
_FIELD_HOMES = (
    (RULE_FIELDS, "directly in the rule"),
    *((kind.fields, f"in {kind.phrase}") for kind in STEP_KINDS.values()),
    (REPLY_FIELDS, "in a test's http reply"),
    (TEST_FIELDS, "directly in a test"),
)
_OTHER_FORMS = {
    "method": 'GET "/path"',
    "path": 'GET "/path"',
    "url": 'GET "/path"',
    "headers": 'header "Name": "value"',
    "content_type": 'header "Content-Type": "text/html"',
    "cookie": 'header "Cookie": "name=value"',
    "matchers": "match status == 200",
    "id": "rule my-check {",
}


class Block:
    """Reports items and fields that do not belong, and gives access to those that do."""

    def __init__(
        self,
        items: tuple[nodes.Item, ...],
        phrase: str,
        kinds: tuple[type, ...],
        fields: Mapping[str, str],
        scope: Scope,
    ) -> None:
        self.items = items
        self.report = scope.report
        self.settings = ExpressionTyper(scope, IN_SETTING)
        self.fields: dict[str, nodes.Field] = {}
        for item in items:
            if isinstance(item, nodes.Field):
                self._add_field(item, phrase, fields)
            elif not isinstance(item, kinds):
                what, home = _ITEM_HOMES[type(item)]
                self.report.error(
                    "misplaced-item", item.span, f"{what} cannot stand in {phrase}", f"it belongs {home}"
                )

    def of_kind(self, kind: type[I]) -> list[I]:
        return [item for item in self.items if type(item) is kind]

    @property
    def field_spans(self) -> tuple[tuple[str, Span], ...]:
        return tuple([(name, field.span) for name, field in self.fields.items()])

    def expression(self, name: str, wanted: Type, typer: Typer) -> ir.Expression | None:
        field = self.fields.get(name)
        return field and typer.expect(field.value, wanted, f"`{name}:`")

    def constant(self, name: str, wanted: Type) -> ir.Constant | None:
        field = self.fields.get(name)
        return field and self.settings.constant(field.value, wanted, f"`{name}:`")

    def flag(self, name: str) -> bool:
        return bool(constant_number(self.constant(name, Type.BOOL)))

    def number(self, name: str, low: int, high: int) -> int | None:
        return self.within(name, self.constant(name, Type.INT), low, high)

    def duration(self, name: str, low: int) -> int | None:
        return self.within(name, self.constant(name, Type.DURATION), low, _HOUR)

    def within(self, name: str, typed: ir.Expression | None, low: int, high: int = _HOUR) -> int | None:
        """The value of a constant, after checking its range."""
        value = constant_number(typed)
        if typed is None or value is None or low <= value <= high:
            return value
        bounds = f"{low}ms to 60m" if typed.type is Type.DURATION else f"{low} to {high}"
        self.report.error(
            "bad-value", typed.span, f"`{name}:` is out of range", f"choose a value from {bounds}"
        )
        return None

    def word(self, name: str, choices: tuple[str, ...]) -> str | None:
        """A field whose value is one of some bare words; `true` and `false` may be among them."""
        if (field := self.fields.get(name)) is None:
            return None
        value = field.value
        match value:
            case nodes.Name() if value.text not in choices and self._names_a_value(value):
                return self._named_word(name, value, choices)
            case nodes.Name(written):
                pass
            case nodes.Boolean():
                written = str(value.value).lower()
            case nodes.Text((bytes(text),)):
                written = text.decode(errors="replace")
            case _:
                written = ""
        if written in choices and not isinstance(value, nodes.Text):
            return written
        meant = closest(written, choices)
        fix = Edit(value.span, meant, safe=meant == written.lower()) if meant else None
        help = f"write `{meant}`" if meant else "choose one of those"
        if meant and isinstance(value, nodes.Text):
            help += ", with no quotes"
        self.report.error("bad-value", value.span, f"`{name}:` is {either(choices)}", help, fix)
        return None

    def _names_a_value(self, name: nodes.Name) -> bool:
        scope = self.settings.scope
        is_parameter = name.text in scope.definitions.frames[name.span.file].arguments
        return is_parameter or name.text in scope.visible or scope.definitions.member(name) is not None

    def _named_word(self, field: str, name: nodes.Name, choices: tuple[str, ...]) -> str | None:
        """The word that a parameter or a constant holds, as a string or a bool."""
        value = self.settings.infer(name)
        if not isinstance(value, ir.Constant):
            if value:
                self.settings.report_not_constant(value, f"`{field}:`", f"write {either(choices)}")
            return None
        word = (
            str(value.value).lower() if value.type is Type.BOOL else valid_text(constant_text(value) or b"")
        )
        if word in choices:
            return word
        self.report.error("bad-value", value.span, f"`{field}:` is {either(choices)}", "choose one of those")
        return None

    def headers(self, typer: Typer) -> tuple[ir.Header, ...]:
        headers = []
        for header in self.of_kind(nodes.Header):
            name = self._header_name(header.name)
            is_named = name is not None and check_header_name(name, self.report)
            value = typer.expect(header.value, Type.STRING, "a header's value")
            if value and typer.scope.has_control(value):
                message = "a header's value cannot hold a line break or another control character"
                help = "write one `header` line for each header, or encode the value with `url_encode`"
                self.report.error("bad-header", value.span, message, help)
            elif value and name and is_named:
                headers.append(ir.Header(text_of(name).decode(), value, header.span))
        return tuple(headers)

    def _header_name(self, name: nodes.Expression) -> ir.Constant | None:
        if isinstance(name, nodes.Name | nodes.Arithmetic):
            written = self.report.sources.text(name.span)
            if re.fullmatch(r"[A-Z][\w-]*", written):
                fix = Edit(name.span, f'"{written}"')
                self.report.error(
                    "bad-header", name.span, "a header's name is a string", "put it in quotes", fix
                )
                return None
        return self.settings.constant(name, Type.STRING, "a header's name")

    def _add_field(self, field: nodes.Field, phrase: str, known: Mapping[str, str]) -> None:
        name, span = field.name.text, field.name.span
        if name in self.fields and name != "send":
            first = self.fields[name].name.span, "first given here"
            self.report.error(
                "duplicate-field", span, f"`{name}:` is already given", "keep only one", also=first
            )
        elif name in known:
            self.fields[name] = field
        elif homes := [home for fields, home in _FIELD_HOMES if name in fields]:
            help = f"it belongs {' or '.join(homes)}"
            self.report.error("misplaced-item", span, f"`{name}:` cannot stand in {phrase}", help)
        else:
            meant = None if name in _OTHER_FORMS else closest(name, known)
            help = f"did you mean `{meant}`?" if meant else f"the fields here are {either(known, 'and')}"
            if name in _OTHER_FORMS:
                help = f"write it as in `{_OTHER_FORMS[name]}`"
            elif not meant and "metadata" in known:
                help += f'\nother facts go in `metadata: {{ "{name[:40]}": … }}`'
            fix = Edit(span, meant, safe=meant == name.lower()) if meant else None
            self.report.error("unknown-field", span, f"{phrase} has no field {quoted(name)}", help, fix)
            if meant:
                # Taken as meant, so that it is not also reported as missing.
                self.fields.setdefault(meant, field)
