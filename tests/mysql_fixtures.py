"""MySQL for any test, which must then carry the mark `full`."""

import pytest

from tests.mysql_server import MySQL


@pytest.fixture(scope="session")
def mysql():
    """It lasts the whole run, so use a new database, and leave it running."""
    with MySQL() as server:
        yield server
