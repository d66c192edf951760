from settings import BROKER, REDPANDA_BASE_URI

from rp_connect.rabbit import AvroEncoderBinaryMessage, BasicPublisher, SchemaRegistry

encoder = AvroEncoderBinaryMessage(SchemaRegistry(REDPANDA_BASE_URI), "sample")

with BasicPublisher(BROKER, publish_retry_delay=1, publish_max_retries=3) as publisher:
    for barcode, volume in [("S-1", 1.5), ("S-2", None), ("S-3", 0.25)]:
        body, version = encoder.encode([{"barcode": barcode, "volume": volume}])
        publisher.publish_message("", "samples", body, "sample", version, encoder.encoder_type)
