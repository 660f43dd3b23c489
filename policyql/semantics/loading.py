"""Reads the files that `use` and `lines` name, through the caller's loader."""

import posixpath
import re

from policyql import effort, ir, limits
from policyql.diagnostics import quoted
from policyql.functions.patterns import valid_text
from policyql.ir import build
from policyql.semantics.definitions import Definitions
from policyql.semantics.values import WrittenList
from policyql.source import EncodingError, Source, Span, decode

# Empty, absolute, on a drive, a URL, or spelt in a way that differs between systems.
_NOT_RELATIVE = r"\A\Z|\A[/~]|[\\:\x00-\x1f\ufffd]"


def load(path: bytes, span: Span, definitions: Definitions, code: str = "bad-use") -> Source | None:
    """The text of the file at a path, which is relative to the file that `span` lies in."""
    report, written = definitions.report, valid_text(path)
    if re.search(_NOT_RELATIVE, written):
        help = 'write it from this file\'s folder, with `/` between names, as in "../lib/acme.pql"'
        report.error(code, span, f"{quoted(written)} is not a relative path", help)
        return None
    name = posixpath.normpath(posixpath.join(_folder(report.sources.source_of(span)), written))
    if name not in definitions.contents:
        try:
            definitions.contents[name] = _read(name, definitions)
        except (OSError, EncodingError, UnicodeEncodeError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            message = f"cannot read {quoted(written)}: {reason[:1].lower()}{reason[1:]}"
            report.error(code, span, message, _remedy(error))
            return None
    return definitions.contents[name]


def _remedy(error: Exception) -> str:
    if isinstance(error, EncodingError):
        return "save it as UTF-8"
    if isinstance(error, FileNotFoundError):
        return "the path starts at the folder of the file that it stands in"
    return "a rule can read only files inside its project"


def _folder(source: Source) -> str:
    return posixpath.dirname(source.name.replace("\\", "/"))


def _read(name: str, definitions: Definitions) -> Source:
    if definitions.loader is None:
        raise OSError("no files can be read here")
    if len(definitions.contents) >= limits.LOADED_FILES:
        raise OSError(f"one file may bring in at most {limits.LOADED_FILES} others")
    content = definitions.loader(name)
    loaded = sum(len(source.text) for source in definitions.contents.values())
    if loaded + len(content) > limits.FILE_BYTES:
        raise OSError(f"the files that are brought in pass {limits.FILE_BYTES // limits.MIB} MiB")
    effort.spend(len(content))
    return decode(content if isinstance(content, bytes) else content.encode(), name)


def load_lines(path: bytes, span: Span, definitions: Definitions) -> WrittenList | None:
    """Each item's span is its line, so that a diagnostic about an item shows it in its file."""
    if (source := load(path, span, definitions)) is None:
        return None
    file = definitions.report.sources.include(source, span)
    items: list[ir.Constant] = []
    for line in re.finditer(r"[^\n]+", source.text):
        if line[0].isspace():
            continue
        if len(items) == limits.LOOP_VALUES:
            message = f"{quoted(path)} has more than {limits.LOOP_VALUES:,} lines"
            definitions.report.error("loop-too-large", span, message, "split the list over several rules")
            return None
        items.append(build.text(line[0].encode(), Span(*line.span()).in_file(file)))
    return WrittenList(tuple(items), span)
