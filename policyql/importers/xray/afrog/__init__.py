"""afrog's dialect of xray's v2 format. The meaning is that of afrog 3's source code."""

from policyql.importers.rules.assembly import assemble
from policyql.importers.rules.conditions import with_callbacks_last
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.rules.findings import settle_findings
from policyql.importers.rules.naming import rule_name
from policyql.importers.xray.afrog.info import read_info
from policyql.importers.xray.afrog.script import AfrogScript
from policyql.importers.yaml.document import YamlMapping
from policyql.syntax import nodes


def import_afrog(document: YamlMapping, draft: RuleDraft) -> nodes.Rule:
    written = document.required("id")
    name = rule_name(written.text, written.span, draft)
    fields = read_info(document, draft)
    condition = with_callbacks_last(AfrogScript(document, draft).lower(), draft)
    settle_findings(condition, draft)
    return assemble(name, fields, condition)
