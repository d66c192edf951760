"""Scripts that await. A barrier opens only if enough messages are in flight at once, so nothing here is timed."""

import asyncio
import threading

import pytest

from rp_connect import Message
from tests.script_fixtures import values

COUNTING = "import asyncio\nnow = most = 0"


@pytest.fixture
def patient_server():
    """The port of a server that answers a line only once 50 clients are waiting."""
    loop, barrier = asyncio.new_event_loop(), asyncio.Barrier(50)

    async def answer(reader, writer):
        line = await reader.readline()
        await barrier.wait()
        writer.write(line.upper())
        writer.close()

    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield server.sockets[0].getsockname()[1]
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    server.close()
    loop.close()


def test_a_thousand_calls_overlap_keep_their_order_and_see_their_own_message(run_script, patient_server):
    script = """
        import asyncio, random
        reader, writer = await asyncio.open_connection("127.0.0.1", args["port"])
        writer.write(content() + b"\\n")
        answer = await reader.readline()
        writer.close()
        await asyncio.sleep(random.random() / 100)
        meta["twice"] = meta["n"] * 2
        root = content() + b" " + answer.strip()
    """
    messages = [Message(f"call {n}", {"n": n}) for n in range(1000)]
    assert run_script(script, *messages, args={"port": patient_server}) == [
        Message(f"call {n} CALL {n}", {"n": n, "twice": n * 2}) for n in range(1000)
    ]


@pytest.mark.parametrize(("fields", "limit"), [({}, 64), ({"concurrency": 5}, 5), ({"concurrency": 1}, 1)])
def test_concurrency_bounds_the_messages_in_flight(run_script, fields, limit):
    script = "now += 1; most = max(most, now)\nawait asyncio.sleep(0.001)\nnow -= 1; root = most"
    assert max(values(run_script(script, *range(200), init=COUNTING, **fields))) == limit


def test_small_batches_behind_a_busy_worker_run_together(run_lines):
    fields = {"init": "import asyncio\nbarrier = asyncio.Barrier(8)", "script": "await barrier.wait()"}
    config = {"input": {"stdin": {}}, "pipeline": {"threads": 8, "processors": [{"python": fields}]}}
    result = run_lines(None, "".join(f"{n}\n" for n in range(8)), config=config)
    assert sorted(result.stdout.split()) == list("01234567")


def test_init_and_close_may_await_on_the_scripts_loop(run_lines):
    fields = {
        "init": "import asyncio\nawait asyncio.sleep(0)\nloop = asyncio.get_running_loop()",
        "script": "await asyncio.sleep(0)\nroot = loop is asyncio.get_running_loop()",
        "close": "await asyncio.sleep(0)\nprint('same loop', loop is asyncio.get_running_loop())",
    }
    result = run_lines(fields)
    assert result.stdout == "true\n"
    assert "same loop True" in result.stderr


def test_async_for_and_yield_work_together(run_script):
    init = "async def pages(count):\n  for page in range(count):\n    yield page"
    assert values(run_script("async for page in pages(this):\n  yield [this, page]", 2, 1, init=init)) == [
        [2, 0],
        [2, 1],
        [1, 0],
    ]


def test_a_timeout_flags_only_the_message_that_waits_too_long(run_script):
    slow, quick = run_script("import asyncio\nawait asyncio.sleep(this)", 3600, 0, timeout="1s")
    assert slow.error.startswith("TimeoutError")
    assert "script line 2" in slow.error
    assert quick == Message(0)
