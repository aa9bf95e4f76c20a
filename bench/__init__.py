"""Suanpan beside Redis and Valkey: see docs/benchmarks.md."""
