"""Imports nuclei templates, with the meaning that nuclei v3.11 gives them."""

import re
from collections.abc import Callable

from policyql.importers.assembly import assemble
from policyql.importers.document import Mapping
from policyql.importers.draft import Draft
from policyql.importers.nuclei.blocks import read_blocks
from policyql.importers.nuclei.flow import lower_flow
from policyql.importers.nuclei.lints import lint_template
from policyql.importers.nuclei.metadata import read_info
from policyql.importers.nuclei.scope import Template
from policyql.importers.planning import with_callbacks_last
from policyql.importers.refusal import RefusalError, unsupported_request
from policyql.source import Span
from policyql.syntax import nodes

_MOST_REHEARSALS = 4
_OTHER_PROTOCOLS = ("dns", "file", "headless", "ssl", "websocket", "whois", "code", "javascript", "workflows")
_KEYS = frozenset(
    (
        *("id", "info", "flow", "http", "requests", "tcp", "network", "variables", "constants"),
        *("stop-at-first-match", "self-contained", "signature", *_OTHER_PROTOCOLS),
    )
)


def import_template(
    document: Mapping, draft: Draft, read_word_list: Callable[[str], bytes] | None
) -> nodes.Rule:
    _refuse_what_is_out_of_reach(document, draft.report.source.text)
    written_id = document.required("id")
    name = draft.rule_name(written_id.text, written_id.span)
    fields = read_info(document)
    blocks = read_blocks(document)
    if draft.auditing:
        lint_template(blocks, "flow" in document, draft.report)

    def translate(template: Template) -> nodes.Rule:
        condition = with_callbacks_last(lower_flow(document, template), template.draft)
        inputs = [*template.variables.inputs.values(), *(value.term for value in template.inputs.values())]
        rule = assemble(name, fields, condition, inputs)
        template.variables.note_changes(
            {item.name.text for item in rule.items if isinstance(item, nodes.Input)}
        )
        return rule

    fixed: set[str] = set()
    if "variables" in document:
        fixed = _variables_to_fix(
            lambda fixed: Template(document, blocks, draft.rehearsal(), read_word_list, fixed), translate
        )
    return translate(Template(document, blocks, draft, read_word_list, fixed))


def _variables_to_fix(
    start: Callable[[set[str]], Template], translate: Callable[[Template], nodes.Rule]
) -> set[str]:
    """The variables that cannot be inputs, such as one that holds a pattern. Found by trying."""
    fixed: set[str] = set()
    for _ in range(_MOST_REHEARSALS):
        template = start(fixed)
        if not template.variables.may_give_inputs:
            return fixed
        try:
            translate(template)
        except RefusalError as refusal:
            if not (inputs := template.variables.inputs.keys()):
                return fixed
            blamed = inputs & set(re.findall(r"[\w-]+", template.draft.report.source[refusal.span]))
            fixed |= blamed or inputs
        else:
            return fixed
    return set(template.variables.names)


def _refuse_what_is_out_of_reach(document: Mapping, text: str) -> None:
    document.allow_only(_KEYS)
    for protocol in _OTHER_PROTOCOLS:
        if protocol in document:
            help = "a rule has http and tcp steps only; keep this template on nuclei"
            message = f"`{protocol}` blocks cannot be imported"
            raise RefusalError("unimportable-protocol", document.span_of(protocol), message, help)
    if document.flag("self-contained"):
        message = "a `self-contained` template does not address the target"
        raise unsupported_request(document.span_of("self-contained"), message)
    if "signature" in document:
        raise unsupported_request(document.span_of("signature"), "signed requests cannot be imported")
    if (at := text.find("# !include:", *document.span)) >= 0:
        message = "the template includes another file"
        raise RefusalError("unreadable-helper", Span(at, at + 10), message, "paste that file's content here")
