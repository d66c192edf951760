import subprocess
import sys

import grpc

from rp_connect.proxy import Client
from tests.kafka_servers import DevBroker
from tests.manual import ROOT

PROGRAM, CONFIG = ROOT / "examples/proxy/greetings.py", ROOT / "examples/proxy/proxy.yml"


def test_greetings(launch):
    with DevBroker() as broker:
        broker.create_topic(name="greetings")
        proxy = launch("--brokers", broker.address, "--start-offset", "earliest")
        program = PROGRAM.read_text().replace("127.0.0.1:19091", proxy.address)
        for first in (0, 2):
            assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines() == [
                f"wrote offset {first}",
                f"wrote offset {first + 1}",
                "read 'Hello, Ada'",
                "read 'Hello, Grace'",
            ]


def test_the_config(dev_broker, launch, certificate):
    pem, _ = certificate("server")
    secrets = {"PROXY_TOKEN": "token", "AUDIT_PASSWORD": "password"}
    proxy = launch("--config", CONFIG, env=secrets | dict.fromkeys(["MAIN_BROKER", "AUDIT_BROKER"], dev_broker.address))
    with Client(proxy.address, token="token", credentials=grpc.ssl_channel_credentials(pem.read_bytes())) as client:
        assert client.produce(dev_broker.create_topic(), "key", "value").offset == 0
