# Numbers each customer's visits: rp-connect-python run examples/count.yaml < examples/count.stdin
input:
  stdin: {}

pipeline:
  threads: 1 # Counts the visits in the order in which they were read.
  processors:
    - python:
        script: |
          visits = cache("visits")
          root = this
          root.visit = visits.get(this["customer"], 0) + 1
          visits.set(this["customer"], root.visit, ttl=3600)
          metrics.counter("visits", page=this["page"]).inc()

cache_resources:
  - label: visits
    memory: {}

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
