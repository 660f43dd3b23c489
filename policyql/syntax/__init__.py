"""From text to the syntax tree."""

from policyql.source import looks_like_yaml
from policyql.syntax.parser import parse

__all__ = ["looks_like_yaml", "parse"]
