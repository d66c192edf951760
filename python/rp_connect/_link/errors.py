"""What the link raises."""


class LinkError(Exception):
    """The engine could not do what was asked."""


class ConfigError(LinkError, ValueError):
    """A config failed the lint, or its component could not be built."""


class ConnectError(LinkError, ConnectionError):
    """A component did not make its first connection in time. The text has its last error."""


class EngineExited(LinkError):
    """The child process is gone, or the link was closed."""


class WriteError(LinkError):
    """Some messages of a write were refused, and the others delivered. `failures` maps their indexes to the causes."""

    def __init__(self, message: str, failures: dict[int, str] | None = None) -> None:
        super().__init__(message)
        self.failures = failures or {}


class EndOfInput(Exception):
    """The input has nothing more to give. It is no `LinkError`, for nothing went wrong."""
