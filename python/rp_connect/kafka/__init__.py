"""Kafka producers and consumers, plain and Avro, for any Python program."""

from rp_connect.kafka._consumer import EasyAvroConsumer, EasyConsumer
from rp_connect.kafka._delivery import ProduceError
from rp_connect.kafka._producer import EasyAvroProducer, EasyProducer
from rp_connect.kafka._record import DecodeError, Record

__all__ = [
    "DecodeError",
    "EasyAvroConsumer",
    "EasyAvroProducer",
    "EasyConsumer",
    "EasyProducer",
    "ProduceError",
    "Record",
]
