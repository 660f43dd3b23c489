"""The language server. Only `server` talks to the client; the other modules are pure functions of text."""
