"""When a lint may offer a quick fix."""

from policyql.source import Source


def can_edit(source: Source) -> bool:
    """A fix is written in PolicyQL, so it would corrupt an imported template."""
    return not source.name.lower().endswith((".yaml", ".yml"))
