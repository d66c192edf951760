from rp_connect.proxy import Client
from rp_connect.proxy.kafkapixy_pb2 import ConsRs

with Client("127.0.0.1:19091") as client:
    for name in ("Ada", "Grace"):
        stored = client.produce("greetings", name, f"Hello, {name}")
        print(f"wrote offset {stored.offset}")

    def show(message: ConsRs) -> None:
        print(f"read {message.message.decode()!r}")
        if message.offset == stored.offset:
            client.stop()

    client.consume("greeters", "greetings", show)
