"""Where a part of a rule is written, which may be in a definition or a library."""

from typing import NamedTuple

from policyql.source import Source, SourceMap, Span


class WrittenPlace(NamedTuple):
    """All the uses of a definition have spans of their own, but share their places."""

    file: str
    line: int
    column: int


def place_of(span: Span, sources: SourceMap) -> WrittenPlace:
    source = sources.source_of(span)
    return WrittenPlace(source.name, *source.position(span.in_file(0).start))


def line_of(span: Span, sources: Source | SourceMap) -> str:
    """Such as "line 7", or "line 7 of lib/acme.pql". A lone `Source` knows no text of a definition."""
    if isinstance(sources, Source):
        return "a definition" if span.file else f"line {sources.position(span.start)[0]}"
    file, line, _ = place_of(span, sources)
    return f"line {line}" if file == sources.main.name else f"line {line} of {file}"
