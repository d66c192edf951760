# Turns the rows of a CSV file into JSON Lines.
input:
  file:
    paths: [examples/files/stock.csv]
    scanner:
      csv: {}

pipeline:
  processors:
    - python:
        script: |
          from decimal import Decimal

          root.item = this["item"]
          root.value = Decimal(this["price"]) * int(this["quantity"])

output:
  stdout: {}

http:
  enabled: false
