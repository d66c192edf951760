"""The page of parts is true to the package."""

import inspect
import re

import rp_connect.pipeline
from tests.manual import read

REFERENCE = read("docs/pipeline-parts.md")


def test_the_reference_has_every_name_and_true_signatures():
    assert [name for name in rp_connect.pipeline.__all__ if not re.search(rf"`@?{name}\b", REFERENCE)] == []
    signatures = re.findall(r"`([A-Z]\w+)\((.*?)\)`", REFERENCE)
    assert len(signatures) > 40
    for name, arguments in signatures:
        shown = inspect.signature(eval(f"lambda {arguments}: None")).parameters
        real = inspect.signature(getattr(rp_connect.pipeline, name)).parameters
        # The page gives every stage's `name` in a column of its own.
        real = {key: parameter for key, parameter in real.items() if key != "name" or key in shown}
        assert [(key, p.default) for key, p in shown.items()] == [(key, p.default) for key, p in real.items()], name
