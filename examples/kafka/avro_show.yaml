input:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topics: [invoices]
    stop_at_end: true

pipeline:
  processors:
    - schema_registry_decode:
        url: http://127.0.0.1:8081

output:
  stdout: {}

logger:
  level: WARN
