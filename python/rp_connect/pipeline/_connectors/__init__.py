"""The sources and sinks of everything but files, and the engine's components."""
