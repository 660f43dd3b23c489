"""Steps as blocks, and the `flow:` script that runs them."""
