"""What can stand among a stage's results besides records."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from typing import Any, NamedTuple

Records = list[Any]


class Failure(NamedTuple):
    """Stands among the results of `process_list` for a record that failed."""

    record: Any
    error: Exception


class Rest(NamedTuple):
    """Stands last among results for more of them, which are too many to hold and are made as they are read.

    An exception that `lists` raises is a failure on `record`.
    """

    record: Any
    lists: Iterator[Records] | AsyncIterator[Records]


async def unfolded(results: Records | Rest) -> AsyncGenerator[Records, None]:
    """Yield the results in lists that have no `Rest`."""
    if not isinstance(results, Rest):
        if not results or type(results[-1]) is not Rest:
            yield results
            return
        yield results[:-1]
    record, lists = results if isinstance(results, Rest) else results[-1]
    try:
        while (more := next(lists, None) if isinstance(lists, Iterator) else await anext(lists, None)) is not None:
            async with aclosing(unfolded(more)) as inner:
                async for each in inner:
                    yield each
    except Exception as error:
        yield [Failure(record, error)]


def or_raise(results: Records) -> Records:
    """Return the results, or raise the error of the first `Failure` among them."""
    for result in results:
        if type(result) is Failure:
            raise result.error
    return results


async def whole(results: Records | Rest) -> Records:
    """Return all that one record became, or raise its error."""
    if not isinstance(results, Rest):
        return results
    async with aclosing(unfolded(results)) as lists:
        return [result async for more in lists for result in or_raise(more)]
