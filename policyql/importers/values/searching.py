"""Searches by pattern. A rule's patterns are constants, but a scanner's may hold random values."""

import string

from policyql.importers import patterns
from policyql.importers.refusal import unsupported_expression
from policyql.importers.values import terms
from policyql.importers.values.fallible import FAILED_TEXT, Fallible, every_value, guarded
from policyql.importers.values.kinds import Term
from policyql.importers.values.shapes import may_hold
from policyql.source import Span

_PUNCTUATION = string.punctuation.encode()


def matches(subject: Term, pattern: Term, span: Span) -> Term:
    subject, fixed, _ = _with_constant_pattern(every_value(subject), pattern)
    return terms.search("matches", subject, terms.text(fixed, pattern.span), span)


def extraction(source: Fallible, pattern: Term, group: int | str, span: Span) -> Fallible:
    """A group of the first match. `ok` says whether there was a match, even if the group is empty."""
    subject, fixed, stand_ins = _with_constant_pattern(every_value(source.term), pattern)
    if (selected := patterns.select_group(fixed, group)) is None:
        return FAILED_TEXT
    pattern = terms.text(selected, pattern.span)
    value = terms.call("extract", span, subject, pattern)
    for original, stand_in in stand_ins.items():
        value = terms.call("replace", span, value, stand_in, original)
    if patterns.always_yields_text(selected):
        return Fallible(value, terms.is_filled(value))
    return Fallible(value, guarded(source.ok, terms.search("matches", subject, pattern, span)))


def _with_constant_pattern(subject: Term, pattern: Term) -> tuple[Term, bytes, dict[Term, Term]]:
    """Puts a fixed number for each random value, in the pattern and in the text to be searched alike."""
    if pattern.known_text is not None:
        return subject, pattern.known_text, {}
    stand_ins: dict[Term, Term] = {}
    pieces = []
    for part in terms.parts_of(pattern):
        if part.known_text is None and part not in stand_ins:
            is_number = part.is_call("string")
            is_plain_word = is_number or not may_hold(part, _PUNCTUATION)
            if part.reads or not terms.is_never_empty(part) or not is_plain_word:
                raise unsupported_expression(part.span, "a pattern can hold only constants and random words")
            # Digits, since the pattern may ignore letter case.
            word = b"80719364520%03d" % len(stand_ins)
            stand_ins[part] = terms.text(word, part.span)
            # A text that happens to hold the number must not pass for one that holds the value.
            subject = terms.call(
                "replace", part.span, subject, stand_ins[part], terms.text(word[::-1], part.span)
            )
            subject = terms.call("replace", part.span, subject, part, stand_ins[part])
        pieces.append(terms.text_value(stand_ins.get(part, part)))
    return subject, b"".join(pieces), stand_ins
