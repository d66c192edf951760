# rp-connect-python run examples/objects/parquet.yaml
input:
  python:
    serializer: none
    script: |
      import pyarrow.parquet

      read = pyarrow.parquet.ParquetFile("examples/objects/sales.parquet").iter_batches(batch_size=3)

pipeline:
  processors:
    - python:
        serializer: none
        script: |
          import pyarrow.compute

          root = this.filter(pyarrow.compute.field("units") > 1)

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
