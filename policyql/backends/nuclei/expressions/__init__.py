"""Typed expressions as nuclei's matchers and its expression language, the DSL."""
