"""The facts of a TLS handshake, spelt as nuclei spells them. Live and loopback servers both use these."""
