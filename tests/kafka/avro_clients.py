"""Confluent's Avro serialisers, as the other side of the registry processors."""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import SerializationContext


def record(name, /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


class Registry:
    def __init__(self, url):
        self.url = url
        self.client = SchemaRegistryClient({"url": url})

    def register(self, subject, schema, references=None):
        """`references` maps names to subjects. Returns the schema's id."""
        return self.client.register_schema(subject, self._schema(schema, references))

    def latest(self, subject):
        return json.loads(self.client.get_latest_version(subject).schema.schema_str)

    def serializer(self, topic, schema, part="value", references=None, conf=None):
        serialize = AvroSerializer(self.client, self._schema(schema, references), conf=conf)
        return lambda value, headers=None: serialize(value, SerializationContext(topic, part, headers))

    def deserialize(self, topic, data, part="value", headers=None):
        return AvroDeserializer(self.client)(data, SerializationContext(topic, part, headers))

    def decoder(self, **fields):
        return {"schema_registry_decode": {"url": self.url, **fields}}

    def encoder(self, subject, **fields):
        return {"schema_registry_encode": {"url": self.url, "subject": subject, **fields}}

    def _schema(self, schema, references):
        references = [SchemaReference(name, subject, 1) for name, subject in (references or {}).items()]
        return Schema(json.dumps(schema), "AVRO", references)
