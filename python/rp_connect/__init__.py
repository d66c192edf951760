"""Real Python in Redpanda Connect pipelines."""
