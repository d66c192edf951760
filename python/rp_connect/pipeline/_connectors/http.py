"""The HTTP source and sink."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from rp_connect.pipeline._connectors.batching import BatchingSink
from rp_connect.pipeline._context import PipelineContext
from rp_connect.pipeline._errors import ConfigurationError, DataflowError, SinkError, SourceError, describe
from rp_connect.pipeline._feed import Feed, lists_from_blocking
from rp_connect.pipeline._files.text import decode_blocks
from rp_connect.pipeline._parts import BaseSource, Records, Run

if TYPE_CHECKING:
    import httpx


class _Endpoint:
    def __init__(self, method: str, url: str, headers: Mapping[str, str] | None, timeout: float) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ConfigurationError("url must start with http:// or https:// and name a host")
        self.method = method.upper()
        self.url = url
        self.headers = dict(headers or {})
        self.timeout = timeout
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


class HTTPSource(_Endpoint, BaseSource):
    """The JSON of one request, streamed: a list's items, JSON Lines, or a single value."""

    def __init__(
        self,
        url: str,
        method: str = "GET",
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        timeout: float = 30.0,
    ) -> None:
        super().__init__(method, url, headers, timeout)
        self.params = dict(params or {})

    def read_lists(self, ctx: PipelineContext, feed: Feed) -> AsyncGenerator[Records, None]:
        return lists_from_blocking(self._fetch(ctx), feed)

    def _fetch(self, ctx: PipelineContext) -> Iterator[Records]:
        import httpx

        from rp_connect.pipeline._files.json_reader import JSONReader

        url = httpx.URL(self.url).copy_merge_params(self.params) if self.params else httpx.URL(self.url)

        def keep_headers_at_home(request: httpx.Request) -> None:
            # httpx drops only Authorization on a redirect to another server, but any header may hold a key.
            upgraded = request.url.scheme == "https" and request.url.port is url.port is None
            if request.url.netloc != url.netloc or (request.url.scheme != url.scheme and not upgraded):
                for name in self.headers:
                    if name.lower() not in ("accept", "host", "user-agent"):
                        request.headers.pop(name, None)

        with (
            self._raising(SourceError),
            httpx.Client(timeout=self.timeout, event_hooks={"request": [keep_headers_at_home]}) as client,
            client.stream(self.method, url, headers=self.headers, follow_redirects=True) as response,
        ):
            response.raise_for_status()
            blocks = decode_blocks(response.iter_bytes(), response.charset_encoding, self._shown)
            yield from JSONReader(blocks, self._shown, ctx.logger)


class HTTPSink(_Endpoint, BatchingSink):
    """POSTs JSON: each record bare if `batch_size` is 1, and otherwise lists. Any status but 2xx is an error."""

    def __init__(
        self, url: str, headers: Mapping[str, str] | None = None, batch_size: int = 1, timeout: float = 30.0
    ) -> None:
        _Endpoint.__init__(self, "POST", url, headers, timeout)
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
                (await client.post(self.url, content=body)).raise_for_status()
