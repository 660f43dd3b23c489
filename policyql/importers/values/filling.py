"""Fills in the marks in a text, such as placeholders."""

import re
from collections.abc import Callable

from policyql.importers.values.kinds import Term
from policyql.importers.values.terms import concat, text
from policyql.importers.yaml.document import to_bytes
from policyql.source import Span


def fill_in(mark: str, written: str, value_of: Callable[[str], Term], span: Span) -> Term:
    """The text as a term. `mark` is a pattern with one group, from which `value_of` makes a value."""
    # Plain text and the group alternate.
    pieces = re.split(mark, written)
    if len(pieces) == 1:
        return text(to_bytes(written), span)
    parts = [
        value_of(piece) if index % 2 else text(to_bytes(piece), span) for index, piece in enumerate(pieces)
    ]
    return concat(parts, span)
