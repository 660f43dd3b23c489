"""Which of an import's notes tell of which kind of difference from the original."""

from collections.abc import Iterable
from enum import Enum

from policyql.diagnostics import Diagnostic


class Topic(Enum):
    """Each value holds phrases, one of which such a note has in its message or its help."""

    VERDICT = ("the verdict can change",)
    FINDING = ("the finding can change",)
    SKIPS_ON_A_HIT = ("until one matches", "skipped once an earlier one has matched", "is known before it")
    SKIPS_ON_A_MISS = ("rules out a match", "is known before it")
    ENDS_A_ROW = ("a row ends here",)
    ADDS = ("sent even if", "is repeated", "never reuses a response")
    DROPS_EVIDENCE = ("evidence is left out",)
    PICKS_A_VALUE = ("has several different ones",)
    PICKS_A_ROW = ("are tried in order", "names the quickest")
    ENCODES_A_SPACE = ("a space in this value is encoded",)
    KEEPS_A_VALUE = ("keeps its value where",)
    FOLLOWS_NO_REDIRECT = ("follows no redirect",)
    REPEATS = ("is repeated",)
    DROPS_LINE_BREAKS = ("line breaks after the body",)


# No server here drops a request, makes a scan set a variable or has a URL that ends in a slash, and empty
# values are not compared. So these explain nothing that is seen.
_NEVER_MET = ("on a server that drops", "with `-var`", "that ends in `/`", "in how that value is printed")


def notes_on(topic: Topic, notes: Iterable[Diagnostic]) -> tuple[str, ...]:
    texts = dict.fromkeys(f"{note.message}; {note.help}" for note in notes)
    fitting = [text for text in texts if any(phrase in text for phrase in topic.value)]
    if topic in (Topic.VERDICT, Topic.FINDING):
        return tuple(text for text in fitting if not any(phrase in text for phrase in _NEVER_MET))
    return tuple(fitting)
