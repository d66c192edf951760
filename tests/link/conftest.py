import pytest

from rp_connect._link import Link


@pytest.fixture(scope="module")
def link():
    with Link() as shared:
        yield shared
