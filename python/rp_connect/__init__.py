"""Real Python in Redpanda Connect pipelines."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rp_connect._message import Message
    from rp_connect._resources import cache, metrics
    from rp_connect._root import Root

__all__ = ["Message", "Root", "cache", "metrics"]

_HOMES = {"Message": "_message", "Root": "_root", "cache": "_resources", "metrics": "_resources"}

if not TYPE_CHECKING:
    # Names load on first use, because the console script imports this package on its way to the binary.
    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(__import__(f"{__name__}.{_HOMES[name]}", fromlist=[name]), name)
        return value
