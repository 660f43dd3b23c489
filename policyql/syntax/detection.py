"""Tells PolicyQL from a scanner's YAML."""

import re

from policyql.source import Source

YAML_SUFFIXES = (".yaml", ".yml")


def looks_like_yaml(source: Source) -> bool:
    """The file's extension decides; without a known one, the first line that is not a comment does."""
    name = source.name.lower()
    if name.endswith((".pql", *YAML_SUFFIXES)):
        return name.endswith(YAML_SUFFIXES)
    return re.match(r"(?:\s++|#.*+)*+(?:---|%YAML|(?!rule\b)[\w-]+:\s)", source.text) is not None
