"""Every socket and process: loopback servers, the real nuclei, and live targets."""
