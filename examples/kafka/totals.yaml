input:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topics: [orders]
    consumer_group: totals
    stop_at_end: true # Without this, it waits for more.

pipeline:
  processors:
    - python:
        script: |
          from decimal import Decimal

          if this["status"] == "cancelled":
              root = None
          else:
              root.id = this["id"]
              root.total = sum(Decimal(item["price"]) * item["quantity"] for item in this["items"])

output:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topic: totals
    key: ${! @kafka_key }
