"""What can be known of a typed rule before any scan. The checker, the lints and every target share these."""
