input:
  file:
    paths: [examples/orders.jsonl]
    scanner:
      batched_lines: {}

output:
  redpanda:
    seed_brokers: [127.0.0.1:9092]
    topic: orders
    key: ${! this.id }
