"""Runs the real nuclei, offline."""
