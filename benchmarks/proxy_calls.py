"""The programs that the proxy's row times: `python -m benchmarks.proxy_calls PROGRAM ADDRESS TOPIC FILE`.

Each prints how many calls did their work.
"""

import sys
import uuid
from pathlib import Path

from rp_connect.proxy import Client
from rp_connect.proxy.kafkapixy_pb2 import AckRq, ConsRs


def fill(client: Client, topic: str, lines: list[bytes]) -> int:
    for line in lines:
        client.produce(topic, line[:16], line, async_mode=True)
    return len(lines)


def consume(client: Client, topic: str, lines: list[bytes]) -> int:
    """Join a new group, and read and acknowledge every line. One that comes twice, or altered, raises."""
    unread = set(lines)

    def handle(message: ConsRs) -> None:
        unread.remove(message.message)
        if not unread:
            client.stop()

    client.consume(uuid.uuid4().hex, topic, handle)
    return len(lines) - len(unread)


def empty(client: Client, _topic: str, lines: list[bytes]) -> int:
    """The least that a call can be: no bytes either way, and nothing to do."""
    call, request = client.stub.Ack, AckRq()
    for _ in lines:
        call(request)
    return len(lines)


if __name__ == "__main__":
    program, address, topic, path = sys.argv[1:]
    with Client(address) as connected:
        programs = {"fill": fill, "consume": consume, "empty": empty}
        print(programs[program](connected, topic, Path(path).read_bytes().splitlines()))
