from rp_connect.kafka import _librdkafka
from tests.manual import read


def test_the_page_shows_every_setting():
    settings = [*_librdkafka._FIELDS, *_librdkafka._COMBINED, *_librdkafka._ALIASES]
    assert [name for name in settings if f"`{name}`" not in read("docs/kafka-classes.md")] == []
