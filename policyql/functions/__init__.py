"""Built-in names and functions: `table` declares them, and the other modules define their values."""
