"""Measures the importers on a folder of nuclei templates and xray PoCs. docs/corpus.md has the method."""
