"""Warnings for the habits of nuclei that no template can undo."""
