"""Schema-checked Avro messages over RabbitMQ, under the names that Sanger's lab-share-lib uses."""

try:
    import cramjam  # noqa: F401
    import fastavro  # noqa: F401
except ModuleNotFoundError as error:
    error.add_note("rp_connect.rabbit needs fastavro and cramjam: install rp-connect-python with its extra `rabbit`.")
    raise

from rp_connect.rabbit._encoders import (
    AvroEncoderBinaryFile,
    AvroEncoderBinaryMessage,
    AvroEncoderJson,
    EncodedMessage,
)
from rp_connect.rabbit._envelope import RabbitMessage
from rp_connect.rabbit._errors import InvalidMessageError, InvalidRecordError, PublishError, TransientRabbitError
from rp_connect.rabbit._functions import Decode, Encode
from rp_connect.rabbit._publisher import BasicPublisher
from rp_connect.rabbit._registry import SchemaRegistry
from rp_connect.rabbit._server import RabbitServerDetails
from rp_connect.rabbit._stack import BaseProcessor, MessageSubjectConfig, RabbitConfig, RabbitStack

__all__ = [
    "AvroEncoderBinaryFile",
    "AvroEncoderBinaryMessage",
    "AvroEncoderJson",
    "BaseProcessor",
    "BasicPublisher",
    "Decode",
    "Encode",
    "EncodedMessage",
    "InvalidMessageError",
    "InvalidRecordError",
    "MessageSubjectConfig",
    "PublishError",
    "RabbitConfig",
    "RabbitMessage",
    "RabbitServerDetails",
    "RabbitStack",
    "SchemaRegistry",
    "TransientRabbitError",
]
