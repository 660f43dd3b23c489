"""Checks the fields that describe a rule."""

import re
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from policyql import ir
from policyql.diagnostics import Edit, closest, quoted
from policyql.ir import Type
from policyql.ir.rule import SEVERITIES, Scalar
from policyql.ir.walk import constant_text
from policyql.semantics import cvss
from policyql.semantics.blocks import Block
from policyql.semantics.values import WrittenList
from policyql.syntax import nodes


class Form(NamedTuple):
    pattern: str
    phrase: str
    example: str
    # Follows the example in the help.
    advice: str = ""


_ONE_LINE = r"(?=.*\S)[^\x00-\x08\x0a-\x1f]+"

FORMS: Mapping[str, Form] = {
    "name": Form(_ONE_LINE, "one line of text", "Git configuration is published"),
    "author": Form(rf"(?=.*[^\s,]){_ONE_LINE}", "one line of text", "security team"),
    "cvss": Form(
        cvss.VECTOR,
        "a CVSS vector",
        "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:N/A:N",
        "; give every base metric, and none twice; versions 2.0 and 4.0 fix their order",
    ),
    "tags": Form(r"[^\s,\x00-\x1f]+", "one word with no comma or space", "file-read"),
    "references": Form(
        r"(?i)(?:https?|ftps?)://[^\s\x00-\x1f]+(?: +[^\s\x00-\x1f]+)*",
        "an http, https or ftp URL",
        "https://example.com/advisory",
    ),
    "cve": Form(r"CVE-[0-9]{4}-[0-9]{4,}", "a CVE id", "CVE-2024-23897"),
    "cwe": Form(r"CWE-[0-9]+|NVD-CWE-(?i:other|noinfo)", "a CWE id", "CWE-538"),
    # YAML limits the length of a key.
    "metadata": Form(r"[^\x00-\x1f]{1,100}", "a key of 1 to 100 characters on one line", "vendor"),
}


def check_info(block: Block, rule: nodes.Rule, default_author: str | None, lint: bool) -> ir.Info:
    for name, example in (("name", '"What was found"'), ("severity", "medium")):
        if name not in block.fields:
            message = f"rule {quoted(rule.id.text)} has no `{name}:`"
            block.report.error("missing-field", rule.id.span, message, f"add `{name}: {example}`")

    text = partial(text_field, block=block)

    return ir.Info(
        name=text("name"),
        severity=block.word("severity", SEVERITIES) or "unknown",
        author=text("author") or default_author or "policyql",
        description=text("description"),
        impact=text("impact"),
        remediation=text("remediation"),
        cvss=text("cvss"),
        tags=_texts("tags", block),
        references=_texts("references", block),
        cve=_texts("cve", block),
        cwe=_texts("cwe", block),
        metadata=_metadata(block),
        intrusive=block.flag("intrusive"),
        allow=check_allow(block, lint),
        field_span=block.field_spans,
        policy=block.flag("policy"),
        cvss_score=_score("cvss_score", 10, block),
        epss_score=_score("epss_score", 1, block),
        epss_percentile=_score("epss_percentile", 1, block),
    )


def text_field(name: str, block: Block) -> str:
    """Empty if the field is not given."""
    field = block.fields.get(name)
    return _text(field.value, name, block) if field else ""


def _score(name: str, highest: int, block: Block) -> float | None:
    if (field := block.fields.get(name)) is None:
        return None
    match field.value:
        case nodes.Decimal(written) | nodes.Integer(written) if float(written) <= highest:
            return float(written)
    message = f"`{name}:` is a number from 0 to {highest}"
    block.report.error(
        "bad-metadata", field.value.span, message, f"write one such as `{highest * 0.75}`, with no quotes"
    )
    return None


def _text(expression: nodes.Expression, name: str, block: Block, form_name: str | None = None) -> str:
    if isinstance(expression, nodes.ListOf):
        message = f"`{name}:` takes a string here, not a list"
        block.report.error(
            "type-mismatch", expression.span, message, 'write one string, as in "first, second"'
        )
        return ""
    if name == "cwe" and isinstance(expression, nodes.Integer):
        spelling = Edit(expression.span, f'"CWE-{expression.value}"')
        block.report.error(
            "bad-metadata", expression.span, "a CWE id is text", f"write {spelling.text}", spelling
        )
        return ""
    value = constant_text(block.settings.constant(expression, Type.STRING, f"`{name}:`"))
    if value is None:
        return ""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        help = "write a character as itself or as `\\u{…}`; `\\xNN` is one raw byte"
        block.report.error("bad-metadata", expression.span, f"`{name}:` is not UTF-8 text", help)
        return ""
    form = FORMS.get(name if form_name is None else form_name)
    if form and not re.fullmatch(form.pattern, text):
        mended = text.strip().upper() if name in ("cve", "cwe") else ""
        fix = Edit(expression.span, f'"{mended}"') if re.fullmatch(form.pattern, mended) else None
        help = f"write {fix.text}" if fix else f'write it like "{form.example}"{form.advice}'
        block.report.error("bad-metadata", expression.span, f"{quoted(text)} is not {form.phrase}", help, fix)
    return text


def _items(name: str, block: Block) -> tuple[nodes.Expression, ...]:
    if (field := block.fields.get(name)) is None:
        return ()
    if isinstance(field.value, nodes.ListOf):
        return field.value.items
    if isinstance(field.value, nodes.Name | nodes.Call) and name != "allow":
        listed = block.settings.expect(field.value, Type.LIST, f"`{name}:`")
        return _as_written(listed)
    span = field.value.span
    fix = Edit(span, f"[{block.report.sources.text(span)}]") if isinstance(field.value, nodes.Text) else None
    block.report.error("type-mismatch", span, f"`{name}:` takes a list", f'write `{name}: ["…", "…"]`', fix)
    return ()


def _as_written(listed: ir.Expression | None) -> tuple[nodes.Expression, ...]:
    """The items of a constant list, as if they stood in place of its name."""
    if isinstance(listed, ir.Constant) and isinstance(listed.value, tuple):
        return tuple(nodes.Text((item,), "quoted", listed.span) for item in listed.value)
    return ()


def _texts(name: str, block: Block) -> tuple[str, ...]:
    return tuple(dict.fromkeys([_text(item, name, block) for item in _items(name, block)]))


def check_allow(block: Block, lint: bool) -> tuple[str, ...]:
    written = [(_text(item, "allow", block), item.span) for item in _items("allow", block)]
    if written and lint:
        from policyql.backends import owner_of
        from policyql.diagnostics import catalog

        known = catalog.silenceable()
        for name, span in written:
            if name in catalog.entries() and name not in known:
                message = f"{quoted(name)} is an error, and errors cannot be silenced"
                block.report.warning("unknown-allow", span, message, "remove it from the list")
            elif name not in known and owner_of(name) is None:
                meant = closest(name, known)
                help = f"did you mean `{meant}`?" if meant else "`policyql explain` lists the names"
                fix = Edit(span, f'"{meant}"', safe=False) if meant else None
                block.report.warning(
                    "unknown-allow", span, f"no lint or decoy is called {quoted(name)}", help, fix
                )
    return tuple(name for name, _ in written)


def _metadata(block: Block) -> tuple[tuple[str, Scalar | tuple[Scalar, ...]], ...]:
    if (field := block.fields.get("metadata")) is None:
        return ()
    if not isinstance(field.value, nodes.Mapping):
        help = 'write `metadata: { "key": "value" }`'
        block.report.error("type-mismatch", field.value.span, "`metadata:` takes a map", help)
        return ()
    entries: dict[str, Scalar | tuple[Scalar, ...]] = {}
    for key, value in field.value.entries:
        if isinstance(key, nodes.Name):
            fix = Edit(key.span, f'"{key.text}"')
            block.report.error("bad-metadata", key.span, "a key is a string", f"write {fix.text}", fix)
            continue
        name = _text(key, "metadata", block)
        if name and name in entries:
            block.report.error(
                "duplicate-field", key.span, f"the key {quoted(name)} is given twice", "keep only one"
            )
        entries[name] = _metadata_value(value, block)
    return tuple(entries.items())


def _metadata_value(value: nodes.Expression, block: Block) -> Scalar | tuple[Scalar, ...]:
    if isinstance(value, nodes.ListOf):
        return tuple(_scalar(item, block) for item in value.items)
    if isinstance(value, nodes.Name) and isinstance(
        listed := block.settings.value_or_list(value), WrittenList
    ):
        items = _as_written(block.settings.require(listed, Type.LIST, "`metadata:`"))
        return tuple(_scalar(item, block) for item in items)
    return _scalar(value, block)


def _scalar(value: nodes.Expression, block: Block) -> Scalar:
    match value:
        case nodes.Integer(scalar) | nodes.Boolean(scalar):
            return scalar
        case nodes.Negate(nodes.Integer(magnitude)):
            return -magnitude
        case nodes.Mapping():
            help = 'give each key a string, an int, a bool or a list, as in `"vendor.name": "Acme"`'
            block.report.error("type-mismatch", value.span, "the map of `metadata:` is flat", help)
            return ""
    return _text(value, "metadata", block, form_name="")
