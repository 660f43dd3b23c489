"""Imports nuclei templates, with the meaning that nuclei v3.11 gives them."""

import re
from collections.abc import Callable, Iterable

from policyql.importers.nuclei.blocks import read_blocks
from policyql.importers.nuclei.flow import lower_flow
from policyql.importers.nuclei.lints import lint_template
from policyql.importers.nuclei.meta import settle_meta
from policyql.importers.nuclei.metadata import read_info
from policyql.importers.nuclei.placeholders import render
from policyql.importers.nuclei.scope import Template
from policyql.importers.refusal import RedirectedError, RefusalError, RequestKey, unsupported_request
from policyql.importers.rules.assembly import assemble
from policyql.importers.rules.conditions import with_callbacks_last
from policyql.importers.rules.draft import HeldReport, RuleDraft
from policyql.importers.rules.findings import settle_findings
from policyql.importers.rules.naming import rule_name
from policyql.importers.yaml.document import YamlMapping
from policyql.source import Span
from policyql.syntax import nodes

_MOST_ATTEMPTS = 4
_MOST_UNFOLLOWED = 10
_OTHER_PROTOCOLS = ("dns", "file", "headless", "websocket", "whois", "code", "javascript", "workflows")
_KEYS = frozenset(
    (
        *("id", "info", "flow", "http", "requests", "tcp", "network", "ssl", "variables", "constants"),
        *("stop-at-first-match", "self-contained", "signature", *_OTHER_PROTOCOLS),
    )
)


def import_template(
    document: YamlMapping, draft: RuleDraft, read_word_list: Callable[[str], bytes] | None
) -> nodes.Rule:
    _refuse_what_is_out_of_reach(document, draft.report.source.text)
    written_id = document.required("id")
    name = rule_name(written_id.text, written_id.span, draft)
    fields = read_info(document, draft)
    blocks = read_blocks(document)
    if draft.auditing:
        lint_template(blocks, "flow" in document, draft.report)
    # After some refusals the import starts again, with less ambition. The rows of a group are written out one
    # by one; the blocks behind a gate that reports are left out; a request whose first response is needed
    # stops following redirects; and since a pattern or a count cannot be an input, the inputs named at the
    # refusal's place (failing that, all) become constants.
    fixed: set[str] = set()
    unfollowed: set[RequestKey] = set()
    attempts, may_group, may_repeat_gate = 0, True, True
    while True:
        report = HeldReport(draft.report)
        template = Template(
            document, blocks, RuleDraft(report, draft.auditing), read_word_list, fixed, render
        )
        template.unfollowed, template.may_group = unfollowed, may_group
        template.may_repeat_gate = may_repeat_gate
        try:
            rule = _translate(document, template, name, fields)
        except RefusalError as refusal:
            if template.group:
                may_group = False
                continue
            if template.repeats_gate:
                may_repeat_gate = False
                continue
            request = refusal.request if isinstance(refusal, RedirectedError) else None
            if request and request not in unfollowed and len(unfollowed) < _MOST_UNFOLLOWED:
                unfollowed.add(request)
                continue
            if not (inputs := template.variables.inputs.keys()):
                report.release()
                raise
            attempts += 1
            blamed = inputs & set(re.findall(r"[\w-]+", report.source[refusal.span]))
            fixed.update((blamed or inputs) if attempts < _MOST_ATTEMPTS else template.variables.names)
        else:
            report.release()
            return rule


def _translate(
    document: YamlMapping, template: Template, name: nodes.Name, fields: Iterable[nodes.Item]
) -> nodes.Rule:
    condition = with_callbacks_last(lower_flow(document, template), template.draft)
    settle_findings(condition, template.draft)
    settle_meta(condition, template.draft)
    inputs = [*template.variables.inputs.values(), *(value.term for value in template.inputs.values())]
    rule = assemble(name, fields, condition, inputs, template.group)
    template.variables.note_changes()
    return rule


def _refuse_what_is_out_of_reach(document: YamlMapping, text: str) -> None:
    document.allow_only(_KEYS)
    for protocol in _OTHER_PROTOCOLS:
        if protocol in document:
            help = "a rule has http, tcp and tls steps only; keep this template on nuclei"
            message = f"`{protocol}` blocks cannot be imported"
            raise RefusalError("unimportable-protocol", document.span_of(protocol), message, help)
    if document.flag("self-contained"):
        message = "a `self-contained` template does not address the target"
        raise unsupported_request(document.span_of("self-contained"), message)
    if "signature" in document:
        raise unsupported_request(document.span_of("signature"), "signed requests cannot be imported")
    if (at := text.find("# !include:", *document.span)) >= 0:
        message = "the template includes another file"
        raise RefusalError(
            "unreadable-helper", Span(at, at + len("# !include")), message, "paste that file's content here"
        )
