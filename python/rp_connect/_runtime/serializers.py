"""The three ways in which a result becomes a message's content."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

from rp_connect._root import Root, without_roots
from rp_connect._runtime.frames import live_objects
from rp_connect._runtime.namespace import MODULE_PREFIX
from rp_connect._runtime.snapshot import snapshot
from rp_connect._runtime.values import encode_json, to_content

_EXACT_IN_JSON = frozenset({str, bool, type(None)})
_MAX_DEPTH = 200
_handles = itertools.count(1)

as_json = to_content


def as_pickle(value: Any) -> bytes:
    import pickle

    if isinstance(value, Root):
        value = without_roots(value)
    try:
        content = pickle.dumps(value)
        if MODULE_PREFIX.encode() not in content:
            return content
    except (pickle.PicklingError, AttributeError):
        pass
    # It refers to a class or a function that no reader could import, so that must travel too.
    import cloudpickle

    for name, module in list(sys.modules.items()):
        if name.startswith(MODULE_PREFIX):
            cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(value))


class Held:
    """A live object on its way to Go. It gets a handle only in a reply, so one that is discarded cannot leak."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def as_live(value: Any) -> Any:
    if isinstance(value, Root):
        value = without_roots(value)
    if type(value) is bytes:
        return ((..., "bytes", value),)
    return encode_json(value) if _survives_json(value, _MAX_DEPTH) else Held(snapshot(value))


def _survives_json(value: Any, depth: int) -> bool:
    cls = type(value)
    if cls is dict:
        return depth > 0 and all(type(key) is str and _survives_json(item, depth - 1) for key, item in value.items())
    if cls is list:
        return depth > 0 and all(_survives_json(item, depth - 1) for item in value)
    if cls is float:
        return math.isfinite(value)
    return value.bit_length() < 1024 if cls is int else cls in _EXACT_IN_JSON


def with_handles(outcome: Any) -> Any:
    """Return outcomes with a handle in place of each live object, which Go must then release."""
    if type(outcome) is Held:
        handle = next(_handles)
        live_objects[handle] = outcome.value
        return ((..., "live", handle),)
    if type(outcome) is list:
        return [with_handles(each) for each in outcome]
    if type(outcome) is tuple:
        return (with_handles(outcome[0]), *outcome[1:])
    return outcome


BY_NAME: dict[str, Callable[[Any], Any]] = {"bloblang": as_json, "pickle": as_pickle, "none": as_live}
