import grpc

from rp_connect.proxy import Client
from tests.manual import EXAMPLES

CONFIG = EXAMPLES / "proxy/proxy.yml"


def test_the_config(dev_broker, launch, certificate):
    pem, _ = certificate("server")
    secrets = {"PROXY_TOKEN": "token", "AUDIT_PASSWORD": "password"}
    proxy = launch("--config", CONFIG, env=secrets | dict.fromkeys(["MAIN_BROKER", "AUDIT_BROKER"], dev_broker.address))
    with Client(proxy.address, token="token", credentials=grpc.ssl_channel_credentials(pem.read_bytes())) as client:
        assert client.produce(dev_broker.create_topic(), "key", "value").offset == 0
