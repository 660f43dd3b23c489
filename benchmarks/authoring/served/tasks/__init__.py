"""For each task, NAME.py is its service, and NAME.pql its reference answer, with the advisory."""
