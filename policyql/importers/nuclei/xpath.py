"""The one form of XPath that a pattern can stand for: an attribute of an element that another one picks out.

    xpath: ['//input[@name="token"]']
    attribute: value

The rule finds the start tag with one pattern, and the attribute in it with another.
"""

import re

from policyql.importers import patterns
from policyql.importers.refusal import unsupported_expression
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values import terms
from policyql.importers.values.fallible import Fallible, guarded
from policyql.importers.yaml.document import Scalar, to_bytes

_NAME = rb"[a-z][a-z0-9_-]*"
_FORM = rb"""//(%b|\*)\[@(%b) *= *(?:"([^"'&<>]*)"|'([^"'&<>]*)')\](?:/@(%b))?""" % (_NAME, _NAME, _NAME)
# Within a start tag: any text, in which `>` may stand between quotes.
_INSIDE = rb"""(?:[^>"']|"[^"]*"|'[^']*')*"""


def attribute_of(item: Scalar, attribute: str, page: Fallible, draft: RuleDraft) -> Fallible:
    span = item.span
    found = re.fullmatch(_FORM, to_bytes(item.text.strip()))
    wanted = found and (found[5] or to_bytes(attribute))
    if not (found and wanted) or (found[5] and attribute) or not re.fullmatch(_NAME, wanted):
        raise unsupported_expression(span, "a rule has no form for XPath")
    element = rb"[a-z][a-z0-9]*" if found[1] == b"*" else found[1]
    value = patterns.escape(found[3] or found[4] or b"")
    picked = rb"""(?i:%b)\s*=\s*(?:"%b"|'%b')""" % (found[2], value, value)
    start_tag = terms.text(rb"<(?i:%b)(?:\s%b)?\s%b%b>" % (element, _INSIDE, picked, _INSIDE), span)
    tag = terms.call("extract", span, page.term, start_tag)
    double, single = (
        terms.call(
            "extract", span, tag, terms.text(rb"\s(?i:%b)\s*=\s*%b([^%b]*)" % (wanted, mark, mark), span)
        )
        for mark in (b'"', b"'")
    )
    text = terms.call("html_decode", span, terms.or_else(double, single, span))
    message = "this XPath becomes a pattern, which finds the first such tag whose attributes are in quotes"
    draft.note_risk(span, message, "if they are not, or if the tag stands in a comment or a script")
    return Fallible(text, guarded(page.ok, terms.search("matches", page.term, start_tag, span)))
