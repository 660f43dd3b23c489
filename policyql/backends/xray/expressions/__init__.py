"""Typed expressions as CEL, and their patterns as regexp2 reads them."""
