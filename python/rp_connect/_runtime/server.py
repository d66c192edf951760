"""Answers Go's requests: ``(operation, worker id, *arguments)``. A reply that is a str is the text of a failure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rp_connect._runtime import errors, host, interpreter, isolation, lazy_logging, loading, stdio
from rp_connect._runtime.frames import dumps, loads
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.worker import Worker

_workers: dict[int, Worker] = {}


def handle(frame: bytes) -> bytes:
    """Return the reply to a request. It never raises."""
    try:
        request = loads(frame)
        if request[0] == "run":  # Nearly every request, and in batches of one each step here counts.
            _, worker_id, items, metadata, flags = request
            return dumps(_workers[worker_id].run(items, metadata, flags))  # type: ignore[attr-defined]
        operation, worker_id, *arguments = request
        if operation == "load":
            _workers[worker_id] = make_worker(worker_id, Spec(arguments.pop()))
        elif not worker_id:
            return dumps(interpreter.OPERATIONS[operation](*arguments))
        worker = _workers.pop(worker_id, None) if operation == "close" else _workers[worker_id]
        if worker is None:
            return dumps(None)
        worker.host.enter()
        if operation == "serve":
            from rp_connect._runtime.async_runner import AsyncRunner

            AsyncRunner(worker).serve(*arguments)  # type: ignore[arg-type]
            return dumps(None)
        return dumps(getattr(worker, operation)(*arguments))
    except BaseException as error:
        if isolation.is_fork:
            isolation.end_fork(error)
        text = errors.describe(error)
        if not isinstance(error, errors.StartError | SyntaxError) and (found := host.find()):
            found.log("error", errors.format_traceback(error))
        return dumps(text)
    finally:
        if isolation.is_fork:
            isolation.end_fork()


def make_worker(worker_id: int, spec: Spec) -> Worker:
    """Compile a component's code, running none of it."""
    if spec.kind == "input":
        from rp_connect._runtime.reader import Reader

        return Reader(worker_id, spec)
    from rp_connect._runtime.runner import Runner

    return Runner(worker_id, spec)


def lint(fields: dict[str, Any]) -> str | None:
    spec = Spec(fields)
    make_worker(0, spec)
    loading.check_syntax(spec.function, spec.folders)
    return None


def start(settings: dict[str, Any], host_function: Callable[[bytes], bytes] | None) -> Callable[[bytes], bytes]:
    """Connect this interpreter to its host. In a child process, also serve until the host has no more use for it."""
    interpreter.OPERATIONS["lint"] = lint
    # Freeing one large block tells glibc to keep blocks up to that size. Else each frame would fault its pages in anew.
    bytes(16 << 20)
    stdio.install()
    lazy_logging.install()
    if host_function is None:
        from rp_connect._runtime import child

        child.serve(handle)
    else:
        host.connect(lambda frame, wait: host_function(frame))
        isolation.claim = lambda package: bool(host.Host(0).ask("claim", package, settings["interpreter"]))
    return handle
