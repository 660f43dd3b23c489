"""Starts the `policyql` command."""

import gc


def start() -> None:
    # Importing makes next to no garbage, so nothing is collected until `run` sets its own thresholds.
    gc.set_threshold(0)
    from policyql.cli.main import run

    run()


if __name__ == "__main__":
    start()
