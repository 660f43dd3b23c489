"""The executable definition of the language."""
