"""What a backend gives the compiler. A third party's entry point names one `Target`."""

import json
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from policyql import ir
from policyql.analysis.constructs import all_constructs
from policyql.backends.yaml_text import to_yaml
from policyql.diagnostics import Report
from policyql.resources import read_resource

Document: TypeAlias = dict[str, Any]


# The language of version 0.1. A target that lists nothing was written for it, and so refuses what is newer.
FIRST_CONSTRUCTS = frozenset(
    """
    http tcp input for redirects root verbatim timeout wait tls
    status body title content_type elapsed headers header header_values has_header json
    target_url target_scheme target_host target_hostname target_port
    length lower upper trim replace substr extract or_else crlf int string version
    base64 base64_decode hex hex_decode url_encode url_decode md5 sha1 sha256 favicon_hash
    random_int random_string callback_host callback_url called_back
    """.split()  # noqa: SIM905
)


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
    # The constructs that `lower` can spell. It is never given a rule that uses any other.
    supported: Collection[str] = FIRST_CONSTRUCTS
    # The target's own diagnostic codes, each with the text that `policyql explain` shows.
    codes: Mapping[str, str] = MappingProxyType({})
    # For a scanner that needs several files for one rule: each document by its file's name. Used in place of
    # `lower` and `file_name` for a rule with named findings, a `for each` or an `each(…)`.
    lower_files: Callable[[ir.Rule, Report], Mapping[str, Document]] | None = None
    # Gives the target with settings of its own applied. Raises `ValueError` for a faulty one.
    configure: Callable[[Mapping[str, object]], "Target"] | None = None
    # Whether `lower` is given the rule as `policyql.optimiser` rewrites it, in place of the rule as written.
    optimised: bool = False

    def with_settings(self, settings: Mapping[str, object] | None) -> "Target":
        """Raises `ValueError` for a setting that the target does not know."""
        if not settings:
            return self
        if self.configure is None:
            raise ValueError(f"target `{self.name}` has no settings")
        return self.configure(settings)

    def lacking(self) -> dict[str, str]:
        """Every construct that the target refuses, with the reason."""
        unspelt = [name for name in all_constructs() if name not in self.supported]
        return dict.fromkeys(unspelt, f"{self.name} has no form for it") | dict(self.unsupported)
