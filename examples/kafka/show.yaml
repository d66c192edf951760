input:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topics: [totals]
    stop_at_end: true

output:
  stdout: {}

logger:
  level: WARN
