"""The half of a block that sends a request."""
