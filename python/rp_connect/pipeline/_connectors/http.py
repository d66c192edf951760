"""The HTTP source and sink."""

import asyncio
import itertools
import logging
import threading
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, closing, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rp_connect.pipeline._connectors.batching import BatchingSink
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import (
    ConfigurationError,
    DataflowError,
    SinkError,
    SourceError,
    describe,
    list_fields,
    require_at_least,
)
from rp_connect.pipeline._feed import Feed, lists_from_blocking
from rp_connect.pipeline._parts import BaseSource, Records, Run

if TYPE_CHECKING:
    import httpx

logger = logging.getLogger("rp_connect.pipeline")

_MAX_RETRIES = 10
_MAX_REDIRECTS = 20
_MAX_VALUE_BYTES = 256 << 20
# A sink reads this much of an answer, so that its connection can be used again.
_DRAINED_BYTES = 1 << 20


class _Endpoint:
    def __init__(
        self, method: str, url: str, headers: Mapping[str, str] | None, timeout: float, max_wait: float
    ) -> None:
        require_at_least(0, max_wait=max_wait)
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigurationError("url must start with http:// or https:// and name a host")
        self.method = method.upper()
        self.url = url
        self.headers = dict(headers or {})
        self.timeout = timeout
        self.max_wait = max_wait
        # Passwords and tokens live in the parts left out.
        self._shown = f"{self.method} {parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @contextmanager
    def _raising(self, kind: type[DataflowError]) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            message = f"{self._shown} answered HTTP {status} {error.response.reason_phrase}"
            raise kind(message, {"status": status}) from None
        except httpx.TimeoutException as error:
            raise kind(f"{self._shown} timed out after {self.timeout:g} s") from error
        except httpx.LocalProtocolError:
            raise kind(f"{self._shown} failed: a header holds a line break or another forbidden character") from None
        except httpx.HTTPError as error:
            raise kind(f"{self._shown} failed: {describe(error)}") from error

    def _wait(self, response: "httpx.Response", waits: list[float], kind: type[DataflowError]) -> float | None:
        """Return the seconds before the request is to be sent again, and add them to `waits`; or `None`."""
        from rp_connect.pipeline._connectors.http_response import retry_after

        if (seconds := retry_after(response)) is None:
            return None
        answer = f"{self._shown} answered HTTP {response.status_code} {response.reason_phrase}"
        details = {"status": response.status_code, "retry_after": seconds}
        if len(waits) == _MAX_RETRIES:
            raise kind(f"{answer}, also after {_MAX_RETRIES} retries", details)
        waits.append(seconds)
        if sum(waits) > self.max_wait:
            cause = f"asks for waits of {sum(waits):g} s in all, which is more than max_wait={self.max_wait:g}"
            raise kind(f"{answer}, and {cause}", details)
        logger.warning("%s, and is asked again in %g s", answer, seconds)
        return seconds


class HTTPSource(_Endpoint, BaseSource):
    """The JSON of a request, streamed: a list's items, JSON Lines, or a single value.

    `Link: rel="next"` is followed on the same server. `records_key` is the key, or the path of keys, of the list of
    records in each answer. A busy server's `Retry-After` is obeyed, for up to `max_wait` seconds for each request.
    """

    def __init__(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        timeout: float = 30.0,
        *,
        records_key: str | Sequence[str] | None = None,
        max_wait: float = 300.0,
    ) -> None:
        super().__init__(method, url, headers, timeout, max_wait)
        self.params = dict(params or {})
        self.records_key = records_key
        self._path = [] if records_key is None else [records_key] if isinstance(records_key, str) else records_key
        if not isinstance(self._path, list | tuple) or not all(isinstance(key, str) for key in self._path):
            raise ConfigurationError(f"records_key must be a key or a list of keys, got {records_key!r}")

    async def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        ended = threading.Event()
        try:
            async with aclosing(lists_from_blocking(self._pages(ctx, ended), feed)) as lists:
                async for records in lists:
                    yield records
        finally:
            ended.set()

    def _pages(self, ctx: PipelineContext, ended: threading.Event) -> Iterator[Records]:
        import httpx

        from rp_connect.pipeline._connectors.http_response import next_link

        url = home = httpx.URL(self.url).copy_merge_params(self.params) if self.params else httpx.URL(self.url)
        headers = httpx.Headers(self.headers)
        if headers.get("Accept-Encoding") != "identity":
            headers["Accept-Encoding"] = "gzip"

        def keep_headers_at_home(request: httpx.Request) -> None:
            # httpx drops only Authorization on a redirect to another server, but any header may hold a key.
            if not _is_same_server(home, request.url):
                for name in self.headers:
                    if name.lower() not in ("accept", "accept-encoding", "host", "user-agent"):
                        request.headers.pop(name, None)

        seen: set[tuple[bytes, bytes]] = set()
        with (
            self._raising(SourceError),
            httpx.Client(timeout=self.timeout, event_hooks={"request": [keep_headers_at_home]}) as client,
        ):
            for page in itertools.count(1):
                name = self._shown if page == 1 else f"{self._shown} (page {page})"
                response = self._answer(client, client.build_request(self.method, url, headers=headers), ended)
                if response is None:
                    return
                with closing(response):
                    response.raise_for_status()
                    # A link that is new may still redirect to a page that is not.
                    if _address(response.url) in seen:
                        raise SourceError(f"{name} was read before: the links to next pages form a loop")
                    seen.add(_address(response.url))
                    is_empty = True
                    for records in self._records(response, name, ctx):
                        is_empty = is_empty and not records
                        yield records
                if (link := next_link(response)) is None or ended.is_set():
                    return
                url = _next_page(link, response.url, home, name)
                if _address(url) in seen:
                    if is_empty and _address(url) == _address(response.url):  # Some servers mark the end like this.
                        return
                    raise SourceError(f"{name} links to a page that was read before: the links form a loop")

    def _answer(
        self, client: "httpx.Client", request: "httpx.Request", ended: threading.Event
    ) -> "httpx.Response | None":
        """Return the open response after any redirects and waits, or `None` if the run ends first."""
        waits: list[float] = []
        redirects = 0
        while True:
            # Left to follow redirects, httpx would read their bodies, however large.
            response = client.send(request, stream=True)
            if response.is_success:
                return response
            response.close()
            if response.next_request is not None:
                request, redirects = response.next_request, redirects + 1
                if redirects > _MAX_REDIRECTS:
                    raise SourceError(f"{self._shown} was redirected more than {_MAX_REDIRECTS} times")
            elif (seconds := self._wait(response, waits, SourceError)) is None:
                return response
            elif ended.wait(seconds):
                return None

    def _records(self, response: "httpx.Response", name: str, ctx: PipelineContext) -> Iterator[Records]:
        from rp_connect.pipeline._connectors.http_response import body_blocks, json_text
        from rp_connect.pipeline._files.json_reader import JSONReader

        unfinished = 0

        def limited(blocks: Iterable[bytes]) -> Iterator[bytes]:
            nonlocal unfinished
            for block in blocks:
                unfinished += len(block)
                if unfinished > _MAX_VALUE_BYTES:
                    raise SourceError(f"{name}: one value is longer than {_MAX_VALUE_BYTES >> 20} MiB")
                yield block

        text = json_text(limited(body_blocks(response, name)), response.charset_encoding, name)
        for values in JSONReader(text, name, ctx.logger):
            unfinished = 0
            yield [record for value in values for record in self._listed_in(value, name)] if self._path else values

    def _listed_in(self, value: Any, name: str) -> Records:
        for key in self._path:
            if not isinstance(value, dict):
                raise SourceError(f"{name}: records_key needs an object with {key!r}, got a {type(value).__name__}")
            if key not in value:
                raise SourceError(f"{name}: the answer has no {key!r} for records_key; it has {list_fields(value)}")
            value = value[key]
        if value is not None and not isinstance(value, list):
            raise SourceError(
                f"{name}: records_key {self.records_key!r} must hold a list, got a {type(value).__name__}"
            )
        return value or []


def _is_same_server(home: "httpx.URL", url: "httpx.URL") -> bool:
    upgraded = url.scheme == "https" and url.port is home.port is None
    return url.netloc == home.netloc and (url.scheme == home.scheme or upgraded)


def _address(url: "httpx.URL") -> tuple[bytes, bytes]:
    return url.netloc, url.raw_path


def _next_page(link: str, current: "httpx.URL", home: "httpx.URL", name: str) -> "httpx.URL":
    import httpx

    try:
        url = current.join(link)
    except (httpx.InvalidURL, ValueError) as error:
        raise SourceError(f"{name}: the link to the next page is not a URL: {error}") from None
    if _is_same_server(home, url):
        return url.copy_with(username=home.username, password=home.password) if home.userinfo else url
    if _is_same_server(current, url):  # A redirect led here, and the headers stay behind.
        return url
    raise SourceError(f"{name} links to a next page on another server, {url.scheme}://{url.netloc.decode()}")


class HTTPSink(_Endpoint, BatchingSink):
    """POSTs JSON: each record bare if `batch_size` is 1, and otherwise lists. Any status but 2xx is an error.

    A busy server's `Retry-After` is obeyed, for up to `max_wait` seconds for each request.
    """

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        batch_size: int = 1,
        timeout: float = 30.0,
        *,
        max_wait: float = 300.0,
    ) -> None:
        _Endpoint.__init__(self, "POST", url, headers, timeout, max_wait)
        BatchingSink.__init__(self, batch_size)
        self._client: httpx.AsyncClient | None = None

    async def open_part(self, run: Run) -> None:
        self._client = await run.cleanup.enter_async_context(self._new_client())

    async def close_part(self, failed: bool) -> None:
        self._client = None
        await super().close_part(failed)

    def _new_client(self) -> "httpx.AsyncClient":
        import httpx

        headers = httpx.Headers({"Content-Type": "application/json"})
        headers.update(self.headers)
        return httpx.AsyncClient(headers=headers, timeout=self.timeout)

    def _prepare(self, records: Records) -> Records:
        from rp_connect.pipeline._json import to_json

        return list(map(to_json, records))

    async def _send(self, batch: Records) -> None:
        body = batch[0] if self.batch_size == 1 else b"[%b]" % b",".join(batch)
        with self._raising(SinkError):
            async with AsyncExitStack() as alone:
                client = self._client or await alone.enter_async_context(self._new_client())
                waits: list[float] = []
                while (seconds := self._wait(response := await self._post(client, body), waits, SinkError)) is not None:
                    await asyncio.sleep(seconds)
                response.raise_for_status()

    async def _post(self, client: "httpx.AsyncClient", body: bytes) -> "httpx.Response":
        async with client.stream("POST", self.url, content=body) as response:
            async for _ in response.aiter_raw():
                if response.num_bytes_downloaded > _DRAINED_BYTES:
                    break
        return response
