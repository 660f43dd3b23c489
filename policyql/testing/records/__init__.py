"""Turns a live run into a `test` block that holds no secret."""
