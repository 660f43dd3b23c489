"""Writes a template as YAML that nuclei's preprocessors, which act on the file's bytes, leave alone."""

import re
from itertools import count
from typing import Any

from policyql import effort
from policyql.backends.nuclei.comments import COMMENTS
from policyql.backends.nuclei.flowless.sharing import emptied_error
from policyql.backends.target import Document
from policyql.backends.yaml_text import to_yaml

# The first character of a random-string placeholder, an include directive or a signature line.
_DIRECTIVE = r"\{(?=\{randstr)|#(?= !include:| digest:)"


# The last extractor of most templates. Nobody needs to read it, so it is kept to one line.
# It has a ceiling of its own, or the rule that happens to import this module would be charged for it.
with effort.ceiling(10**6):
    _ERROR_GUARD = to_yaml({"http": [{"extractors": [emptied_error()]}]}).partition("extractors:\n")[2]
_SHORT_ERROR_GUARD = "      - {type: regex, name: error, part: error, internal: true, regex: [^]}\n"


def render(document: Document) -> str:
    text = _out_of_preprocessors_reach(document)
    return text.removesuffix(_ERROR_GUARD) + _SHORT_ERROR_GUARD if text.endswith(_ERROR_GUARD) else text


def _out_of_preprocessors_reach(document: Document) -> str:
    text = to_yaml(document, COMMENTS)
    if not re.search(_DIRECTIVE, text):
        return text
    # An unprintable stand-in forces double quotes, in which an escape can then spell the character.
    stand_in = next(mark for length in count(1) if _escaped(mark := "\ud800" * length) not in text)
    text = to_yaml(_marked(document, stand_in), COMMENTS)
    for character in "{#":
        text = text.replace(character + _escaped(stand_in), f"\\x{ord(character):02x}")
    return text


def _escaped(text: str) -> str:
    return ascii(text)[1:-1]


def _marked(value: Any, stand_in: str) -> Any:
    if isinstance(value, dict):
        return {_marked(key, stand_in): _marked(item, stand_in) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item, stand_in) for item in value]
    return re.sub(_DIRECTIVE, lambda match: match[0] + stand_in, value) if isinstance(value, str) else value
