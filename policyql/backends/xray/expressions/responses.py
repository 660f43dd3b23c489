"""What a response holds, in CEL."""

from policyql.backends.xray.expressions import cel
from policyql.backends.xray.expressions.cel import Cel
from policyql.backends.xray.expressions.regexp2 import GROUP, Translator, or_empty
from policyql.backends.xray.expressions.text import SPACE, group_of
from policyql.functions.shapes import ANYTHING, ONE_LINE
from policyql.source import Span

STATUS = Cel("response.status", "int")
LATENCY = Cel("response.latency", "int")
BODY = Cel("response.body", "bytes")
TCP_BODY = Cel("response.raw", "bytes")
# Whether a turn of a dialogue has read anything.
HAS_MESSAGE = cel.is_present(TCP_BODY)
HEAD = Cel("response.raw_header", "bytes", ANYTHING.filled())
CONTENT_TYPE = Cel("response.content_type", "string", ONE_LINE)
_HEADERS = Cel("response.headers", "object")


def has_header(name: str) -> Cel:
    return cel.relation(cel.string(name.lower()), "in", _HEADERS)


def present_header_values(name: str) -> Cel:
    """An error unless `has_header`."""
    return cel.index(_HEADERS, name.lower())


def header_values(name: str) -> Cel:
    return cel.choice(has_header(name), present_header_values(name), cel.string(""))


def first_header(name: str, exact: bool, span: Span, patterns: Translator) -> Cel:
    """Read from the header lines, since xray does not say what its map holds for a repeated name."""
    if name.lower() == "content-type":
        return CONTENT_TYPE
    if not exact:
        pattern = rf"(?im)^{patterns.for_text(name.lower())}:[ \t]*(?P<{GROUP}>.*?)[ \t\r]*$"
        return group_of(or_empty(pattern), HEAD)._replace(shape=ONE_LINE, lossy=span)
    # Percent-encoding carries every byte through the regex.
    spelled = "".join(
        patterns.for_text(c) if c.isalnum() or c in "-_.~" else f"%{ord(c):02X}" for c in name.lower()
    )
    blanks = r"(?:\+|%20|%09)*"
    pattern = rf"(?i)(?:^|%0A){spelled}%3A{blanks}(?P<{GROUP}>.*?){blanks}(?:%0[AD]|\z)"
    encoded = group_of(or_empty(pattern), cel.call("urlencode", "string", HEAD))
    return cel.call("urldecode", "string", encoded).knowing(ONE_LINE)


def title(span: Span, patterns: Translator) -> Cel:
    """xray does not say whether its own title is trimmed or has entities decoded."""
    name = patterns.for_search("(?i)title")
    pattern = rf"(?s)<{name}[^>]*>(?>[{SPACE}]*)(?P<{GROUP}>.*?)[{SPACE}]*</{name}>"
    return group_of(or_empty(pattern), BODY)._replace(lossy=span)
