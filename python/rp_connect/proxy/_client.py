import inspect
import ipaddress
import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Self

import grpc

from rp_connect.proxy.kafkapixy_pb2 import AckRq, ConsNAckRq, ConsRs, ProdRq, ProdRs, RecordHeader
from rp_connect.proxy.kafkapixy_pb2_grpc import KafkaPixyStub

_log = logging.getLogger("rp_connect.proxy")

_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),  # A message over gRPC's 4 MiB would be offered for ever.
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.keepalive_time_ms", 30_000),  # Ends a long poll whose proxy has vanished.
]
_HOPELESS = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNIMPLEMENTED,
}
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.1, 5.0
_LAST_ACK_TIMEOUT = 5


class Client:
    """A connection to one proxy, which threads may share.

    `credentials`, from `grpc.ssl_channel_credentials`, turn TLS on. Without them a `token` is sent only to
    loopback, unless `insecure` is true. For the other calls, use `client.stub.Call(request, metadata=client.metadata)`.
    """

    def __init__(
        self,
        address: str = "127.0.0.1:19091",
        *,
        cluster: str = "",
        token: str | None = None,
        credentials: grpc.ChannelCredentials | None = None,
        insecure: bool = False,
    ) -> None:
        if credentials is not None:
            self._channel = grpc.secure_channel(address, credentials, _CHANNEL_OPTIONS)
        elif token and not insecure and not _is_loopback(address):
            raise ValueError(f"the token would travel to {address} in clear: pass credentials=, or insecure=True")
        else:
            self._channel = grpc.insecure_channel(address, _CHANNEL_OPTIONS)
        self.stub = KafkaPixyStub(self._channel)  # type: ignore[no-untyped-call]
        self.metadata = (("authorization", f"Bearer {token}"),) if token else None
        self._cluster = cluster
        self._stopping = False  # Not an Event, whose lock makes it unsafe in a signal handler.
        self._consuming: set[int] = set()
        self._loop_ended = threading.Condition()

    def produce(
        self,
        topic: str,
        key: str | bytes | None,
        value: str | bytes,
        *,
        headers: Mapping[str, str | bytes] | Iterable[tuple[str, str | bytes]] = (),
        async_mode: bool = False,
        timeout: float | None = 60,
    ) -> ProdRs:
        """Write one record and return its `partition` and `offset`, or raise `grpc.RpcError`.

        Text is written as UTF-8. `async_mode` returns -1 for both as soon as the proxy has queued the record.
        """
        request = ProdRq(
            cluster=self._cluster,
            topic=topic,
            key_value=None if key is None else _to_bytes("key", key),
            key_undefined=key is None,
            message=_to_bytes("value", value),
            async_mode=async_mode,
            headers=[
                RecordHeader(key=name, value=_to_bytes(f"header {name!r}", content))
                for name, content in (headers.items() if isinstance(headers, Mapping) else headers)
            ],
        )
        response: ProdRs = self.stub.Produce(request, timeout=timeout, metadata=self.metadata)
        return response

    def consume(self, group: str, topic: str, handler: Callable[[ConsRs], object]) -> None:
        """Call `handler(message)` for each message until `stop`, and acknowledge it once the handler has returned.

        An exception from the handler ends the loop, and leaves its message to be offered again.
        Failed calls are logged and retried, but for a bad request or token, which raises `grpc.RpcError`.
        """
        if inspect.iscoroutinefunction(handler):
            raise TypeError("handler must be a plain function: an async one would be acknowledged before it ran")
        request = ConsNAckRq(cluster=self._cluster, group=group, topic=topic, no_ack=True)
        self._consuming.add(threading.get_ident())
        try:
            self._loop(request, handler)
        finally:
            if not request.no_ack:
                self._ack_last(request)
            with self._loop_ended:
                self._consuming.discard(threading.get_ident())
                if not self._consuming:
                    self._stopping = False
                self._loop_ended.notify_all()

    def stop(self) -> None:
        """Make every running `consume` return, within one long poll. If none is running, the next returns at once.

        Call it from a handler, another thread or a signal handler.
        """
        self._stopping = True

    def close(self) -> None:
        """Stop consuming, wait for other threads' last acknowledgements, and disconnect."""
        self.stop()
        with self._loop_ended:
            if threading.get_ident() in self._consuming:
                raise RuntimeError("close() inside consume() would lose its last acknowledgement: call stop()")
            self._loop_ended.wait_for(lambda: not self._consuming)
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _loop(self, request: ConsNAckRq, handler: Callable[[ConsRs], object]) -> None:
        """`request` holds, at every moment, the acknowledgement that is still owed."""
        call, metadata = self.stub.ConsumeNAck, self.metadata
        backoff = _FIRST_BACKOFF
        while not self._stopping:
            try:
                message = call(request, metadata=metadata)
            except grpc.RpcError as error:
                if error.code() in _HOPELESS:
                    raise
                if error.code() is grpc.StatusCode.NOT_FOUND:
                    request.no_ack, backoff = True, _FIRST_BACKOFF
                else:
                    _log.warning("Retrying %s: %s: %s", request.topic, error.code().name, error.details())
                    self._sleep(random.uniform(backoff / 2, backoff))
                    backoff = min(2 * backoff, _LONGEST_BACKOFF)
                continue
            request.no_ack, backoff = True, _FIRST_BACKOFF
            request.ack_partition, request.ack_offset = message.partition, message.offset
            handler(message)
            request.no_ack = False

    def _ack_last(self, owed: ConsNAckRq) -> None:
        request = AckRq(
            cluster=owed.cluster,
            group=owed.group,
            topic=owed.topic,
            partition=owed.ack_partition,
            offset=owed.ack_offset,
        )
        try:
            self.stub.Ack(request, timeout=_LAST_ACK_TIMEOUT, metadata=self.metadata)
        except grpc.RpcError as error:
            _log.warning("The last message of %s was not acknowledged, and may repeat: %s", owed.topic, error.details())

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._stopping and time.monotonic() < until:
            time.sleep(_FIRST_BACKOFF / 2)


def _to_bytes(what: str, data: str | bytes) -> bytes:
    if isinstance(data, str):
        return data.encode()
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    raise TypeError(f"{what} must be str or bytes, not {type(data).__name__}")


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
