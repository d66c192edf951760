"""What runs inside a worker. The binary embeds this source, so it may rely on the standard library alone."""
