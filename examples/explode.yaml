# One message for each item of an order: rp-connect-python run examples/explode.yaml
input:
  file:
    paths: [examples/orders.jsonl]
    scanner:
      batched_lines: {}

pipeline:
  processors:
    - python:
        script: |
          for line, item in enumerate(this["items"], start=1):
              meta["line"] = line
              yield {"order": this["id"], **item}

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
