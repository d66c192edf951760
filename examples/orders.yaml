# What `make run` runs. From the repository's root: rp-connect-python run examples/orders.yaml
input:
  file:
    paths: [examples/orders.jsonl]

pipeline:
  processors:
    - python:
        script: |
          from decimal import Decimal

          if this["status"] == "cancelled":
              root = None  # Drops the message.
          else:
              root.id = this["id"]
              root.email = this["customer"]["email"].lower()
              root.total = sum(Decimal(item["price"]) * item["quantity"] for item in this["items"])

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
