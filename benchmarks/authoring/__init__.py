"""Measures how well a model writes checks. Run as `python -m benchmarks.authoring`."""
