# Looks up each order's customer over HTTP, many at a time. An order that fails goes to dead-letters.jsonl.
#
#   python -m http.server --bind 127.0.0.1 --directory examples/enrich/api 8000 &
#   rp-connect-python run examples/enrich/enrich.yaml < examples/enrich/orders.jsonl
input:
  stdin:
    scanner:
      batched_lines: {}

pipeline:
  processors:
    - python:
        function: customers.py:AddCustomer
        concurrency: 32
        args:
          url: ${CUSTOMERS_URL:http://127.0.0.1:8000}

output:
  stdout: {}

on_error:
  dead_letter:
    file:
      path: dead-letters.jsonl
    processors:
      - python:
          script: |
            root.message = content().decode(errors="replace")
            root.error = meta["error"]

http:
  enabled: false
