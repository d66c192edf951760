# rp-connect-python run examples/objects/pandas.yaml
input:
  python:
    serializer: none
    script: |
      import pandas

      read = pandas.read_csv("examples/objects/sales.csv", chunksize=100_000)

pipeline:
  processors:
    - python:
        script: |
          revenue = (this.units * this.price).groupby(this.region).sum()
          for region, total in revenue.items():
              yield {"region": region, "revenue": total}

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
