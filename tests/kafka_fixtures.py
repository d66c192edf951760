"""Brokers and a schema registry for any test. They last the whole run, so use new topic, group and subject names."""

import pytest

from tests.kafka_servers import ApacheKafka, DevBroker


@pytest.fixture(scope="session")
def dev_broker():
    with DevBroker() as server:
        yield server


@pytest.fixture(scope="session")
def apache_kafka():
    """Real Kafka. A test that names it must carry the mark `full`, and leave it running."""
    with ApacheKafka() as server:
        yield server


@pytest.fixture(params=["dev_broker", pytest.param("apache_kafka", marks=pytest.mark.full)])
def broker(request):
    """Each broker in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def registry_url(dev_broker):
    return dev_broker.registry_url
