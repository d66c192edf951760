"""The runner: it reads lists of records from the source, and pushes them through steps to the sinks."""
