"""The `policyql` command: the only layer that reads files, prints and exits."""
