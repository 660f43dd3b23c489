"""Simulated servers on real sockets of 127.0.0.1."""
