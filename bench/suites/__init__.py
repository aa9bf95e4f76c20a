"""One module for each group of targets. Each has a `run(harness)`."""
