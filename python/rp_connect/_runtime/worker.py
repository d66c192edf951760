"""What the workers of all three components share: start, close, and an event loop for code that awaits."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from rp_connect._runtime import host, loading, redaction, serializers, stdio, values
from rp_connect._runtime.errors import Reporter
from rp_connect._runtime.namespace import Namespace
from rp_connect._runtime.spec import Spec

if TYPE_CHECKING:
    import asyncio


async def call_and_await(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call code that may or may not be async, from the event loop."""
    result = function(*arguments)
    return await result if isinstance(result, Awaitable) else result


class Worker:
    """One worker of one component. Go calls `load`, `open`, the methods for its kind, and `close`."""

    def __init__(self, worker_id: int, spec: Spec) -> None:
        self.spec = spec
        self.host = host.Host(worker_id, prints_to_stdout=spec.kind == "output")
        redaction.add(spec.secrets)
        self.report = Reporter(self.host)
        self.is_async = False
        self.namespace = Namespace(worker_id, spec)
        self._close_code = self.namespace.compile("close")
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_open = False

    def load(self) -> bool:
        """Find the code, and return whether it must be served from an event loop."""
        host.open_hosts.append(self.host)
        loading.add_to_path(self.spec.folders)
        values.heed_moved_keys(self.spec.script + self.spec.init)
        return False

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        """This worker's event loop, which lasts, so that what `init` opens on it keeps working."""
        if self._loop is None:
            import asyncio

            self._loop = asyncio.new_event_loop()
        return self._loop

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call the user's code, and wait for it if it awaits. Async code finds the loop running."""
        if self.is_async:
            return self.loop.run_until_complete(call_and_await(function, *arguments))
        result = function(*arguments)
        return self.loop.run_until_complete(result) if isinstance(result, Awaitable) else result

    def reply(self, outcomes: Any) -> Any:
        """Make outcomes ready for a frame."""
        return serializers.with_handles(outcomes) if self.spec.serializer == "none" else outcomes

    def run_close_code(self, close_object: Callable[[], Any] | None, call: Callable[..., Any]) -> str | None:
        """Run a class's `close()` and the `close` field, and return the text of the first failure."""
        failures = []
        for step in (close_object, lambda: self.namespace.run(self._close_code)) if self._is_open else ():
            try:
                if callable(step):
                    call(step)
            except BaseException as error:
                failures.append(self.report.always(error))
        return f"close failed: {failures[0]}" if failures else None

    def release(self) -> None:
        """Free all that the worker holds."""
        self.report.summarise()
        if self._loop is not None and not self._loop.is_running():
            self._close_loop(self._loop)
        self.namespace.release()
        stdio.flush()
        if self.host in host.open_hosts:
            host.open_hosts.remove(self.host)

    @staticmethod
    def _close_loop(loop: asyncio.AbstractEventLoop) -> None:
        import asyncio

        async def cancel_the_rest() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.wait([*others, asyncio.ensure_future(loop.shutdown_asyncgens())], timeout=1)

        loop.run_until_complete(cancel_the_rest())
        loop.close()
