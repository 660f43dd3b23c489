"""The lints themselves. The modules above them work out what a rule's evidence is."""
