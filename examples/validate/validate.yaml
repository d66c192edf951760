# rp-connect-python run examples/validate/validate.yaml < examples/validate/validate.stdin
input:
  stdin:
    scanner:
      batched_lines: {}

pipeline:
  processors:
    - python:
        function: signups.py:welcome
        args:
          greeting: Welcome
    - catch:
        - python:
            script: |
              root.refused = content().decode()
              root.reason = error()

output:
  stdout: {}

http:
  enabled: false

logger:
  level: WARN
