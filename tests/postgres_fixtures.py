"""Postgres for any test, which must then carry the mark `full`."""

import pytest

from tests.postgres_server import Postgres


@pytest.fixture(scope="session")
def postgres():
    """It lasts the whole run, so use a new database, and leave it running."""
    with Postgres() as server:
        yield server
