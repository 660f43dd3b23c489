"""YAML documents with their positions."""
