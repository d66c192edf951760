"""A source that changes one object and yields it again."""

import itertools
from types import SimpleNamespace

import pytest

from rp_connect.pipeline import IterableSource, SourceError
from tests.pipeline.helpers import collect


class Row:
    def update(self, n):
        self.n = n


def reusing(count, row):
    for n in range(count):
        row.update(n=n)
        yield row


async def as_async(records):
    for record in records:
        yield record


@pytest.fixture(
    params=[
        IterableSource,
        lambda records: IterableSource(records, threaded=False),
        lambda records: IterableSource(as_async(records)),
        lambda records: SimpleNamespace(read=lambda ctx: records),
        lambda records: SimpleNamespace(read=lambda ctx: as_async(records)),
    ],
    ids=["thread", "in place", "async", "own", "own async"],
)
def source(request):
    return request.param


def test_a_changed_object_that_comes_again_is_refused(source):
    for records in (reusing(2, {}), itertools.chain(["title"], reusing(100, {})), reusing(100, Row())):
        with pytest.raises(SourceError, match=r"is the same (dict|Row) as the one before it, changed"):
            collect(source(records))


@pytest.mark.parametrize("count", [0, 15, 16, 17, 100])
def test_copies_and_an_unchanged_object_pass_as_they_are(source, count):
    assert collect(source(map(dict, reusing(count, {})))) == [{"n": n} for n in range(count)]
    constant = {"n": 1}
    assert [id(record) for record in collect(source(itertools.repeat(constant, count)))] == [id(constant)] * count
