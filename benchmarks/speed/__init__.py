"""Times PolicyQL beside sigma-cli, nuclei and PyYAML. Run it with `python -m benchmarks.speed`."""
