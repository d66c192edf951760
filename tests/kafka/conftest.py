import pytest

from tests.kafka.avro_clients import Registry


@pytest.fixture
def registry(registry_url):
    return Registry(registry_url)
