input:
  generate:
    count: 1
    mapping: |
      root = {"id": 1001, "placed": "2030-01-31T09:30:00Z", "total": "20.99"}

pipeline:
  processors:
    - schema_registry_encode:
        url: http://127.0.0.1:8081
        subject: sales-value
        schema: |
          {"type": "record", "name": "Sale", "fields": [
            {"name": "id", "type": "long"},
            {"name": "placed", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}}
          ]}

output:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topic: sales
