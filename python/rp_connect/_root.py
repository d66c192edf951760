"""The result that a script builds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


class Root:
    """A document whose levels appear as they are assigned: ``root.a.b = 1`` or ``root["a"]["b"] = 1``.

    Reading a missing key gives an empty level, which joins the document only when something is put in it.
    """

    # The keys live in __dict__, so only a missing one runs Python code.
    __slots__ = ("__dict__", "_rp_emptied", "_rp_home")

    def __getattr__(self, key: str) -> Any:
        if key.startswith(("__", "_rp_")):
            raise AttributeError(key)
        return self[key]

    def __getitem__(self, key: Any) -> Any:
        try:
            return self.__dict__[key]
        except KeyError:
            level = _Unattached()
            object.__setattr__(level, "_rp_home", (self, key))
            return level

    def __setitem__(self, key: Any, value: Any) -> None:
        self.__dict__[key] = value

    def __delitem__(self, key: Any) -> None:
        del self.__dict__[key]
        object.__setattr__(self, "_rp_emptied", True)

    def __contains__(self, key: object) -> bool:
        return key in self.__dict__

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__dict__)

    def __len__(self) -> int:
        return len(self.__dict__)

    def __eq__(self, other: object) -> bool:
        return self.__dict__ == (other.__dict__ if isinstance(other, Root) else other)

    def __or__(self, other: Any) -> dict[Any, Any]:
        return {**self.__dict__, **other}

    def __ror__(self, other: Any) -> dict[Any, Any]:
        return {**other, **self.__dict__}

    def __repr__(self) -> str:
        return f"Root({Root.to_dict(self)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Root, (), self.__dict__

    def to_dict(self) -> dict[Any, Any]:
        """Return the document as plain dicts."""
        return {key: without_roots(value) for key, value in self.__dict__.items()}

    def clear(self) -> None:
        """Remove every key, so that the result is ``{}``."""
        self.__dict__.clear()
        object.__setattr__(self, "_rp_emptied", True)

    TYPE_CHECKING = False
    if TYPE_CHECKING:

        def __setattr__(self, key: str, value: Any) -> None: ...

    del TYPE_CHECKING


class _Unattached(Root):
    """A level that was read but not yet written. Its first key attaches it, and it becomes a plain Root."""

    __slots__ = ()

    def __setitem__(self, key: Any, value: Any) -> None:
        hash(key)  # A store that fails must attach nothing.
        parent, name = self._rp_home
        object.__setattr__(self, "__class__", Root)
        del self._rp_home
        if name in parent:  # The level was made by another route since this was read.
            level = parent[name]
            self.__dict__ = level.__dict__ if isinstance(level, Root) else level
        else:
            parent[name] = self
        self.__dict__[key] = value

    def __setattr__(self, key: str, value: Any) -> None:
        self[key] = value

    def _lacks_value(self, other: Any) -> Any:
        raise KeyError(self._rp_home[1])

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = _lacks_value
    __iand__ = __ixor__ = __ilshift__ = __irshift__ = __imatmul__ = _lacks_value
    del _lacks_value

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """``root.items`` is a key, and yet ``root.items()`` can only mean a dict's method."""
        parent, name = self._rp_home
        if name in ("get", "keys", "values", "items"):
            return getattr(parent.__dict__, name)(*args, **kwargs)
        if name not in ("update", "setdefault", "pop"):
            raise TypeError(f"{name!r} is a missing key of a Root, not a method: assign a list or a dict there first")
        changed = dict(parent.__dict__)
        result = getattr(changed, name)(*args, **kwargs)
        for key in parent.__dict__.keys() - changed.keys():
            del parent[key]
        for key, value in changed.items():
            parent[key] = value
        return result


_Unattached.__name__ = "Root"  # As errors should call it.


def is_untouched(root: Root) -> bool:
    """Whether nothing was ever put in a Root, or taken out."""
    return not root.__dict__ and not hasattr(root, "_rp_emptied")


def without_roots(value: Any) -> Any:
    """Return the value with each Root in it replaced by a dict."""
    if isinstance(value, Root):
        return Root.to_dict(value)
    if type(value) is dict:
        return {key: without_roots(item) for key, item in value.items()}
    if type(value) is list:
        return [without_roots(item) for item in value]
    return value
