"""Random commands for the oracle property test. Every module here that defines a `family` takes part."""
