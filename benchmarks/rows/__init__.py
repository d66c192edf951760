"""A module for each area. Every one here is found by its list `ROWS`; see benchmarks/harness.py."""
