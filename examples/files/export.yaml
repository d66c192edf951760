# Reads a spreadsheet's export, which has a title and semicolons.
input:
  python:
    script: |
      from rp_connect.pipeline import CSVSource

      read = CSVSource("examples/files/export.csv")

output:
  stdout: {}

http:
  enabled: false
