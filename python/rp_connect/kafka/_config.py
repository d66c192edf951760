"""Component configs for the link, from Python arguments."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from rp_connect.kafka._librdkafka import as_list, registry_fields, start_offset, translate

# The metadata that `output_config` reads: a record's key, and whether empty content is a null value.
KEY = "kafka_key"
TOMBSTONE = "kafka_tombstone_message"

TOPIC, PARTITION, OFFSET = "kafka_topic", "kafka_partition", "kafka_offset"
TIMESTAMP, TIMESTAMP_TYPE = "kafka_timestamp_ms", "kafka_timestamp_type"
NOT_HEADERS = frozenset(
    {KEY, TOMBSTONE, TOPIC, PARTITION, OFFSET, TIMESTAMP, TIMESTAMP_TYPE, "kafka_timestamp_unix", "kafka_lag"}
)

_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


def input_config(
    brokers: str | Sequence[str],
    topics: str | Sequence[str],
    group: str,
    *,
    offset: str = "earliest",
    registry_url: str | None = None,
    decode_keys: bool = False,
    stop_at_end: bool = False,
    kafka_conf: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return an input that keeps many batches in flight, and decodes Avro if given a registry.

    The link delivers batches in order, so each partition's order holds. `kafka_conf` has librdkafka's names, and wins.
    As in librdkafka, a topic that starts with `^` is a regular expression.
    """
    names = as_list(topics)
    patterns = any(name.startswith("^") for name in names)
    fields = {
        "topics": [f"^{re.escape(name)}$" if patterns and not name.startswith("^") else name for name in names],
        "regexp_topics": patterns,
        "consumer_group": group,
        "start_offset": start_offset(offset),
        "stop_at_end": stop_at_end,
        "unordered_processing": {"enabled": True, "checkpoint_limit": 20_000},
    }
    config: dict[str, Any] = {"redpanda": fields | translate(kafka_conf or {}, "input", brokers)}
    if registry_url:
        parts = ["key", "value"] if decode_keys else ["value"]
        registry = registry_fields(registry_url, kafka_conf or {})
        config["processors"] = [{"schema_registry_decode": registry | {"part": part}} for part in parts]
    return config


def output_config(
    brokers: str | Sequence[str],
    topic: str,
    *,
    registry_url: str | None = None,
    value_schema: object = None,
    kafka_conf: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return an output that keeps order, takes keys from `KEY`, and partitions them as librdkafka does.

    Given a registry it encodes values as Avro: open it with `typed=True`.
    """
    if not _TOPIC_NAME.fullmatch(topic):  # The engine would also evaluate a `${! ... }` in it.
        raise ValueError(
            f"a topic's name is 1 to 249 ASCII letters, digits, dots, hyphens or underscores, got {topic!r}"
        )
    fields = {
        "topic": topic,
        "key": f"${{! @{KEY} }}",
        "partitioner": "crc32",
        "max_in_flight": 1,
    }
    config: dict[str, Any] = {"redpanda": fields | translate(kafka_conf or {}, "output", brokers)}
    if registry_url:
        config["processors"] = [encoder_config(registry_url, topic, "value", value_schema, kafka_conf)]
    return config


def encoder_config(
    registry_url: str, topic: str, part: str, schema: object = None, kafka_conf: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return a processor that encodes each record's `key` or `value` under `schema`, or else the subject's latest."""
    fields = registry_fields(registry_url, kafka_conf or {}) | {"subject": f"{topic}-{part}", "part": part}
    if schema is not None:
        fields["schema"] = json.dumps(schema) if isinstance(schema, dict | list) else str(schema)
    return {"schema_registry_encode": fields}
