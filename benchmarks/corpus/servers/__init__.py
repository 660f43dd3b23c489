"""Builds servers on which a rule fires or just misses. Nothing here opens a socket or judges an import."""
