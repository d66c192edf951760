"""Answers Go's requests: ``(operation, worker id, *arguments)``. A reply that is a str is the text of a failure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rp_connect._runtime import errors, host, interpreter, isolation, lazy_logging, loading, stdio
from rp_connect._runtime.frames import Item, dumps, loads
from rp_connect._runtime.handler import KEEP, Outcome
from rp_connect._runtime.spec import Spec
from rp_connect._runtime.worker import Worker

# A chain's reply holds every step's result, so more than this goes a step at a time.
_MAX_CHAINED_BYTES = 1 << 18

_workers: dict[int, Any] = {}


def handle(frame: bytes | memoryview) -> bytes:
    """Return the reply to a request. It never raises."""
    try:
        request = loads(frame)
        del frame  # It may be a view of Go's memory, which no traceback must keep.
        if request[0] == "run":  # Nearly every request, and in batches of one each step here counts.
            outcomes = _workers[request[1]].run(request[2], request[3], request[4])
            if len(request) > 5:
                _run_followers(request[5:], request[2], outcomes)
            del request  # Large messages need not be held while the reply is made.
            return dumps(outcomes)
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

            AsyncRunner(worker).serve(*arguments)
            return dumps(None)
        return dumps(getattr(worker, operation)(*arguments))
    except BaseException as error:
        return dumps(_report(error))
    finally:
        if isolation.is_fork:
            isolation.end_fork()


def _report(error: BaseException) -> str:
    """Return the text of an exception that fails a whole request."""
    if isolation.is_fork:
        isolation.end_fork(error)
    if not isinstance(error, errors.StartError | SyntaxError) and (found := host.find()):
        found.log("error", errors.format_traceback(error))
    return errors.describe(error)


def _run_followers(worker_ids: tuple[int, ...], items: list[Item], outcomes: list[Outcome]) -> None:
    """Add the outcomes of the next processors, each on the messages that the one before leaves."""
    latest = outcomes
    for worker_id in worker_ids:
        items = _left_by(latest, items)
        if not items or sum(map(len, items)) > _MAX_CHAINED_BYTES or isolation.is_fork:
            return
        try:
            latest = _workers[worker_id].run(items, None, None)
        except BaseException as error:  # The steps before it must keep their results.
            latest = [_report(error)] * len(items)
        outcomes += latest


def _left_by(outcomes: list[Outcome], items: list[Item]) -> list[bytes]:
    """Return the contents that outcomes leave, or none at all if one fails, fans out or is other than bytes."""
    contents = []
    for index, content in enumerate(outcomes):
        if content is None:
            continue
        if type(content) is tuple and len(content) > 1:
            content = content[0]
        if content is KEEP:
            content = items[index]
        if type(content) is not bytes:
            return []
        contents.append(content)
    return contents


def make_worker(worker_id: int, spec: Spec) -> Worker:
    """Compile a component's code, running none of it."""
    if spec.kind == "input":
        from rp_connect._runtime.reader import Reader

        return Reader(worker_id, spec)
    if spec.kind == "output":
        from rp_connect._runtime.output_runner import OutputRunner

        return OutputRunner(worker_id, spec)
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
    bytes(31 << 20)
    stdio.install()
    lazy_logging.install()
    if host_function is None:
        from rp_connect._runtime import child

        child.serve(handle)
    else:
        host.connect(lambda frame, wait: host_function(frame))
        isolation.claim = lambda package: bool(host.Host(0).ask("claim", package, settings["interpreter"]))
    return handle
