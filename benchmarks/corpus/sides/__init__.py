"""Runs an original and its recompiled import side by side, and compares verdicts and requests."""
