"""Chooses the names of an imported rule."""

import re

from policyql.diagnostics import quoted
from policyql.functions.table import RESERVED_NAMES
from policyql.importers.rules.draft import RuleDraft
from policyql.importers.values.kinds import Term, TextTerm
from policyql.importers.values.terms import parts_of
from policyql.source import Span
from policyql.syntax import nodes
from policyql.syntax.vocabulary import ITEM_KEYWORDS, SEARCH_OPERATORS

# These read well enough as names, and a variable must keep the name by which operators set it.
_FREE_KEYWORDS = ("tls", "steps", "finding", "read", "run")
_RESERVED = frozenset(
    (
        *RESERVED_NAMES,
        *(keyword for keyword in ITEM_KEYWORDS if keyword not in _FREE_KEYWORDS),
        *SEARCH_OPERATORS,
        *("and", "or", "not", "in", "true", "false", "for", "any", "all", "rule", "same_host"),
    )
)
_LONGEST = 32
_LONGEST_ID = 200
_DIGEST_LENGTH = 12
_EXTENSIONS = r"\.(?:php\d?|aspx?|ashx|asmx|jsp[ax]?|jsf|s?html?|cgi|do|action|cfm|pl|txt)\Z"


def rule_name(written: str, span: Span, draft: RuleDraft) -> nodes.Name:
    if (name := legal_id(written)) != written:
        draft.note(span, f"the id becomes {quoted(name)}", "an id is ASCII letters, digits, `-` and `_`")
    return nodes.Name(name, span)


def legal_id(written: str) -> str:
    """Only letters, digits and single separators, so an id can never steer a file elsewhere.

    If more than punctuation is lost, a digest of the whole text keeps the id apart from others.
    """
    kept = re.sub(r"[^A-Za-z0-9]{2,}|[^A-Za-z0-9_]", "-", written).strip("-_")
    if kept and written.isascii() and len(kept) <= _LONGEST_ID:
        return kept
    import hashlib

    digest = hashlib.sha256(written.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]
    stem = kept[: _LONGEST_ID - _DIGEST_LENGTH - 1].rstrip("-_") or "imported"
    return f"{stem}-{digest}"


def snake_case(words: str) -> str:
    """Empty if the text has no ASCII letter to start a name with."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", words[:200]).lower()
    return "_".join(re.findall("[a-z0-9]+", spaced)).lstrip("0123456789_")


def legal_name(words: str, default: str = "value") -> str:
    name = words if re.fullmatch("[a-z][a-z0-9]*(?:_[a-z0-9]+)*", words) else snake_case(words) or default
    return f"{name}_{default}" if name in _RESERVED else name


def name_for_path(method: str, path: Term) -> str:
    """A name for an http step, after the last telling segment of its path."""
    literal = b"*".join(part.value if isinstance(part, TextTerm) else b"" for part in parts_of(path))[:500]
    route = re.sub("%[0-9A-Fa-f]{2}", "*", literal.decode(errors="replace").partition("?")[0])
    for segment in reversed(route.split("/")):
        name = snake_case(re.sub(_EXTENSIONS, "", segment))
        if 2 < len(name) <= _LONGEST and "*" not in segment and name not in ("index", "default"):
            return name
    if method != "GET":
        return "submit"
    return "home" if route in ("", "/") else "page"


class Names:
    """Hands out each name only once."""

    def __init__(self, separator: str = "_") -> None:
        self._separator = separator
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def claim(self, *choices: str) -> str:
        """The first choice that is free, or else the last one with a number."""
        name = next((choice for choice in choices if choice not in self._taken), choices[-1])
        while name in self._taken:
            count = self._counts[choices[-1]] = self._counts.get(choices[-1], 1) + 1
            name = f"{choices[-1]}{self._separator}{count}"
        self._taken.add(name)
        return name
