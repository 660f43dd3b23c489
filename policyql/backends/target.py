"""What a backend gives the compiler. A third party's entry point names one `Target`."""

import json
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from policyql import ir
from policyql.backends.yaml_text import to_yaml
from policyql.diagnostics import Report
from policyql.resources import read_resource

Document: TypeAlias = dict[str, Any]


def shipped_schema(target: str) -> Document:
    """The JSON Schema of a built-in target."""
    schema: Document = json.loads(read_resource(f"targets/{target}/schema.json"))
    return schema


class Target(NamedTuple):
    name: str
    # One line: the scanner and the versions supported.
    summary: str
    # Reports what the scanner cannot do, as errors. After one, the result is not used.
    lower: Callable[[ir.Rule, Report], Document]
    # The file name that the scanner expects, with no folder.
    file_name: Callable[[ir.Rule], str]
    render: Callable[[Document], str] = to_yaml
    # Loads a JSON Schema for `compile --validate`.
    schema: Callable[[], Document] | None = None
    # Constructs and built-ins (by name) that the target lacks, or has only in part, each with a line on why.
    unsupported: Mapping[str, str] = MappingProxyType({})
    limited: Mapping[str, str] = MappingProxyType({})
