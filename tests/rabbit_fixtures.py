"""RabbitMQ for any test, which must then carry the mark `full`."""

import pytest

from tests.rabbit_server import RabbitMQ


@pytest.fixture(scope="session")
def rabbitmq():
    """It lasts the whole run, so use new names, and leave it running."""
    with RabbitMQ() as server:
        yield server
