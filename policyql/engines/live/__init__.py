"""One real host as a `Server`."""
