"""Imports xray PoCs in the v2 format."""

from typing import Literal

from policyql.importers.refusal import RefusalError
from policyql.importers.rules.assembly import assemble
from policyql.importers.rules.draft import RequestKind, RuleDraft
from policyql.importers.rules.naming import rule_name
from policyql.importers.rules.planning import with_callbacks_last
from policyql.importers.xray.detail import read_detail
from policyql.importers.xray.script import PocScript
from policyql.importers.yaml.document import Sequence, YamlMapping
from policyql.syntax import nodes

_TRANSPORTS: tuple[RequestKind | Literal["udp"], ...] = ("http", "tcp", "udp")
_KEYS = ("name", "transport", "set", "payloads", "rules", "expression", "detail", "manual", "binding")


def import_poc(document: YamlMapping, draft: RuleDraft) -> nodes.Rule:
    if "groups" in document or isinstance(document.values["rules"], Sequence):
        help = "convert it to v2, where `rules` is a map and `expression` joins them"
        raise RefusalError(
            "unknown-format", document.span_of("name"), "this PoC is in xray's v1 format", help
        )
    document.allow_only(_KEYS)
    document.require("expression")
    transport = document.choice("transport", _TRANSPORTS)
    if transport == "udp":
        help = "a rule has http and tcp steps only; keep this PoC on xray"
        message = "`udp` PoCs cannot be imported"
        raise RefusalError("unimportable-protocol", document.span_of("transport"), message, help)
    written = document.required("name")
    stem = written.text.removeprefix("poc-yaml-")
    name = rule_name(stem, written.span, draft)
    script = PocScript(document, transport, draft)
    rule = assemble(name, (), with_callbacks_last(script.lower(), draft), script.inputs)
    # The detail comes last, since its placeholders need the names that the rule has been given.
    fields = read_detail(document, stem, script.placeholders_in(rule), draft)
    return rule.replace(items=(*fields, *rule.items))
