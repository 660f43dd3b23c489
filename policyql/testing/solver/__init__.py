"""Builds servers on which a rule fires, or just misses."""
