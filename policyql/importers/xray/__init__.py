"""Imports PoCs of the xray family: xray's v2 format, and by way of it the v1 format and afrog's."""

from typing import Literal

from policyql.importers.formats import format_of
from policyql.importers.refusal import RefusalError
from policyql.importers.rules.assembly import assemble
from policyql.importers.rules.conditions import with_callbacks_last
from policyql.importers.rules.draft import RequestKind, RuleDraft
from policyql.importers.rules.findings import settle_findings
from policyql.importers.rules.naming import rule_name
from policyql.importers.xray.cel import CelEnvironment
from policyql.importers.xray.detail import read_detail
from policyql.importers.xray.findings import add_findings
from policyql.importers.xray.script import PocScript
from policyql.importers.yaml.document import YamlMapping
from policyql.syntax import nodes

_TRANSPORTS: tuple[RequestKind | Literal["udp"], ...] = ("http", "tcp", "udp")
_KEYS = ("name", "transport", "set", "payloads", "rules", "expression", "detail", "manual", "binding")


def import_poc(document: YamlMapping, draft: RuleDraft) -> nodes.Rule:
    script = _script_of(document, draft)
    written = document.required("name")
    stem = written.text.removeprefix("poc-yaml-")
    name = rule_name(stem, written.span, draft)
    condition = with_callbacks_last(script.lower(), draft)
    is_named = add_findings(script.document.mapping("detail"), condition, draft)
    settle_findings(condition, draft)
    rule = assemble(name, (), condition, script.inputs)
    # The detail comes last, since its placeholders need the names that the rule has been given.
    fields = read_detail(script.document, stem, script.placeholders_in(rule), is_named, draft)
    # The imported rule sends no default Content-Type, so only the PoC itself is spared the warning.
    allowed = [_allow_untyped_forms()] if draft.auditing else []
    return rule.replace(items=(*fields, *allowed, *rule.items))


def _allow_untyped_forms() -> nodes.Field:
    """xray may add the Content-Type itself: the example in its manual posts a form to PHP without one."""
    return nodes.Field(nodes.Name("allow"), nodes.ListOf((nodes.Text((b"form-without-type",)),)))


def _script_of(document: YamlMapping, draft: RuleDraft) -> PocScript:
    if format_of(document) == "xray-v1":
        from policyql.importers.xray.v1 import V1Script

        return V1Script(document, draft)
    document.allow_only(_KEYS)
    document.require("expression")
    transport = document.choice("transport", _TRANSPORTS)
    if transport == "udp":
        help = "a rule has http and tcp steps only; keep this PoC on xray"
        message = "`udp` PoCs cannot be imported"
        raise RefusalError("unimportable-protocol", document.span_of("transport"), message, help)
    return PocScript(document, CelEnvironment(draft, transport))
