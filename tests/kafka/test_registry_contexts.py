"""Each context of a registry has ids and subjects of its own."""

import json
from uuid import UUID

import pytest

from tests.kafka.avro_clients import Registry, record
from tests.kafka.clients import kafka_input, lines, produce, stream, unique
from tests.kafka_servers import DevBroker

PAYMENT = record("Payment", amount="Amount")
FIVE_HUNDRED = b"\xe8\x07"


class Context:
    """A new context, whose subject `amount` counts `unit`. The default context's counts grams."""

    def __init__(self, registry, amount, unit):
        self.name = "." + unique("context")
        self.prefix, self._registry, self._amount = f":{self.name}:", registry, amount
        registry.register(self.prefix + amount, record("Amount", **{unit: "long"}))

    def register(self, subject):
        """Return the two ways to name a payment's schema."""
        number = self._registry.register(self.prefix + subject, PAYMENT, {"Amount": self._amount})
        guid = self._registry.client.get_latest_version(self.prefix + subject).guid
        return {"id": b"\0" + number.to_bytes(4), "guid": b"\1" + UUID(guid).bytes}


@pytest.fixture
def registry():
    """A registry of its own, so that the default context has the same ids as the others."""
    with DevBroker() as broker:
        yield Registry(broker.registry_url)


@pytest.fixture
def context(registry):
    amount = unique("amount")
    registry.register(amount, record("Amount", grams="long"))
    registry.register(unique("payment"), PAYMENT, {"Amount": amount})
    return lambda unit: Context(registry, amount, unit)


@pytest.mark.parametrize("part", ["value", "key"])
@pytest.mark.parametrize("form", ["id", "guid"])
def test_a_record_is_read_in_the_context_of_its_topics_subject(dev_broker, registry, context, run_config, form, part):
    topics = {unit: dev_broker.create_topic() for unit in ("cents", "pence")}
    for unit, topic in topics.items():
        produce(dev_broker, topic, [{part: context(unit).register(f"{topic}-{part}")[form] + FIVE_HUNDRED}])
    reader = kafka_input(dev_broker, topics["cents"], topics=list(topics.values()))
    show = {"mapping": "root = " + ("this" if part == "value" else "@kafka_key")}
    seen = lines(run_config(stream(reader, registry.decoder(part=part), show)))
    assert sorted(seen) == ['{"amount":{"cents":500}}', '{"amount":{"pence":500}}']


@pytest.mark.parametrize(("suffix", "unit"), [("", "cents"), ("-shop.Payment", "cents"), ("-old-value", "grams")])
def test_other_subjects_named_after_the_topic_count_too(dev_broker, registry, context, run_config, suffix, unit):
    topic = dev_broker.create_topic()
    produce(dev_broker, topic, [context("cents").register(topic + suffix)["id"] + FIVE_HUNDRED])
    (line,) = lines(run_config(stream(kafka_input(dev_broker, topic), registry.decoder())))
    assert json.loads(line) == {"amount": {unit: 500}}


@pytest.mark.parametrize("named_by", ["subject", "other subject", "context", "url"])
def test_a_context_can_be_named(dev_broker, registry, context, run_config, named_by):
    prod, topic = context("cents"), dev_broker.create_topic()
    produce(dev_broker, topic, [header + FIVE_HUNDRED for header in prod.register("payments").values()])
    decoder = {
        "subject": registry.decoder(subject=prod.prefix + "payments"),
        "other subject": registry.decoder(subject=prod.prefix + "${! @kafka_topic }"),
        "context": registry.decoder(subject=prod.prefix),
        "url": Registry(f"{registry.url}/contexts/{prod.name}").decoder(),
    }[named_by]
    assert lines(run_config(stream(kafka_input(dev_broker, topic), decoder))) == ['{"amount":{"cents":500}}'] * 2


def test_a_record_is_written_with_the_references_of_its_subjects_context(registry, context, run_config):
    prod = context("cents")
    header = prod.register("payments")["id"]
    steps = [registry.encoder(prod.prefix + "payments"), {"mapping": 'root = content().encode("hex")'}]
    written = lines(run_config(stream({"stdin": {}}, *steps), json.dumps({"amount": {"cents": 500}}) + "\n"))
    assert written == [(header + FIVE_HUNDRED).hex()]
