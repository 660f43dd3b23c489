"""Measures `add-tests` on a copy of public templates: how many it covers, and what its tests catch."""
