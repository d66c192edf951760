input:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topics: [sales]
    consumer_group: invoices
    stop_at_end: true

pipeline:
  processors:
    - schema_registry_decode:
        url: http://127.0.0.1:8081
    - python:
        script: |
          from datetime import timedelta
          from decimal import Decimal

          if meta["kafka_tombstone_message"]:
              return
          root.id = this["id"]
          root.due = this["placed"].date() + timedelta(days=30)
          root.gross = round(this["total"] * Decimal("1.2"), 2)
    - schema_registry_encode:
        url: http://127.0.0.1:8081
        subject: invoices-value
        schema: |
          {"type": "record", "name": "Invoice", "fields": [
            {"name": "id", "type": "long"},
            {"name": "due", "type": {"type": "int", "logicalType": "date"}},
            {"name": "gross", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}
          ]}

output:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topic: invoices
    key: ${! @kafka_key }

on_error:
  dead_letter:
    redpanda:
      seed_brokers: [127.0.0.1:9092]
      topic: sales-dead
      key: ${! @kafka_key }
      metadata:
        include_patterns: [^error$]
