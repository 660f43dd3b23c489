"""The values that a template computes, as typed terms."""
