"""Finds out whether two versions of a rule give the same findings and requests. No socket is opened."""
